"""This folder reads the user's own project: what runs at its start, and what its code uses of other packages."""
