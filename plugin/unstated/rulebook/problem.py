"""This module describes a mistake in a file of rules or tables."""

from __future__ import annotations

from typing import NamedTuple


class Problem(NamedTuple):
    """A problem is a mistake in a TOML file. It prints as `file:line: key: cause`."""

    file: str
    line: int
    key: str
    cause: str

    def __str__(self) -> str:
        return ": ".join(filter(None, [f"{self.file}:{self.line}" if self.line else self.file, self.key, self.cause]))
