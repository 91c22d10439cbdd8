"""This module finds the smallest change to a file that mends a fault, and confirms it by resolving and reading."""

from __future__ import annotations

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

from unstated.checks.faults import MISSING_LIBRARY, SYMBOL_VERSION
from unstated.checks.stand_ins import Unread
from unstated.checks.survey import Survey
from unstated.checks.trees import Site, Tree
from unstated.facts.index.client import Unreachable
from unstated.facts.index.errors import OutOfTime
from unstated.installers.protocol import Release
from unstated.model.bisection import bound_at
from unstated.model.facts import SOURCE, WHEEL, Package
from unstated.model.findings import Finding
from unstated.model.rules import Rule
from unstated.model.specs import Spec
from unstated.model.versions import intersect, overlap, parse_version
from unstated.planner.actions import Require
from unstated.planner.resolution import PackageFile
from unstated.repair.bounds import bound_where, loosest_bound, ranges_in_extras
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.installs.solution import Solution

Look = Callable[[Survey], Iterable[Finding]]
_MOST_STEPS = 4  # one fault can hide another


class Mend(NamedTuple):
    """A mend holds the bounds and packages that cure a fault, and the solution of the file once it has them."""

    specs: tuple[Spec, ...]
    solution: Solution
    uncovered: tuple[Finding, ...] = ()  # the faults that its first specs bring to light, and its later ones cure
    left: tuple[Finding, ...] = ()  # the faults that it brings to light, and that nothing was found to cure


def by_cause(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Group the findings in which one package lacks the same other package, release or library."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.package.name, topic_of(finding)), []).append(finding)
    return list(groups.values())


def topic_of(finding: Finding) -> str:
    """Return the name of the package or the need that a finding's cure is about, or else the finding's code."""
    if finding.provider:
        return finding.provider.name
    topics = topics_of(finding.rule) if finding.rule else []
    return topics[0] if topics else finding.code


def topics_of(rule: Rule) -> list[str]:
    """Return the names of the other packages, programs and libraries that a rule asks something of."""
    packages = [spec.name for spec in (*rule.requires, *rule.constrains)]
    return [*packages, *(need.name for need in rule.needs), *rule.conflicts]


class Mender:
    """A mender tries changes to one file.

    `look` is the check whose findings a change must remove. If it is None, any change that resolves is accepted.
    """

    def __init__(self, context: LintContext, look: Look | None) -> None:
        assert context.solution
        self._context = context
        self._solution = context.solution
        self._look = look
        self._solutions: dict[tuple[Spec, ...], Solution | None] = {(): context.solution}
        self._faults: dict[tuple[Spec, ...], list[Finding]] = {}

    def mend(self, findings: Sequence[Finding]) -> Mend | None:
        """Return the mend for findings of one cause, or None if none was found.

        Raise UnstatedError if releases can't be read, or if the time is up.
        """
        unread = self._context.fetcher.unread if self._context.fetcher else {}
        before = len(unread)
        mend = self._after(Mend((), self._solution), findings)
        if len(unread) > before:  # a file that can't be read shows no fault, and would pass for a cure
            name, cause = list(unread.items())[-1]
            raise Unreachable(f"{name} could not be read: {cause}")
        return mend

    def _after(self, earlier: Mend, findings: Sequence[Finding]) -> Mend | None:
        """Return the first mend that adds to an earlier one and leaves no new fault, or else the first that helps."""
        cured = {finding.key for finding in (*earlier.uncovered, *findings)}
        partial = None
        for spec in self._candidates(findings, earlier.solution):
            specs = _with(earlier.specs, spec)
            solution = self._resolved(specs)
            if not solution or self._takes_a_long_compile(spec.name, solution):
                continue
            faults = self._faults_with(specs, solution)
            if any(fault.key in cured for fault in faults):
                continue
            known = {fault.key for fault in self._faults_with((), self._solution)}
            new = [fault for fault in faults if fault.sure and fault.key not in known]
            mend = Mend(specs, solution, earlier.uncovered, tuple(new))
            if new and len(earlier.uncovered) + 1 < _MOST_STEPS:
                following = by_cause(new)[0]
                mend = self._after(mend._replace(uncovered=(*mend.uncovered, following[0])), following) or mend
            if not mend.left:
                return mend
            partial = partial or mend
        return partial

    def _candidates(self, findings: Sequence[Finding], solution: Solution) -> Iterator[Spec]:
        """Yield the changes that may cure some findings, the smallest first. Each is searched for only when asked."""
        first = min(findings, key=lambda finding: not finding.provider)
        topic = topic_of(first)
        for action in self._context.plan.of(Require):  # a written rule may know of more than the import shows
            is_the_same = action.match.package == first.package and action.spec.name == topic
            if is_the_same and not action.met and not action.spec.build:
                yield action.spec
        rules = [finding.rule for finding in findings if finding.rule and not finding.provider]
        tabled = list(dict.fromkeys(spec for rule in rules for spec in (*rule.requires, *rule.constrains)))
        versions = intersect(*dict.fromkeys(spec.versions for spec in tabled if spec.name == topic))
        if first.provider and first.provider.name in solution.pins:
            bound = self._by_reading(findings, first.provider, solution) or self._by_date(first, solution)
            if bound:
                yield bound._replace(versions=intersect(bound.versions, versions))
        elif tabled:
            yield tabled[0]._replace(versions=versions)
        newer = self._by_swapping(first.package, f">{parse_version(first.package.version).public}", findings, solution)
        if newer:
            yield newer

    def _by_reading(self, findings: Sequence[Finding], provider: Package, solution: Solution) -> Spec | None:
        """Return the loosest bound under which the provider has the missing modules, names or libraries."""
        if findings[0].code in (MISSING_LIBRARY, SYMBOL_VERSION):
            return self._by_swapping(provider, "", findings, solution)
        wanted = [(each.module, each.symbol) for each in findings if each.provider and each.module]
        if not wanted:
            return None
        survey = self._survey(solution)
        declared = survey.owners.declared(findings[0].package)
        shelf = _Shelf(self._context, solution, provider)
        return loosest_bound(provider, wanted, ranges_in_extras(declared, provider), shelf, survey.target)

    def _by_date(self, finding: Finding, solution: Solution) -> Spec | None:
        """Return a bound that takes the providing package back to its release of the failing package's date.

        This applies only to a finding that names no missing module or name.
        """
        assert finding.provider
        pin = solution.pins.get(finding.package.name)
        if finding.module or not pin or not pin.date:
            return None
        releases = solution.releases(finding.provider.name)
        then = next((each.version for each in releases if each.date and each.date <= pin.date), "")
        if not then or parse_version(then) == parse_version(finding.provider.version):
            return None
        every = [each.version for each in reversed(releases)]
        return Spec(finding.provider.name, bound_at(then, finding.provider.version, every))

    def _by_swapping(
        self, package: Package, versions: str, findings: Sequence[Finding], solution: Solution
    ) -> Spec | None:
        """Return the loosest bound in a range under which another release, put in a package's place, cures findings."""
        pin = solution.pins.get(package.name)
        look = self._look
        if not look or not pin or not pin.file:
            return None
        keys = {finding.key for finding in findings}

        def cures(release: Release) -> bool:
            other = pin._replace(package=as_of(package, release), file=file_of(release))
            pins = {key: each for key, each in solution.pins.items() if each.file != pin.file} | {package.name: other}
            return keys.isdisjoint(finding.key for finding in look(self._survey(replace(solution, pins=pins))))

        return bound_where(cures, package, [versions], _Shelf(self._context, solution, package).releases(package))

    def _resolved(self, specs: tuple[Spec, ...]) -> Solution | None:
        """Return the file's solution with some specs. A spec that a line rules out takes that line's place."""
        if specs not in self._solutions:
            keep_time(self._context)
            added = [spec for spec in specs if not overrules(spec, self._solution)]
            instead = [_like_its_line(spec, self._solution) for spec in specs if spec not in added]
            self._solutions[specs] = self._solution.resolve_with(added, instead=instead)
        return self._solutions[specs]

    def _faults_with(self, specs: tuple[Spec, ...], solution: Solution) -> list[Finding]:
        if self._look and specs not in self._faults:
            self._faults[specs] = list(self._look(self._survey(solution)))
        return self._faults.get(specs, [])

    def _survey(self, solution: Solution) -> Survey:
        """Return a solution's survey. Raise Unreachable if a changed package is unread, which hides its faults."""
        keep_time(self._context)
        if solution is self._solution and self._context.survey:
            return self._context.survey
        survey = self._context.survey_of(solution)
        for key, pin in solution.pins.items():
            if (
                pin.file
                and pin.package != self._solution.packages.get(key)
                and isinstance(survey.owners.by_name.get(key), Unread)
            ):
                raise Unreachable(f"{pin.package} could not be read")
        return survey

    def _takes_a_long_compile(self, key: str, solution: Solution) -> bool:
        package = solution.packages.get(key)
        if not package or package.origin != SOURCE:
            return False
        releases = _Shelf(self._context, solution, package).releases(package)
        return any(release.version == package.version and not release.usable for release in releases)


def overrules(spec: Spec, solution: Solution) -> bool:
    """Return whether the file's own lines rule out all that a spec admits."""
    return not overlap(spec.versions, *(line.versions for line in solution.lines.get(spec.name, ())))


def _like_its_line(spec: Spec, solution: Solution) -> Spec:
    """Return a lower bound as a pin on its first release, if the line that it replaces is a pin."""
    is_pinned = any(line.versions.startswith("==") for line in solution.lines[spec.name])
    if is_pinned and spec.versions.startswith(">=") and "," not in spec.versions:
        return spec._replace(versions=f"=={spec.versions[2:]}")
    return spec


def _with(specs: tuple[Spec, ...], spec: Spec) -> tuple[Spec, ...]:
    """Return the specs with one more, which is joined to an earlier one on the same package."""
    earlier = next((each for each in specs if each.name == spec.name), None)
    if not earlier:
        return (*specs, spec)
    joined = spec._replace(versions=intersect(earlier.versions, spec.versions))
    return tuple(joined if each is earlier else each for each in specs)


def keep_time(context: LintContext) -> None:
    """Raise OutOfTime if the time for a file is up."""
    if time.monotonic() > context.deadline:
        raise OutOfTime


def as_of(package: Package, release: Release) -> Package:
    """Return the package as one of its other releases."""
    if package.conda_name:
        return package._replace(version=release.version)
    return package._replace(version=release.version, origin=WHEEL if release.file.is_wheel else SOURCE)


def file_of(release: Release) -> PackageFile:
    """Return the file of a release, as the fetcher takes it."""
    return PackageFile(release.file.filename, release.file.url, release.file.sha256)


class _Shelf:
    """A shelf lists and opens the other releases of one package of a solution."""

    def __init__(self, context: LintContext, solution: Solution, package: Package) -> None:
        self._context = context
        self._solution = solution
        self._package = package

    def releases(self, package: Package) -> list[Release]:
        """Return a package's releases, oldest first. A source archive is usable unless it takes a long compile."""
        is_easy = package.name in self._context.book.assumptions.easy_builds
        releases = reversed(self._solution.releases(package.name))
        return [release._replace(usable=release.usable or is_easy) for release in releases]

    def tree(self, release: Release, top: str) -> AbstractContextManager[Tree]:
        keep_time(self._context)
        assert self._context.fetcher
        return nullcontext(Site([self._context.fetcher.open(as_of(self._package, release), file_of(release))]))
