"""This module defines the changes that a search tries against a failing command, and the grounds for each."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple, Sequence

from unstated.installers.protocol import Release
from unstated.model.ecosystems import Ecosystem
from unstated.model.facts import Package
from unstated.model.specs import Need, Spec


class Grounds(Enum):
    """This enum names the evidence for an edit, which decides how much further running it takes to trust the edit."""

    ASKED = auto()  # the error names what is missing, and the installed files confirm that
    COMPANION = auto()  # a table says that this must go along with an edit that the error asks for
    RECENT = auto()  # the environment had this release before a recent install
    SUSPECTED = auto()  # the traceback or the dates point at it


class Edit(NamedTuple):
    """An edit is one change to try: another release of an installed package, a package to add, or a need to meet."""

    name: str
    grounds: Grounds
    release: Release | None = None
    spec: Spec | None = None
    need: Need | None = None
    only_from: Ecosystem | None = None  # set where a package of this name elsewhere would be a stranger's
    bound: Spec | None = None  # the range that the release stands for, where that is known
    blamed: Package | None = None  # the package whose code fails without this edit; None for the user's own code
    error: str = ""  # the error that this edit is meant to cure

    @property
    def is_explained(self) -> bool:
        """Return whether the installed files show that the error must recur without this edit."""
        return self.grounds in (Grounds.ASKED, Grounds.COMPANION)

    def __str__(self) -> str:
        return f"{self.name} {self.release.version}" if self.release else f"+{self.spec or self.need}"


class Lead(NamedTuple):
    """A lead is some edits to try together, with the words that tell the user what points at them."""

    edits: Sequence[Edit]
    why: str


def key_of(edits: Sequence[Edit]) -> str:
    """Return a text that is equal for two lists of edits that make the same change."""
    return " ".join(sorted(map(str, edits)))
