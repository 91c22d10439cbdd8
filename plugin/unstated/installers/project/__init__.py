"""This folder puts fixes into the file of a uv, Poetry or pixi project, whose own tool then locks and installs."""
