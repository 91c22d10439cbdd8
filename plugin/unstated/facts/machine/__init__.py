"""Reads facts from this machine and its environments, and clears up after an install that was interrupted."""
