"""This folder holds all the code that starts uv or reads its output."""
