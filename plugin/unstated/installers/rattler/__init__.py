"""This folder holds all the code that solves and installs conda packages with py-rattler, which needs no conda."""
