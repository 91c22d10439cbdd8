"""This module gathers the evidence that resolved packages would fail in use, and keeps it for the next run."""

from __future__ import annotations

from contextlib import suppress
from typing import Sequence

from unstated.base.errors import UnstatedError
from unstated.checks.in_use.drift import Drift
from unstated.checks.in_use.evidence import Evidence, Gatherer
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.in_use.selection import FileSelection
from unstated.workflows.lint.installs.solution import Solution
from unstated.workflows.lint.memory import Memory


def evidence_in(context: LintContext, solution: Solution) -> list[Evidence]:
    """Return the evidence that a solution's packages would fail in use.

    The answer is cached for the same files, until a root package that is held back gets a new release.
    """
    selection = FileSelection(context, solution)
    drift = Drift(selection)
    memory = Memory(context, solution, "in-use")
    if kept := memory.recall():
        with suppress(UnstatedError):
            if kept["later"] == _later_releases(kept["roots"], solution, drift):
                return [Evidence(*fields) for fields in kept["evidence"]]
    gatherer = Gatherer(selection, drift)
    found = gatherer.everything()
    if gatherer.is_complete:
        roots = [key for key in selection.roots if selection.has_index_file(key)]
        with suppress(UnstatedError):
            memory.keep({"roots": roots, "later": _later_releases(roots, solution, drift), "evidence": found})
    return found


def _later_releases(roots: Sequence[str], solution: Solution, drift: Drift) -> list[list[str]]:
    """Return the later versions of each root package that comes from an index and is held back.

    Raise UnstatedError in an outage.
    """
    held_back = [key for key in roots if not solution.pins[key].package.conda_name and drift.is_held_back(key)]
    return [[release.version for release in drift.later(key)] for key in held_back]
