"""The search makes attempts in turn, until the project's imports work or its command passes."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Iterator

from unstated.base import budget
from unstated.base.budget import OutOfTime
from unstated.base.errors import UnstatedError
from unstated.facts.manifests.entries import Manifest
from unstated.installers.failures import Unavailable
from unstated.model.bisection import bisect, halfway
from unstated.model.checks import is_success
from unstated.model.facts import Package
from unstated.model.pythons import is_old
from unstated.model.scope import Scope
from unstated.repair.command import fix_command
from unstated.repair.run import fix_everything
from unstated.workflows.setup import date_and_python
from unstated.workflows.setup.account import title_of
from unstated.workflows.setup.attempt import FINAL, Attempt
from unstated.workflows.setup.choices import Choices
from unstated.workflows.setup.date_and_python import Choice
from unstated.workflows.setup.forecast import forecast
from unstated.workflows.setup.lock_file import Lock
from unstated.workflows.setup.parking import discard_parked, park, unpark
from unstated.workflows.setup.suite_search import (
    NO_HOST,
    OWN_VERDICT,
    lacks_a_host,
    may_change_the_verdict,
    points_at_nothing,
)
from unstated.workflows.setup.wheels import BuiltByConda, WheelsElsewhere

_WITHOUT_A_COMMAND = 4  # attempts, at most
LEAST_SECONDS = 20  # that the first attempt gets, however small the budget
_LEAST_TO_FIX = 5  # seconds
_SHARE_TO_FIX = 0.85  # of the time that is left; the rest is for checking the result
_SHARE_FOR_THE_REST = 1 / 3  # of the budget; after it, no attempt starts for code that the main code does not run
_TO_BUILD_AGAIN = 1.5  # times as long as the project's own build has taken
_NEWER_DATES = 5  # that --newest tries, at most
_NEAR_ENOUGH = 90  # days between a date that works and one that fails


class Search:
    """A search tries the project's lock first. If the user has edited that lock, it tries nothing else."""

    def __init__(self, choices: Choices, lock: Lock | None) -> None:
        self._choices = choices
        self._lock = lock
        self._wanted = choices.wanted
        self._made: list[Attempt] = []
        self._hard_to_build: list[Manifest] = []  # conda files for which the index would mean a long build
        self._installed: Attempt | None = None  # the attempt whose environment is in the prefix
        self._newest: Attempt | None = None  # the one that `newest` would keep

    def first_that_resolves(self) -> tuple[Attempt, list[Package]]:
        """Return the attempt that a real run would keep if its checks passed, and its packages. Install nothing."""
        found = []
        for attempt in self._attempts():
            try:
                with budget.limit(self._left() if self._made else max(self._left(), LEAST_SECONDS)):
                    found.append((attempt, forecast(attempt)))
            except UnstatedError as error:
                attempt.error = error
            except OutOfTime as cut:
                attempt.error = UnstatedError(f"{cut}; --budget SECONDS gives it more")
            self._made.append(attempt)
            self._stop_if_final(attempt)
            if not attempt.error and not attempt.lacks_a_needed_package:
                return found[-1]
            if self._left() < 0 or len(found) >= _WITHOUT_A_COMMAND:
                break
        if not found:
            raise self._failure()
        return found[0]

    def best(self) -> Attempt:
        """Run the attempts, leave the best one installed, and return it. Raise UnstatedError if none installs."""
        for attempt in filter(self._may_differ, self._attempts()):
            self._run(attempt)
            self._stop_if_final(attempt)
            if self._is_over(attempt):
                break
        best = self._best_so_far()
        if not best or best.error:
            raise self._failure()
        if best.trial.cut_by and best.user_content:
            raise UnstatedError(f"{best.trial.cut_by}. The earlier environment stays")
        self._restore(best)
        self._fix(best)
        return best

    def newest(self, best: Attempt) -> Attempt:
        """Return the attempt with the latest date that scores no worse than `best`.

        Pinned packages keep their versions. If `best` fails, no check could tell a later date that works.
        """
        if not is_success([*best.install_checks(), *best.trial.checks()]):
            best.requirements.notes.append("did not move the date forward, since the checks fail on this one")
            return best
        today = date_and_python.today().toordinal()
        made_before = len(self._made)
        self._newest = best

        def next_day(working: int, failing: int) -> int | None:
            tries = len(self._made) - made_before
            has_dates = best.is_dated or best.requirements.conda
            if not has_dates or tries >= _NEWER_DATES or failing - working < _NEAR_ENOUGH or self._left() < 0:
                return None
            return halfway(working, failing) if tries else today

        def works(day: int) -> bool:
            nonlocal best
            choice = Choice(date.fromordinal(day).isoformat(), "the latest at which it still works")
            attempt = self._run(self._choices.again(best, choice))
            if attempt.score <= best.score:
                best = self._newest = attempt
            return attempt is best

        bisect(date.fromisoformat(best.day.value).toordinal(), today + 1, works, next_day)
        self._restore(best)
        return best

    def _attempts(self) -> Iterator[Attempt]:
        """Yield the attempt that follows the lock, and then the others, unless the user has edited the lock."""
        if self._lock:
            try:
                yield self._choices.following(self._lock)
            except Unavailable as error:
                if self._lock.is_binding:
                    raise
                self._choices.console.say(f"{self._lock.path.name} can't be followed: {error}")
            if self._lock.is_binding:
                return
        waiting = None
        for attempt in self._choices.attempts():
            yield attempt
            if waiting:  # conda has had its turn
                yield self._choices.again(waiting, waiting.day)
            waiting = attempt if isinstance(attempt.error, BuiltByConda) else None
            if waiting:
                self._made.remove(attempt)  # it has not failed
                self._hard_to_build.append(attempt.manifest)
            if isinstance(attempt.error, WheelsElsewhere):
                yield from self._around_a_long_build(attempt, attempt.error.pythons[0])

    def _around_a_long_build(self, attempt: Attempt, python: str) -> Iterator[Attempt]:
        """Yield an attempt with a Python that has the wheel, and then the same attempt with leave to build."""
        self._made.remove(attempt)  # it has not failed
        day = date_and_python.within_the_life_of(python, attempt.day)
        yield self._choices.again(attempt, day, Choice(python, "it has wheels that the likeliest one lacks"))
        yield self._choices.again(attempt, attempt.day)

    def _stop_if_final(self, attempt: Attempt) -> None:
        """Raise an attempt's error if it is a missing source, a wrong hash or an outage.

        Another attempt could only hide such an error. A missing source in an attempt that installs a lock is the
        exception, since the lock may just be stale.
        """
        is_stale = attempt.lock and isinstance(attempt.error, Unavailable)
        has_one = any(not each.error for each in self._made)
        if isinstance(attempt.error, FINAL) and attempt.manifest is self._choices.plain and not (is_stale or has_one):
            raise attempt.error

    def _failure(self) -> UnstatedError:
        """Return the error of the first attempt with the project's own files, or else of the attempt with its lock."""
        errors = [each.error for each in sorted(self._made, key=lambda each: bool(each.lock)) if each.error]
        if self._left() > 0 or "--budget" in str(errors[0]):
            return errors[0]
        errors[0].args = (
            f"{errors[0]}\nThe time ran out before another attempt worked; --budget SECONDS gives it more.",
        )
        return errors[0]

    def _is_over(self, attempt: Attempt) -> bool:
        """Return whether the latest attempt is good enough, or the search has used up its tries or its time."""
        if isinstance(attempt.error, (WheelsElsewhere, BuiltByConda)):
            return False
        if attempt.trial.cut_by or self._left() <= self._least_for_another():
            return True
        if attempt.put_off:  # another date or Python may have the wheel
            return len(self._made) >= _WITHOUT_A_COMMAND
        since = list(dropwhile(lambda each: each.error, self._made))  # the first that could be installed
        if self._wanted.command:
            # The last third of the time is for single packages.
            is_spent = self._left() < (self._wanted.seconds / 3 if since else 0)
            may_be_cured = attempt.trial.may_be_cured and not lacks_a_host(self._made)
            return is_spent or not (attempt.error or attempt.build_error or may_be_cured)
        # A standard name that a function lacks on two Pythons is more likely a slip of the author's.
        may_be_a_slip = all(each.blames_python and not each.score.main_faults for each in since)
        is_spent = len(since) >= (2 if may_be_a_slip else _WITHOUT_A_COMMAND) or self._left() < 0
        # Code that may never run is not worth waiting for a large environment to be made again and again.
        starts = any(not (each.error or each.build_error or each.score.main_faults) for each in since)
        is_spent = is_spent or (starts and self._left() < self._wanted.seconds * (1 - _SHARE_FOR_THE_REST))
        # What a lock has left out may be there by now.
        may_be_there = attempt.lock and attempt.lock.head.departures and attempt.score.absent
        # A test may import what is optional, so its failure is worth only one more attempt.
        may_cure_tests = attempt.score.test_faults and not attempt.lock and len(since) < 2
        has_faults = attempt.score.steering_faults or may_cure_tests
        return is_spent or not (attempt.error or attempt.build_error or has_faults or may_be_there)

    def _least_for_another(self) -> float:
        """Return the seconds without which a further attempt could not build the project, and then go back."""
        best = self._best_so_far()
        return best.build_seconds * (1 + _TO_BUILD_AGAIN) if best and not (best.error or best.build_error) else 0

    def _may_differ(self, attempt: Attempt) -> bool:
        """Return whether an attempt could have a different result from the attempts made so far."""
        if not may_change_the_verdict(attempt, self._made):
            return False
        installed = [each for each in self._made if not each.error and not each.lock]
        if attempt.requirements.conda_from_later and any(each.requirements.conda for each in installed):
            return False
        if not attempt.requirements.conda and self._is_left_to_conda(attempt.manifest):
            return False
        alike = [each for each in installed if each.python.value == attempt.python.value]
        if any(each.day.value == attempt.day.value and each.request == attempt.request for each in alike):
            return False
        is_undated = any(each.manifest is attempt.manifest and not each.is_dated for each in alike)
        if is_undated and not attempt.requirements.conda:
            return False
        return bool(self._wanted.command) or not any(each.blames_python for each in alike)

    def _is_left_to_conda(self, manifest: Manifest) -> bool:
        """Return whether another attempt to take a conda file's packages from the index is not worth its time.

        A long build is worth one try, and only if the main code or the command fails with conda's packages.
        """
        made = [each for each in self._made if each.manifest is manifest and not each.lock]
        if any(not each.error and each.only_lacks_condas for each in made):
            return True
        of_conda = [each.score for each in made if each.requirements.conda and not each.error]
        if not of_conda or not any(each is manifest for each in self._hard_to_build):
            return False
        starts = any(not (score.main_faults or score.command_fails or score.build_fails) for score in of_conda)
        return starts or any(not each.requirements.conda for each in made)

    def _run(self, attempt: Attempt) -> Attempt:
        """Make an attempt, with the best environment so far kept aside, and the time to finish that one in reserve."""
        best = self._best_so_far()
        if best and best is self._installed and not best.error:
            park(self._prefix_of(best))
        if self._made and not attempt.lock and (self._made[-1].lock or attempt.manifest is not self._made[-1].manifest):
            self._choices.console.say(f"going by {title_of(attempt.manifest, attempt.project.folder)}")
        self._installed = attempt
        seconds = self._left() - (best.build_seconds * _TO_BUILD_AGAIN if best else 0)
        if not self._made:
            seconds = max(seconds, LEAST_SECONDS)
        with budget.limit(seconds):
            attempt.run()
        self._made.append(attempt)
        return attempt

    def _best_so_far(self) -> Attempt | None:
        """Return the attempt with the best score. Of equals, that is the first, or under `newest` the latest."""
        return self._newest or min(self._made, key=lambda each: each.score, default=None)

    def _restore(self, best: Attempt) -> None:
        """Put the best attempt's environment back into the prefix, if a later attempt has taken its place."""
        prefix = self._prefix_of(best)
        if best is self._installed:
            discard_parked(prefix)
            return
        unpark(prefix)
        self._installed = best
        best.session.refresh()
        self._choices.console.say(f"going back to Python {best.python.value} with the releases of {best.day.value}")
        later_ones = [*dropwhile(lambda each: each is not best, self._made)][1:]
        if best.build_seconds and any(each.has_built for each in later_ones):
            try:
                with budget.limit(max(self._left(), best.build_seconds * _TO_BUILD_AGAIN, LEAST_SECONDS)):
                    best.build_again()
            except OutOfTime as cut:
                best.stop(cut)

    def _prefix_of(self, attempt: Attempt) -> Path:
        return attempt.session.environment.prefix

    def _fix(self, best: Attempt) -> None:
        """Run `fix` on the best attempt, since a failure that no date or Python has cured may lie in one package."""
        trial = best.trial
        if (is_cut_off := lacks_a_host(self._made)) or points_at_nothing(self._made):
            best.requirements.notes.append(NO_HOST if is_cut_off else OWN_VERDICT)
            return
        may_be_fixed = bool(trial.curable_findings()) and not trial.command and not best.blames_python
        may_pass = trial.may_be_cured and not is_old(best.python.value)
        if not (may_be_fixed or may_pass) or best.score.is_unfinished or self._left() < _LEAST_TO_FIX:
            return
        session = replace(best.session, scope=Scope(pins=best.pins()))
        before = dict(session.snapshot.facts.packages)
        has_passed = False
        with suppress(UnstatedError, OutOfTime), budget.limit(self._left() * _SHARE_TO_FIX):
            if may_pass:
                here = os.getcwd()
                os.chdir(best.project.folder)
                try:
                    fix_command(session, trial.command, budget.left(), list(before))
                finally:
                    os.chdir(here)
                has_passed = True
            else:
                fix_everything(session, list(before))
        best.session.refresh()
        after = best.session.snapshot.facts.packages
        moved = [each for name, each in after.items() if name not in before or before[name].version != each.version]
        for package in moved:
            best.requirements.depart(f"took {package}, without which it fails")
        try:
            with budget.limit(self._left()):
                if moved or may_be_fixed:
                    trial.try_imports(best.session.runner, best.session.book)
                if trial.command and (moved or has_passed):
                    best.run_command()
        except OutOfTime as cut:
            best.stop(cut)

    def _left(self) -> float:
        return self._deadline - time.monotonic()

    @cached_property
    def _deadline(self) -> float:
        """Return when the budget ends. It starts on first use, which is after the user has agreed to go ahead."""
        return time.monotonic() + self._wanted.seconds
