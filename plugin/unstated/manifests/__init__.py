"""Reads environment.yml and requirements files."""
