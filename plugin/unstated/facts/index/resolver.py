"""This module resolves a request against the indexes for any platform and Python, installing and building nothing."""

from __future__ import annotations

from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple, Sequence

import resolvelib

from unstated.base.console import without_secrets
from unstated.facts.index.client import Index, Unreachable
from unstated.facts.index.files import File, applicable, releases
from unstated.model.cuda_rows import VendorIndex
from unstated.model.ecosystems import PYPI, Ecosystem
from unstated.model.facts import SOURCE, WHEEL, Package
from unstated.model.specs import Spec
from unstated.model.versions import NEWEST, intersect, newest_in, parse_version
from unstated.planner import wording
from unstated.planner.cuda.vendors import unreachable
from unstated.planner.resolution import PackageFile, Resolution, Resolved
from unstated.planner.search import Requirement, Unresolvable
from unstated.rulebook import Rulebook

_ROUNDS = 2000


class Candidate(NamedTuple):
    """A candidate is a release that the resolver may choose, with the file that it would come from."""

    package: Package
    file: File | None  # none for a package that is installed, or whose version is assumed
    extras: str = ""


class Resolver(resolvelib.AbstractProvider):  # type: ignore[type-arg]
    """A resolver gives resolvelib the indexes' releases and the rules' requirements, for any target machine.

    With no `index`, or where it lists nothing, a package is taken to be at the newest version that is admitted.
    """

    def __init__(
        self,
        resolution: Resolution,
        book: Rulebook,
        index: Index | None,
        *,
        ecosystem: Ecosystem = PYPI,
    ) -> None:
        """Prepare to resolve a resolution's request."""
        self.unseen: set[str] = set()  # the packages that come from a folder or an address, not from an index
        self.graph: dict[str, list[str]] = {}
        self.culprits: set[str] = set()
        self.lost_index = False
        self.on_release: Callable[[Package], None] = lambda package: None  # called before its requirements are read
        self._resolution = resolution
        self._book = book
        self._index = index
        self._ecosystem = ecosystem
        self._platform = resolution.before.platform
        self._python = resolution.before.python or ""
        self._added: Sequence[Requirement] = ()
        self._down: set[str] = set()
        self.notes: dict[str, str] = {}  # each note for the user, with the package that it is about
        self.causes: list[str] = []
        self._pages: dict[tuple[str, str], str] = {}  # the vendor's page of each package and variant asked for

    def resolve_within(self, constraints: Iterable[Spec]) -> Resolved:
        """Resolve the request under some constraints. Raise Unresolvable if that fails."""
        return self.resolve([Requirement(spec, False) for spec in constraints])

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        """Resolve the request with the added requirements. Raise Unresolvable, and set `causes`, if that fails."""
        self._added = added
        roots = [
            *map(Requirement, self._resolution.roots.values()),
            *(Requirement(c.spec) for c in added if c.required),
        ]
        try:
            result = resolvelib.Resolver(self, resolvelib.BaseReporter()).resolve(roots, max_rounds=_ROUNDS)
        except resolvelib.ResolutionImpossible as error:
            self.causes = [wording.cause(parent and parent.package, wanted.spec) for wanted, parent in error.causes]
            self.culprits = {
                name
                for wanted, parent in error.causes
                for name in (wanted.spec.name, parent.package.name if parent else "")
            }
            raise Unresolvable([wanted.cause for wanted, _ in error.causes if wanted.cause]) from None
        except resolvelib.ResolutionTooDeep:
            self.causes = ["the search took too long; pin some versions"]
            raise Unresolvable from None
        packages = {candidate.package.name: candidate.package for candidate in result.mapping.values()}
        installed = self._resolution.before.packages
        arriving = frozenset(name for name, package in packages.items() if package != installed.get(name))
        files = {
            package.name: PackageFile(file.filename, file.url, file.sha256)
            for package, file, _ in result.mapping.values()
            if file
        }
        return Resolved(packages, arriving, added, files=files)

    def gpu_choices(self, resolved: Resolved) -> tuple[list[Spec], dict[str, str]]:
        """Return pins for the CUDA builds that another resolver would pass over, and their vendors' pages by name."""
        chosen = []
        pages = {}
        for name, package in resolved.packages.items():
            if (name, package.variant) in self._pages:
                pages[name] = self._pages[name, package.variant]
            usual, *_ = self._resolution.cuda_choices.passed_over.get(name, (package,))
            if name in pages or usual.version != package.version:
                operator = "<=" if NEWEST in package.version else "=="
                chosen.append(Spec(name, operator + package.version))
        return chosen, pages

    def identify(self, requirement_or_candidate: Any) -> tuple[str, str]:
        if isinstance(requirement_or_candidate, Candidate):
            return requirement_or_candidate.package.name, requirement_or_candidate.extras
        spec = requirement_or_candidate.spec
        return spec.name, spec.written.partition("[")[2].rstrip("]")

    def get_preference(self, identifier: Any, *args: Any, **kwargs: Any) -> Any:
        return identifier[0] not in self._resolution.roots, identifier

    def is_satisfied_by(self, requirement: Requirement, candidate: Candidate) -> bool:
        return requirement.spec.contains(candidate.package.version)

    def find_matches(
        self, identifier: Any, requirements: Mapping[Any, Iterator[Requirement]], incompatibilities: Mapping[Any, Any]
    ) -> Any:
        name, extras = identifier
        all_wanted = list(requirements[identifier])
        bounds = [requirement.spec.versions for requirement in self._added if requirement.spec.name == name]
        spec = all_wanted[0].spec._replace(
            versions=intersect(*(wanted.spec.versions for wanted in all_wanted), *bounds)
        )
        installed = []
        if name in self.unseen:
            installed = [Candidate(Package(name, newest_in(spec.versions) or "0"), None)]
        elif self._resolution.before.has(spec):
            installed = [Candidate(self._resolution.before.packages[name], None)]
        refused = list(incompatibilities[identifier])
        others = self._candidates(spec) if not installed or refused else []
        found = (candidate._replace(extras=extras) for candidate in dict.fromkeys([*installed, *others]))
        return [candidate for candidate in found if candidate not in refused]

    def _candidates(self, spec: Spec) -> list[Candidate]:
        files = self.files(spec.name)
        if files:
            found = self._entries(spec, files)
        else:
            ranges = ["", *(build.versions for build in self._book.cuda.builds(spec.name, self._platform))]
            versions = dict.fromkeys(filter(None, (newest_in(intersect(spec.versions, other)) for other in ranges)))
            found = [
                (package, Candidate(package, None)) for version in versions for package in [Package(spec.name, version)]
            ]
        if self._book.cuda.is_chosen_by_us(spec.name):
            cuda_filter = self._resolution.cuda_filter
            offered = cuda_filter.choose(spec, found, self._list, lambda each: each.file.url if each.file else "")
        else:
            offered = [candidate for _, candidate in found]
        offered.sort(key=lambda candidate: parse_version(candidate.package.version), reverse=True)
        return [
            self._as_installed(candidate, spec) for candidate in offered if spec.contains(candidate.package.version)
        ]

    def files(self, name: str) -> list[File]:
        """Return a package's files on the indexes. Where there are none to be had, add a note and return none."""
        if not self._index or not self._is_on_the_index(name):
            return []
        try:
            files = self._index.files(name)
        except Unreachable as error:
            self.notes[f"{error}; assuming the newest versions, and no other requirements"] = name
            self._index = None
            self.lost_index = True
            return []
        if not files and not any(name in vendor.companions for vendor in self._book.cuda.indexes):
            self.notes[f"no index lists {name}; assuming the newest version that is asked for"] = name
        return files

    def _is_on_the_index(self, name: str) -> bool:
        """Return whether a package would come from a Python index. conda takes only what its channels lack from one."""
        return self._ecosystem is PYPI or name in self._book.pypi_only

    def _entries(self, spec: Spec, files: Iterable[File], variant: str = "") -> list[tuple[Package, Candidate]]:
        versions = self._index.versions(spec.versions) if self._index else spec.versions
        usable = releases(files, self._platform, self._python, versions)
        packages = (
            Package(spec.name, file.version, WHEEL if file.is_wheel else SOURCE, variant=variant) for file in usable
        )
        return [(package, Candidate(package, file)) for package, file in zip(packages, usable)]

    def _list(self, vendor: VendorIndex, name: str, variant: str) -> list[tuple[Package, Candidate]] | None:
        index = self._index
        if not index or self._ecosystem is not PYPI or vendor.name in self._down:
            return None
        try:
            address = index.vendors(self._book.settings.mirrors).address(vendor, variant, package=name)
            self._pages[name, variant] = without_secrets(address or "")
            return self._entries(Spec(name), index.files_at([address], name), variant) if address else None
        except Unreachable as error:
            self._down.add(vendor.name)
            self.notes[unreachable(vendor, error)] = name
            return None

    def _as_installed(self, candidate: Candidate, spec: Spec) -> Candidate:
        package = candidate.package._replace(requested=spec.name in self._resolution.roots)
        if self._ecosystem is not PYPI:
            package = package.as_conda(self._book.names.conda(spec), repacked=self._is_on_the_index(spec.name))
        return candidate._replace(package=package)

    def get_dependencies(self, candidate: Candidate) -> list[Requirement]:
        self.on_release(candidate.package)
        package, file, extras = candidate
        lines = self._index.requirements(file) if file and self._index else []
        if file and not file.is_wheel:
            self.notes[f"{package} has no wheel here, so its own requirements were not seen"] = package.name
        applying = applicable(lines, self._platform, self._python, extras.split(","))
        declared = [*map(Requirement, applying)]
        self.graph.setdefault(package.name, []).extend(wanted.spec.name for wanted in declared)
        if extras:
            return [Requirement(Spec(package.name, f"=={package.version}")), *declared]
        edges = self._resolution.edges(package, [wanted.spec.name for wanted in declared])
        return [*(Requirement(action.spec, cause=action) for action in edges), *declared]
