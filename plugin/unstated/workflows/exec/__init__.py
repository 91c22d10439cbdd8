"""`unstated exec` runs an install command of uv, Poetry, pixi or mamba with the rules in force."""
