"""A survey is one reading of a set of distributions, installed or not, for one target Python."""

from __future__ import annotations

import os
import sys
from collections import Counter
from contextlib import contextmanager
from functools import cached_property
from typing import Collection, Iterable, Iterator, Sequence

from unstated.base.storage import digest
from unstated.checks import faults
from unstated.checks.false_positives import is_certain
from unstated.checks.faults import Fault
from unstated.checks.judge import UNDECLARED, Judge, only_beside
from unstated.checks.libraries import Libraries
from unstated.checks.modules import Module, Modules
from unstated.checks.outline import Steps, decoded
from unstated.checks.owners import NOT_PUBLIC, Owners
from unstated.checks.programs import is_wrapped_by, providers_named
from unstated.checks.search_path import SearchPath, installed_search_path, uninstalled_search_path
from unstated.checks.shared_files import shared_files
from unstated.checks.stamps import code_stamp
from unstated.checks.standard_library import standard_modules
from unstated.checks.walk import Walk
from unstated.facts.distributions.base import Distribution
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.needs import Needs
from unstated.model.facts import SOURCE, Facts, Gpu, Package
from unstated.model.findings import Finding
from unstated.model.pythons import release_date
from unstated.model.specs import Need, canonical, name_in
from unstated.model.target_python import TargetPython
from unstated.rulebook import Rulebook

_ENOUGH_SOUND_PARTS = 4
_DEPTH = 20_000  # of Python calls: each import in a chain takes several


class Survey:
    """A survey finds what would fail on import by reading files. After a change to them, a new survey must be made."""

    def __init__(
        self,
        distributions: Iterable[Distribution],
        facts: Facts,
        book: Rulebook,
        environment: Environment | None = None,
    ) -> None:
        """Take the target's Python and platform from `facts`. `environment` holds the distributions, if any does."""
        self.owners = Owners(distributions, book)
        self.facts = facts
        self.book = book
        self.environment = environment
        self.target = TargetPython(facts.python or "", facts.platform)
        self._open_blocks = 0

    @classmethod
    def of_uninstalled(
        cls, distributions: Sequence[Distribution], target: TargetPython, book: Rulebook, gpu: Gpu | None = None
    ) -> Survey:
        """Return a survey of distributions as if they were installed, in turn, for a target that has nothing else.

        A library or a program counts as missing if no distribution ships it, although the target's system may have it.
        """
        packages = {distribution.name: distribution.package for distribution in distributions}
        return cls(distributions, Facts(target.platform, target.version, packages, gpu=lambda: gpu), book)

    @property
    def python_date(self) -> str:
        """Return the day on which the target's Python came out, or "" if the table does not know that Python."""
        return release_date(self.target.version)

    @cached_property
    def _path(self) -> SearchPath:
        if self.environment:
            return installed_search_path(self.environment)
        return uninstalled_search_path(self.owners.by_name.values(), standard_modules(self.target, self.book.modules))

    @cached_property
    def modules(self) -> Modules:
        """Return the finder of the modules that the target's Python could import."""
        watched = {row["module"].partition(".")[0] for row in self.book.table("removed")["removed"]}
        parser = sys.version_info[:2]  # our own Python parses the files
        key = digest([code_stamp(), self.target, parser, sorted(watched)])
        cache = self.book.settings.cache_dir / "outlines" / key
        return Modules(self._path.trees, self.target, self._path.standard - watched, cache)

    @cached_property
    def _libraries(self) -> Libraries:
        return Libraries(self.environment, self.book, self.facts, self.owners)

    @cached_property
    def _walk(self) -> Walk:
        versions = {**self.facts.packages, "python": Package("python", self.target.version)}
        variables = os.environ.keys() if self.environment else ()
        return Walk(self.modules, self._path.standard, self._libraries, versions, self.book, variables)

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.modules, self._walk, self.owners, self.book, self.target.platform)

    def findings(self, roots: Iterable[str], *, with_unsure: bool = False) -> list[Finding]:
        """Return what importing the named packages would run into, less the findings whose rule the user has lifted."""
        with self._deep():
            found = [*self._reached([self.owners.packages[n] for n in sorted(roots) if n in self.owners.packages])]
        if with_unsure:
            with self._deep():
                unsure = {fault.key: fault for fault in reversed([*self._walk.unsure, *self._walk.later_faults()])}
            more = (self._judge.finding(fault, None) for fault in reversed(unsure.values()) if self._is_certain(fault))
            known = {finding.key for finding in found}
            found += [finding for finding in more if finding and finding.key not in known]
        return self.not_lifted(found)

    def follow_all(self) -> Iterator[tuple[Package, bool]]:
        """Follow each package's imports in the order of `findings`, and yield it with whether those seem to work."""
        with self._deep():
            for _, package in sorted(self.owners.packages.items()):
                yield package, not [*self._faults_of(package)]

    def faults_in(self, module: Module, steps: Steps) -> list[Fault]:
        """Return what some steps of a module that is in no distribution would run into."""
        with self._deep():
            return self._walk.run(module, steps)

    def judged(self, found: Iterable[Fault], package: Package) -> list[Finding]:
        """Return the findings for those faults that stand. `package` is blamed for a file that no package owns."""
        findings = [self._judge.finding(fault, package) for fault in found if self._is_certain(fault)]
        return self.not_lifted(filter(None, findings))

    def doubts(self) -> list[Finding]:
        """Return what the imports that have been followed so far may run into, where reading can't settle that."""
        unsure = {fault.key: fault for fault in self._walk.unsure}
        with self._deep():
            found = [self._judge.finding(fault, None) for fault in unsure.values() if self._is_certain(fault)]
        return self.not_lifted(filter(None, found))

    def reached(self, roots: Iterable[str]) -> list[Module]:
        """Follow the imports of the named packages, and return all the modules that the survey has reached so far."""
        packages = [self.owners.packages[name] for name in roots if name in self.owners.packages]
        with self._deep():
            for module in (module for package in packages for module in self.entries(package)):
                self._walk.load(module)
        return self._walk.reached

    def beyond_the_import(self, roots: Iterable[str]) -> list[Finding]:
        """Return findings for what the named packages' functions and public submodules use, and other packages lack.

        No such finding is sure, since the code may never run.
        """
        packages = [self.owners.packages[name] for name in roots if name in self.owners.packages]
        tops = [(package, module) for package in packages for module in self.entries(package)]
        families = {module.family for _, module in tops}
        with self._deep():
            for _, module in tops:
                self._walk.load(module)
            later = {
                fault.key: fault for fault in (*self._walk.later_faults(families), *self._walk.member_faults(families))
            }
            found = (self._judge.finding(fault, None) for fault in later.values() if self._is_certain(fault))
            used = [f for f in found if f and f.rule and f.rule.constrains[0].name in self.owners.requires(f.package)]
            inside = [finding for package, module in tops for finding in self._in_submodules(package, module)]
        return self.not_lifted({finding.key: finding for finding in (*used, *inside)}.values())

    def of_module(self, module: Module, package: Package) -> list[Finding]:
        """Return what importing one module of a package would run into."""
        with self._deep():
            certain = [fault for fault in self._walk.load(module) if self._is_certain(fault)]
            found = [self._judge.finding(fault, package) for fault in certain]
        return self.not_lifted(filter(None, found))

    def _in_submodules(self, package: Package, top: Module) -> Iterator[Finding]:
        """Yield the faults of a package's public submodules. One that also lacks a package is taken to be optional."""
        if self._walk.load(top):
            return
        for part in self.public_parts(top):
            found = [self._judge.finding(fault, package) for fault in self._walk.load(part) if self._is_certain(fault)]
            if all(each and each.code not in (UNDECLARED, faults.MISSING_LIBRARY, faults.REFUSED) for each in found):
                own = (each for each in found if each and each.package == package and each.sure)
                yield from (each._replace(sure=False, entry=part.name, reached_from=(package.name,)) for each in own)

    def is_unsure(self) -> bool:
        """Return whether the imports that have been followed so far have met something that reading can't settle."""
        return bool(self._walk.unsure)

    def importable(self, package: Package) -> list[str]:
        """Return the modules that a package's users import: its own, and those of its commands that need no extra."""
        names = [module.name for module in self.entries(package)]
        with self._deep():
            commands = [each for each in map(self.modules.find, self.owners.scripts(package)) if each]
            sound = [each.name for each in commands if not self._walk.load(each) and not each.name.endswith("__main__")]
        return list(dict.fromkeys([*names, *sound]))

    @contextmanager
    def _deep(self) -> Iterator[None]:
        """Allow the deep recursion that a long chain of imports takes during the block, and then save the outlines."""
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _DEPTH))
        self._open_blocks += 1
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            self._open_blocks -= 1
            if not self._open_blocks:
                self.modules.save()

    def not_lifted(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return the findings less those whose rule the user has lifted."""
        return [finding for finding in findings if not (finding.rule and self.book.is_skipped(finding.rule))]

    def shared(self, concerning: Collection[str] | None = None) -> list[Finding]:
        """Return a finding for each pair of packages that own one module, where `concerning` names either of them."""
        concerned = self.owners.packages if concerning is None else concerning
        return self.not_lifted(shared_files(self.owners, concerned, self.book))

    def files_read(self) -> list[str]:
        """Return the files of all the modules that the survey has followed imports into so far."""
        return [module.file for module in self._walk.reached]

    def _reached(self, roots: list[Package]) -> Iterator[Finding]:
        found: dict[object, tuple[Fault, list[Package]]] = {}
        for root in roots:
            for fault in self._faults_of(root):
                _, reached_from = found.setdefault(fault.key, (fault, []))
                reached_from.append(root)
        for fault, by in found.values():
            finding = self._judge.finding(fault, by[0]) if self._is_certain(fault) else None
            if not finding:
                continue
            if finding.rule and fault.key not in [each.key for each in self._faults_of(finding.package)]:
                finding = finding._replace(rule=only_beside(finding.rule, by[0].name))
            yield finding._replace(reached_from=tuple(dict.fromkeys(root.name for root in by)))

    def _is_certain(self, fault: Fault) -> bool:
        if not self.environment and any(map(self._may_be_built, (fault, *fault.fallbacks))):
            return False
        return is_certain(fault, self.modules, self._walk.reached, self._path.hooked)

    def _may_be_built(self, fault: Fault) -> bool:
        """Return whether the build of a source archive may compile or generate the module that a fault misses."""
        if fault.kind not in (faults.MISSING_MODULE, faults.MISSING_NAME) or fault.tabled:
            return False
        around = self.modules.find(fault.subject) or self.modules.find(fault.subject.rpartition(".")[0])
        row = self.book.modules.row(fault.subject)
        if around and around.family:
            builder = self.owners.owner(around.path) if around.folders else None
        elif row:
            builder = self.owners.packages.get(row.package.name) if row.package else None
        else:
            builder = self.owners.packages.get(canonical(fault.subject)) or self.owners.owner(fault.module.path)
        return builder is not None and builder.origin == SOURCE

    def _faults_of(self, package: Package) -> Iterator[Fault]:
        for module in self.entries(package):
            yield from self._walk.load(module) or self._in_most_parts(module)
        for module in filter(None, map(self.modules.find, self.owners.scripts(package))):
            for fault in self._walk.load(module):  # a command often needs an extra, and says so
                finding = self._judge.finding(fault, package) if fault.kind == faults.MISSING_MODULE else None
                wanted = [spec.name for spec in finding.rule.requires] if finding and finding.rule else []
                is_an_extra = not wanted or wanted[0] in map(name_in, self.owners.declared(package))
                if not (finding and finding.code == UNDECLARED and is_an_extra):
                    yield fault
        yield from self._programs_of(package)

    def _programs_of(self, package: Package) -> Iterator[Fault]:
        """Yield a fault for each missing program that a package is named after.

        Other programs do not count, since many packages mention a program that they can do without.
        """
        for row in self.book.providers.values():
            if row.kind != "program" or not is_wrapped_by(row, package.name, self.target.platform):
                continue
            if any(
                self.owners.ships(f"/{name}{ending}\n") for name in row.names for ending in ("", ".exe")
            ) or self._has_program(row.name, package):
                continue
            for module in self.entries(package):
                text = "\n".join(decoded(data) for _, data in self.modules.sources_beside(module))
                if row in providers_named(text, self.book):
                    yield Fault(faults.MISSING_PROGRAM, module, 0, row.name)

    def _has_program(self, name: str, user: Package) -> bool:
        if self.environment:
            return Needs(self.environment, self.book, user.name).met(Need(name))
        return self.facts.host_has(Need(name))

    def entries(self, package: Package) -> Iterator[Module]:
        """Yield the modules that a package's users import.

        A package whose `__init__.py` imports nothing is also used through its submodule of the same name.
        """
        for module in filter(None, map(self.modules.find, self.owners.entries(package))):
            yield module
            namesake = self.modules.find(f"{module.name}.{module.name}") if self._is_hollow(module) else None
            if namesake:
                yield namesake

    def _is_hollow(self, package: Module) -> bool:
        outline = self.modules.outline(package) if package.folders else None
        return outline is not None and not outline.steps

    def public_parts(self, package: Module) -> list[Module]:
        """Return the submodules of a package, less the private ones, the tests and the like."""
        names = {name.partition(".")[0] for tree, folder in package.folders for name in tree.entries(folder)}
        public = sorted(name for name in names if not NOT_PUBLIC.fullmatch(name))
        return [part for part in (self.modules.find(f"{package.name}.{name}") for name in public) if part]

    def _in_most_parts(self, package: Module) -> list[Fault]:
        """Return the faults shared by the submodules of a package whose `__init__.py` imports nothing.

        Any one submodule may be optional, so a fault counts only if at least two, and at least half, of them have it.
        """
        parts = self.public_parts(package) if self._is_hollow(package) else []
        if len(parts) < 2:
            return []
        failing: list[Sequence[Fault]] = []
        sound = 0
        for part in parts:
            if self._walk.load(part):
                failing.append(self._walk.load(part))
            else:
                sound += 1
            if 2 * sound > len(parts) or sound >= _ENOUGH_SOUND_PARTS:
                return []
        counts = Counter(fault.key for faults_of_part in failing for fault in faults_of_part)
        return [fault for each in failing for fault in each if counts[fault.key] >= max(2, len(parts) / 2)]
