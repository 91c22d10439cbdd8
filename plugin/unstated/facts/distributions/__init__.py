"""This folder defines `Distribution`, through which every check reads a package, and its subclasses for archives.

The subclasses for packages on an index or a channel are in facts/fetching/, those for installed packages are in
facts/machine/installed.py, and the one for the user's project is in checks/project/distribution.py.
"""
