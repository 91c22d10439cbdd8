"""One `pip install`, in our own terms. The seams tell it what pip finds, and do what it says."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence

from unstated._compat import InvalidRequirement, Requirement
from unstated.console import Console
from unstated.errors import UnstatedError
from unstated.machine.environment import Environment
from unstated.machine.host import package_managers
from unstated.machine.installed import declared_requirements, distributions, facts_of
from unstated.model.facts import SOURCE, WHEEL, Facts, Package
from unstated.model.specs import Spec, canonical
from unstated.model.versions import admits
from unstated.planner import wording
from unstated.planner.plan import (
    Demand,
    Plan,
    certain_matches,
    conda_providers,
    demands_of,
    make_plan,
    matches_for,
    needs_of,
    stands_alone,
)
from unstated.planner.remedies import missing_needs
from unstated.planner.search import Choice, Unresolvable, settle
from unstated.planner.wording import Pin
from unstated.rulebook import Rulebook


class Resolved(NamedTuple):
    packages: Mapping[str, Package]  # all that the resolve reached
    arriving: frozenset[str]  # those of them that pip will install
    result: Any  # pip's own


class Install:
    def __init__(self, environment: Environment, book: Rulebook, console: Console, foreign: Mapping[str, str]) -> None:
        """`foreign` overrides facts, where pip installs for another machine."""
        self.environment, self.book, self.console, self._foreign = environment, book, console, foreign
        self.roots: dict[str, Spec] = {}
        self.pins: list[Pin] = []

    @cached_property
    def before(self) -> Facts:
        return facts_of(self.environment, self.book)._replace(**self._foreign)  # type: ignore[arg-type]

    def ask(self, spec: Spec, *, constraint: bool) -> None:
        self.pins.append(Pin(spec, f"your constraints say {spec}" if constraint else f"you asked for {spec}"))
        if not constraint:
            self.roots[spec.name] = spec

    def may_build(self, name: str, version: str) -> bool:
        """Whether a rule could have a say in building this, whatever else is installed in the end."""
        facts = self.before
        return any(
            rule.build and admits(rule.versions, version) and admits(rule.when.python, facts.python or "")
            for rule in self.book.rules_for(canonical(name))
            if not rule.when.platform or any(map(facts.on, rule.when.platform))
        )

    def edges(self, package: Package, declared: Iterable[str]) -> list[Demand]:
        """What to add to a candidate's own requirements: the rules' ones, and bounds on packages sure to be there."""
        if not self.book.rules_for(package.name):
            return []
        matches = [match for match in matches_for(package, self.before, self.book) if stands_alone(match.rule)]
        demands = [demand for match in matches for demand in demands_of(match, self.before, self.book)]
        demands = [demand for demand in demands if demand.spec.name != package.name and self._is_pips(demand)]
        sure = {*declared, *self.roots, *(demand.spec.name for demand in demands if demand.required)}
        return [demand for demand in demands if demand.spec.name in sure and not self._is_covered(demand.spec.name)]

    def _is_covered(self, name: str) -> bool:
        return any(other in self.roots or other in self.before.packages for other in self.book.coverers(name))

    @staticmethod
    def _is_pips(demand: Demand) -> bool:
        """A conda package's compiler, say, is not for pip to bring."""
        return demand.spec in (*demand.match.rule.requires, *demand.match.rule.constrains)

    def plan(self, resolved: Resolved) -> Plan:
        arriving = {name: resolved.packages[name] for name in resolved.arriving}
        named = {n: p._replace(requested=True) for n, p in self.before.packages.items() if n in self.roots}
        return make_plan(self.before._replace(packages={**self.before.packages, **named, **arriving}), self.book)

    def broken(self, resolved: Resolved) -> list[Demand]:
        """What was broken before, in packages that this command does not reach, is left for `unstated fix`."""
        unmet = [demand for demand in self.plan(resolved).unmet if self._is_pips(demand)]
        old = {(demand.match.rule.id, demand.spec) for demand in make_plan(self.before, self.book).unmet} if unmet else ()
        return [
            demand
            for demand in unmet
            if demand.match.package.name in resolved.packages
            or demand.spec.name in resolved.arriving
            or (demand.match.rule.id, demand.spec) not in old
        ]

    def solve(self, resolve: Callable[[Sequence[Choice]], Resolved]) -> Resolved:
        """Raises Unresolvable."""
        foreseen, held = self._foreseen(), []
        while True:
            try:
                resolved = settle(resolve, self.broken, self.before.packages.__contains__, [*foreseen, *held])
            except Unresolvable:
                if not foreseen:
                    raise
                foreseen = []
                continue
            pins = [pin for pin in self._trampled(resolved) if pin not in self.pins]
            if not pins:
                return resolved
            self.pins += pins
            held += [Choice(pin.spec, False) for pin in pins]

    def _foreseen(self) -> list[Choice]:
        """Bounds known before the resolve. Without them pip would first download, say, the newest torch."""
        certain = [m for spec in self.roots.values() for m in certain_matches(spec, WHEEL, self.before, self.book)]
        demands = [d for m in certain if not m.rule.when.origin for d in demands_of(m, self.before, self.book)]
        doomed = [d for d in demands if wording.colliding(d, self.pins) and (d.required or d.spec.name in self.roots)]
        if doomed:
            raise Unresolvable(doomed)
        installed = make_plan(self.before, self.book).demands
        demands += [d for d in installed if d.spec.name in self.roots and d.match.package.name not in self.roots]
        return [Choice(demand.spec, False) for demand in demands if demand.spec.versions and self._is_pips(demand)]

    def _trampled(self, resolved: Resolved) -> list[Pin]:
        """The requirements of installed packages that a bound of ours would break. pip itself would only warn."""
        moved = {demand.spec.name for demand in self.plan(resolved).demands if demand.spec.versions}
        moved &= resolved.arriving & self.before.packages.keys() - self.roots.keys()
        pins = []
        for name, (version, folder) in distributions(self.environment).items() if moved else ():
            for text in declared_requirements(folder) if name not in resolved.packages else ():
                with suppress(InvalidRequirement):
                    requirement = Requirement(text)
                    spec = Spec.parse(f"{requirement.name}{requirement.specifier}")
                    applies = spec.name in moved and (not requirement.marker or requirement.marker.evaluate({"extra": ""}))
                    if applies and self.before.has(spec) and not spec.admits(resolved.packages[spec.name].version):
                        pins.append(Pin(spec, f"the installed {name} {version} requires {spec}"))
        return pins

    def review(self, resolved: Resolved, *, with_dependencies: bool, runs_here: bool) -> Plan:
        """Say what was added, and refuse what can't work, while nothing has been changed or built."""
        plan = self.plan(resolved)
        arriving = resolved.arriving
        for match, other in plan.clashes():
            if {match.package.name, other.name} & arriving:
                raise UnstatedError(f"nothing was changed: {wording.clash(match, other)}")
        if not with_dependencies:
            return plan
        for demand in plan.demands:
            if demand.met and demand.spec.name in plan.facts.packages and {demand.match.package.name, demand.spec.name} & arriving:
                self.console.say(wording.addition(demand, self.book))
        new = [match for match in plan.matches if match.package.name in arriving]
        missing = [(m, need) for m in new for need in needs_of(m) if runs_here and not self._obtainable(need, plan.facts)]
        if missing:
            raise UnstatedError(f"nothing was changed: {missing_needs(missing, package_managers(), self.book)}")
        for match in new:
            for step in match.rule.steps:
                self.console.say(f"will {wording.title(step)} {match.reason()}")
            if match.rule.build and match.package.origin == SOURCE:
                self.console.say(f"will set up the build {match.reason()}")
        return plan

    def _obtainable(self, need: Any, facts: Facts) -> bool:
        from_conda = facts.in_conda and any(conda_providers((need,), facts, self.book))
        return facts.host_has(need) or from_conda or bool(self.book.provider(need).wheel)
