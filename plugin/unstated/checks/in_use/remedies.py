"""This module decides what an install does about the evidence against a pair of packages: mend, warn, or nothing.

It starts from the grade that `lint` gives. A mend is checked, and can be undone, whereas a warning of `lint` fails a
build. So in a short request some of `lint`'s notes are acted on too.
"""

from __future__ import annotations

from enum import Enum
from typing import Sequence

from unstated.checks.in_use.code import is_small
from unstated.checks.in_use.drift import Drift
from unstated.checks.in_use.evidence import (
    FAILS_IN_USE,
    LATER_BOUND,
    LATER_REQUIREMENT,
    OUTSIDE_EXTRA,
    REFUSED_VERSION,
    UNDECLARED_USE,
    Evidence,
)
from unstated.checks.in_use.exposure import Exposure
from unstated.checks.in_use.reach import Nearness
from unstated.checks.in_use.tabled import PYTHON
from unstated.checks.selection import Selection
from unstated.model.findings import NOTE
from unstated.model.versions import clauses, parse_version

_READ = (FAILS_IN_USE, REFUSED_VERSION)
_FIRST_YEAR = 20  # a major from here on is taken for a year, whose turn breaks nothing


class Remedy(Enum):
    """A remedy is what an install does about a failure in use."""

    MEND = "mend"  # the failure is sure
    WARN = "warn"  # it is likely
    NONE = "none"


class Remedies:
    """This class chooses the remedies for one selection."""

    def __init__(self, selection: Selection, drift: Drift) -> None:
        self._selection = selection
        self._drift = drift
        self._exposure = Exposure(selection)

    def of(self, group: Sequence[Evidence]) -> Remedy:
        """Return the remedy for the evidence against one pair of packages, the strongest of which comes first."""
        first = group[0]
        if first.provider == PYTHON:
            return self._for_python(group)
        if first.kind in _READ and first.is_firm and first.nearness == Nearness.IMPORT:
            return Remedy.MEND
        if self._selection.is_frozen or self._drift.were_chosen_together(first.package, first.provider):
            return Remedy.NONE
        if any(each.is_firm and each.nearness >= Nearness.MAIN for each in group if each.kind in _READ):
            return Remedy.MEND
        if first.package not in self._selection.roots:
            return Remedy.NONE
        if any(each.is_optional or _is_in_step(each) for each in group):
            return Remedy.MEND
        is_graded = first.kind in _READ and self._exposure.severity(group) != NOTE
        if not self._selection.is_short or not self._selection.is_asked_for_now(first.package):
            return Remedy.WARN if is_graded else Remedy.NONE
        if is_graded or any(self._is_sure(each, group) for each in group):
            return Remedy.MEND
        return Remedy.WARN if any(map(self._is_likely, group)) else Remedy.NONE

    def _for_python(self, group: Sequence[Evidence]) -> Remedy:
        """Return the remedy for the use of what Python has removed. Only a backport can mend that."""
        first = group[0]
        row = self._selection.survey.book.modules.row(first.name)
        is_graded = self._exposure.severity(group) != NOTE
        if not (row and row.removed and row.package):
            return Remedy.WARN if is_graded else Remedy.NONE
        # A backport moves no other package, so it takes less evidence than a bound does.
        is_wanted = self._selection.is_short and self._selection.is_asked_for_now(first.package)
        return Remedy.MEND if is_graded or (is_wanted and first.nearness >= Nearness.PART) else Remedy.NONE

    def _is_sure(self, evidence: Evidence, group: Sequence[Evidence]) -> bool:
        """Return whether the package's authors have owned to a fault, or it fails a function that users call."""
        if evidence.kind in (LATER_BOUND, LATER_REQUIREMENT):
            return True
        if evidence.kind == UNDECLARED_USE:
            return evidence.provider in self._selection.survey.book.assumptions.with_python
        if evidence.kind not in _READ:
            return False
        if any(each.kind == OUTSIDE_EXTRA for each in group):
            return True
        distribution = self._selection.survey.owners.by_name[evidence.package]
        is_on_the_way = evidence.nearness >= Nearness.PART
        if evidence.is_rewritten:
            return (is_on_the_way and evidence.is_firm) or not distribution.is_large
        if not evidence.is_firm or not self._drift.is_outdated(evidence.package, evidence.provider):
            return False
        return is_on_the_way and not distribution.is_large

    def _is_likely(self, evidence: Evidence) -> bool:
        if evidence.kind == UNDECLARED_USE:
            return True
        if evidence.kind == OUTSIDE_EXTRA:
            is_far_behind = evidence.is_enforced or self._is_a_major_behind(evidence)
            return is_far_behind or self._drift.is_held_back(evidence.package)
        distribution = self._selection.survey.owners.by_name[evidence.package]
        is_outdated = self._drift.is_outdated(evidence.package, evidence.provider)
        return is_small(distribution) and is_outdated and (evidence.is_firm or evidence.nearness >= Nearness.PART)

    def _is_a_major_behind(self, evidence: Evidence) -> bool:
        """Return whether an extra asks for a later major release of a companion than the installed one."""
        installed = parse_version(self._selection.packages[evidence.provider].version).major
        floors = [parse_version(edge).major for operator, edge in clauses(evidence.bound) if operator in (">", ">=")]
        return any(installed < floor < _FIRST_YEAR for floor in floors)


def _is_in_step(evidence: Evidence) -> bool:
    return evidence.kind in (OUTSIDE_EXTRA, LATER_BOUND) and evidence.is_firm
