"""This module adds the tests' packages to a request that is already installed, and lets none of them harm it."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import replace
from typing import Callable, Mapping, Sequence

from unstated.base import budget
from unstated.base.console import counted, without_secrets
from unstated.base.errors import UnstatedError
from unstated.facts.index.client import Unreachable, local_path
from unstated.facts.index.files import releases
from unstated.facts.manifests.entries import Entry
from unstated.facts.manifests.selection import applies
from unstated.installers.addresses import location_of
from unstated.installers.runner import headline
from unstated.model.obstacles import Circumstances, Kind
from unstated.model.source import Place
from unstated.model.specs import canonical
from unstated.model.versions import contains
from unstated.workflows.setup.requirements import Requirements, is_pin, with_source
from unstated.workflows.setup.suite import Wanted, place_in
from unstated.workflows.setup.suite_indexes import without_false_doubts

_NO_TIME = "the test dependencies have used up their half of the time"
_MOST_NAMED = 12  # in one note


class SuiteInstall:
    """This class installs the tests' packages on top of a request, and leaves out each one that can't be had.

    `install` installs the request as it stands. `reset` makes the environment anew after an install has failed.
    """

    def __init__(self, requirements: Requirements, install: Callable[[], object], reset: Callable[[], object]) -> None:
        self._requirements = requirements
        self._install = install
        self._reset = reset
        self._folder = requirements.sources.project
        self._deadline = time.monotonic() + budget.left() / 2
        self._is_out_of_time = False
        self._causes: dict[Wanted, str] = {}  # why each package that is not in the request could not be added

    def run(self, wanted: Sequence[Wanted], python: str, installed: Mapping[str, str]) -> list[str]:
        """Add the packages, say which were taken, and return the names of those that could not be installed.

        `installed` has the version of each package of the environment.
        """
        wanted = without_false_doubts(wanted, self._requirements)
        due = [each for one in wanted if (each := self._corrected(one, python)) and self._is_due(each, installed)]
        if due and self._requirements.requires_hashes:
            self._note("left out what its tests need, since every package must have a hash")
            return []
        self._requirements.repositories.fetch(each.name for each in due if _is_in_doubt(each))
        due = self._without_those_left_out(due, python)
        apart = [each for each in due if each.entry.location or each.entry.index]
        for batch in ([each for each in due if each not in apart], *([each] for each in apart)):
            self._add(batch)
        lacking = [each for each in due if each in self._causes]
        self._report([each for each in due if each not in self._causes])
        loosened = self._add_without_ranges(lacking)
        for each in lacking:
            name = each.name or each.entry.location
            if each in loosened:
                self._requirements.depart(f"unpinned {each.entry.requirement}: {self._causes[each]}", each.entry)
            else:
                self._requirements.withdraw(name, self._causes[each])
        return [each.name or each.entry.location for each in lacking if each not in loosened]

    def _corrected(self, wanted: Wanted, python: str) -> Wanted | None:
        """Return a package with its source and its right name, or None if it is not for this Python and platform."""
        requirements = self._requirements
        entry = wanted.entry
        if not applies(entry, requirements.platform, python):
            return None
        entry = with_source(replace(entry, marker=""), requirements.sourced)
        circumstances = Circumstances(requirements.platform)
        for obstacle in requirements.book.obstacles.judge(entry.installer, entry.name, entry.versions, circumstances):
            if obstacle.kind is Kind.OTHER_PLATFORM or obstacle.drop:
                return None
            if obstacle.use and not (entry.index or entry.location or entry.hashes):
                entry = replace(entry, name=obstacle.use, versions="")
        return wanted._replace(entry=entry)

    def _is_due(self, wanted: Wanted, installed: Mapping[str, str]) -> bool:
        """Return whether the request lacks a package, or has a release that the tests don't take and that may move."""
        requirements = self._requirements
        name = wanted.name
        is_located = any(name == canonical(each.name) for each in requirements.others if name)
        of_conda = {key for each in requirements.conda for key in requirements.book.names.keys(each)}
        if is_located or name in of_conda or name in requirements.locked or name in requirements.from_tree:
            return False
        if (plan := requirements.builds) and (folder := plan.folder_of(wanted.entry)):
            return not plan.installs(wanted.entry) and all(each.folder != folder for each in plan.left_to_the_request)
        if name not in requirements.pip:
            stays = requirements.conda or wanted.entry.location or wanted.entry.refusal
            return name not in installed or not (stays or name in requirements.book.modules.large)
        is_held = requirements.is_firm(name) or any(is_pin(each.versions) for each in requirements.pip[name])
        is_met = name in installed and contains(wanted.entry.versions, installed[name]) and not wanted.entry.extras
        return not (is_held or is_met or wanted.entry.location or wanted.entry.index)

    def _without_those_left_out(self, due: Sequence[Wanted], python: str) -> list[Wanted]:
        """Return the packages that are taken, and note the others, those with the same reason together."""
        by_reason: dict[str, list[Wanted]] = defaultdict(list)
        for each in due:
            by_reason[self._why_left_out(each, python)].append(each)
        taken = by_reason.pop("", [])
        for why, left_out in by_reason.items():
            self._note(f"left out of its test dependencies: {_named([each.entry for each in left_out])} ({why})")
        return taken

    def _why_left_out(self, wanted: Wanted, python: str) -> str:
        """Return why a package is not taken before any test has shown a need of it, or "" if it is taken."""
        entry = wanted.entry
        why = entry.refusal
        if wanted.name in self._requirements.book.modules.large and wanted.name not in self._requirements.pip:
            why = "it is large"
        elif entry.location and "${" in entry.location:
            why = "its address has a variable"
        elif entry.location and local_path(location_of(entry, self._folder).usable):
            why = "its build would run more of the project's code"
        elif entry.location and not wanted.is_imported:
            why = "it is not from an index, and no test imports it by that name"
        elif _is_in_doubt(wanted) and self._would_be_compiled(wanted, python):
            why = "it would have to be compiled, and no test imports it"
        return why

    def _would_be_compiled(self, wanted: Wanted, python: str) -> bool:
        """Return whether a pinned release has no wheel for this Python, although its package has compiled ones."""
        wheels = [file for file in self._requirements.repositories.files(wanted.name) if file.is_wheel]
        is_compiled = any(not file.filename.endswith("-any.whl") for file in wheels)
        return is_compiled and not releases(wheels, self._requirements.platform, python, wanted.entry.versions)

    def _add(self, batch: Sequence[Wanted]) -> None:
        """Install some packages together. If that fails, take them back and try each half."""
        if not batch:
            return
        cause = self._failure_with(batch)
        if cause and len(batch) == 1:
            self._causes[batch[0]] = cause
        elif cause:
            self._add(batch[: len(batch) // 2])
            self._add(batch[len(batch) // 2 :])

    def _failure_with(self, batch: Sequence[Wanted]) -> str:
        """Install the request with more packages. Return why that has failed or has cost a line of the request."""
        requirements = self._requirements
        before = _State(requirements)
        entries = {each: _as_ours(each.entry) for each in batch}
        if self._is_out_of_time:
            return _NO_TIME
        share = budget.Budget(0)
        try:
            self._put(list(entries.values()))
            with budget.limit(self._deadline - time.monotonic()) as share:
                self._install()
            cause = "" if before.is_kept() else "it does not go with the project's own requirements"
        except budget.OutOfTime as cut:
            if cut.budget is not share:
                raise
            self._is_out_of_time = True
            cause = _NO_TIME
        except UnstatedError as error:
            if isinstance(error, Unreachable) and not (batch[0].entry.location or batch[0].entry.index):
                raise
            cause = headline(error)
        if cause:
            before.restore()
            self._reset()
            return cause
        said = before.new_departures()
        for each, entry in entries.items():
            if entry not in (*requirements.pip.get(each.name, ()), *requirements.others):
                # The resolve has dropped it, or its build has failed.
                lines = [line for line in said if f" {each.name}" in line]
                requirements.departures = [line for line in requirements.departures if line not in lines]
                requirements.withdrawn.discard(each.name)
                self._causes[each] = "".join(lines[:1]).partition(": ")[2] or "it can't be built here"
        return ""

    def _put(self, entries: Sequence[Entry]) -> None:
        requirements = self._requirements
        for entry in entries:
            name = canonical(entry.name)
            if entry.location:
                requirements.others.append(entry)
            else:
                requirements.pip[name] = [*requirements.pip.get(name, ()), entry]
                requirements.tie(name)

    def _add_without_ranges(self, lacking: Sequence[Wanted]) -> list[Wanted]:
        """Try again, at any release, the packages whose ranges could not be had. Return those that are there now."""
        ranged = [each for each in lacking if each.entry.versions]
        free = [each for each in ranged if not (each.entry.hashes or each.entry.index or each.entry.location)]
        bare = {each: each._replace(entry=replace(each.entry, versions="")) for each in free}
        self._add([each for each in bare.values() if each.name not in self._requirements.pip])
        return [each for each, loosened in bare.items() if loosened not in self._causes]

    def _report(self, taken: Sequence[Wanted]) -> None:
        """Note the packages that each list has given, and each package that no chosen list names."""
        by_list: dict[str, list[Entry]] = defaultdict(list)
        for each in taken:
            if each.why:
                self._requirements.depart(f"added {each.entry.requirement}: {each.why}")
            else:
                by_list[each.title].append(each.entry)
        for title, entries in by_list.items():
            files = {entry.place.file for entry in entries}
            place = place_in(self._folder, entries[0].place)
            whose = "" if place.startswith(title) else f" ({title})"
            more = f" and {counted(len(files) - 1, 'more file')}" if len(files) > 1 else ""
            self._note(f"{place}{more}: took for its tests{whose}: {_named(entries)}")

    def _note(self, text: str) -> None:
        if text not in self._requirements.notes:
            self._requirements.notes.append(without_secrets(text))


def _named(entries: Sequence[Entry]) -> str:
    names = [*dict.fromkeys(entry.name or entry.location for entry in entries)]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"{', '.join(names[:_MOST_NAMED])}{more}"


def _is_in_doubt(wanted: Wanted) -> bool:
    """Return whether a package is pinned, so that no release with a wheel can stand in, and may well go unused."""
    entry = wanted.entry
    return is_pin(entry.versions) and not (wanted.is_imported or entry.index or entry.location or entry.refusal)


def _as_ours(entry: Entry) -> Entry:
    """Return an entry without its file's text, so that it counts as our addition and is the first to give way."""
    return replace(entry, place=Place.at(entry.place.source.path, entry.place.line))


class _State:
    """This class remembers a request, so that an addition which has done harm can be taken back."""

    def __init__(self, requirements: Requirements) -> None:
        self._requirements = requirements
        self._pip = dict(requirements.pip)
        self._others = list(requirements.others)
        self._unresolved = list(requirements.unresolved)
        self._departures = list(requirements.departures)
        self._lacking = list(requirements.lacking)
        self._withdrawn = set(requirements.withdrawn)
        self._ties = dict(requirements.repositories.ties)

    def is_kept(self) -> bool:
        """Return whether the request still has every line that it had."""
        now = {entry for entries in (*self._requirements.pip.values(), self._requirements.others) for entry in entries}
        return all(entry in now for entries in (*self._pip.values(), self._others) for entry in entries)

    def new_departures(self) -> list[str]:
        """Return the departures that have been noted since."""
        return [line for line in self._requirements.departures if line not in self._departures]

    def restore(self) -> None:
        """Put the request back as it was."""
        requirements = self._requirements
        requirements.pip = self._pip
        requirements.others = self._others
        requirements.unresolved = self._unresolved
        requirements.departures = self._departures
        requirements.lacking = self._lacking
        requirements.withdrawn = self._withdrawn
        requirements.repositories.ties.clear()
        requirements.repositories.ties.update(self._ties)
