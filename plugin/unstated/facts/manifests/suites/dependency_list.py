"""This module defines what the readers of test dependencies return."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from unstated.facts.manifests.entries import Entry
from unstated.facts.manifests.pyproject import Part
from unstated.facts.manifests.suites.table import is_not_for_tests
from unstated.model.source import Place

EVERY = "*"  # in place of a part's name, as for `--all-extras`
# A run with one of these words in its name tries an unusual platform or unusual releases, or does another job.
_UNUSUAL = re.compile(
    r"min\w*|low(est)?|old(est)?\w*|legacy|dev(el)?(deps)?|\w*(main|master)|head|tip|trunk|nightly|pre(release|deps)?"
    r"|upstream|downstream|pypy\w*|jython|graalpy\w*|win\w*|mac\w*|osx|darwin|cuda|gpu|integration|e2e|functional|slow"
    r"|bench\w*|perf\w*|docs?|doctests?|lint\w*|style|mypy|typing|types|release|publish|deploy|wheels?|examples?"
)


class Call(NamedTuple):
    """A call is one start of a test runner, or of another tool in the table of tools."""

    tool: str  # its program, its module or its script
    package: str  # nothing if it comes with Python or with the project
    arguments: tuple[str, ...]
    place: Place
    runs_tests: bool


@dataclass
class DependencyList:
    """A dependency list is what one extra, file, tox environment, nox session or CI job installs, and what it runs."""

    name: str  # of the extra, the environment, the session or the job
    title: str  # such as "tox's py39"
    entries: list[Entry] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)  # the project's extras and groups that it installs too
    calls: list[Call] = field(default_factory=list)
    python: str = ""  # the one that it is for, if it is not for every one
    interpreters: set[str] = field(default_factory=set)  # the Pythons that its commands start by their version

    @property
    def runs_tests(self) -> bool:
        return any(call.runs_tests for call in self.calls)

    @property
    def has_packages(self) -> bool:
        """Return whether the list names anything but tools such as Poetry, which may install the rest unseen."""
        return any(entry.location or (entry.name and not is_not_for_tests(entry.name)) for entry in self.entries)

    @property
    def oddity(self) -> tuple[int, bool]:
        """Return a key by which the project's ordinary test run sorts before its special ones."""
        unusual = sum(bool(_UNUSUAL.fullmatch(word)) for word in words_in(self.name))
        return unusual, any("://" in entry.location for entry in self.entries)


def words_in(name: str) -> list[str]:
    """Return the words of a name such as `py39-min_deps`, in lower case."""
    return re.findall(r"[a-z0-9]+", name.lower())
