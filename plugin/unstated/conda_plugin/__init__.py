"""This folder is the conda plugin: the rules enter conda's own solve, and the executor runs after the transaction."""
