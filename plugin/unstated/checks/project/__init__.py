"""This folder reads the user's own project: what runs when it starts, and what its code uses of other packages."""
