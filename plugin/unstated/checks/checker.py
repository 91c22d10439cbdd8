"""A checker is one way of finding faults in distributions. `registry.py` shows how to add a checker."""

from __future__ import annotations

from enum import Enum
from typing import Callable, Iterable, Mapping, NamedTuple

from unstated.checks.change import Change
from unstated.checks.selection import Selection
from unstated.checks.survey import Survey
from unstated.model.facts import Package
from unstated.model.findings import Finding


class Purpose(Enum):
    """A purpose says what the caller will do with the findings."""

    REPORT = "report"  # list every finding, the unsure ones too, as `doctor` does
    REPAIR = "repair"  # apply the findings' rules, as `fix`, `setup` and an install do
    USE = "use"  # list what would fail in use, which `doctor` adds to its report
    WARN = "warn"  # print the findings of the checkers that only warn


class Inquiry(NamedTuple):
    """An inquiry is what a checker is given: the distributions to read, and the reason for reading them."""

    survey: Survey
    purpose: Purpose
    change: Change | None = None  # the install that has just ended; None asks about every distribution
    selection: Selection | None = None  # the request and the other releases, where an index may be asked

    @property
    def packages(self) -> list[Package]:
        """Return the packages that the inquiry is about: those that the install has brought in, or else all."""
        everything = self.survey.owners.packages
        if self.change is None:
            return list(everything.values())
        return [package for name, package in everything.items() if name in self.change.arrived]


class Checker(NamedTuple):
    """A checker holds the function that yields its findings, and says when that function is to run."""

    find: Callable[[Inquiry], Iterable[Finding]]
    codes: Mapping[str, str] = {}  # what `unstated explain CODE` prints for each code of its findings
    is_cheap: bool = True  # `doctor` caches what a slow checker finds, and `setup` runs one only if an import fails
    only_warns: bool = False  # no change to the environment is tried for its findings, and `fix` does not fail on them
