"""This module gathers the evidence that resolved packages would fail in use, and keeps it for the next run."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Hashable, Iterator, NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.checks.in_use.checker import FAILS_IN_USE, OUTSIDE_EXTRA, REFUSED_VERSION
from unstated.checks.in_use.extras import oversteps
from unstated.checks.in_use.misfits import Misfit, Misfits
from unstated.checks.in_use.reach import Nearness
from unstated.checks.in_use.tabled import PYTHON
from unstated.checks.stand_ins import StandIn
from unstated.checks.survey import Survey
from unstated.model.source import Place
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes.mends import keep_time
from unstated.workflows.lint.in_use.drift import FEW_LINES, Drift
from unstated.workflows.lint.in_use.hindsight import lessons
from unstated.workflows.lint.installs.solution import Solution
from unstated.workflows.lint.memory import Memory
from unstated.workflows.lint.roots import is_frozen, roots_in

UNDECLARED_USE = "undeclared-use"
LATER_BOUND = "later-bound"
LATER_REQUIREMENT = "later-requirement"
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
    is_rewritten: bool = False  # the package's newest release has changed the line; read only for a short file


class _Reading(NamedTuple):
    """A reading holds one package's misfits, and what they depend on besides the files that `_setting` names."""

    budget: int
    absences: dict[str, bool]
    found: list[Misfit]


def evidence_in(context: LintContext, solution: Solution) -> list[Evidence]:
    """Return the evidence that a solution's packages would fail in use.

    The answer is cached for the same files, until a root package that is held back gets a new release.
    """
    drift = Drift(context, solution)
    memory = Memory(context, solution, "in-use")
    if kept := memory.recall():
        with suppress(UnstatedError):
            if kept["later"] == _later_releases(kept["roots"], solution, drift):
                return [Evidence(*fields) for fields in kept["evidence"]]
    survey = context.survey
    assert survey
    roots = [key for key in roots_in(solution, survey) if key in solution.pins and solution.pins[key].file]
    gatherer = _Gatherer(context, solution, survey, drift, roots)
    found = gatherer.everything()
    if gatherer.is_complete:
        with suppress(UnstatedError):
            memory.keep({"roots": roots, "later": _later_releases(roots, solution, drift), "evidence": found})
    return found


def _later_releases(roots: Sequence[str], solution: Solution, drift: Drift) -> list[list[str]]:
    """Return the later versions of each root package that comes from an index and is held back.

    Raise UnstatedError in an outage.
    """
    held_back = [key for key in roots if not solution.pins[key].package.conda_name and drift.is_held_back(key)]
    return [[release.version for release in drift.later(key)] for key in held_back]


class _Gatherer:
    """This class reads the packages of one solution, wherever their dates give a reason."""

    def __init__(
        self, context: LintContext, solution: Solution, survey: Survey, drift: Drift, roots: Sequence[str]
    ) -> None:
        self._context = context
        self._solution = solution
        self._survey = survey
        self._drift = drift
        self._roots = roots
        self._misfits = Misfits(survey, roots)
        self._readable = [
            key
            for key, distribution in survey.owners.by_name.items()
            if key in solution.pins and not isinstance(distribution, StandIn)
        ]
        self.is_complete = True

    def everything(self) -> list[Evidence]:
        """Return the evidence about every package, and report each package that could not be read to the end."""
        found: list[Evidence] = []
        unfinished: dict[str, list[str]] = {}
        for key in self._readable:
            try:
                keep_time(self._context)
                for each in self._about(key):
                    found.append(each)
            except UnstatedError as error:
                unfinished.setdefault(str(error), []).append(key)
            self._misfits.leave(self._survey.owners.packages[key])
        for cause, keys in unfinished.items():
            self.is_complete = False
            more = f" and {len(keys) - 1} more" if keys[1:] else ""
            what = f"{keys[0]}{more} could not be checked for failures in use: {cause}"
            self._context.not_checked(Place(self._context.manifest.source), what)
        self._survey.modules.save()
        return found

    def _about(self, key: str) -> Iterator[Evidence]:
        package = self._survey.owners.packages[key]
        is_a_root = key in self._roots
        is_exported = is_frozen(self._solution)
        is_read_whole = is_a_root and not is_exported and any(map(self._drift.is_held_back, self._roots))
        refusals = self._misfits.refusals_of(package, only_on_import=not is_read_whole)
        yield from (_of_a_misfit(REFUSED_VERSION, each) for each in refusals)
        if is_a_root and not is_exported:
            yield from self._oversteps(key)
            if not self._drift.is_well_kept(key):
                yield from (_of_a_misfit(UNDECLARED_USE, each) for each in self._misfits.undeclared_of(package))
        if is_a_root or (not is_exported and self._is_held_back_by_a_root(key)):
            for misfit in self._confirmed_misfits(key, Nearness.BRANCH if is_a_root else Nearness.PUBLIC):
                may_matter = is_a_root and len(self._solution.lines) <= FEW_LINES and misfit.reach.sure_entries
                is_rewritten = bool(may_matter) and self._drift.is_rewritten(misfit)
                yield _of_a_misfit(FAILS_IN_USE, misfit)._replace(is_rewritten=is_rewritten)
        if is_a_root and not is_exported and not package.conda_name and self._drift.is_held_back(key):
            yield from self._lessons(key)

    def _is_held_back_by_a_root(self, key: str) -> bool:
        """Return whether a root package keeps another from its newest release, so that the two age together."""
        ranges = self._solution.ranges_on(key)
        is_bounded = any(each.by and each.by.name in self._roots and each.spec.versions for each in ranges)
        return is_bounded and not self._solution.pins[key].package.conda_name and self._drift.is_held_back(key)

    def _oversteps(self, key: str) -> Iterator[Evidence]:
        code = self._misfits.code_of(self._survey.owners.packages[key])
        listed = [each for each in self._readable if each in self._solution.lines]
        for each in oversteps(code, listed, self._survey):
            yield Evidence(OUTSIDE_EXTRA, key, each.companion.name, each.what, each.bound, is_firm=each.is_in_step)

    def _lessons(self, key: str) -> Iterator[Evidence]:
        assert self._context.fetcher
        code = self._misfits.code_of(self._survey.owners.packages[key])
        for lesson in lessons(code, self._drift, self._context, self._context.fetcher.requirements):
            name = lesson.spec.name
            if not lesson.is_a_bound:
                what = f"imports {name} and does not declare it; its release {lesson.what}"
                yield Evidence(LATER_REQUIREMENT, key, name, what, lesson.spec.versions)
            elif not self._drift.were_chosen_together(key, name):
                what = f"gets {self._solution.pins[name].package}, and its release {lesson.what}"
                yield Evidence(LATER_BOUND, key, name, what, lesson.spec.versions)

    def _confirmed_misfits(self, key: str, least: Nearness) -> list[Misfit]:
        """Return a package's misfits, reusing those from another environment of the run with the same `_setting`."""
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
        network = self._context.network
        values = self._misfits.values
        budget = self._misfits.code_of(package).budget
        readings: list[_Reading] = network.evidence.setdefault((self._setting(key, providers), least), [])
        for earlier in readings:
            if earlier.budget >= budget and all(values.is_absent(top) == was for top, was in earlier.absences.items()):
                return earlier.found
        # A trial would keep the modules that were read in memory.
        found = [each._replace(trial=None) for each in self._read_misfits(key, providers, least)]
        if not network.unread:
            readings.append(_Reading(budget, values.absences(), found))
        return found

    def _setting(self, key: str, providers: Sequence[str]) -> Hashable:
        """Return what a package's misfits depend on: its file, its providers' files, and what of it is imported."""
        owners = self._survey.owners
        pins = self._solution.pins
        backports = self._backports if PYTHON in providers else []
        return (
            self._survey.target,
            tuple((each, pins[each].file) for each in (key, *providers) if each in pins),
            tuple((each, self._drift.is_outdated(key, each), each in self._solution.lines) for each in providers),
            tuple(backports),
            frozenset(module.name for module in self._misfits.start.modules_of(owners.packages[key])),
        )

    @cached_property
    def _backports(self) -> list[str]:
        """Return the modules that some Python has removed, and that are there all the same."""
        table = self._context.book.modules
        rows = filter(None, map(table.row, table.names))
        packages = self._survey.owners.packages
        removed = (row for row in rows if row.removed)
        find = self._survey.modules.find
        return [row.module for row in removed if find(row.module) or (row.package and row.package.name in packages)]

    def _read_misfits(self, key: str, providers: Sequence[str], least: Nearness) -> Iterator[Misfit]:
        package = self._survey.owners.packages[key]
        by_provider: dict[str, list[Misfit]] = {}
        for misfit in self._misfits.of(package, providers):
            is_likely = misfit.reach.nearness >= max(least, Nearness.PART) or misfit.is_optional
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
    )
