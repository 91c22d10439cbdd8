"""What to try next against a failure, and how likely each thing is to help."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Iterator, Sequence

from unstated.base.storage import read_text
from unstated.checks.programs import providers_named
from unstated.checks.symptoms import cure_of, diagnose, is_fix
from unstated.checks.tracebacks import error_text, frames, last_error
from unstated.facts.index.client import Unreachable
from unstated.installers.policy import UpgradePolicy
from unstated.installers.protocol import Release
from unstated.installers.session import Session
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
_NAMED = 6  # the added cost of trying a package that may not move, for the sake of telling the user


class Suspects:
    """A proposal is a cost, roughly in tries, and the edits to add."""

    def __init__(
        self, session: Session, overlay: Overlay, catalog: Catalog, policy: UpgradePolicy, failure: Outcome
    ) -> None:
        self._session, self._overlay, self._catalog = session, overlay, catalog
        self._survey = session.snapshot.survey()
        self._owners = self._survey.owners
        self._by_file: dict[str, Package | None] = {}
        self.causes: list[Finding] = []  # of the first failure
        self.unreachable = ""
        self.policy = policy if not session.scope.is_whole else policy._replace(along=self._unpinned(failure, policy))

    def _unpinned(self, failure: Outcome, policy: UpgradePolicy) -> frozenset[str]:
        """pip keeps no record of pins. One at its newest release was hardly pinned, so it may be dragged along."""
        owners, used = self._owners, {package.name for package in self._packages(failure.imported)}
        near = used.union(*(owners.dependents[name] for name in used)) - policy.movable
        near -= {"python", *(pin.name for pin in policy.pins if pin.versions)}
        packages = (owners.packages[name] for name in sorted(near) if owners.requires(owners.packages[name]))
        return frozenset(p.name for p in packages if [each.version for each in self._releases(p)[-1:]] == [p.version])

    def is_allowed(self, edit: Edit) -> bool:
        return not edit.release or self.policy.allows(Spec(edit.name, f"=={edit.release.version}"), self._session)

    def from_the_error(self, outcome: Outcome) -> Iterator[tuple[float, list[Edit]]]:
        """What the text itself asks for."""
        session = self._session
        causes = diagnose(outcome.output, session.book, session.snapshot.facts, building=False)
        self.causes = self.causes or causes
        for number, cause in enumerate(causes):
            edits = [self._blaming(edit, outcome) for edit in self._edits_for(cause)]
            if edits:
                yield number * 0.3 + self._penalty(edits), edits
        if not any(cure_of(cause).needs for cause in causes):
            needs = self._needs_in_sources(outcome)
            yield from ((0.8 + n, [self._blaming(Edit(need.name, need=need), outcome)]) for n, need in enumerate(needs))
        extras = (
            [] if any(is_fix(cure_of(each)) or each.module for each in causes) else self._optional_packages(outcome)
        )
        yield from ((0.6 + n, [self._blaming(Edit(spec.name, spec=spec), outcome)]) for n, spec in enumerate(extras))
        involved = self._packages(outcome.imported)
        pairs = [finding.reached_from for finding in self._survey.shared()]
        pairs += [(each.match.package.name, each.other.name) for each in session.snapshot.plan.of(Refuse)]
        for pair in pairs:
            for package in map(self._owners.packages.__getitem__, pair) if {*pair} & {p.name for p in involved} else ():
                same = [release for release in self._releases(package) if release.version == package.version]
                yield from ((0.5, [Edit(package.name, release)]) for release in same)

    def from_the_suspects(self, outcome: Outcome) -> Iterator[tuple[float, list[Edit]]]:
        """Each one back to its dependent's time; then further or less far; then all of them at once."""
        scored = []
        for score, package in self._ranked(outcome)[:_MOST_SUSPECTS] if self._may_be_a_version(outcome) else ():
            blamed = self._blamed(package.name, outcome)
            then = self._date(blamed) if blamed else ""
            targets = self._targets(package, then)
            is_newer = not then or self._date(package) > then
            scored.append(
                (score + 4 * is_newer, is_newer, [self._blaming(Edit(package.name, t), outcome) for t in targets])
            )
        scored = sorted((each for each in scored if each[2]), key=lambda each: -each[0])
        for rank, (_, _, edits) in enumerate(scored):
            yield from ((1 + rank + 2.5 * n + self._penalty([edit]), [edit]) for n, edit in enumerate(edits))
        together = [edits[0] for _, is_newer, edits in scored if is_newer and not self._penalty(edits)]
        yield from ((3 + count, together[:count]) for count in {2, 3, len(together)} if 1 < count <= len(together))

    def _may_be_a_version(self, outcome: Outcome) -> bool:
        """Not where the error names something that is simply absent, or is a slip in the user's own code."""
        session, places = self._session, frames(outcome.output)
        is_the_users = not places or not self._overlay.below_site(places[-1][0])
        if is_the_users and not self._in_frames(outcome) and re.search(_OWN_SLIP, last_error(outcome.output)):
            return False
        for cause in diagnose(outcome.output, session.book, session.snapshot.facts, building=False)[:1]:
            rule = cure_of(cause)
            if rule.needs and not all(map(session.snapshot.needs.met, rule.needs)):
                return False
            if cause.advice and not is_fix(rule):  # only another release of what fails could do without it
                culprits = self._in_frames(outcome)[:1]
                return any(self._owners.dependents[each.name] or each.name in self.policy.movable for each in culprits)
        return True

    def edit_to(self, spec: Spec, outcome: Outcome) -> Edit | None:
        package = self._owners.packages.get(spec.name) if spec.name in self.policy.movable else None
        releases = (
            [release for release in self.candidates(package) if spec.contains(release.version)] if package else []
        )
        return self._blaming(Edit(spec.name, releases[-1]), outcome) if releases else None

    def candidates(self, package: Package) -> list[Release]:
        """The releases that could be installed in its place, oldest first."""
        allowed = self.policy.range_of(package.name, self._session)
        return [release for release in self._releases(package) if release.usable and contains(allowed, release.version)]

    def _releases(self, package: Package) -> list[Release]:
        """None of one that came from a folder or an address: the index's copy is another thing."""
        try:
            return [] if self._owners.is_from_a_url(package) else self._catalog.releases(package)
        except Unreachable as error:
            self.unreachable = str(error)
            return []

    def _date(self, package: Package) -> str:
        return (
            self._catalog.date_of(package)
            if not self._owners.is_from_a_url(package) and self._releases(package)
            else ""
        )

    def _source_of_culprits(self, outcome: Outcome) -> str:
        culprits, files = (
            self._in_frames(outcome)[:2],
            {*outcome.imported, *(file for file, _ in frames(outcome.output))},
        )
        own = (
            file
            for file in sorted(files)
            if file.endswith(".py") and any(p in culprits for p in self._packages([file]))
        )
        return "\n".join(read_text(Path(file)) for file in own)

    def _needs_in_sources(self, outcome: Outcome) -> list[Need]:
        """The absent libraries and programs that the failing package names, for an error that does not."""
        named = (Need(row.name) for row in providers_named(self._source_of_culprits(outcome), self._session.book))
        return [need for need in named if not self._session.snapshot.needs.met(need)][:_MOST_NEEDS]

    def _optional_packages(self, outcome: Outcome) -> list[Spec]:
        """Absent ones that the error tells us to install, or that the failing file looks for, such as its data."""
        book, culprits = self._session.book, self._in_frames(outcome)[:1]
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
        facts, rule = self._session.snapshot.facts, cure_of(cause)
        bounds = [spec for spec in (*rule.requires, *rule.constrains, *self._bound_for(cause)) if not facts.has(spec)]
        for spec in bounds:
            package = self._owners.packages.get(spec.name)
            admitted = (
                [release for release in self.candidates(package) if spec.contains(release.version)] if package else []
            )
            if admitted:
                yield Edit(spec.name, admitted[-1], bound=spec)
            elif not package and spec in rule.requires:
                yield Edit(spec.name, spec=spec)
        yield from (Edit(need.name, need=need) for need in rule.needs if not self._session.snapshot.needs.met(need))

    def _bound_for(self, cause: Finding) -> list[Spec]:
        modules = self._survey.modules
        module = modules.find(cause.module) or modules.find(cause.module.rpartition(".")[0]) if cause.module else None
        package = module and self._owners.owner(module.path, module.file)
        with suppress(Unreachable):
            python = self._session.snapshot.facts.python or ""
            bound = package and loosest_bound(package, [(cause.module, cause.symbol)], [""], self._catalog, python)
            return [bound] if bound else []
        return []

    def _penalty(self, edits: Sequence[Edit]) -> int:
        return 0 if all(map(self.is_allowed, edits)) else _NAMED

    def _packages(self, files: Sequence[str]) -> list[Package]:
        """Their owners, in the order of the last file of each."""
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
        """Innermost first."""
        return self._packages([file for file, _ in frames(outcome.output)])[::-1]

    def _ranked(self, outcome: Outcome) -> list[tuple[float, Package]]:
        owners, in_frames = self._owners, self._in_frames(outcome)
        imported = self._packages(outcome.imported)
        active = {package.name for package in (*in_frames, *imported)} or set(owners.packages)
        named = [package for package in imported if owners.is_named(package)]
        near = {name for package in in_frames or named or imported for name in owners.requires(package)}
        words = set(re.findall(r"\w+", error_text(outcome.output).lower()))
        classes = set(re.findall(r"\b(?:[A-Z][a-z]+){2,}\b", last_error(outcome.output).partition(":")[2]))
        scored = []
        for name in active | near:
            package = owners.packages[name]
            is_needed = bool(owners.dependents[name] & active) or not owners.is_wanted(package)
            is_needed |= bool(in_frames) and package != in_frames[-1] and (name in words or package in in_frames)
            if name in self.policy.movable or (is_needed and name != "python" and not owners.is_from_a_url(package)):
                if not owners.listing(package).strip():
                    continue  # a conda package with no Python in it
                mentioned = bool(
                    words & {name, *(entry.rpartition(".")[2].lower() for entry in owners.entries(package))}
                )
                modules = self._survey.modules
                mentioned |= any(
                    classes & modules.plain_names(each) for each in self._survey.entries(package) if classes
                )
                framed = 5 - min(in_frames.index(package), 2) if package in in_frames else 0
                scored.append((8 * mentioned + framed + 3 * (name in near) + 3 * (name in active), package))
        return [(score, package) for score, package in sorted(scored, key=lambda each: (-each[0], each[1].name))]

    def _blaming(self, edit: Edit, outcome: Outcome) -> Edit:
        return edit._replace(blamed=self._blamed(edit.name, outcome), error=last_error(outcome.output))

    def _blamed(self, name: str, outcome: Outcome) -> Package | None:
        """The package that fails for want of it: one in the traceback, else one that was imported and requires it."""
        owners = self._owners
        users = owners.dependents.get(name, set())
        in_frames = [package for package in self._in_frames(outcome) if package.name != name]
        imported = sorted(
            (p for p in self._packages(outcome.imported) if p.name != name),
            key=lambda p: (not owners.is_named(p), p.name),
        )
        callers = [
            p for p in in_frames if name not in owners.packages or p.name not in owners.requires(owners.packages[name])
        ]
        choices = [*(p for p in callers if p.name in users), *callers, *(p for p in imported if p.name in users)]
        return next(iter(choices), None) or next((package for package in imported if owners.is_named(package)), None)

    def _targets(self, package: Package, then: str) -> list[Release]:
        releases, installed = self.candidates(package), parse_version(package.version)
        older = [release for release in releases if parse_version(release.version) < installed]
        dated = [release for release in older if release.date and release.date <= then]
        is_newer = bool(then) and self._date(package) > then
        newest = [
            r for r in releases[-1:] if parse_version(r.version) > installed and self.is_allowed(Edit(package.name, r))
        ]
        targets = [
            *((dated[-1:] or older[:1]) if is_newer else newest),
            *[r for r in older if parse_version(r.version).major < installed.major][-1:],
            *[r for r in older if minor(r.version) != minor(package.version)][-1:],
            *(() if then else (*older[len(older) // 2 :][:1], *older[:1])),
            *older[-1:],
            *newest,
        ]
        return list(dict.fromkeys(targets))
