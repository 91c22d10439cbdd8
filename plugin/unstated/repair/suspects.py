"""This module proposes what to try next against a command's failure, and says how likely each try is to help."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from unstated.base.storage import read_text
from unstated.checks.programs import providers_named
from unstated.checks.snapshot import Snapshot
from unstated.checks.symptoms import cure_of, diagnose, is_fix
from unstated.checks.tracebacks import error_text, frames, last_error
from unstated.facts.index.client import Unreachable
from unstated.installers.policy import UpgradePolicy
from unstated.installers.protocol import Release
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.specs import Need, Spec, name_in
from unstated.model.versions import contains, minor, parse_version
from unstated.planner.actions import Refuse
from unstated.repair.bounds import loosest_bound
from unstated.repair.catalog import Catalog
from unstated.repair.overlay import Edit, Outcome, Overlay

_MOST_SUSPECTS = 12
_MOST_NEEDS = 3
_OWN_SLIP = r"^(Syntax|Indentation|Tab|Name|FileNotFound|Permission|ZeroDivision|Connection\w*)Error|can't open file"
_COST_OF_A_HELD_PACKAGE = 6  # a package that may not move is tried late, and only so that the user can be told

# A suspect's score is the sum of these. The error's own words count most, and then the traceback.
_NAMED_IN_THE_ERROR = 8
_INNERMOST_FRAME = 5  # the packages of the next two frames get one less each
_NEWER_THAN_ITS_DEPENDENT = 4
_REQUIRED_BY_WHAT_FAILS = 3
_IMPORTED = 3


class Proposal(NamedTuple):
    """A proposal is some edits to try, with a cost that says roughly how many other tries should come first."""

    cost: float
    edits: list[Edit]


class _Suspect(NamedTuple):
    """A suspect is an installed package that may be at fault, with its other releases in the order to try them."""

    score: float
    is_newer: bool  # than the package that fails on it
    edits: list[Edit]


class Suspects:
    """This class proposes edits against a command's failure, from its error text and from the packages that it used."""

    def __init__(
        self, snapshot: Snapshot, overlay: Overlay, catalog: Catalog, policy: UpgradePolicy, failure: Outcome
    ) -> None:
        self._snapshot = snapshot
        self._overlay = overlay
        self._catalog = catalog
        self._survey = snapshot.survey()
        self._owners = self._survey.owners
        self._by_file: dict[str, Package | None] = {}
        self.causes: list[Finding] = []  # the known causes of the first failure
        self.unreachable = ""  # the error of an index that did not answer
        self.policy = policy
        if snapshot.scope.is_whole:
            self.policy = policy._replace(along=self._unpinned(failure, policy))

    def _unpinned(self, failure: Outcome, policy: UpgradePolicy) -> frozenset[str]:
        """Name the packages that the policy keeps fixed, but that may still change along with another package.

        These are at their newest release. pip keeps no record of pins, but such a package is unlikely to have been
        pinned.
        """
        owners = self._owners
        used = {package.name for package in self._packages(failure.imported)}
        near = used.union(*(owners.dependents[name] for name in used)) - policy.movable
        near -= {"python", *(pin.name for pin in policy.pins if pin.versions)}
        unpinned = []
        for package in (owners.packages[name] for name in sorted(near)):
            releases = self._releases(package) if owners.requires(package) else []
            if releases and releases[-1].version == package.version:
                unpinned.append(package.name)
        return frozenset(unpinned)

    def is_allowed(self, edit: Edit) -> bool:
        """Return whether the policy allows an edit to be made in the real environment, not only in the overlay."""
        return not edit.release or self.policy.allows(Spec(edit.name, f"=={edit.release.version}"), self._snapshot)

    def from_the_error(self, outcome: Outcome) -> Iterator[Proposal]:
        """Propose the packages, bounds and needs that the error's text, or the code that raised it, asks for."""
        snapshot = self._snapshot
        causes = diagnose(outcome.output, snapshot.book, snapshot.facts, building=False)
        self.causes = self.causes or causes
        for rank, cause in enumerate(causes):
            edits = [self._blaming(edit, outcome) for edit in self._edits_for(cause)]
            if edits:
                yield Proposal(rank * 0.3 + self._penalty(edits), edits)
        if not any(cure_of(cause).needs for cause in causes):
            for rank, need in enumerate(self._needs_in_sources(outcome)):
                yield Proposal(0.8 + rank, [self._blaming(Edit(need.name, need=need), outcome)])
        if not any(is_fix(cure_of(cause)) or cause.module for cause in causes):
            for rank, spec in enumerate(self._optional_packages(outcome)):
                yield Proposal(0.6 + rank, [self._blaming(Edit(spec.name, spec=spec), outcome)])
        yield from self._reinstalls(outcome)

    def _reinstalls(self, outcome: Outcome) -> Iterator[Proposal]:
        """Propose to install again each package that shares its files with one that the command has imported."""
        imported = {package.name for package in self._packages(outcome.imported)}
        pairs = [finding.reached_from for finding in self._survey.shared()]
        pairs += [(each.match.package.name, each.other.name) for each in self._snapshot.plan.of(Refuse)]
        for name in (name for pair in pairs if imported.intersection(pair) for name in pair):
            package = self._owners.packages[name]
            for release in self._releases(package):
                if release.version == package.version:
                    yield Proposal(0.5, [Edit(name, release)])

    def from_the_suspects(self, outcome: Outcome) -> Iterator[Proposal]:
        """Propose other releases of the likeliest packages: first one package at a time, and then several together."""
        if not self._may_be_a_version(outcome):
            return
        found = [self._suspect(package, score, outcome) for score, package in self._ranked(outcome)[:_MOST_SUSPECTS]]
        suspects = sorted((each for each in found if each.edits), key=lambda each: -each.score)
        for rank, suspect in enumerate(suspects):
            for number, edit in enumerate(suspect.edits):
                yield Proposal(1 + rank + 2.5 * number + self._penalty([edit]), [edit])
        together = [each.edits[0] for each in suspects if each.is_newer and not self._penalty(each.edits)]
        for count in {2, 3, len(together)}:
            if 1 < count <= len(together):
                yield Proposal(3 + count, together[:count])

    def _suspect(self, package: Package, score: float, outcome: Outcome) -> _Suspect:
        blamed = self._blamed(package.name, outcome)
        then = self._date(blamed) if blamed else ""
        edits = [self._blaming(Edit(package.name, release), outcome) for release in self._targets(package, then)]
        is_newer = not then or self._date(package) > then
        return _Suspect(score + _NEWER_THAN_ITS_DEPENDENT * is_newer, is_newer, edits)

    def _may_be_a_version(self, outcome: Outcome) -> bool:
        """Return whether another release could cure a failure.

        It can't where a program or a library is absent, or where the user's own code has a mistake, such as a
        NameError.
        """
        snapshot = self._snapshot
        places = frames(outcome.output)
        is_the_users = not places or not self._overlay.below_site(places[-1][0])
        if is_the_users and not self._in_frames(outcome) and re.search(_OWN_SLIP, last_error(outcome.output)):
            return False
        for cause in diagnose(outcome.output, snapshot.book, snapshot.facts, building=False)[:1]:
            rule = cure_of(cause)
            if rule.needs and not all(map(snapshot.needs.met, rule.needs)):
                return False
            if cause.advice and not is_fix(rule):  # only another release of what fails could do without it
                culprits = self._in_frames(outcome)[:1]
                return any(self._owners.dependents[each.name] or each.name in self.policy.movable for each in culprits)
        return True

    def edit_to(self, spec: Spec, outcome: Outcome) -> Edit | None:
        """Return the edit that takes an installed package to its newest release within a spec, if it may move."""
        package = self._owners.packages.get(spec.name)
        release = self._newest_within(package, spec) if package and spec.name in self.policy.movable else None
        return self._blaming(Edit(spec.name, release), outcome) if release else None

    def _newest_within(self, package: Package, spec: Spec) -> Release | None:
        return next((each for each in reversed(self.candidates(package)) if spec.contains(each.version)), None)

    def candidates(self, package: Package) -> list[Release]:
        """Return the releases that could be installed in place of a package, oldest first."""
        allowed = self.policy.range_of(package.name, self._snapshot)
        return [release for release in self._releases(package) if release.usable and contains(allowed, release.version)]

    def _releases(self, package: Package) -> list[Release]:
        """Return a package's releases, or none if it came from a folder or an address and not from the index."""
        try:
            return [] if self._owners.is_from_a_url(package) else self._catalog.releases(package)
        except Unreachable as error:
            self.unreachable = str(error)
            return []

    def _date(self, package: Package) -> str:
        return self._catalog.date_of(package) if self._releases(package) else ""

    def _source_of_culprits(self, outcome: Outcome) -> str:
        """Return the text of the loaded modules of the two innermost packages in the traceback."""
        culprits = self._in_frames(outcome)[:2]
        files = {*outcome.imported, *(file for file, _ in frames(outcome.output))}
        sources = (file for file in sorted(files) if file.endswith(".py"))
        own = (file for file in sources if any(package in culprits for package in self._packages([file])))
        return "\n".join(read_text(Path(file)) for file in own)

    def _needs_in_sources(self, outcome: Outcome) -> list[Need]:
        """Return the absent libraries and programs that the failing package's source names."""
        named = (Need(row.name) for row in providers_named(self._source_of_culprits(outcome), self._snapshot.book))
        return [need for need in named if not self._snapshot.needs.met(need)][:_MOST_NEEDS]

    def _optional_packages(self, outcome: Outcome) -> list[Spec]:
        """Return the absent packages that the error says to install, or that the failing file tries to import."""
        book, culprits = self._snapshot.book, self._in_frames(outcome)[:1]
        declared = {name_in(line) for package in culprits for line in self._owners.declared(package)}
        told = re.findall(r"""(?:pip|conda) install (?:-\S+ )*['"]?([\w.-]*\w)""", outcome.output[-4000:])
        tried = re.findall(r"try:\s+import (\w+)", read_text(Path(frames(outcome.output)[-1][0]))) if culprits else []
        specs = []
        for name in [*told, *(tried if len(tried) <= _MOST_NEEDS else ())]:
            row = book.modules.row(name.replace("-", "_"))
            if row and row.package and not row.by_hand and not row.removed:
                specs.append(row.package)
            elif not row and name in told and name_in(name) in declared:  # a name that it declares is no guess
                specs.append(Spec.parse(name))
        return [spec for spec in dict.fromkeys(specs) if spec.name not in self._owners.packages]

    def _edits_for(self, cause: Finding) -> Iterator[Edit]:
        facts, rule = self._snapshot.facts, cure_of(cause)
        bounds = [spec for spec in (*rule.requires, *rule.constrains, *self._bound_for(cause)) if not facts.has(spec)]
        for spec in bounds:
            package = self._owners.packages.get(spec.name)
            release = self._newest_within(package, spec) if package else None
            if release:
                yield Edit(spec.name, release, bound=spec)
            elif not package and spec in rule.requires:
                yield Edit(spec.name, spec=spec)
        yield from (Edit(need.name, need=need) for need in rule.needs if not self._snapshot.needs.met(need))

    def _bound_for(self, cause: Finding) -> list[Spec]:
        modules = self._survey.modules
        module = modules.find(cause.module) or modules.find(cause.module.rpartition(".")[0]) if cause.module else None
        package = module and self._owners.owner(module.path, module.file)
        with suppress(Unreachable):
            python = self._snapshot.facts.python or ""
            bound = package and loosest_bound(package, [(cause.module, cause.symbol)], [""], self._catalog, python)
            return [bound] if bound else []
        return []

    def _penalty(self, edits: Sequence[Edit]) -> int:
        return 0 if all(map(self.is_allowed, edits)) else _COST_OF_A_HELD_PACKAGE

    def _packages(self, files: Sequence[str]) -> list[Package]:
        """Return the packages that own some files, in the order of each package's last file."""
        found: dict[str, Package] = {}
        for file in files:
            path = self._overlay.below_site(file)
            top = "/".join(path.split("/")[: 3 if self._is_namespace(path) else 1])
            if path and top not in self._by_file:
                self._by_file[top] = self._owners.owner(f"{top}/") or self._owners.owner(top)
            package = self._by_file.get(top)
            if package:
                found[package.name] = found.pop(package.name, package)
        return list(found.values())

    def _is_namespace(self, path: str) -> bool:
        module = self._survey.modules.find(path.partition("/")[0]) if "/" in path else None
        return module is not None and not module.family

    def _in_frames(self, outcome: Outcome) -> list[Package]:
        """Return the packages that have a frame in the traceback, innermost first."""
        return self._packages([file for file, _ in frames(outcome.output)])[::-1]

    def _ranked(self, outcome: Outcome) -> list[tuple[float, Package]]:
        """Return the packages whose release may be at fault, each with its score, the likeliest first."""
        owners = self._owners
        in_frames = self._in_frames(outcome)
        imported = self._packages(outcome.imported)
        active = {package.name for package in (*in_frames, *imported)} or set(owners.packages)
        named = [package for package in imported if owners.is_named(package)]
        near = {name for package in in_frames or named or imported for name in owners.requires(package)}
        words = set(re.findall(r"\w+", error_text(outcome.output).lower()))
        classes = set(re.findall(r"\b(?:[A-Z][a-z]+){2,}\b", last_error(outcome.output).partition(":")[2]))
        scored: list[tuple[float, Package]] = []
        for name in active | near:
            package = owners.packages[name]
            is_called = bool(in_frames) and package != in_frames[-1] and (name in words or package in in_frames)
            is_dependency = is_called or bool(owners.dependents[name] & active) or not owners.is_wanted(package)
            is_replaceable = name != "python" and not owners.is_from_a_url(package)
            is_worth_a_try = name in self.policy.movable or (is_dependency and is_replaceable)
            if not is_worth_a_try or not owners.listing(package).strip():  # a conda package may have no Python code
                continue
            score = _REQUIRED_BY_WHAT_FAILS * (name in near) + _IMPORTED * (name in active)
            if self._is_mentioned(package, words, classes):
                score += _NAMED_IN_THE_ERROR
            if package in in_frames:
                score += _INNERMOST_FRAME - min(in_frames.index(package), 2)
            scored.append((score, package))
        return sorted(scored, key=lambda each: (-each[0], each[1].name))

    def _is_mentioned(self, package: Package, words: set[str], classes: set[str]) -> bool:
        """Return whether an error's words name a package, one of its modules, or one of its classes."""
        modules = {entry.rpartition(".")[2].lower() for entry in self._owners.entries(package)}
        if words & {package.name, *modules}:
            return True
        survey = self._survey
        return bool(classes) and any(classes & survey.modules.plain_names(each) for each in survey.entries(package))

    def _blaming(self, edit: Edit, outcome: Outcome) -> Edit:
        return edit._replace(blamed=self._blamed(edit.name, outcome), error=last_error(outcome.output))

    def _blamed(self, name: str, outcome: Outcome) -> Package | None:
        """Return the package that fails because of the named package, to which an inferred rule should belong.

        Packages in the traceback are preferred, then imported packages that require the named one, and then imported
        packages that the user installed by name. Return None if there is none.
        """
        owners = self._owners
        dependents = owners.dependents.get(name, set())
        dependencies = owners.requires(owners.packages[name]) if name in owners.packages else ()
        callers = [each for each in self._in_frames(outcome) if each.name != name and each.name not in dependencies]
        imported = [each for each in self._packages(outcome.imported) if each.name != name]
        imported.sort(key=lambda each: (not owners.is_named(each), each.name))
        choices = [
            *(each for each in callers if each.name in dependents),
            *callers,
            *(each for each in imported if each.name in dependents),
            *(each for each in imported if owners.is_named(each)),
        ]
        return choices[0] if choices else None

    def _targets(self, package: Package, then: str) -> list[Release]:
        """Return the releases to try in place of a package, the most promising first.

        `then` is the release date of the package that fails with this one, or empty if that is unknown.
        """
        releases = self.candidates(package)
        installed = parse_version(package.version)
        older = [each for each in releases if parse_version(each.version) < installed]
        newest = [each for each in releases[-1:] if parse_version(each.version) > installed]
        newest = [each for each in newest if self.is_allowed(Edit(package.name, each))]
        if then and self._date(package) > then:
            of_that_day = [each for each in older if each.date and each.date <= then]
            targets = of_that_day[-1:] or older[:1]
        else:
            targets = list(newest)
        targets += [each for each in older if parse_version(each.version).major < installed.major][-1:]
        targets += [each for each in older if minor(each.version) != minor(package.version)][-1:]
        if older and not then:  # with no date to go by, the middle and the start of its history are tried too
            targets += [older[len(older) // 2], older[0]]
        return list(dict.fromkeys([*targets, *older[-1:], *newest]))
