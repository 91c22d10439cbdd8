"""This folder describes what a file would install: on which machine and Python, from where, and with what result."""
