"""Reads facts from this machine and its environments, and changes neither."""
