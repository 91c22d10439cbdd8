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
    cause: Demand | None = None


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
    given_up: Sequence[Demand] = (),
) -> Solution:
    """`stays` tells the installed packages: a constraint alone would not move one that the resolve does not reach."""
    solution = resolve(choices)
    excused = [(demand.match.rule.id, demand.spec) for demand in given_up]
    demands = [demand for demand in broken(solution) if (demand.match.rule.id, demand.spec) not in excused]
    if not demands:
        return solution
    # Bounds go first: they can change the versions that the requirements follow from.
    demand = min(demands, key=lambda demand: (demand.required, demand.match.rule.soft))
    ways = [Choice(demand.spec, demand.required or stays(demand.spec.name), demand)]
    ways += [Choice(spec, False, demand) for spec in escapes(demand.match)] * (not demand.match.rule.soft)
    blamed: list[Demand] = []
    for way in ways:
        if way[:2] not in [choice[:2] for choice in choices]:
            try:
                return settle(resolve, broken, stays, [*choices, way], given_up)
            except Unresolvable as failure:
                blamed += failure.demands
    if demand.match.rule.soft:
        return settle(resolve, broken, stays, choices, [*given_up, demand])
    raise Unresolvable([demand, *blamed])
