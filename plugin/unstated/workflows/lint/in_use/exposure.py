"""This module adds the code beside a file to the grading of a failure in use."""

from __future__ import annotations

import re
from functools import cached_property

from unstated.checks.in_use.evidence import Evidence
from unstated.checks.in_use.exposure import Exposure
from unstated.checks.project.demands import Demand
from unstated.checks.project.layout import searchable_text
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.in_use.selection import FileSelection
from unstated.workflows.lint.installs.solution import Solution
from unstated.workflows.lint.project.project_code import ProjectCode, code_beside


class FileExposure(Exposure):
    """This class weighs evidence by what a file lists, and by what the code beside the file uses."""

    def __init__(self, context: LintContext, solution: Solution) -> None:
        super().__init__(FileSelection(context, solution))
        self._context = context

    @cached_property
    def _code(self) -> ProjectCode | None:
        return code_beside(self._context)

    @property
    def has_code(self) -> bool:
        return self._code is not None

    def is_used(self, evidence: Evidence) -> bool:
        code = self._code
        if not code:
            return False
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
