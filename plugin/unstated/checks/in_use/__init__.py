"""This folder finds the faults that let a package import, and break it in use. Only `doctor` and `lint` look for them.

`definitions.py` and `bodies.py` reduce source to *terms*, the simplified expressions of `terms.py`, and `values.py`
works out what a term stands for. `misfits.py` finds the uses that another package does not support, and `reach.py`
tells how likely one is to run. `refusals.py` and `extras.py` read what a package itself says of its neighbours.
`checker.py` joins them.
"""
