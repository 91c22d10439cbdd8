"""The failures that end in a message, not a traceback."""

from __future__ import annotations


class UnstatedError(Exception):
    """Something can't be made to work. The text says why, and what to type."""

    exit_code = 1


class InputError(UnstatedError):
    """A file, setting or argument of the user's is wrong."""

    exit_code = 2
