"""This package serves the Pythons that neither uv nor our hooked pip can drive, with the plain pip of their day."""
