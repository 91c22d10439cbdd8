"""`unstated fix` in a uv, Poetry or pixi project, and `unstated exec`: other tools in charge."""
