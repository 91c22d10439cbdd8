"""This module adds conditional bounds to a resolver that has none.

"If this version is installed, that package stays under 4" is a choice between two plain constraints. So the search
resolves, looks for a broken rule, and tries each way of keeping the rule, depth first. That is complete, and adds no
cycle to the resolver's graph, on which resolvelib can go wrong.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Iterable, NamedTuple, Sequence, TypeVar

from unstated.model.specs import Spec
from unstated.planner.plan import escapes

if TYPE_CHECKING:
    from unstated.planner.actions import Require

Solution = TypeVar("Solution")


class Requirement(NamedTuple):
    """A requirement is one spec that a resolver is asked for, with the rule's action that it serves, if any."""

    spec: Spec
    required: bool = True  # False for a constraint, which binds only if the package is installed anyway
    cause: Require | None = None


class Unresolvable(Exception):
    """A resolver has found no solution. `actions` lists the rules' requirements that had a part in the conflict."""

    def __init__(self, actions: Sequence[Require] = ()) -> None:
        super().__init__()
        self.actions = list(actions)


def request_key(added: Iterable[Requirement]) -> tuple[tuple[Spec, bool], ...]:
    """Return a cache key for a resolver's answer, made of those parts of the added requirements that it sees."""
    return tuple((requirement.spec, requirement.required) for requirement in added)


def settle(
    resolve: Callable[[Sequence[Requirement]], Solution],
    broken: Callable[[Solution], Sequence[Require]],
    stays: Callable[[str], bool] = lambda name: False,
    added: Sequence[Requirement] = (),
    given_up: Sequence[Require] = (),
) -> Solution:
    """Resolve again and again with more requirements, and return the first solution that breaks no rule.

    `broken` lists a solution's broken rules. `stays` tells whether a package is installed: a constraint alone would
    not move an installed package that the resolve does not reach. Raise Unresolvable if there is no such solution.
    """
    solution = resolve(added)
    excused = [(action.match.rule.id, action.spec) for action in given_up]
    actions = [action for action in broken(solution) if (action.match.rule.id, action.spec) not in excused]
    if not actions:
        return solution
    # Bounds go first: they can change the versions that the requirements follow from.
    action = min(actions, key=lambda action: (action.required, action.match.rule.soft))
    ways = [Requirement(action.spec, action.required or stays(action.spec.name), action)]
    if not action.match.rule.soft:
        ways += [Requirement(spec, False, action) for spec in escapes(action.match)]
    blamed: list[Require] = []
    for way in ways:
        if (way.spec, way.required) not in request_key(added):
            try:
                return settle(resolve, broken, stays, [*added, way], given_up)
            except Unresolvable as failure:
                blamed += failure.actions
    if action.match.rule.soft:
        return settle(resolve, broken, stays, added, [*given_up, action])
    raise Unresolvable([action, *blamed])
