"""--solve: the conda part with libmamba, and the pip part with resolvelib on top of it. Nothing is built."""

from __future__ import annotations

import re
import time
from dataclasses import replace
from typing import Iterable, Mapping

from unstated.base.console import Console, counted
from unstated.base.errors import UnstatedError
from unstated.facts.index.client import Index
from unstated.facts.index.resolver import Resolver
from unstated.facts.machine.host import host_platform
from unstated.facts.manifests.entries import PIP, Entry
from unstated.facts.manifests.selection import index_arguments
from unstated.installers.conda.cli import DryRun, conda_command, dry_run, forget_logins
from unstated.model.checks import Check, Outcome
from unstated.model.facts import Facts, Package
from unstated.model.findings import NOTE, Finding
from unstated.model.source import Place
from unstated.model.specs import Spec
from unstated.planner.resolution import Resolution
from unstated.planner.search import Unresolvable
from unstated.workflows.lint.checks import UNSOLVED
from unstated.workflows.lint.context import LintContext

Solved = dict[str, tuple[Package, Entry]]
_EVERY = 5  # seconds
_ASSUMED = {
    "linux": {"CONDA_OVERRIDE_GLIBC": "2.35", "CONDA_OVERRIDE_LINUX": "5.15"},
    "osx": {"CONDA_OVERRIDE_OSX": "14.0"},
}


class _OutOfTime(Exception):
    pass


class _Progress:
    """Says what is being solved, and keeps to the time limit."""

    def __init__(self, context: LintContext, deadline: float) -> None:
        self._file, self._deadline = context.manifest.source.path, deadline
        self._releases, self._said = 0, time.monotonic()

    def left(self) -> float:
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise _OutOfTime
        return seconds

    def begin(self, what: str) -> float:
        seconds = self.left()
        Console().say(f"solving {what} for {self._file}")
        return seconds

    def look_at(self, package: Package) -> None:
        self.left()
        self._releases += 1
        if time.monotonic() > self._said + _EVERY:
            Console().say(f"  {counted(self._releases, 'release')} so far; now {package}")
            self._said = time.monotonic()


def solve(context: LintContext, deadline: float) -> tuple[LintContext, list[Finding], Check]:
    """Returns the context of the solved environment; or, where a part has no solution, the context as it was."""
    findings: list[Finding] = []
    solved: Solved = {}
    progress, subject = _Progress(context, deadline), f"the solve of {context.manifest.source.path}"
    try:
        for part in (_conda_part, _pip_part):
            from_conda, more = dict(solved), part(context, solved, findings, progress)
            if more is None and any(finding.severity != NOTE for finding in findings):
                # Its finding decides the verdict, unless the user silences that.
                return context, findings, Check(subject, Outcome.FAILED, "there is no solution", is_required=False)
            if more is None:
                return context, findings, Check(subject, Outcome.NOT_RUN, "an index or a channel could not be read")
            solved.update(more)
    except _OutOfTime:
        message = "the solve was stopped at its time limit, so the file is judged without it"
        stopped = UNSOLVED.at(Place(context.manifest.source), message, NOTE, advice="raise --timeout")
        return context, [stopped], Check(subject, Outcome.NOT_RUN, "it was stopped at its time limit")
    return replace(context, solved=solved, from_conda=from_conda), findings, Check(subject, Outcome.PASSED)


def _conda_part(context: LintContext, solved: Solved, findings: list[Finding], progress: _Progress) -> Solved | None:
    manifest = context.manifest
    entries = [entry for entry in manifest.conda if not entry.fault and not entry.location]
    if not entries:
        return {}
    conda = conda_command()
    if not conda:
        raise UnstatedError("--solve needs conda, mamba or micromamba on PATH for a file's conda packages")
    cache = context.book.settings.cache_dir / "solve"
    channels = [f"--channel={channel}" for channel in manifest.channels if channel != "nodefaults"]
    channels += ["--override-channels"] if "nodefaults" in manifest.channels else []
    # With a package cache that stays empty, conda lists each record whole, dependencies included, as one to fetch.
    variables = {
        "UNSTATED_OFF": "1",
        "CONDA_SOLVER": "libmamba",
        "CONDA_SUBDIR": context.platform,
        "CONDA_PKGS_DIRS": str(cache),
    }
    variables.update(
        _ASSUMED.get(context.platform.partition("-")[0], {}) if context.platform != host_platform() else {}
    )
    variables.update({"CONDA_OVERRIDE_CUDA": context.driver.replace("none", "")} if context.driver else {})
    variables.update({"UNSTATED_GPU": context.cards} if context.cards else {})
    specs = [entry.text for entry in entries] + (["pip"] if manifest.pip and "pip" not in context.listed else [])
    argv = [*conda, "create", "--yes", "-p", str(cache / "environment"), *channels, *specs]
    try:
        answer = dry_run(argv, variables, progress.begin(f"conda's {counted(len(specs), 'package')}"))
    finally:
        forget_logins(cache)
    progress.left()
    if not answer.solved:
        findings.append(_unsolved(answer, entries))
        return None
    records = {record["name"]: record for action in ("LINK", "FETCH") for record in answer.actions.get(action, ())}
    graph = {
        name: [re.split(r"[\s<>=!~\[]", spec)[0] for spec in record.get("depends", ())]
        for name, record in records.items()
    }
    blame = _blame(graph, [(entry.name, entry) for entry in entries])
    packages = answer.packages(context.book.names, context.listed)
    return {key: (package, blame.get(package.conda_name, entries[0])) for key, package in packages.items()}


def _unsolved(answer: DryRun, entries: list[Entry]) -> Finding:
    words = set(re.findall(r"[\w.-]+", answer.error)) - {"python"}
    blamed = next((entry for entry in entries if entry.name in words), entries[0])
    if re.search("HTTP|(?<!In)Channel", answer.error_class):  # but not PackagesNotFoundInChannelsError
        return UNSOLVED.at(blamed.place, "conda could not read the channels", NOTE, error=answer.reason)
    return UNSOLVED.at(blamed.place, "conda finds no solution", error=answer.reason)


def _pip_part(context: LintContext, solved: Solved, findings: list[Finding], progress: _Progress) -> Solved | None:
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
    for entry in (entry for entry in wanted if not entry.location):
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
    return {**found, **{key: (context.plan.facts.packages[key], entry) for key, entry in located.items()}}


def _blame(graph: Mapping[str, Iterable[str]], roots: list[tuple[str, Entry]]) -> dict[str, Entry]:
    """For each package, the nearest line that leads to it."""
    blame: dict[str, Entry] = {}
    for name, entry in roots:
        if name not in blame:
            blame[name] = entry
            roots += [(child, entry) for child in graph.get(name, ())]
    return blame
