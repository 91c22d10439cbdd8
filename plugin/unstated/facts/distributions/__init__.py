"""This folder holds `Distribution`, through which every check reads a package, and the kinds that are not installed.

The installed kinds are in facts/machine/installed.py, and the user's project is in checks/project/distribution.py.
"""
