"""This package reads facts from this machine and its environments, and clears up after an interrupted install."""
