"""This module does `lint --solve`: conda solves a file's conda part, and resolvelib its pip part on top of that.

Nothing is built.
"""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Iterable, Mapping, Sequence

from unstated.base.console import Console, counted
from unstated.base.errors import UnstatedError
from unstated.facts.fetching.fetcher import Fetcher
from unstated.facts.index.client import Index
from unstated.facts.index.files import releases
from unstated.facts.index.resolver import Resolver
from unstated.facts.manifests.entries import PIP, UNEDITABLE, Entry
from unstated.facts.manifests.selection import index_arguments
from unstated.installers.conda.cli import CondaCli, NewEnvironment
from unstated.installers.conda_records import as_packages
from unstated.installers.failures import InstallerFailure, Outage
from unstated.installers.protocol import Release
from unstated.model.checks import Check, Outcome
from unstated.model.ecosystems import PYPI
from unstated.model.facts import Facts, Package
from unstated.model.findings import NOTE, Finding
from unstated.model.source import Place
from unstated.model.specs import Spec, canonical
from unstated.planner.resolution import PackageFile, Resolution
from unstated.planner.search import Unresolvable
from unstated.workflows.lint.checks import UNSOLVED
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.solution import Pin, Solution

Solved = dict[str, tuple[Package, Entry]]
_SECONDS_BETWEEN_REPORTS = 5


class _OutOfTime(Exception):
    """The solve has reached its time limit."""


class _Progress:
    """A _Progress tells the user what is being solved, and enforces the time limit."""

    def __init__(self, context: LintContext, deadline: float) -> None:
        self._file = context.manifest.source.path
        self._deadline = deadline
        self._releases = 0
        self.pins: dict[Package, Pin] = {}
        self._said = time.monotonic()

    def left(self) -> float:
        """Return the seconds that are left. Raise _OutOfTime if there are none."""
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise _OutOfTime
        return seconds

    def begin(self, what: str) -> float:
        """Say which part of the file is being solved, and return the seconds that are left for the part."""
        seconds = self.left()
        Console().say(f"solving {what} for {self._file}")
        return seconds

    def look_at(self, package: Package) -> None:
        """Count a release that the resolver considers, and report the count every few seconds."""
        self.left()
        self._releases += 1
        if time.monotonic() > self._said + _SECONDS_BETWEEN_REPORTS:
            Console().say(f"  {counted(self._releases, 'release')} so far; now {package}")
            self._said = time.monotonic()


class _Origin:
    """An _Origin answers a solution's questions from pip's indexes."""

    def __init__(self, context: LintContext, deadline: float) -> None:
        self._context = context
        self._deadline = deadline

    def releases(self, pin: Pin) -> list[Release]:
        context = self._context
        index = Index(context.book.settings.cache_dir, options=index_arguments(context.manifest))
        found = releases(index.files(pin.package.name), context.platform, context.python)
        return [Release(file, file.version, file.uploaded, file.is_wheel, PYPI) for file in found]

    def resolve_with(self, specs: Sequence[Spec], instead: Sequence[Spec]) -> Solution | None:
        manifest = self._context.manifest
        place = Place(manifest.source)
        more = [Entry(PIP, place, UNEDITABLE, str(spec), spec.name, spec.versions) for spec in (*specs, *instead)]
        kept = [entry for entry in manifest.pip if canonical(entry.name) not in [spec.name for spec in instead]]
        context = replace(self._context, manifest=replace(manifest, pip=[*kept, *more]))
        return solve(context, self._deadline)[0].solution


def solve(context: LintContext, deadline: float) -> tuple[LintContext, list[Finding], Check]:
    """Solve a file's packages, and return the context with the solution, the findings, and the check's outcome.

    Where a part of the file has no solution, the context is returned as it was.
    """
    findings: list[Finding] = []
    solved: Solved = {}
    progress = _Progress(context, deadline)
    subject = f"the solve of {context.manifest.source.path}"
    try:
        for part in (_conda_part, _pip_part):
            from_conda = dict(solved)
            more = part(context, solved, findings, progress)
            if more is None and any(finding.severity != NOTE for finding in findings):
                # The part's finding decides the verdict, unless the user silences the finding.
                return context, findings, Check(subject, Outcome.FAILED, "there is no solution", is_required=False)
            if more is None:
                return context, findings, Check(subject, Outcome.NOT_RUN, "an index or a channel could not be read")
            solved.update(more)
    except _OutOfTime:
        message = "the solve was stopped at its time limit, so the file is judged without it"
        stopped = UNSOLVED.at(Place(context.manifest.source), message, NOTE, advice="raise --timeout")
        return context, [stopped], Check(subject, Outcome.NOT_RUN, "it was stopped at its time limit")
    cache = context.book.settings.cache_dir
    fetcher = Fetcher(Index(cache), cache)
    origin = _Origin(context, deadline)
    pins = {key: progress.pins.get(package) or Pin(package, None, entry) for key, (package, entry) in solved.items()}
    solution = Solution(
        pins, origin, {key: progress.pins[each] for key, (each, _) in from_conda.items()}, context.listed
    )
    return (
        replace(context, solved=solved, from_conda=from_conda, solution=solution, fetcher=fetcher, deadline=deadline),
        findings,
        Check(subject, Outcome.PASSED),
    )


def _conda_part(context: LintContext, solved: Solved, findings: list[Finding], progress: _Progress) -> Solved | None:
    """Return the solved conda packages, each with the line that brings it in.

    If there is no solution, add a finding and return None.
    """
    manifest = context.manifest
    entries = [entry for entry in manifest.conda if not entry.fault and not entry.location]
    if not entries:
        return {}
    conda = CondaCli.find()
    if not conda:
        raise UnstatedError("--solve needs conda, mamba or micromamba on PATH for a file's conda packages")
    specs = [entry.text for entry in entries]
    if manifest.pip and "pip" not in context.listed:
        specs.append("pip")
    channels = [channel for channel in manifest.channels if channel != "nodefaults"]
    wanted = NewEnvironment(specs, channels, context.platform, "nodefaults" in manifest.channels, context.driver or "")
    variables = {"UNSTATED_OFF": "1", "CONDA_SOLVER": "libmamba"}
    if context.cards:
        variables["UNSTATED_GPU"] = context.cards
    seconds = progress.begin(f"conda's {counted(len(specs), 'package')}")
    try:
        cache = context.book.settings.cache_dir / "solve"
        records = conda.solve_create(wanted, variables, cache=cache, seconds=seconds).linked
    except InstallerFailure as error:
        progress.left()  # a solve that was stopped fails too
        findings.append(_unsolved(error, entries))
        return None
    graph = {record.name: record.dependencies for record in records}
    blame = _blame(graph, [(entry.name, entry) for entry in entries])
    packages = as_packages(records, context.book.names, context.listed)
    files = {record.name: PackageFile(*record.file[:3]) for record in records}
    for package in packages.values():
        progress.pins[package] = Pin(package, files[package.conda_name], blame.get(package.conda_name, entries[0]))
    return {key: (package, blame.get(package.conda_name, entries[0])) for key, package in packages.items()}


def _unsolved(error: InstallerFailure, entries: list[Entry]) -> Finding:
    """Return the finding for a failed solve, placed at the first line whose package conda's error mentions."""
    mentioned = error.mentioned - {"python"}
    blamed = next((entry for entry in entries if canonical(entry.name) in mentioned), entries[0])
    if isinstance(error, Outage):
        return UNSOLVED.at(blamed.place, "conda could not read the channels", NOTE, error=str(error))
    return UNSOLVED.at(blamed.place, "conda finds no solution", error=str(error))


def _pip_part(context: LintContext, solved: Solved, findings: list[Finding], progress: _Progress) -> Solved | None:
    """Return the resolved pip packages, each with the line that brings it in.

    If there is no solution, or an index can't be read, add a finding and return None.
    """
    entries = [entry for entry in context.entries if entry.installer == PIP]
    wanted = [entry for entry in entries if not entry.constraint]
    for entry in context.manifest.pip:
        if entry.location:
            findings.append(
                UNSOLVED.at(entry.place, "this is not fetched or built, so its own requirements were not seen", NOTE)
            )
    if not wanted:
        return {}
    python = solved["python"][0].version if "python" in solved else context.python
    resolution = Resolution(
        Facts(context.platform, python, {key: package for key, (package, _) in solved.items()}), context.book
    )
    for entry in wanted:
        if entry.location:
            continue
        extras = sorted({extra for other in context.listed[context.key(entry)] for extra in other.extras})
        written = f"{entry.name}[{','.join(extras)}]" if extras else entry.name
        resolution.ask(Spec(context.key(entry), context.asked(context.key(entry)), written))
    index = Index(context.book.settings.cache_dir, options=index_arguments(context.manifest))
    resolver = Resolver(resolution, context.book, index, plain=True)
    progress.begin(f"pip's {counted(len(wanted), 'package')}")
    resolver.on_release = progress.look_at
    located = {context.key(entry): entry for entry in wanted if entry.location}
    resolver.unseen.update(located)
    try:
        resolved = resolver.resolve_within(
            Spec(context.key(entry), entry.versions) for entry in entries if entry.constraint
        )
    except Unresolvable:
        blamed = next((entry for entry in wanted if context.key(entry) in resolver.culprits), wanted[0])
        message = f"pip finds no solution for Python {python} on {context.platform}"
        findings.append(UNSOLVED.at(blamed.place, message, error="; ".join(resolver.causes)))
        return None
    blame = _blame(resolver.graph, [(context.key(entry), entry) for entry in wanted])
    findings += [UNSOLVED.at(blame.get(name, wanted[0]).place, note, NOTE) for note, name in resolver.notes.items()]
    if resolver.lost_index:
        return None
    found = {name: (resolved.packages[name], blame.get(name, wanted[0])) for name in resolved.arriving}
    parents = {child: name for name, children in resolver.graph.items() if name in found for child in children}
    for name, (package, entry) in found.items():
        parent = "" if context.key(entry) == name else parents.get(name, "")
        requires = tuple(map(Spec, resolver.graph.get(name, ())))
        progress.pins[package] = Pin(package, resolved.files.get(name), entry, requires, parent)
    return {**found, **{key: (context.plan.facts.packages[key], entry) for key, entry in located.items()}}


def _blame(graph: Mapping[str, Iterable[str]], roots: list[tuple[str, Entry]]) -> dict[str, Entry]:
    """Return, for each package of a dependency graph, the nearest line of the file that leads to the package."""
    blame: dict[str, Entry] = {}
    pending = list(roots)
    for name, entry in pending:
        if name not in blame:
            blame[name] = entry
            pending += [(child, entry) for child in graph.get(name, ())]
    return blame
