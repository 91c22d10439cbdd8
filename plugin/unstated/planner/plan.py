"""This module finds the rules that apply to a set of packages, and the actions that follow from those rules."""

from __future__ import annotations

from typing import Collection, Iterable, Iterator, NamedTuple, TypeVar

from unstated.model.ecosystems import CONDA_CHANNELS, Ecosystem
from unstated.model.facts import SOURCE, Facts, Package
from unstated.model.rules import Rule
from unstated.model.specs import Need, Spec
from unstated.model.versions import NOTHING, complement, contains, newest_in, within
from unstated.planner.actions import (
    Action,
    Build,
    Constrain,
    InFile,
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
from unstated.planner.cuda.derived import derived_rules
from unstated.planner.knowledge import Knowledge

Kind = TypeVar("Kind", bound=Action)


class Plan(NamedTuple):
    """A plan holds the rules that apply to some facts, and the actions that the rules call for."""

    facts: Facts
    matches: list[Match]
    actions: list[Action]

    def of(self, kind: type[Kind]) -> list[Kind]:
        """Return the actions of one kind."""
        return [action for action in self.actions if isinstance(action, kind)]

    def has(self, *kinds: type[Action]) -> bool:
        """Return whether the plan has an action of any of these kinds."""
        return any(isinstance(action, kinds) for action in self.actions)

    @property
    def unmet(self) -> list[Require]:
        """Return the requirements that the packages do not meet, less those of `soft` rules."""
        return [action for action in self.of(Require) if not action.met and not action.match.rule.soft]

    @property
    def given_up(self) -> list[Require]:
        """Return the requirements of soft rules that the packages do not meet."""
        return [action for action in self.of(Require) if not action.met and action.match.rule.soft]

    @property
    def source_builds(self) -> list[Build]:
        """Return the build actions of the packages that come as source."""
        return [action for action in self.of(Build) if action.is_from_source]

    def beyond_any_file(self) -> list[Action]:
        """Return the actions that we carry out, and that no requirements, lock or project file can express."""
        return [action for action in self.actions if action.in_file is InFile.NEVER]


def make_plan(facts: Facts, book: Knowledge) -> Plan:
    """Return the plan for an environment that holds, or would hold, the packages in `facts`."""
    matches = [match for package in facts.packages.values() for match in matches_for(package, facts, book)]
    actions = [action for match in matches for action in actions_of(match, facts, book)]
    return Plan(facts, matches, [*actions, *_restores(matches, facts, book)])


def matches_for(package: Package, facts: Facts, book: Knowledge) -> list[Match]:
    """Return the written and the derived rules that apply to one package."""
    written = [rule for rule in book.rules_for(package.name) if _applies(rule, package, facts)]
    derived = [rule for rule in derived_rules(package, facts, book) if not book.is_skipped(rule)]
    return [Match(rule, package) for rule in [*written, *derived]]


def _applies(rule: Rule, package: Package, facts: Facts) -> bool:
    """Return whether a package's version and the facts meet all of a rule's conditions."""
    when = rule.when
    return (
        contains(rule.versions, package.version)
        and (not when.origin or package.origin in when.origin)
        and (not when.platform or any(map(facts.on, when.platform)))
        and (not when.python or (facts.python is not None and contains(when.python, facts.python)))
        and when.in_conda in (None, facts.in_conda)
        and when.requested in (None, package.requested)
        and all(map(facts.has, when.present))
        and not any(map(facts.has, when.absent))
        and all(map(facts.host_has, when.host))
        and (when.gpu is None or when.gpu == bool(facts.gpu()))
    )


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


def _restores(matches: list[Match], facts: Facts, book: Knowledge) -> Iterator[RestoreFiles]:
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


def has_work(plan: Plan, changed: Collection[str], book: Knowledge) -> bool:
    """Return, by a quick test, whether the executor may have work after `changed` are installed or removed."""

    def is_due(action: Action) -> bool:
        is_changed = action.match.package.name in changed
        if isinstance(action, Require):
            return not action.met and not action.match.rule.soft and (is_changed or action.spec.name in changed)
        if isinstance(action, Supply) and is_changed and not action.for_build:
            return can_install(action.need, plan.facts, book) or not plan.facts.host_has(action.need)
        if isinstance(action, Build) and action.settings.check:
            return is_changed or any(name in changed for name in action.settings.against)
        if isinstance(action, RestoreFiles):
            return bool(is_changed and action.over) or any(name in changed for name in action.variants)
        return isinstance(action, (RunStep, WriteShim)) and bool(action.match.rule.steps or action.match.rule.shims)

    lacks_libraries = any(package.sonames for package in plan.facts.packages.values())
    return lacks_libraries or any(map(is_due, plan.actions))


def has_steps(package: Package, book: Knowledge) -> bool:
    """Return whether a rule gives the package a step to run.

    The rules of such a package may stop an install, since the step would fail without them.
    """
    return any(rule.steps and contains(rule.versions, package.version) for rule in book.rules_for(package.name))


def certain_matches(spec: Spec, like: Package, facts: Facts, book: Knowledge) -> list[Match]:
    """Return the rules that are sure to apply to a requested package, whichever releases the resolver chooses."""
    version = newest_in(spec.versions)
    if version is None:
        return []
    package = like._replace(version=version, requested=True)
    return [
        match
        for match in matches_for(package, facts, book)
        if within(spec.versions, match.rule.versions) and stands_alone(match.rule)
    ]


def stands_alone(rule: Rule) -> bool:
    """Return whether it depends only on the rule's own package, and on no other package, that the rule applies."""
    return not (rule.when.present or rule.when.absent or rule.derived)


def escapes(match: Match) -> list[Spec]:
    """Return alternative bounds on packages. Meeting any one of the bounds makes the matched rule no longer apply."""
    rule = match.rule
    conditions = [Spec(rule.package, rule.versions, match.package.conda_name), *rule.when.present]
    return [spec._replace(versions=other) for spec in conditions for other in complement(spec.versions) or [NOTHING]]
