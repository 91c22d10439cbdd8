"""This module grades a failure in use by how likely those who make a request are to run into it."""

from __future__ import annotations

from typing import Sequence

from unstated.checks.in_use.code import is_small
from unstated.checks.in_use.evidence import FAILS_IN_USE, LATER_BOUND, OUTSIDE_EXTRA, Evidence
from unstated.checks.in_use.reach import Nearness
from unstated.checks.selection import Selection
from unstated.model.findings import ERROR, NOTE, WARNING, Severity


class Exposure:
    """This class weighs evidence by what a request lists. A subclass may also know the code that the request is for."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._survey = selection.survey
        self._is_short = selection.is_short

    @property
    def has_code(self) -> bool:
        """Return whether the code that will use the packages is known."""
        return False

    def is_used(self, evidence: Evidence) -> bool:
        """Return whether the known code calls or imports something that is sure to fail."""
        return False

    def severity(self, group: Sequence[Evidence]) -> Severity:
        """Return the severity of the evidence against one pair of packages, the strongest of which comes first."""
        first = group[0]
        if first.nearness == Nearness.IMPORT and first.is_firm:
            return ERROR
        if first.package not in self._selection.roots or self._has_served(first):
            return NOTE
        sure = [each for each in group if each.nearness >= Nearness.PART and (each.is_firm or each.is_rewritten)]
        if any(self._is_likely(each, group) for each in sure):
            return WARNING
        is_read = any(each.kind == FAILS_IN_USE and each.is_firm for each in group)
        is_admitted = any(each.kind == LATER_BOUND for each in group)
        return WARNING if is_read and is_admitted and self._is_short and not self.has_code else NOTE

    def _has_served(self, evidence: Evidence) -> bool:
        """Return whether a project has pinned both packages, as one does with a pair that has been in use."""
        if self._selection.is_frozen:
            return True
        are_pinned = self._selection.are_pinned(evidence.package, evidence.provider)
        return are_pinned and (not self._is_short or self.has_code)

    def _is_likely(self, evidence: Evidence, group: Sequence[Evidence]) -> bool:
        """Return whether a request's users are likely to run a public function or module that is sure to fail."""
        are_in_step = any(each.kind == OUTSIDE_EXTRA and each.is_firm for each in group)
        if evidence.is_firm and evidence.nearness >= (Nearness.PUBLIC if are_in_step else Nearness.MAIN):
            return True
        if self.has_code:
            return evidence.is_firm and self.is_used(evidence)
        if not self._is_short:
            return False
        return any(each.kind in (LATER_BOUND, OUTSIDE_EXTRA) for each in group) or self._is_central(evidence)

    def _is_central(self, evidence: Evidence) -> bool:
        """Return whether a failure affects much of a small package, or a later release has rewritten its line."""
        distribution = self._survey.owners.by_name[evidence.package]
        if is_small(distribution) and (evidence.nearness > Nearness.PART or evidence.is_prominent):
            return True
        return evidence.is_rewritten and (evidence.is_prominent or not distribution.is_large)
