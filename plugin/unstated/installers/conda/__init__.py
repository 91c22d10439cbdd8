"""This folder holds all the code that starts conda, mamba or micromamba, or reads their output."""
