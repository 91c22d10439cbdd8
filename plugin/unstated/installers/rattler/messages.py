"""This module defines what the py-rattler worker is asked, and what it answers. No message holds a secret."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, Mapping, NamedTuple, Sequence, Union
from urllib.parse import unquote, urlsplit

from unstated.base.storage import digest
from unstated.facts.index.remote import local_path
from unstated.installers.conda_records import Record
from unstated.installers.failures import InstallerFailure

CONVERSE = "--converse"  # with this argument, the worker takes one job after another
Priority = Literal["strict", "flexible", "disabled"]  # conda's `channel_priority`


def path_of_file(clean: str, cache: Path) -> Path:
    """Return where the worker reads a single package file: in its own place on this machine, or else in the cache."""
    return local_path(clean) or cache / "files" / digest(clean) / Path(unquote(urlsplit(clean).path)).name


class Line(NamedTuple):
    """A line is one package requirement from a user's file, in the solver's form. Its URLs have no credentials."""

    name: str
    spec: str
    looser: str | None = None  # the spec to take where `spec` can't be solved; an empty one leaves the package out
    channels: tuple[str, ...] = ()  # the only channels that the package may come from
    file: str = ""  # the very file that the package must come from
    hashes: Sequence[str] = ()  # of that file, each as `md5:…` or `sha256:…`
    pattern: str = ""  # a regular expression for its version, which py-rattler does not take
    names_one_build: bool = False  # if so, the day does not apply to the package


class Trial(NamedTuple):
    """A trial is a solve that installs nothing, for a platform that need not be this machine's.

    A spec that matches no record in any channel is left out of the solve, so that one trial can report all such specs.
    """

    platform: str
    cuda: str = ""  # the version of the machine's `__cuda`, if it has a driver
    adds_pip: bool = True  # as conda does wherever it installs Python
    is_offline: bool = False  # only the repodata in the cache is read
    only_lists: Sequence[str] = ()  # the packages whose records are to be listed, in place of a solve
    python: str = ""  # if given, only the builds that go with this Python are listed


class Job(NamedTuple):
    """A job tells the worker what to solve, and into which prefix to install the solution, if any."""

    lines: Sequence[Line]
    constraints: Sequence[str]
    channels: Sequence[str]
    private: Sequence[str]  # the channels that may hold private packages
    priority: Priority
    day: str
    verifies: bool
    patience: float  # the seconds for which a channel may be silent
    cache: Path
    prefix: Path | None
    trial: Trial | None = None


class Solution(NamedTuple):
    """A solution lists the packages that meet a request, and the ways in which they fall short of the request."""

    records: list[Record]
    download_size: int  # of the packages that are not in the cache
    loosened: list[Line]  # the lines that have given way
    held: dict[str, tuple[str, ...]]  # the channels to which some loosened lines have been tied, by package
    undated: list[str]  # the channels that were used and have no timestamps
    late: list[str]  # the packages that were taken from after the day
    absent: Mapping[Line, Sequence[Record]] = {}  # the lines that a trial has left out, each with its package's records


class Cause(NamedTuple):
    """A cause says why one channel or file could not be read. Its text has no address."""

    text: str
    has_answered: bool = False  # whether a server was reached, and refused or failed


class Unread(NamedTuple):
    """The worker answers this when channels or files could not be read. `causes` is keyed by clean address."""

    causes: Mapping[str, Cause]


class Failure(NamedTuple):
    """The worker answers this when the job could not be done, for another cause than an outage."""

    cause: str
    absent: Mapping[Line, Sequence[Record]] = {}  # as in a solution


Answer = Union[Solution, Unread, Failure]


class ChannelOutage(InstallerFailure):
    """Channels or package files have given no usable answer, and `causes` says why, by clean address.

    Unlike an Outage, this need not end a command: other sources may stand in for a public channel.
    """

    def __init__(self, causes: Mapping[str, Cause], message: str = "") -> None:
        super().__init__(message)
        self.causes = causes

    @property
    def has_answered(self) -> bool:
        """Return whether any server was reached, and refused or failed."""
        return any(cause.has_answered for cause in self.causes.values())
