"""This folder finds faults in distributions, and yields them as findings.

`registry.py` lists the checks that read files. `imports.py` is the one check that runs a package's code, `project/`
reads the user's own code, and `symptoms.py` reads error messages.
"""
