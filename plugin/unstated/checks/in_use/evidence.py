"""This module gathers the evidence that the packages of a selection would fail in use."""

from __future__ import annotations

from functools import cached_property
from typing import Hashable, Iterator, Mapping, NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.checks.in_use.drift import Drift
from unstated.checks.in_use.extras import oversteps
from unstated.checks.in_use.hindsight import lessons
from unstated.checks.in_use.misfits import Misfit, Misfits
from unstated.checks.in_use.reach import Nearness
from unstated.checks.in_use.tabled import PYTHON
from unstated.checks.selection import Selection
from unstated.checks.stand_ins import StandIn

FAILS_IN_USE = "fails-in-use"
REFUSED_VERSION = "refused-version"
OUTSIDE_EXTRA = "outside-extra"
UNDECLARED_USE = "undeclared-use"
LATER_BOUND = "later-bound"
LATER_REQUIREMENT = "later-requirement"
# The strongest kind comes first.
KINDS = (REFUSED_VERSION, FAILS_IN_USE, UNDECLARED_USE, OUTSIDE_EXTRA, LATER_BOUND, LATER_REQUIREMENT)
OF_AN_ABSENT_PACKAGE = (UNDECLARED_USE, LATER_REQUIREMENT)
_MOST_CONFIRMED = 8  # misfits of one pair of packages


class Evidence(NamedTuple):
    """A piece of evidence is one sign that a package will fail with the resolved release of another."""

    kind: str
    package: str
    provider: str
    what: str  # completes the sentence "The package ..."
    bound: str  # the provider's releases that would do
    nearness: int = Nearness.BRANCH
    is_firm: bool = False
    name: str = ""  # the module or the member that is missing
    file: str = ""
    line: int = 0
    entries: Sequence[str] = ()  # the public functions and modules that are sure to fail
    is_prominent: bool = False  # one of those is exported by the package, or is shown in its README
    full_name: str = ""  # `name` after its module, if it is a name of a module
    is_rewritten: bool = False  # the package's newest release has changed the line; read only for a short request
    is_optional: bool = False  # the package catches a failing import, and goes on as if the provider were absent
    is_enforced: bool = False  # the package's code, too, states the lowest release that an extra admits


class _Reading(NamedTuple):
    """A reading holds one package's misfits, and what they depend on besides the files that `_setting` names."""

    budget: int
    absences: Mapping[str, bool]
    found: list[Misfit]


class Gatherer:
    """This class reads the packages of one selection, wherever their dates give a reason."""

    def __init__(self, selection: Selection, drift: Drift) -> None:
        self._selection = selection
        self._survey = selection.survey
        self._drift = drift
        self._roots = [key for key in selection.roots if selection.has_index_file(key)]
        self._misfits = Misfits(self._survey, self._roots)
        self._readable = [
            key
            for key, distribution in self._survey.owners.by_name.items()
            if key in selection.packages and not isinstance(distribution, StandIn)
        ]
        self.is_complete = True

    def everything(self) -> list[Evidence]:
        """Return the evidence about every package, and report each package that could not be read to the end."""
        found: list[Evidence] = []
        unfinished: dict[str, list[str]] = {}
        for key in self._readable:
            try:
                self._selection.keep_time()
                if not self._drift.is_worth_reading(key):
                    continue
                for each in self._about(key):
                    found.append(each)
            except UnstatedError as error:
                unfinished.setdefault(str(error), []).append(key)
            self._misfits.leave(self._survey.owners.packages[key])
        for cause, keys in unfinished.items():
            self.is_complete = False
            more = f" and {len(keys) - 1} more" if keys[1:] else ""
            what = f"{keys[0]}{more} could not be checked for failures in use: {cause}"
            self._selection.not_checked(what)
        self._survey.modules.save()
        return found

    def _about(self, key: str) -> Iterator[Evidence]:
        package = self._survey.owners.packages[key]
        is_a_root = key in self._roots
        is_exported = self._selection.is_frozen
        is_read_whole = is_a_root and not is_exported and any(map(self._drift.is_held_back, self._roots))
        refusals = self._misfits.refusals_of(package, only_on_import=not is_read_whole)
        yield from (_of_a_misfit(REFUSED_VERSION, each) for each in refusals)
        overstepped = list(self._oversteps(key)) if is_a_root and not is_exported else []
        if is_a_root and not is_exported:
            yield from overstepped
            if not self._drift.is_well_kept(key):
                yield from (_of_a_misfit(UNDECLARED_USE, each) for each in self._misfits.undeclared_of(package))
        if is_a_root or (not is_exported and self._is_held_back_by_a_root(key)):
            least = Nearness.BRANCH if is_a_root else Nearness.PUBLIC
            for misfit in self._confirmed_misfits(key, least, tuple(each.provider for each in overstepped)):
                is_read_again = misfit.reach.sure_entries or not self._survey.owners.by_name[key].is_large
                may_matter = is_a_root and self._selection.is_short and is_read_again
                is_rewritten = bool(may_matter) and self._drift.is_rewritten(misfit)
                yield _of_a_misfit(FAILS_IN_USE, misfit)._replace(is_rewritten=is_rewritten)
        if is_a_root and not is_exported and not self._selection.is_slow_to_list(key) and self._drift.is_held_back(key):
            yield from self._lessons(key)

    def _is_held_back_by_a_root(self, key: str) -> bool:
        """Return whether a root package keeps another from its newest release, so that the two age together."""
        ranges = self._selection.limits_on(key)
        is_bounded = any(each.by in self._roots and each.versions for each in ranges)
        return is_bounded and not self._selection.is_slow_to_list(key) and self._drift.is_held_back(key)

    def _oversteps(self, key: str) -> Iterator[Evidence]:
        code = self._misfits.code_of(self._survey.owners.packages[key])
        listed = [each for each in self._readable if each in self._selection.lines]
        for each in oversteps(code, listed, self._survey):
            found = Evidence(OUTSIDE_EXTRA, key, each.companion.name, each.what, each.bound, is_firm=each.is_in_step)
            yield found._replace(is_enforced=each.is_enforced)

    def _lessons(self, key: str) -> Iterator[Evidence]:
        code = self._misfits.code_of(self._survey.owners.packages[key])
        for lesson in lessons(code, self._drift, self._selection):
            name = lesson.spec.name
            if not lesson.is_a_bound:
                what = f"imports {name} and does not declare it; its release {lesson.what}"
                yield Evidence(LATER_REQUIREMENT, key, name, what, lesson.spec.versions)
            elif not self._drift.were_chosen_together(key, name):
                what = f"gets {self._selection.packages[name]}, and its release {lesson.what}"
                yield Evidence(LATER_BOUND, key, name, what, lesson.spec.versions, is_firm=lesson.is_in_step)

    def _confirmed_misfits(self, key: str, least: Nearness, overstepped: tuple[str, ...]) -> list[Misfit]:
        """Return a package's misfits, reusing those from another environment of the run with the same `_setting`.

        A misfit with one of the `overstepped` packages, which the package's extras exclude, counts in any branch.
        """
        package = self._survey.owners.packages[key]
        if self._drift.is_well_kept(key):  # it declares what it uses, and searching its code for imports takes long
            used = sorted(self._survey.owners.requires(package))
        else:
            used = self._misfits.imported_by(package)
        known = [each for each in used if each in self._readable]
        providers = [each for each in (*known, PYTHON) if self._drift.has_drifted(key, each)]
        if not providers:
            return []
        if self._drift.is_well_kept(key):
            least = Nearness.PUBLIC
        values = self._misfits.values
        budget = self._misfits.code_of(package).budget
        setting = self._setting(key, providers), least, overstepped
        readings: list[_Reading] = self._selection.readings.setdefault(setting, [])
        absences = self._selection.recall_as_sound((setting, budget))
        if absences is not None and not readings:
            readings.append(_Reading(budget, absences, []))
        for earlier in readings:
            if earlier.budget >= budget and all(values.is_absent(top) == was for top, was in earlier.absences.items()):
                return earlier.found
        # A trial would keep the modules that were read in memory.
        found = [each._replace(trial=None) for each in self._read_misfits(key, providers, least, overstepped)]
        if self._selection.is_whole():
            readings.append(_Reading(budget, values.absences(), found))
            if not found:
                self._selection.remember_as_sound((setting, budget), values.absences())
        return found

    def _setting(self, key: str, providers: Sequence[str]) -> Hashable:
        """Return what a package's misfits depend on: its file, its providers' files, and what of it is imported."""
        owners = self._survey.owners
        backports = self._backports if PYTHON in providers else []
        return (
            self._survey.target,
            tuple(self._selection.identity_of(each) for each in (key, *providers) if each != PYTHON),
            tuple((each, self._drift.is_outdated(key, each), each in self._selection.lines) for each in providers),
            tuple(backports),
            tuple(sorted(module.name for module in self._misfits.start.modules_of(owners.packages[key]))),
        )

    @cached_property
    def _backports(self) -> list[str]:
        """Return the modules that some Python has removed, and that are there all the same."""
        table = self._survey.book.modules
        rows = filter(None, map(table.row, table.names))
        packages = self._survey.owners.packages
        removed = (row for row in rows if row.removed)
        find = self._survey.modules.find
        return [row.module for row in removed if find(row.module) or (row.package and row.package.name in packages)]

    def _read_misfits(
        self, key: str, providers: Sequence[str], least: Nearness, overstepped: Sequence[str]
    ) -> Iterator[Misfit]:
        package = self._survey.owners.packages[key]
        by_provider: dict[str, list[Misfit]] = {}
        for misfit in self._misfits.of(package, providers):
            is_likely = misfit.reach.nearness >= max(least, Nearness.PART) or misfit.is_optional
            is_likely = is_likely or misfit.provider.name in overstepped
            if is_likely or (misfit.reach.nearness >= least and self._drift.is_outdated(key, misfit.provider.name)):
                by_provider.setdefault(misfit.provider.name, []).append(misfit)
        for found in by_provider.values():
            read = [each for each in found if not each.bound][:_MOST_CONFIRMED]
            yield from (each for each in found if each.bound)
            if read and read[0].provider.name in self._readable:
                yield from self._drift.confirmed(read, self._misfits)


def _of_a_misfit(kind: str, misfit: Misfit) -> Evidence:
    return Evidence(
        kind,
        misfit.package.name,
        misfit.provider.name,
        misfit.what + misfit.consequence,
        misfit.bound,
        misfit.reach.nearness,
        misfit.is_firm,
        misfit.symbol or misfit.module,
        misfit.place.file,
        misfit.place.line,
        misfit.reach.sure_entries,
        misfit.reach.is_prominent,
        f"{misfit.module}.{misfit.symbol}" if f"{misfit.module}.{misfit.symbol}," in misfit.what else "",
        is_optional=misfit.is_optional,
    )
