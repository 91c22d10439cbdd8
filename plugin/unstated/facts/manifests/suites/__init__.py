"""This package reads how a project states what its tests need, and runs nothing. lists.py chooses among the readers."""
