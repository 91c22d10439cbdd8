"""A selection is the set of releases that a request has led to, with the way to each package's other releases.

`lint` makes one of a file's solution, and the repair makes one of an environment. The checks for failures in use ask it
what was requested, how old each release is, and what the other releases hold.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Collection, Hashable, Mapping, NamedTuple, Sequence

from unstated.checks.survey import Survey
from unstated.checks.trees import Tree
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.model.versions import clauses

FEW_LINES = 5  # of a request that asks for a few packages, each for its own sake


class Published(NamedTuple):
    """This record describes one release of a package, as its index or channel lists it."""

    version: str
    date: str
    is_wheel: bool
    is_usable: bool  # it can be installed without a long compile


class Limit(NamedTuple):
    """A limit is the range in which the user or another package asks for a package."""

    versions: str
    by: str = ""  # the other package

    @property
    def is_a_cap(self) -> bool:
        """Return whether the range has an upper end."""
        return any(operator in ("==", "<", "<=") for operator, _ in clauses(self.versions))


class NeedsTheIndex(Exception):
    """This exception means that the selection from `as_if_old` was asked what only an index knows."""


class Selection(ABC):
    """A selection answers for one request. Whatever asks an index raises UnstatedError in an outage."""

    packages: Mapping[str, Package]
    lines: Mapping[str, Sequence[str]]  # the ranges, often empty, in which the user has asked for each package
    is_frozen: bool  # the request pins nearly all that it installs, as a lock does
    readings: dict[Hashable, Any]  # what was found in single packages, for as long as the command runs

    @property
    @abstractmethod
    def survey(self) -> Survey:
        """Return the reader of the selected packages' code."""

    @property
    @abstractmethod
    def roots(self) -> Sequence[str]:
        """Return the packages that the user is taken to import."""

    @property
    def is_short(self) -> bool:
        """Return whether the request is of so few packages that each of them must be wanted for what it does."""
        return len(self.lines) <= FEW_LINES

    def is_asked_for_now(self, key: str) -> bool:
        """Return whether this request, and not only an earlier one, is for a root package."""
        return True

    def may_use(self, key: str, other: str) -> bool:
        """Return whether a package may use another that the user has asked for, and that it does not declare."""
        return True

    def are_pinned(self, *keys: str) -> bool:
        """Return whether the user has asked for one exact release of each of some packages."""
        return all(any(versions.startswith("==") for versions in self.lines.get(key, ())) for key in keys)

    @abstractmethod
    def limits_on(self, key: str) -> Sequence[Limit]:
        """Return the ranges in which a package is asked for."""

    @abstractmethod
    def requires(self, key: str) -> Sequence[Spec]:
        """Return what a package declares for this target."""

    @abstractmethod
    def identity_of(self, key: str) -> Hashable:
        """Return a value that is equal for two selections that have the same files for a package."""

    @abstractmethod
    def date_of(self, key: str) -> str:
        """Return when a package's selected file was uploaded, as an ISO date, or "" if that is unknown."""

    @abstractmethod
    def releases(self, key: str) -> Sequence[Published]:
        """Return a package's releases that suit the target, oldest first."""

    @abstractmethod
    def opened(self, key: str, version: str) -> AbstractContextManager[Tree]:
        """Open the files of one of a package's listed releases."""

    @abstractmethod
    def requirements(self, key: str, version: str) -> Sequence[str]:
        """Return the requirements, with their markers, of a listed release that has a wheel."""

    @abstractmethod
    def keep_time(self) -> None:
        """Raise UnstatedError if the time for reading is up."""

    @abstractmethod
    def not_checked(self, what: str) -> None:
        """Tell the user of something that could not be checked."""

    def changed(self) -> Collection[str]:
        """Return the packages that the request has brought in. Two that were there before are not compared."""
        return self.packages.keys()

    def as_if_old(self) -> Selection | None:
        """Return this selection with its one root taken to be very old, if that may save asking an index for the date.

        No age gives more reason to read a package, so if nothing is found then, the true date does not matter.
        """
        return None

    def is_slow_to_list(self, key: str) -> bool:
        """Return whether listing a package's releases takes too long to be done on a mere suspicion."""
        return False

    def is_whole(self) -> bool:
        """Return whether every file that was asked for so far could be read."""
        return True

    def has_index_file(self, key: str) -> bool:
        """Return whether a package is one of the releases that its index or channel lists."""
        return True

    def recall_as_sound(self, setting: Hashable) -> Mapping[str, bool] | None:
        """Return what `remember_as_sound` was given for a setting in an earlier run, or None."""
        return None

    def remember_as_sound(self, setting: Hashable, absences: Mapping[str, bool]) -> None:  # noqa: B027
        """Note that a package fits the others of a setting, given which of its optional imports are absent."""
