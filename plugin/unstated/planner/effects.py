"""This module says what a matched rule calls for: its actions, and the packages that meet its needs."""

from __future__ import annotations

from typing import Collection, Iterable, Iterator

from unstated.model.ecosystems import CONDA_CHANNELS, Ecosystem
from unstated.model.facts import SOURCE, Facts, Package
from unstated.model.specs import Need, Spec
from unstated.planner.actions import (
    Action,
    Build,
    Constrain,
    Install,
    Match,
    Offer,
    Refuse,
    Require,
    RestoreFiles,
    RunStep,
    Supply,
    WriteShim,
)
from unstated.planner.knowledge import Knowledge


def actions_of(match: Match, facts: Facts, book: Knowledge) -> Iterator[Action]:
    """Yield all the actions that one matched rule calls for."""
    rule, package = match
    yield from requirements_of(match, facts, book)
    if not package.ecosystem.solves_needs:
        yield from (Supply(match, need) for need in rule.needs)
    if rule.build and package.origin == SOURCE:
        yield from (Supply(match, need, for_build=True) for need in rule.build.needs)
    if rule.build and package.ecosystem.builds_from_source:
        yield Build(match, rule.build)
    yield from (WriteShim(match, shim) for shim in rule.shims)
    if package.is_wheel and not rule.steps:  # a conda package finds things in its environment, and so does a step
        yield from (WriteShim(match, need) for need in rule.needs)
    yield from (RunStep(match, step, f"{rule.id}.{number}") for number, step in enumerate(rule.steps, 1))
    yield from (Refuse(match, other) for other in _present(rule.conflicts, package, facts))
    if rule.download:
        yield Offer(match, rule.download)


def requirements_of(match: Match, facts: Facts, book: Knowledge) -> list[Require]:
    """Return the packages and bounds that a matched rule asks for, each with the ecosystem that has to install it.

    An installed package stays with its installer. A new package comes from the installer of the package that needs it.
    """
    rule, package = match
    needs = rule.needs if package.ecosystem.solves_needs else ()

    def owner(spec: Spec) -> Ecosystem:
        return facts.packages.get(spec.name, package).ecosystem

    required = [*rule.requires, *suppliers(needs, package.ecosystem, facts, book)]
    actions: list[Require] = [Install(match, spec, _provided(spec, facts, book), owner(spec)) for spec in required]
    for spec in rule.constrains:
        is_met = spec.name not in facts.packages or facts.has(spec)
        actions.append(Constrain(match, spec, is_met, owner(spec)))
    return actions


def _provided(spec: Spec, facts: Facts, book: Knowledge) -> bool:
    if spec.name in facts.packages:
        return facts.has(spec)
    return any(facts.has(spec._replace(name=name)) for name in book.coverers(spec.name))


def _present(names: Iterable[str], package: Package, facts: Facts) -> list[Package]:
    """Return the installed packages among `names`, leaving out the given conda package itself under another name."""
    others = filter(None, map(facts.packages.get, names))
    return [other for other in others if not other.conda_name or other.conda_name != package.conda_name]


def restores(matches: list[Match], facts: Facts, book: Knowledge) -> Iterator[RestoreFiles]:
    """Yield a RestoreFiles action for each package whose files another distribution can overwrite.

    The action is yielded even if no such distribution is installed, since uninstalling one deletes the shared files.
    """
    covering = {match.package.name: match for match in matches if match.rule.covers}
    for package in facts.packages.values():
        match = covering.get(package.name)
        coverers = book.coverers(package.name)
        covers = match.rule.covers if match else ()
        if (covers or coverers) and not _present(covering.keys() & coverers, package, facts):
            over = tuple(_present(covers, package, facts))
            yield RestoreFiles(match or Match.unruled(package), (*covers, *coverers), over)


def suppliers(needs: Iterable[Need], ecosystem: Ecosystem, facts: Facts, book: Knowledge) -> list[Spec]:
    """Return an ecosystem's packages that meet these needs.

    Skip a need that the host meets if the host's copy is preferred, as a cluster's own MPI is.
    """
    rows = ((need, book.provider(need)) for need in needs)
    found = (
        ecosystem.supplier(need, provider, facts.platform, book.names)
        for need, provider in rows
        if not (provider.prefer_host and facts.host_has(need))
    )
    return list(dict.fromkeys(filter(None, found)))


def can_install(need: Need, facts: Facts, book: Knowledge) -> bool:
    """Return whether an installer of this environment has a package for the need."""
    provider = book.provider(need)
    return any(ecosystem.supplier(need, provider, facts.platform, book.names) for ecosystem in facts.ecosystems)


def side_supplier(need: Need, facts: Facts, book: Knowledge) -> Spec | None:
    """Return the conda package that a side prefix would take for the need, or None."""
    return CONDA_CHANNELS.supplier(need, book.provider(need), facts.platform, book.names) if facts.side_prefix else None


def is_due(action: Action, changed: Collection[str], facts: Facts, book: Knowledge) -> bool:
    """Return, by a quick test, whether the executor may have to do an action once `changed` have come or gone."""
    is_changed = action.match.package.name in changed
    if isinstance(action, Require):
        return not action.met and not action.match.rule.soft and (is_changed or action.spec.name in changed)
    if isinstance(action, Supply) and is_changed and not action.for_build:
        return can_install(action.need, facts, book) or not facts.host_has(action.need)
    if isinstance(action, Build) and action.settings.check:
        return is_changed or any(name in changed for name in action.settings.against)
    if isinstance(action, RestoreFiles):
        return bool(is_changed and action.over) or any(name in changed for name in action.variants)
    return isinstance(action, (RunStep, WriteShim)) and bool(action.match.rule.steps or action.match.rule.shims)
