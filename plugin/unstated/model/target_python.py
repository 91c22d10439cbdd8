"""A target Python is the one that code is checked for. It need not be the one that runs the check."""

from __future__ import annotations

from typing import NamedTuple


class TargetPython(NamedTuple):
    """A target Python has a version, such as 3.9.18, and runs on a platform, given as a conda subdir."""

    version: str
    platform: str

    @property
    def system(self) -> str:
        """Return the platform's operating system: linux, osx or win."""
        return self.platform.partition("-")[0]
