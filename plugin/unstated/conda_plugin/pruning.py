"""This module corrects conda's choice of packages to keep or prune, using the requirements that rules add.

conda's records do not contain those requirements.
"""

from __future__ import annotations

from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from conda.base.constants import DepsModifier
from conda.core.solve import get_pinned_specs
from conda.models.match_spec import MatchSpec
from conda.models.prefix_graph import PrefixGraph

from unstated.conda_plugin.state import RequestState
from unstated.planner.actions import Install, Require

_PIP = ""  # stands for all of pip's packages, which conda never removes


class _Edge(NamedTuple):
    """An edge says that a rule of one conda package requires another, which conda's records do not state."""

    package: str  # _PIP for a package that pip has installed
    required: str
    action: Require


def _hidden(request: RequestState, records: Mapping[str, Any]) -> list[_Edge]:
    """Return the edges that the rules add to the dependency graph of these records."""
    plan = request.plan(records)
    actions = [*plan.of(Install), *(each for match in plan.matches for each in request.supplies(match, plan.facts))]
    edges = []
    for action in actions:
        target = plan.facts.packages.get(action.spec.name)
        if target and target.conda_name:
            edges.append(_Edge(action.match.package.conda_name or _PIP, target.conda_name, action))
    return edges


def _graph(records: Mapping[str, Any], hidden: Iterable[_Edge]) -> dict[str, set[str]]:
    """Return the names that each record depends on, with the `hidden` edges added."""
    graph = {name: {MatchSpec(spec).name for spec in record.depends} for name, record in records.items()}
    graph.get("python", set()).add("pip")  # conda's add_pip_as_python_dependency
    for edge in hidden:
        graph.setdefault(edge.package, set()).add(edge.required)
    return graph


def _reach(graph: Mapping[str, set[str]], roots: Iterable[str]) -> set[str]:
    """Return the roots, and every name that the graph leads to from them."""
    seen: set[str] = set()
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name not in seen:
            seen.add(name)
            pending += graph.get(name, ())
    return seen


def without_orphans(request: RequestState, records: Mapping[str, Any]) -> dict[str, Any]:
    """Return the records, less the orphans: packages that a guard added for a package which is not in the solution."""
    named = [name for name, record in records.items() if any(spec.match(record) for spec in request.specs)]
    pinned = [spec.name for spec in get_pinned_specs(request.prefix)]
    roots = [*named, *pinned, *request.installed, *request.history, _PIP]
    wanted = _reach(_graph(records, _hidden(request, records)), roots)
    return {name: record for name, record in records.items() if name in wanted}


def only_dependencies(request: RequestState, records: Mapping[str, Any]) -> dict[str, Any]:
    """Return the records for `--only-deps`: a named package stays as it was, unless another package depends on it."""
    left_out = {
        record.name
        for record in PrefixGraph(records.values(), request.specs).remove_youngest_descendant_nodes_with_specs()
    }
    left_out -= {edge.required for edge in _hidden(request, records)}
    kept = {name: record for name, record in records.items() if name not in left_out}
    return {**kept, **{name: request.installed[name] for name in left_out if name in request.installed}}


def after_removal(request: RequestState, remaining: dict[str, Any]) -> dict[str, Any]:
    """Return the records that are to stay after `conda remove`, given the `remaining` ones that conda would keep.

    What the remaining packages' rules require is kept, and what only the removed packages' rules required goes. If the
    user removes a package that a rule requires, a warning says so.
    """
    remaining = _without_harmful_updates(request, remaining)
    hidden = _hidden(request, request.installed)
    if not hidden:
        return remaining
    if not request.passes.option("force_remove") and request.passes.option("deps_modifier") != DepsModifier.NO_DEPS:
        remaining = _pruned_with(hidden, request, remaining)
    for package, required, action in hidden:
        if required not in remaining and (package in remaining or package == _PIP):
            request.command.console.warn(f"this removes {required}, but {action.shortfall(request.book)}")
    return remaining


def _named_for_removal(request: RequestState) -> set[str]:
    """Return the installed packages that the command asks to remove."""
    specs = request.solver.specs_to_remove
    return {name for name, record in request.installed.items() if any(spec.match(record) for spec in specs)}


def _without_harmful_updates(request: RequestState, remaining: dict[str, Any]) -> dict[str, Any]:
    """Undo the updates that the solver has made during a removal, if one of them violates a rule's bound.

    The classic solver updates other packages as it removes one. The result is the records to keep: those in
    `remaining`, or else the installed versions of the same packages.
    """
    installed = request.installed
    is_updated = any(record != installed.get(name) for name, record in remaining.items())
    if not is_updated or all(action.required for action in request.plan(remaining).unmet):
        return remaining
    kept = _reach(_graph(installed, ()), remaining) & installed.keys()
    if kept & _named_for_removal(request):
        return remaining
    return {name: installed[name] for name in kept}


def _pruned_with(hidden: Sequence[_Edge], request: RequestState, remaining: dict[str, Any]) -> dict[str, Any]:
    """Return the records that stay after a removal, once the rules' edges count like declared dependencies."""
    installed = request.installed
    named = _named_for_removal(request)
    declared = _graph(installed, ())
    declared.get("python", set()).discard("pip")
    removed = {name for name in installed if _reach(declared, [name]) & named}
    graph = {name: needed - removed for name, needed in _graph(installed, hidden).items()}
    added_by_rules = _reach(graph, [edge.required for edge in hidden])
    held = [*request.history, *(spec.name for spec in get_pinned_specs(request.prefix)), "conda", _PIP]
    wanted = _reach(graph, (remaining.keys() - added_by_rules).union(held) - removed)
    return {
        name: remaining.get(name, record)
        for name, record in installed.items()
        if name in wanted and (name in added_by_rules or name in remaining)
    }
