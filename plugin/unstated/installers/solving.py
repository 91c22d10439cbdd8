"""This module resolves a tool's request with the rules in force, for `exec`, `setup` and `setup --dry-run`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unstated.installers.failures import NoSolution
from unstated.planner import wording
from unstated.planner.resolution import Resolution, Resolved
from unstated.planner.search import Unresolvable
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.installers.protocol import ToolResolver


def solve_with_rules(tool: ToolResolver, book: Rulebook) -> tuple[Resolution, Resolved]:
    """Resolve the tool's request until every rule holds, and return the resolution with its result.

    Raise NoSolution where a rule conflicts with the request, and Unresolvable where the request fails with no rule.
    """
    resolution = Resolution(tool.before(), book)
    for spec in tool.asked():
        resolution.ask(spec)
    try:
        return resolution, resolution.solve(tool.resolve)
    except Unresolvable as failure:
        blamed = [name for action in failure.actions for name in (action.match.package.name, action.spec.name)]
        message = wording.conflict(failure.actions, resolution.pins, book)
        raise NoSolution(message, blamed=list(dict.fromkeys(blamed))) from None
