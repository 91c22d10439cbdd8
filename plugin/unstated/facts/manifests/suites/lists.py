"""This module gathers a project's lists of test dependencies, and chooses those that its own test run uses."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Callable, Iterable, Sequence, TypeVar

from unstated.facts.manifests.dependency_tables import marked
from unstated.facts.manifests.entries import Entry, Reading
from unstated.facts.manifests.pyproject import Part
from unstated.facts.manifests.requirements import included
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.suites import declared
from unstated.facts.manifests.suites.ci import ci_files, read_ci
from unstated.facts.manifests.suites.dependency_list import EVERY, DependencyList, words_in
from unstated.facts.manifests.suites.noxfile import read_noxfile
from unstated.facts.manifests.suites.tox import read_tox
from unstated.model.source import Place
from unstated.model.specs import canonical

_Found = TypeVar("_Found")
_FOR_TESTS = re.compile(r"(py|unit)?test(s|ing)?|(test|tests)req\w*")
_FOR_DEVELOPMENT = re.compile(r"dev|devel|develop|development|ci|local|contrib|devreq\w*")
_PLAIN = re.compile(r"req\w*|deps|dependencies|packages|py|py3|python3?|pip|unit|base|core|common|default")
_NOT_FOR_TESTS = re.compile(r"docs?|documentation|rtd|readthedocs|lint\w*|style|typing|types|mypy|release|publish")
_MOST_FILES = 100


@dataclass
class StatedLists:
    """This record holds every list in which a project may state its test dependencies."""

    runs: list[DependencyList] = field(default_factory=list)  # of tox, nox or Hatch; tox may have one for each Python
    jobs: list[DependencyList] = field(default_factory=list)  # the most ordinary CI job that runs tests, if any
    named: list[DependencyList] = field(default_factory=list)  # the extras, groups and requirements files
    unread: list[Unreadable] = field(default_factory=list)

    def chosen(self, python: str) -> list[DependencyList]:
        """Return the lists to install for a Python. The first to name a package decides its range.

        A run of tox, nox or Hatch is complete. A CI job may install more than can be read, so the lists that are named
        for tests come with it. A list for development is the last resort.
        """
        if any(each.has_packages for each in self.runs):
            return [min(self.runs, key=lambda each: (each.oddity, _distance(each.python, python)))]
        for_tests = self._named_for(_FOR_TESTS)
        found = [*self.runs[:1], *self.jobs, *for_tests]
        return found if for_tests else [*found, *self._named_for(_FOR_DEVELOPMENT)[:1]]

    def in_reserve(self) -> list[Entry]:
        """Return all that any list names, for when a test turns out to need more than the chosen lists have."""
        usual = (each for each in self.named if not any(map(_NOT_FOR_TESTS.fullmatch, words_in(each.name))))
        lists = [*self.runs, *self.jobs, *self._named_for(_FOR_TESTS), *usual, *self.named]
        return [*dict.fromkeys(entry for each in lists for entry in each.entries if not entry.constraint)]

    def _named_for(self, purpose: re.Pattern[str]) -> list[DependencyList]:
        """Return the lists whose names state a purpose and nothing else, as `tests` does and `tests-mypy` does not."""

        def fits(name: str) -> bool:
            words = [word for word in words_in(name) if not _PLAIN.fullmatch(word)]
            others = [word for word in words if not purpose.fullmatch(word)]
            return len(others) < len(words) and all(map(_FOR_DEVELOPMENT.fullmatch, others))

        return [each for each in self.named if each.entries and fits(each.name)]


def read_lists(folder: Path, own_name: str, reading: Reading) -> StatedLists:
    """Read the lists of the project `own_name`. A file that can't be read is only noted, in `unread`."""
    found = StatedLists()

    def tried(reader: Callable[[Path, Reading], _Found]) -> _Found | None:
        try:
            return reader(folder, reading)
        except Unreadable as error:
            if str(error) not in map(str, found.unread):
                found.unread.append(error)
            return None

    parts: declared.Parts = {}
    for read_parts in (declared.parts_of_pipfile, declared.parts_of_setup_py, declared.parts_of_setup_cfg):
        parts.update({part: entries for part, entries in (tried(read_parts) or {}).items() if entries})
    parts.update({part: entries for part, entries in (tried(declared.parts_of_pyproject) or {}).items() if entries})
    whole = _OwnParts(own_name, parts).spelled_out
    found.named = [whole(DependencyList(part.name, _title_of(part), parts=[part])) for part in parts]
    for path in declared.requirements_files(folder)[:_MOST_FILES]:
        name = path.relative_to(folder).with_suffix("").as_posix()
        found.named.append(whole(DependencyList(name, "", tried(partial(_entries_of_file, path)) or [])))
    for read_runs in (read_tox, read_noxfile, declared.hatch_environments):
        if not any(each.has_packages for each in found.runs):
            found.runs = [*map(whole, tried(read_runs) or ())] or found.runs
    if not any(each.has_packages for each in found.runs):
        for path in ci_files(folder)[:_MOST_FILES]:
            if not found.jobs or any(found.jobs[0].oddity):
                jobs = [*found.jobs, *map(whole, tried(partial(read_ci, path)) or ())]
                found.jobs = sorted(jobs, key=lambda each: each.oddity)[:1]
    return found


def _entries_of_file(path: Path, folder: Path, reading: Reading) -> list[Entry]:
    return included(path, Place.at(path), reading.read)


def _title_of(part: Part) -> str:
    return "tests_require" if part == declared.TESTS_REQUIRE else f"the {part.kind} {part.name}"


def _distance(listed: str, python: str) -> float:
    """Return how far a run's Python is from another. A run for every Python is nearer than any but the very same."""
    if not listed or not python:
        return 0.5
    (major, minor), (other_major, other_minor) = (map(int, each.split(".")[:2]) for each in (listed, python))
    return abs(100 * (major - other_major) + minor - other_minor)


class _OwnParts:
    """This class replaces a list's mentions of the project itself, such as `.[test]`, with what they bring."""

    def __init__(self, name: str, parts: declared.Parts) -> None:
        self._name = name
        self._parts = parts

    def spelled_out(self, listed: DependencyList) -> DependencyList:
        """Return a list with the entries of its extras and groups, and without the project itself."""
        entries = []
        parts = list(listed.parts)
        if any(call.tool == "setup.py" for call in listed.calls):
            parts.append(declared.TESTS_REQUIRE)
        seen: set[Part] = set()
        pending = [*listed.entries, *self._entries_of(parts, "", seen)]
        for entry in pending:
            if self._is_itself(entry):
                pending += self._entries_of(
                    [Part("extra", canonical(each)) for each in entry.extras], entry.marker, seen
                )
            elif not self._is_a_main_requirement(entry):
                entries.append(entry)
        return replace(listed, entries=entries)

    def _entries_of(self, parts: Sequence[Part], marker: str, seen: set[Part]) -> Iterable[Entry]:
        if Part("extra", EVERY) in parts:
            parts = [*parts, *(part for part in self._parts if part.kind == "extra")]
        new = [part for part in dict.fromkeys(parts) if part not in seen]
        seen.update(new)
        return [marked(entry, marker) for part in new for entry in self._parts.get(part, ())]

    def _is_itself(self, entry: Entry) -> bool:
        if entry.name:
            return canonical(entry.name) == self._name
        return bool(entry.location) and os.path.normpath(entry.location.removeprefix("file:")) == "."

    @staticmethod
    def _is_a_main_requirement(entry: Entry) -> bool:
        """Return whether an entry is one of the project's own requirements, which `pip install .` has brought."""
        return entry.step > 0 and entry.place.source.path.name == "pyproject.toml"
