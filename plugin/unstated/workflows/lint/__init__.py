"""Finds what will break in an environment.yml or a requirements file, for someone who does not have unstated."""
