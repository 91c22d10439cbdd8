"""This module runs a resolver, whether pip's, uv's, conda's or our own, so that its solution satisfies the rules."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator, Mapping, NamedTuple, Sequence

from unstated.model.facts import Facts, Package
from unstated.model.specs import Spec, canonical
from unstated.model.versions import contains
from unstated.planner import wording
from unstated.planner.cuda.choices import CudaChoices
from unstated.planner.plan import Plan, certain_matches, has_steps, make_plan, matches_for, stands_alone
from unstated.planner.search import Requirement, Unresolvable, settle
from unstated.planner.wording import Pin

if TYPE_CHECKING:
    from unstated.model.findings import Finding
    from unstated.planner.actions import Match, Require
    from unstated.planner.cuda.candidates import CudaCandidateFilter
    from unstated.planner.knowledge import Knowledge


class PackageFile(NamedTuple):
    """A package file is the wheel, sdist or conda package that a resolver has chosen for a release."""

    filename: str
    url: str
    sha256: str = ""  # empty where the index or channel gives none


class Resolved(NamedTuple):
    """This record holds the result of a resolve, in the same form for every resolver."""

    packages: Mapping[str, Package]  # every package that the resolve reached
    arriving: frozenset[str]  # the names of the packages that are to be installed
    added: Sequence[Requirement] = ()
    result: Any = None  # the resolver's own form of the result
    # The file of each arriving package, by the keys of `packages`. A folder or a git repository has none.
    files: Mapping[str, PackageFile] = {}


class Resolution:
    """A resolution resolves one request, and resolves again with added requirements until the rules are satisfied."""

    def __init__(self, before: Facts, book: Knowledge) -> None:
        self.before = before
        self.book = book
        self.roots: dict[str, Spec] = {}
        self.pins: list[Pin] = []
        self.excused: set[tuple[str, str]] = set()  # the keys of the actions that have given way to the request
        self._held: list[Requirement] = []
        self.cuda_choices = CudaChoices()

    @cached_property
    def cuda_filter(self) -> CudaCandidateFilter:
        """Return the filter for the files of a package that has CUDA builds, which most requests never meet."""
        from unstated.planner.cuda.candidates import CudaCandidateFilter

        return CudaCandidateFilter(self.before, self.book, self.roots, self.cuda_choices)

    def ask(self, spec: Spec, *, constraint: bool = False) -> None:
        """Add one of the user's requirements, or constraints, to the request."""
        self.pins.append(Pin(spec, f"your constraints say {spec}" if constraint else f"you asked for {spec}"))
        if not constraint:
            self.roots[spec.name] = spec

    def may_build(self, name: str, version: str) -> bool:
        """Return whether a rule could affect the build of a release, whatever else is installed in the end."""
        facts = self.before
        return any(
            rule.build and contains(rule.versions, version) and contains(rule.when.python, facts.python or "")
            for rule in self.book.rules_for(canonical(name))
            if not rule.when.platform or any(map(facts.on, rule.when.platform))
        )

    def edges(self, package: Package, declared: Iterable[str]) -> list[Require]:
        """Return the requirements that the rules add to a candidate's `declared` requirements.

        These are required packages, and bounds on packages that are sure to be installed.
        """
        matches = [match for match in matches_for(package, self.before, self.book) if stands_alone(match.rule)]
        actions = self._requirements_of([match for match in matches if not match.rule.soft])
        actions = [action for action in actions if action.spec.name != package.name and self._is_ours(action)]
        required = {action.spec.name for action in actions if action.required}
        self.cuda_choices.added |= required
        sure = {*declared, *self.roots, *required}
        return [action for action in actions if action.spec.name in sure and not self._is_covered(action.spec.name)]

    def _requirements_of(self, matches: Sequence[Match]) -> list[Require]:
        if not matches:
            return []
        from unstated.planner.effects import requirements_of

        return [action for match in matches for action in requirements_of(match, self.before, self.book)]

    def _is_covered(self, name: str) -> bool:
        return any(other in self.roots or other in self.before.packages for other in self.book.coverers(name))

    def _is_ours(self, action: Require) -> bool:
        """Return whether this resolve is responsible for meeting a rule's requirement.

        For example, pip's resolve does not supply the needs of an installed conda package.
        """
        package = action.match.package
        is_anothers = package.ecosystem.solves_needs and package.name in self.before.packages
        return not action.spec.build and action.key not in self.excused and (action.is_stated or not is_anothers)

    def plan(self, resolved: Resolved) -> Plan:
        """Return the rules' plan for the environment as it would be after installing a result."""
        arriving = {name: resolved.packages[name] for name in resolved.arriving}
        named = {n: p._replace(requested=True) for n, p in self.before.packages.items() if n in self.roots}
        return make_plan(self.before._replace(packages={**self.before.packages, **named, **arriving}), self.book)

    def broken(self, resolved: Resolved) -> list[Require]:
        """Return the rules' requirements that a result would leave unmet.

        A requirement that was already unmet, in packages that this command does not affect, is left for `unstated fix`.
        """
        plan = self.plan(resolved)
        unmet = [action for action in plan.unmet if self._is_ours(action)]
        unmet_before = set()
        if unmet:
            unmet_before = {(action.match.rule.id, action.spec) for action in make_plan(self.before, self.book).unmet}
        reached = [
            action
            for action in unmet
            if action.match.package.name in resolved.packages
            or action.spec.name in resolved.arriving
            or (action.match.rule.id, action.spec) not in unmet_before
        ]
        soft = [each for each in plan.given_up if self._is_ours(each) and self._is_at_stake(each, resolved.arriving)]
        return [*reached, *soft]

    def _is_at_stake(self, soft: Require, arriving: frozenset[str]) -> bool:
        """Return whether an install includes the package that a soft rule asks for, or the package that has the rule.

        The second case is ignored for an inferred rule that asks for a package which is already installed.
        """
        stays = soft.match.rule.inferred and soft.spec.name in self.before.packages
        return soft.spec.name in arriving or (soft.match.package.name in arriving and not stays)

    def solve(self, resolve: Callable[[Sequence[Requirement]], Resolved]) -> Resolved:
        """Call a resolver until the rules are satisfied, and return its last result. Raise Unresolvable on failure.

        A rule that conflicts with the user's request is left unmet, unless the rule's package has steps to run.
        """
        while True:
            try:
                return self._solve(resolve)
            except Unresolvable as failure:
                colliding = [action for action in failure.actions if wording.colliding(action, self.pins)]
                blamed = colliding or failure.actions
                yielding = [action for action in blamed if not has_steps(action.match.package, self.book)]
                if blamed == failure.actions:  # nothing singles a rule out, so they give way one at a time
                    yielding = yielding[:1]
                keys = {action.key for action in yielding}
                if keys <= self.excused:
                    raise
                self.excused |= keys
                self.cuda_choices.is_enabled = True

    def overruled(self, resolved: Resolved) -> list[Finding]:
        """Return a warning for each rule that has given way to the request, and that the result breaks."""
        return wording.overruled(
            [each for each in self.plan(resolved).unmet if each.key in self.excused], self.pins, self.book
        )

    def _solve(self, resolve: Callable[[Sequence[Requirement]], Resolved]) -> Resolved:
        """Resolve until every rule that has not given way is met, and no installed package's requirement breaks."""
        early_bounds = self._early_bounds()
        while True:
            try:
                resolved = settle(resolve, self.broken, self.before.packages.__contains__, [*early_bounds, *self._held])
            except Unresolvable:
                if not early_bounds and not (self.cuda_choices.is_enabled and self.cuda_choices.has_narrowed):
                    raise
                # The early bounds are dropped first, and the choice of CUDA builds only after them.
                self.cuda_choices.is_enabled = bool(early_bounds)
                early_bounds = []
                continue
            pins = [pin for pin in self._broken_dependents(resolved) if pin not in self.pins]
            if not pins:
                return resolved
            self.pins += pins
            self._held += [Requirement(pin.spec, False) for pin in pins]

    def _early_bounds(self) -> list[Requirement]:
        """Return the bounds that are known before any resolve, so that pip does not first download the newest torch."""
        certain = [
            m
            for spec in self.roots.values()
            for m in certain_matches(spec, Package(spec.name, ""), self.before, self.book)
        ]
        certain = [match for match in certain if not match.rule.when.origin and not match.rule.soft]
        actions = self._requirements_of(certain)
        actions = [action for action in actions if action.key not in self.excused]
        impossible = [
            each
            for each in actions
            if wording.colliding(each, self.pins) and (each.required or each.spec.name in self.roots)
        ]
        if impossible:
            raise Unresolvable(impossible)
        self.cuda_choices.added |= {action.spec.name for action in actions if action.required}
        installed = [each for each in make_plan(self.before, self.book).requirements if not each.match.rule.soft]
        actions += [
            each for each in installed if each.spec.name in self.roots and each.match.package.name not in self.roots
        ]
        return [Requirement(action.spec, False) for action in actions if action.spec.versions and self._is_ours(action)]

    def _broken_dependents(self, resolved: Resolved) -> list[Pin]:
        """Return the installed packages' requirements that a rule's bound would break. pip itself would only warn."""
        moved = {action.spec.name for action in self.plan(resolved).requirements if action.spec.versions}
        moved |= {requirement.spec.name for requirement in resolved.added}
        moved &= resolved.arriving & self.before.packages.keys() - self.roots.keys()
        if not moved:
            return []
        return [
            Pin(spec, f"the installed {package} requires {spec}")
            for package, spec in self.before.declared()
            if spec.name in moved and package.name not in resolved.packages
            if self.before.has(spec) and not spec.contains(resolved.packages[spec.name].version)
        ]

    def detours(self, resolved: Resolved) -> Iterator[str]:
        """Yield an explanation for each package that was held back, where no rule that still applies gives the reason.

        The cause is either the choice of a CUDA build, or a bound that avoids the releases that a rule applies to.
        """
        yield from self.cuda_choices.notes(resolved.packages[name] for name in sorted(resolved.arriving))
        applying = {match.rule.id for match in self.plan(resolved).matches}
        for spec, _, cause in resolved.added:
            if cause and cause.match.rule.id not in applying:
                yield f"keeps {spec}, to steer clear of this: {cause.shortfall(self.book)}"

    def account(self, resolved: Resolved, *, briefly: bool = False) -> Iterator[Finding]:
        """Yield a message for each thing that we changed in the result, or will do after the install."""
        plan = self.plan(resolved)
        arriving = resolved.arriving
        book = self.book
        yield from map(wording.note, self.detours(resolved))
        moved = {each.cause.key for each in resolved.added if each.cause}
        yield from wording.announce(
            plan, (a for a in plan.requirements if a.key in moved or not briefly), arriving, book
        )
        for name in sorted(arriving & self.cuda_choices.added - self.roots.keys()):
            package = resolved.packages[name]
            size = book.cuda.size(name)
            if size and book.cuda.build_of(package, plan.facts.platform):
                yield wording.note(f"{package} is a CUDA build, {size} with its libraries")
        yield from self.overruled(resolved)
        yield from (
            wording.dropped_rule_warning(action, book)
            for action in plan.given_up
            if self._is_at_stake(action, arriving)
        )
