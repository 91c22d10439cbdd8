"""Puts the requirements that Python packages leave unstated into conda's and pip's solves."""

__version__ = "0.1.0"
