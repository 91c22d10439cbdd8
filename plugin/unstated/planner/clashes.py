"""Stops an install, under conda or pip, whose packages would overwrite each other."""

from __future__ import annotations

from typing import AbstractSet

from unstated.errors import UnstatedError
from unstated.planner import wording
from unstated.planner.plan import Plan


def refuse_clashes(plan: Plan, arriving: AbstractSet[str]) -> None:
    for match, other in plan.clashes():
        if {match.package.name, other.name} & arriving:
            raise UnstatedError(f"nothing was changed: {wording.clash(match, other)}")
