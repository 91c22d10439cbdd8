"""A wheelhouse is a folder with all that `setup` needs in order to install one lock on a machine with no network."""
