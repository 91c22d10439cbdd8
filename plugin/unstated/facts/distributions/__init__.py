"""This folder holds `Distribution`, through which every check reads a package, and the kinds in an open archive.

The kinds on an index or a channel are in facts/fetching/, the installed kinds are in facts/machine/installed.py, and
the user's project is in checks/project/distribution.py.
"""
