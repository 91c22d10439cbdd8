"""Defines what the process that solves with py-rattler is asked, and what it answers. None of it holds a secret."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, Mapping, NamedTuple, Sequence

from unstated.base.errors import UnstatedError

Priority = Literal["strict", "flexible", "disabled"]  # conda's `channel_priority`
ANSWERS = "it answers "  # an HTTP status follows


class Line(NamedTuple):
    """A file asks for one package in this way. Its addresses are clean ones."""

    name: str
    spec: str
    looser: str | None = None  # the spec to take where that can't be solved; an empty one leaves the package out
    channels: tuple[str, ...] = ()  # the only ones that it may come from
    file: str = ""  # the very file that it must be
    hashes: Sequence[str] = ()  # of that file, each as `md5:…` or `sha256:…`
    pattern: str = ""  # a regular expression for its version, which py-rattler does not take
    names_one_build: bool = False  # then no date applies to it


class Job(NamedTuple):
    """The process is to solve this, and to install it if there is a prefix."""

    lines: Sequence[Line]
    constraints: Sequence[str]
    channels: Sequence[str]
    private: Sequence[str]  # those of the channels that may be
    priority: Priority
    day: str
    verifies: bool
    patience: float  # the seconds for which a channel may be silent
    cache: Path
    prefix: Path | None


class Record(NamedTuple):
    """One package of a solution."""

    name: str
    version: str
    build: str
    size: int  # of its download; nothing where it is in the cache


class Solution(NamedTuple):
    """These packages meet the request, with these reservations."""

    records: list[Record]
    loosened: list[Line]
    held: dict[str, tuple[str, ...]]  # the channels to which some of those have been tied, by package
    undated: list[str]  # the channels that were used and have no timestamps
    late: list[str]  # the packages that were taken from after the day


class Outage(UnstatedError):
    """Channels or files gave no usable answer. `causes` says why, by clean address."""

    def __init__(self, message: str, causes: Mapping[str, str]) -> None:
        super().__init__(message)
        self.causes = causes

    @property
    def has_answered(self) -> bool:
        """Tells whether a server was reached, and refused or failed."""
        return any(cause.startswith(ANSWERS) for cause in self.causes.values())


class Failure(NamedTuple):
    """The job could not be done, for another cause than an outage."""

    cause: str
