"""This module puts into words what a project's code misses among the resolved packages."""

from __future__ import annotations

from typing import Sequence

from unstated.checks import faults
from unstated.checks.calls import is_member
from unstated.checks.project.references import Kind
from unstated.checks.project.unmet import Unmet
from unstated.workflows.lint.project.project_code import ProjectCode

_MOST_NAMED = 3


def what_is_missed(group: Sequence[Unmet], code: ProjectCode) -> str:
    """Return the start of a sentence on what some demands miss, such as "train.py:3 uses numpy.float"."""
    places: dict[str, str] = {}
    for each in group:
        places.setdefault(_missing(each), code.place_of(each.demand))
    (name, place), *others = places.items()
    verb = "imports" if group[0].demand.kind is Kind.IMPORT else "uses"
    return f"{place} {verb} {listed([name, *(f'{other} ({at})' for other, at in others)], _MOST_NAMED)}"


def _missing(unmet: Unmet) -> str:
    return f"{unmet.finding.module}.{unmet.finding.symbol}".rstrip(".")


def listed(names: Sequence[str], most: int) -> str:
    """Return some names as a list in words, with only a count for those after the first `most`."""
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most else list(names)
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def error_of(unmet: Unmet) -> str:
    """Return the error that Python would give for an unmet demand, or "" where only the package can say."""
    module = unmet.finding.module
    name = unmet.finding.symbol
    if unmet.finding.code == faults.REFUSED:
        return ""
    if not name:
        return f"ModuleNotFoundError: No module named '{module}'"
    if is_member(name):
        return f"TypeError: got an unexpected keyword argument '{unmet.demand.name}'"
    if unmet.demand.kind is Kind.IMPORT:
        return f"ImportError: cannot import name '{name}' from '{module}'"
    return f"AttributeError: module '{module}' has no attribute '{name}'"
