"""This module grades a failure in use by how likely the users of a file are to run into it."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Sequence

from unstated.checks.in_use.checker import FAILS_IN_USE, OUTSIDE_EXTRA
from unstated.checks.in_use.code import is_large, is_small
from unstated.checks.in_use.reach import Nearness
from unstated.checks.project.demands import Demand
from unstated.checks.project.layout import searchable_text
from unstated.checks.survey import Survey
from unstated.model.findings import ERROR, NOTE, WARNING, Severity
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.in_use.drift import FEW_LINES
from unstated.workflows.lint.in_use.evidence import LATER_BOUND, Evidence
from unstated.workflows.lint.installs.solution import Solution
from unstated.workflows.lint.project.project_code import ProjectCode, code_beside
from unstated.workflows.lint.roots import is_frozen, roots_in


class Exposure:
    """This class weighs evidence by what a file lists, and by what the code beside the file uses."""

    def __init__(self, context: LintContext, solution: Solution, survey: Survey) -> None:
        self._context = context
        self._solution = solution
        self._survey = survey
        self._is_short = len(solution.lines) <= FEW_LINES

    @cached_property
    def _code(self) -> ProjectCode | None:
        return code_beside(self._context)

    def severity(self, group: Sequence[Evidence]) -> Severity:
        """Return the severity of the evidence against one pair of packages, the strongest of which comes first."""
        first = group[0]
        if first.nearness == Nearness.IMPORT and first.is_firm:
            return ERROR
        if first.package not in roots_in(self._solution, self._survey) or self._has_served(first):
            return NOTE
        sure = [each for each in group if each.nearness >= Nearness.PART and (each.is_firm or each.is_rewritten)]
        if any(self._is_likely(each, group) for each in sure):
            return WARNING
        is_read = any(each.kind == FAILS_IN_USE and each.is_firm for each in group)
        is_admitted = any(each.kind == LATER_BOUND for each in group)
        return WARNING if is_read and is_admitted and self._is_short and not self._code else NOTE

    def _has_served(self, evidence: Evidence) -> bool:
        """Return whether a project has pinned both packages, as one does with a pair that has been in use."""
        if is_frozen(self._solution):
            return True
        lines = [self._solution.lines.get(key, ()) for key in (evidence.package, evidence.provider)]
        are_pinned = all(any(line.versions.startswith("==") for line in each) for each in lines)
        return are_pinned and (not self._is_short or self._code is not None)

    def _is_likely(self, evidence: Evidence, group: Sequence[Evidence]) -> bool:
        """Return whether a file's users are likely to run a public function or module that is sure to fail."""
        are_in_step = any(each.kind == OUTSIDE_EXTRA and each.is_firm for each in group)
        if evidence.is_firm and evidence.nearness >= (Nearness.PUBLIC if are_in_step else Nearness.MAIN):
            return True
        if self._code:
            return evidence.is_firm and self._is_used_by(self._code, evidence)
        if not self._is_short:
            return False
        return any(each.kind in (LATER_BOUND, OUTSIDE_EXTRA) for each in group) or self._is_central(evidence)

    def _is_central(self, evidence: Evidence) -> bool:
        """Return whether a failure affects much of a small package, or a later release has rewritten its line."""
        distribution = self._survey.owners.by_name[evidence.package]
        if is_small(distribution) and (evidence.nearness > Nearness.PART or evidence.is_prominent):
            return True
        return evidence.is_rewritten and (evidence.is_prominent or not is_large(distribution))

    def _is_used_by(self, code: ProjectCode, evidence: Evidence) -> bool:
        tops = self._survey.owners.by_name[evidence.package].top_level_modules
        demands = [each for each in code.demands if each.top in tops and not each.unless]
        return any(_uses(demand, entry) for entry in evidence.entries for demand in demands)


def _uses(demand: Demand, entry: str) -> bool:
    """Return whether the project's code imports the module `entry`, or calls the function or the class `entry`.

    For a function, `entry` ends in "()". For a method, it begins with the class's name.
    """
    names = (demand.subject, f"{demand.subject}.{demand.name}")
    if not entry.endswith("()"):
        return any(f"{name}.".startswith(f"{entry}.") for name in names)
    outermost, _, method = entry[:-2].partition(".")
    if not any(name.endswith(f".{outermost}") for name in names):
        return False
    call = rf"\.{method}\(" if method else rf"\b{outermost}\("
    return bool(re.search(call, searchable_text(demand.file)))
