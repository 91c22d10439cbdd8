"""`unstated lint` finds what will break in a file that lists or installs packages, and installs nothing."""
