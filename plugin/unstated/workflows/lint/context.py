"""The context is what every check is given: one install, the packages that it would bring, and what they hold."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Callable

from unstated.facts.machine.gpu import named_gpu
from unstated.facts.manifests.entries import Entry
from unstated.model.checks import Check, Outcome
from unstated.model.facts import Facts
from unstated.model.obstacles import Circumstances, Kind, Obstacle
from unstated.model.source import Place
from unstated.model.versions import overlap
from unstated.planner.plan import Plan, make_plan
from unstated.workflows.lint.installs.assumed import assumed_pip
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.solution import Solution

if TYPE_CHECKING:
    from unstated.checks.survey import Survey
    from unstated.facts.fetching.fetcher import Fetcher
    from unstated.workflows.lint.installs.network import Network
    from unstated.workflows.lint.installs.pip_supply import Supplies


@dataclass(kw_only=True)
class LintContext(Install):
    """A context holds one environment of a linted file (an `Install`), and what resolving it has found."""

    expected: Solution  # what is taken to be installed; a package that was not resolved is in it at an assumed version
    solution: Solution | None  # the same, but None if nothing was resolved or the file has no solution
    network: Network
    supplies: Supplies
    deadline: float = math.inf  # on the monotonic clock; a check that searches stops there
    condas_python: str = ""  # the one that conda would take, if the file is judged for another that suits pip's lines
    gaps: list[Check] = field(default_factory=list)
    _owed: list[Callable[[Survey], object]] = field(default_factory=list)

    @property
    def fetcher(self) -> Fetcher:
        """Return the fetcher that all files of the run share."""
        return self.network.fetcher

    @cached_property
    def survey(self) -> Survey | None:
        """Return the survey of the solution's packages, or None if there is no solution."""
        survey = self.survey_of(self.solution) if self.solution else None
        for read in self._owed:
            assert survey
            read(survey)
        return survey

    def before_any_reading(self, read: Callable[[Survey], object]) -> None:
        """Call `read` on the survey before another check gets the survey, or never if no check asks for it.

        A check that already knows its answer uses this, since later checks go by the imports that the survey has
        followed.
        """
        if "survey" in vars(self) and self.survey:
            read(self.survey)
        else:
            self._owed.append(read)

    def stop_reading(self) -> None:
        """Go on as if the packages could not be surveyed."""
        vars(self)["survey"] = None

    def survey_of(self, solution: Solution) -> Survey:
        """Return a new survey of a solution for this file's machine, such as one from `Solution.resolve_with`."""
        from unstated.workflows.lint.installs.surveys import survey_of

        return survey_of(solution, self.plan.facts._replace(packages=solution.packages), self.fetcher, self.book)

    def not_checked(self, place: Place, what: str, *, is_required: bool = False) -> None:
        """Report a part that went unjudged. With `is_required`, the run does not succeed without that part."""
        check = Check(str(place), Outcome.NOT_RUN, what, is_required)
        if check not in self.gaps:
            self.gaps.append(check)

    def is_resolved(self, key: str) -> bool:
        """Return whether a package's release comes from a resolve, and is neither assumed nor a stand-in."""
        pin = self.expected.pins.get(key)
        return pin is not None and pin.file is not None and key not in self.expected.stand_ins

    def entry_for(self, key: str) -> Entry | None:
        """Return the line that asks for a package or that brings the package in, or None."""
        listed = sorted(self.listed.get(key, ()), key=lambda entry: not self.is_optional(entry))
        own = next((entry for entry in listed if not entry.constraint), None)
        pin = self.expected.pins.get(key)
        return own or (pin.entry if pin else None)

    def shown(self, key: str) -> str:
        """Return a package's name and version as far as they are known. An assumed version is not shown."""
        pin = self.expected.pins.get(key)
        if pin and pin.file:
            return str(pin.package)
        entries = self.listed.get(key)
        if not entries:
            return f"{key} (from {pin.entry.name})" if pin else key
        pinned = re.fullmatch(r"==([^,]+?)(\.\*)?", self.asked(key))
        name = entries[0].name or key
        return f"{name} {pinned.group(1)}" if pinned else name + self.asked(key)

    def obstacles_to(self, entry: Entry, kind: Kind) -> list[Obstacle]:
        """Return the known obstacles of one kind to installing an entry as written."""
        found = self.book.obstacles.judge(entry.installer, entry.name, entry.versions, self._circumstances)
        return [obstacle for obstacle in found if obstacle.kind is kind and not entry.constraint]

    @cached_property
    def _circumstances(self) -> Circumstances:
        manifest = self.manifest
        named = " ".join([*manifest.channels, *(entry.channel for entry in manifest.conda)])
        channels = set(re.split(r"[\s/]", named)) if manifest.is_environment else None
        return Circumstances(self.platform, self._pip, bool(manifest.index_options()), channels)

    @cached_property
    def _pip(self) -> str:
        pin = self.expected.from_conda.get("pip")
        return pin.package.version if pin and pin.file else assumed_pip(self)

    def pip_may_be(self, versions: str) -> bool:
        """Return whether the pip that installs the file is likely to be in a range."""
        return overlap(f"=={self._pip}", versions)

    @cached_property
    def plan(self) -> Plan:
        """Return the planner's plan for the file's packages.

        With no --cuda, the driver is taken to be new enough for anything.
        """
        gpu = named_gpu(self.driver or "99", self.cards, self.book.cuda)
        python = self.chosen_python.in_full
        facts = Facts(self.platform, python, self.expected.packages, self.manifest.is_environment, gpu=lambda: gpu)
        return make_plan(facts, self.book)
