"""Readers of the world outside: the machine and its environments, package indexes, and the files of users."""
