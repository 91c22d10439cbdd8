"""This module lists the attempts that are worth making for a project, by file, source, date and Python."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from enum import Enum
from functools import cached_property
from typing import Callable, Iterator, NamedTuple, Sequence

from unstated.facts.manifests.entries import LINE, Entry, Manifest
from unstated.facts.manifests.origins import is_public
from unstated.facts.manifests.selection import applies
from unstated.installers.addresses import refusal
from unstated.installers.rattler.request import has_private_channels
from unstated.installers.session import Session
from unstated.installers.sources import Sources
from unstated.model.specs import canonical
from unstated.model.versions import contains
from unstated.workflows.setup import date_and_python
from unstated.workflows.setup.account import title_of
from unstated.workflows.setup.attempt import FINAL, Attempt
from unstated.workflows.setup.build_plan import BuildPlan
from unstated.workflows.setup.build_requests import required_in_subfolders, take_packages
from unstated.workflows.setup.date_and_python import Choice
from unstated.workflows.setup.dated_uv import FailedBuild
from unstated.workflows.setup.inputs import request_digest
from unstated.workflows.setup.intake import move_from_conda_to_index, take_also, take_manifest
from unstated.workflows.setup.lock_file import Lock, lock_to_follow
from unstated.workflows.setup.project_files import ProjectFiles, is_a_supplement, optional_parts
from unstated.workflows.setup.reach import leave_out_unreachable
from unstated.workflows.setup.requirements import Requirements
from unstated.workflows.setup.source_tree import SourceTree
from unstated.workflows.setup.trial import Trial
from unstated.workflows.setup.untagged import give_versions
from unstated.workflows.setup.used_code import used_code
from unstated.workflows.setup.user_content import UserContent

_OTHER_FILES = 2  # that are tried, at most
_OTHER_DAYS = (365, -365, 1095, -730)  # from the likeliest date to those that are tried after the known ones
# Each pair ranks a date and a Python. One of the two moves at a time, and the nearest changes come first.
_LATER_RANKS = ((0, 1), (2, 0), (3, 0), (0, 2), (4, 0), (5, 0))


class SearchOptions(NamedTuple):
    """These options steer the search: the Python, date and command that the user has given, and the time budget."""

    python: str | None
    day: str | None
    command: Sequence[str]
    seconds: float
    has_kernel: bool = False  # whether the environment is to run a Jupyter kernel


class Via(Enum):
    """This enum says where an attempt gets a file's conda packages: conda, the index, or conda as of years later."""

    CONDA = "conda"
    INDEX = "the index"
    LATER_CONDA = "conda, years later"


class Choices:
    """This class creates the attempts for one project. Its session belongs to the prefix, which is still empty."""

    def __init__(self, project: ProjectFiles, wanted: SearchOptions, session: Session, uv: Callable[[], str]) -> None:
        self.project = project
        self.wanted = wanted
        self.console = session.console
        self._session = session
        self._uv = uv
        self.user_content: UserContent | None = None  # those of the environment that is being replaced
        self._unbuildable: set[FailedBuild] = set()
        self._why_not_instructed = ""
        self._projects: dict[str, ProjectFiles] = {}
        self._sources: dict[int, Sources] = {}
        # A project's tables say where its packages come from, also to a requirements file that only names them.
        files = [each for each in project.manifests if not each.instructed_by]
        self._tables = [each for each in files if not any(entry.layout == LINE for entry in each.pip)]
        self._tables += project.scripts
        self._optional = [*optional_parts(project.folder)]
        self._files = [*map(self._with_indexes, project.manifests)]
        self.first = self._files[0]
        self.plain = next(each for each in self._files if not each.instructed_by)  # the best with no instructions

    @property
    def session(self) -> Session:
        """Return the session of the prefix, as it is before any attempt."""
        return self._session

    def uv(self) -> str:
        """Return the path of the uv program, which is found on first need."""
        return self._uv()

    def sources_of(self, manifest: Manifest) -> Sources:
        """Return the indexes of one file. All attempts with that file share them, so that no index is asked twice."""
        if id(manifest) not in self._sources:
            others = [each for each in (*self._files, *self.project.scripts, *self._optional) if each is not manifest]
            session = self._session
            sources = Sources(manifest, others, self.project.folder, session.environment, session.book)
            self._sources[id(manifest)] = sources
        return self._sources[id(manifest)]

    @cached_property
    def is_sourced(self) -> bool:
        """Return whether the project names sources or hashes for its packages. If so, only its first file is tried."""
        first = self.plain
        entries = [each for file in (first, *self._tables) for each in file.pip]
        is_tied = any(not is_public(each.index) if each.index else each.name and each.location for each in entries)
        has_hashes = not first.is_lock and any(each.hashes for each in first.pip)
        return is_tied or has_hashes or has_private_channels(first) or self.sources_of(first).has_private

    def builds_of(self, manifest: Manifest, locked: Sequence[Entry] = ()) -> BuildPlan:
        """Return the builds of the project's own tree that go with one of its files, or with a lock made from that."""
        plan = self._plan(manifest, locked, self.wanted.command)
        give_versions(plan, self._session.book)
        return plan

    def request_digest(self) -> str:
        """Return a digest of all that the project asks for, whatever the user's command is."""
        return request_digest(self.project, [*required_in_subfolders(self._plan(self.first, (), ()))])

    def _plan(self, manifest: Manifest, locked: Sequence[Entry], command: Sequence[str]) -> BuildPlan:
        imports, modules = self.project.code.imports, self._session.book.modules
        is_tested = self.project.suite.is_taken_by_default
        return BuildPlan(self._tree, imports, manifest, modules, locked, command, is_tested=is_tested)

    @cached_property
    def _tree(self) -> SourceTree:
        return SourceTree(self.project.folder)

    def allows(self, name: str, version: str, python: str) -> bool:
        """Return whether the project's file allows a release that the user has installed by hand."""
        listed = [each for each in (*self.first.pip, *self.first.conda) if canonical(each.name) == canonical(name)]
        due = [each for each in listed if applies(each, self._session.snapshot.facts.platform, python)]
        is_held = any(each.location or each.hashes or (each.index and not is_public(each.index)) for each in due)
        return not is_held and all(contains(each.versions, version) for each in due)

    def lock(self, request: str) -> Lock | None:
        """Return the project's lock, unless its files have changed or the user asks for another Python or date."""
        platform = self._session.snapshot.facts.platform
        asked = self.wanted
        lock = lock_to_follow(self.project.folder, self.first, request, platform, is_sourced=self.is_sourced)
        if not lock or (asked.python and lock.head.python not in ("", asked.python)):
            return None
        return lock if asked.day in (None, lock.head.day) else None

    def following(self, lock: Lock) -> Attempt:
        """Return the attempt that installs a lock, with the lock's own Python and date."""
        requirements = self._requirements(lock.manifest, Via.CONDA)
        why = f"as {lock.path.name} says"
        requirements.departures[:0] = lock.head.departures
        day = Choice(lock.head.day, why, is_fixed=True) if lock.head.day else self._days(self.first, requirements)[0]
        if lock.head.python:
            python = Choice(lock.head.python, why, is_fixed=True)
        else:
            python = self._python(self.first, requirements, day, 0)
        return replace(self._attempt(self.first, lock.manifest, requirements, python, day), lock=lock)

    def attempts(self) -> Iterator[Attempt]:
        """Yield each attempt once, the likeliest first. Pass over a file that can't be used, unless it is the first."""
        seen: set[tuple[int, Via, str, str]] = set()
        for manifest, via, date_rank, python_rank in self._order():
            try:
                requirements = self._requirements(manifest, via)
            except FINAL as error:
                if manifest is self.plain and not (seen and self.first.instructed_by):
                    raise
                if manifest.instructed_by and not self._why_not_instructed:
                    self._why_not_instructed = str(error)
                    self.console.say(f"its instructions can't be followed: {error}")
                continue
            days = self._days(manifest, requirements)
            day = days[min(date_rank, len(days) - 1)]
            python = self._python(manifest, requirements, day, python_rank)
            day = date_and_python.within_the_life_of(python.value, day)
            if (id(manifest), via, day.value, python.value) not in seen:
                seen.add((id(manifest), via, day.value, python.value))
                attempt = self._attempt(manifest, manifest, requirements, python, day)
                if not python.is_fixed and not requirements.conda:
                    ranked = date_and_python.pythons(self.project, manifest, requirements, day.value)
                    attempt.other_pythons = [each.value for each in ranked if each.value != python.value]
                attempt.waits_for_conda = bool(manifest.conda) and via is Via.INDEX and date_rank == python_rank == 0
                yield attempt

    def project_for(self, python: str) -> ProjectFiles:
        """Return the project with the code that its environment is for, as a version of Python reads that code."""
        if python not in self._projects:
            project = self.project.for_python(python)
            code = used_code(project.code, self._first_builds, self._session.book.modules)
            built = {words[0] for build in self._first_builds.builds for words in build.part.modules}
            self._projects[python] = project._replace(code=code, built_modules=built)
        return self._projects[python]

    @cached_property
    def _first_builds(self) -> BuildPlan:
        return self.builds_of(self.first)

    def again(self, like: Attempt, day: Choice, python: Choice | None = None) -> Attempt:
        """Return a new attempt that differs from an earlier one by its date and Python alone, and keeps its Python."""
        if like.lock:
            return self.following(like.lock)
        via = Via.CONDA if like.requirements.conda else Via.INDEX
        if like.requirements.conda_from_later:
            via = Via.LATER_CONDA
        requirements = self._requirements(like.manifest, via)
        return self._attempt(like.manifest, like.manifest, requirements, python or like.python, day)

    def _attempt(
        self, manifest: Manifest, listed: Manifest, requirements: Requirements, python: Choice, day: Choice
    ) -> Attempt:
        """Return an attempt for the project's `manifest`. It installs `listed`: that manifest, or setup's lock."""
        session = replace(self._session, pip_settings=self.sources_of(listed).pip_settings())
        project = self.project_for(python.value)
        trial = Trial(project, self.wanted.command, is_untouched=not self.user_content)
        return Attempt(
            project,
            manifest,
            requirements,
            python,
            day,
            session,
            self._uv(),
            trial,
            self._unbuildable,
            copy(self.user_content),  # which notes what this attempt has carried over
            wants_kernel=self.wanted.has_kernel,
            request=_request_of(listed, requirements),
        )

    def _with_indexes(self, manifest: Manifest) -> Manifest:
        """Return a manifest that has the indexes of the project's tables, unless it names indexes itself."""
        has_its_own = manifest.indexes or any(not entry.name for entry, _ in manifest.index_options())
        table = next((each for each in self._tables if each.indexes), None)
        if has_its_own or not table:
            return manifest
        return replace(manifest, indexes=table.indexes, index_strategy=table.index_strategy)

    def _order(self) -> Iterator[tuple[Manifest, Via, int, int]]:
        """Yield each attempt's file, the source of its conda packages, and the positions of its date and Python.

        The positions are indexes into the lists of likely dates and likely Pythons.
        """

        def ways(manifest: Manifest, *of_conda: Via) -> list[Via]:
            if not manifest.conda:
                return [Via.INDEX]
            return [via for via in of_conda if not (via is Via.INDEX and has_private_channels(manifest))]

        first = self.first
        files = [each for each in self._files if not each.instructed_by]
        rivals = [each for each in files[1:] if not is_a_supplement(each, self.plain, self.project.folder)]
        others = [] if self.is_sourced else rivals[:_OTHER_FILES]
        if first.instructed_by:
            for via in ways(first, Via.CONDA, Via.INDEX):
                yield first, via, 0, 0
            for via in ways(self.plain, *Via):
                yield self.plain, via, 0, 0
        for via in ways(first, *Via):
            yield first, via, 0, 0
        for via in ways(first, Via.INDEX):
            yield first, via, 1, 0
        for manifest in others:
            for via in ways(manifest, *Via):
                yield manifest, via, 0, 0
        for date_rank, python_rank in _LATER_RANKS:
            for via in ways(first, Via.CONDA, Via.INDEX):
                yield first, via, date_rank, python_rank
            for via in ways(self.plain, Via.CONDA, Via.INDEX):
                yield self.plain, via, date_rank, python_rank

    def _days(self, manifest: Manifest, requirements: Requirements) -> list[Choice]:
        """Return the dates to try with a file, the likeliest first."""
        if self.wanted.day:
            return [Choice(self.wanted.day, "as you asked", is_fixed=True)]
        known = date_and_python.dates(self.project, manifest, requirements)
        if (tip := self.project.tip_date) and not self.project.code_date:
            known = [*(each for each in known if each.value < tip), Choice(tip, "the tip of its shallow clone")]
        choices = known[:2]
        for days in _OTHER_DAYS:
            why = "later than its files say" if days > 0 else "earlier than its files say"
            choices.append(Choice(date_and_python.later(known[0].value, days), why))
        return choices

    def _python(self, manifest: Manifest, requirements: Requirements, day: Choice, rank: int) -> Choice:
        """Return the Python that the user has asked for, or else the one of this rank among the likely Pythons."""
        if self.wanted.python:
            return date_and_python.as_asked(self.wanted.python, requirements.platform)
        ranked = date_and_python.pythons(self.project, manifest, requirements, day.value)
        return ranked[min(rank, len(ranked) - 1)]

    def _requirements(self, manifest: Manifest, via: Via) -> Requirements:
        """Return a fresh request from a file, with what the project's own package and its scripts add to it."""
        requirements = Requirements(
            self._session.book, self.sources_of(manifest), self._session.snapshot.facts.platform
        )
        requirements.has_gpu = bool(self._session.snapshot.facts.gpu())
        requirements.sourced = [*self._tables, *self._optional]
        is_our_lock = not any(manifest is each for each in self._files)  # which says everything
        requirements.builds = self.builds_of(self.first, manifest.pip) if is_our_lock else self.builds_of(manifest)
        requirements.from_tree = requirements.builds.names
        requirements.notes += requirements.builds.notes
        if is_our_lock:
            take_manifest(requirements, manifest)
            return requirements
        others = [each for each in self._tables if each.source is not manifest.source]
        take_manifest(requirements, manifest, [*others, *self._optional])
        if manifest is not self.first:
            taken, first = (title_of(each, self.project.folder) for each in (manifest, self.first))
            cause = f"can't be followed: {self._why_not_instructed}" if self._why_not_instructed else "did worse"
            requirements.depart(f"went by {taken}, since {first} {cause}")
        leave_out_unreachable(requirements, lambda entry: entry.is_instructed or self._session.dry_run)
        requirements.conda_from_later = via is Via.LATER_CONDA
        if requirements.conda and via is Via.INDEX:
            move_from_conda_to_index(requirements, self.project.code)
        for other in others:
            if other.source.path.name in ("setup.py", "pyproject.toml"):
                take_also(requirements, other, "the project's own package")
        for script in self.project.scripts:
            if script.refusals:
                raise refusal(*script.refusals[0])
            take_also(requirements, script, script.source.path.name)
        take_packages(requirements, self._session)
        return requirements


def _request_of(manifest: Manifest, requirements: Requirements) -> frozenset[object]:
    """Return what an attempt asks for, in a form that is the same whichever file and line asks for it."""
    entries = [*requirements.conda.values(), *requirements.constraints, *requirements.others]
    entries += [entry for named in requirements.pip.values() for entry in named]
    builds = requirements.builds.builds if requirements.builds else []
    return frozenset(
        [
            *map(_asked_by, entries),
            *((each.part.folder, each.part.file, each.mode, *each.variables.items()) for each in builds),
            *(option for _, option in manifest.index_options()),
            (*manifest.channels, *(index.address for index in manifest.indexes)),
            (manifest.is_lock, requirements.conda_from_later),
        ]
    )


def _asked_by(entry: Entry) -> tuple[object, ...]:
    source = entry.location, entry.index, entry.channel, entry.command_sources
    release = canonical(entry.name), entry.versions, entry.build, entry.extras
    return entry.installer, release, source, entry.marker, entry.options, entry.constraint, entry.is_alone
