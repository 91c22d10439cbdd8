"""Conditional bounds on top of a resolver that has none.

"If this version is installed, that package stays under 4" is a choice between two plain constraints. So: resolve,
look for a broken rule, and try each way of keeping it, depth first. That is complete, and adds no cycle to the
resolver's graph, on which resolvelib can go wrong.
"""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence, TypeVar

from unstated.model.specs import Spec
from unstated.planner.plan import Demand, escapes

Solution = TypeVar("Solution")


class Choice(NamedTuple):
    spec: Spec
    required: bool  # a requirement, or else a constraint


class Unresolvable(Exception):
    """The resolver found nothing. `demands` are those of ours that had a part in that."""

    def __init__(self, demands: Sequence[Demand] = ()) -> None:
        super().__init__()
        self.demands = list(demands)


def settle(
    resolve: Callable[[Sequence[Choice]], Solution],
    broken: Callable[[Solution], Sequence[Demand]],
    stays: Callable[[str], bool] = lambda name: False,
    choices: Sequence[Choice] = (),
) -> Solution:
    """`stays` tells the installed packages: a constraint alone would not move one that the resolve does not reach."""
    solution = resolve(choices)
    demands = broken(solution)
    if not demands:
        return solution
    demand = demands[0]
    ways = [Choice(demand.spec, demand.required or stays(demand.spec.name))]
    ways += [Choice(spec, False) for spec in escapes(demand.match)]
    blamed: list[Demand] = []
    for way in ways:
        if way not in choices:
            try:
                return settle(resolve, broken, stays, [*choices, way])
            except Unresolvable as failure:
                blamed += failure.demands
    raise Unresolvable([demand, *blamed])
