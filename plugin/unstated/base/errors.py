"""This module defines the failures that end in a message to the user, and not in a traceback."""

from __future__ import annotations

from pathlib import Path


class UnstatedError(Exception):
    """This error means that something can't be made to work. Its text says why, and what to type."""

    exit_code = 1


class InputError(UnstatedError):
    """This error means that a file, a setting or an argument of the user's is wrong."""

    exit_code = 2


class NewerFormatError(UnstatedError):
    """This error means that a later release of unstated has written a file, which this release must leave alone."""

    def __init__(self, path: Path, alternative: str = "") -> None:
        advice = f"update this one, or {alternative}" if alternative else "update this one"
        super().__init__(f"{path} was written by a newer unstated; {advice}")
        self.path = path
