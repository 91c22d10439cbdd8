"""Makes attempts in turn, until the project's imports work, or its command passes."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import dropwhile
from typing import Iterator

from unstated.base.errors import UnstatedError
from unstated.installers.addresses import Unavailable
from unstated.model.facts import Package
from unstated.model.scope import Scope
from unstated.repair.command import fix_command
from unstated.repair.run import fix_everything
from unstated.workflows.setup import date_and_python
from unstated.workflows.setup.attempt import FINAL, Attempt
from unstated.workflows.setup.choices import Choices
from unstated.workflows.setup.date_and_python import Choice
from unstated.workflows.setup.forecast import forecast
from unstated.workflows.setup.lock_file import Lock

_WITHOUT_A_COMMAND = 4  # attempts, at most


class Search:
    """The `lock` is tried first. Nothing else is, if the user has edited it."""

    def __init__(self, choices: Choices, lock: Lock | None) -> None:
        self._choices, self._lock, self._wanted = choices, lock, choices.wanted
        self._deadline = time.monotonic() + choices.wanted.seconds
        self._made: list[Attempt] = []

    def first_that_resolves(self) -> tuple[Attempt, list[Package]]:
        """Returns the attempt that a run would keep if its checks passed, and its packages. Raises UnstatedError."""
        found = []
        for attempt in self._attempts():
            try:
                found.append((attempt, forecast(attempt)))
            except UnstatedError as error:
                attempt.error = error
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
        """Returns the one that is then in the prefix. Raises UnstatedError if none could be installed."""
        for attempt in filter(self._may_differ, self._attempts()):
            self._run(attempt)
            self._stop_if_final(attempt)
            if self._is_over(attempt):
                break
        best = min(self._made, key=lambda each: each.score)
        if best.error:
            raise self._failure()
        best = best if best is self._made[-1] else self._restored(best)
        self._fix(best)
        return best

    def newest(self, best: Attempt) -> Attempt:
        """Halves the time between its day and today, for all that is not pinned."""
        low, high, latest = date.fromisoformat(best.day.value), date_and_python.today(), best
        for number in range(5):
            day = high if not number else low + (high - low) / 2
            if (high - low).days < 90 or self._left() < 0 or not (best.is_dated or best.requirements.conda):
                break
            latest = self._run(self._choices.again(best, Choice(day.isoformat(), "the latest at which it still works")))
            low, high, best = (day, high, latest) if latest.score <= best.score else (low, day, best)
        if latest is not best:
            best = self._restored(best)
            self._fix(best)
        return best

    def _attempts(self) -> Iterator[Attempt]:
        if self._lock:
            try:
                yield self._choices.following(self._lock)
            except Unavailable as error:
                if self._lock.is_the_users_word:
                    raise
                self._choices.console.say(f"{self._lock.path.name} can't be followed: {error}")
            if self._lock.is_the_users_word:
                return
        yield from self._choices.attempts()

    def _stop_if_final(self, attempt: Attempt) -> None:
        """Another attempt could only go around a missing source, a wrong hash or an outage. A lock may be stale."""
        is_stale = attempt.lock and isinstance(attempt.error, Unavailable)
        has_one = any(not each.error for each in self._made)
        if isinstance(attempt.error, FINAL) and attempt.manifest is self._choices.first and not (is_stale or has_one):
            raise attempt.error

    def _failure(self) -> UnstatedError:
        """Returns the error of the likeliest attempt: with the project's own files, if there was one."""
        errors = [each.error for each in sorted(self._made, key=lambda each: bool(each.lock)) if each.error]
        return errors[0]

    def _is_over(self, attempt: Attempt) -> bool:
        since = list(dropwhile(lambda each: each.error, self._made))  # the first that could be installed
        if self._wanted.command:
            # The last third of the time is for single packages.
            is_spent = self._left() < (self._wanted.seconds / 3 if since else 0)
            may_be_cured = attempt.trial.command_error and not attempt.trial.obstacle
            return is_spent or not (attempt.error or attempt.build_error or may_be_cured)
        # A standard name that a function lacks on two Pythons is more likely a slip of the author's.
        may_be_a_slip = all(each.blames_python and not each.score.main_faults for each in since)
        is_spent = len(since) >= (2 if may_be_a_slip else _WITHOUT_A_COMMAND) or self._left() < 0
        # What a lock has left out may be there by now.
        may_be_there = attempt.lock and attempt.lock.head.departures and attempt.score.absent
        return is_spent or not (attempt.error or attempt.build_error or attempt.score.steering_faults or may_be_there)

    def _may_differ(self, attempt: Attempt) -> bool:
        installed = [each for each in self._made if not each.error and not each.lock]
        if attempt.requirements.conda_from_later and any(each.requirements.conda for each in installed):
            return False
        alike = [each for each in installed if each.python.value == attempt.python.value]
        if not attempt.requirements.conda and any(
            each.manifest is attempt.manifest and not each.is_dated for each in alike
        ):
            return False
        return bool(self._wanted.command) or not any(each.blames_python for each in alike)

    def _run(self, attempt: Attempt) -> Attempt:
        attempt.run(max(60, self._left()))
        self._made.append(attempt)
        return attempt

    def _restored(self, best: Attempt) -> Attempt:
        """Makes an earlier attempt's environment again. Raises UnstatedError if that fails this time."""
        again = self._run(self._choices.again(best, best.day))
        if again.error:
            raise again.error
        return again

    def _fix(self, best: Attempt) -> None:
        """What no date and no Python puts right may be one package's fault. The checks then say whether it was."""
        trial, seconds = best.trial, max(60, self._left())
        session = replace(best.session, scope=Scope(pins=best.pins()))
        before = dict(session.snapshot.facts.packages)
        may_be_mended = bool(trial.curable) and not trial.command and not best.blames_python
        with suppress(UnstatedError):
            if trial.command_error and not trial.obstacle:
                here = os.getcwd()
                os.chdir(best.evidence.folder)
                try:
                    fix_command(session, trial.command, seconds, list(before))
                finally:
                    os.chdir(here)
                trial.command_error = None
            elif may_be_mended:
                fix_everything(session, list(before))
        best.session.refresh()
        after = best.session.snapshot.facts.packages
        moved = [each for name, each in after.items() if name not in before or before[name].version != each.version]
        for package in moved:
            best.requirements.depart(f"took {package}, without which it fails")
        if moved or may_be_mended:
            trial.try_imports(best.session)
        if trial.command and (moved or trial.command_error is None):
            trial.run_command(best.session, seconds)

    def _left(self) -> float:
        return self._deadline - time.monotonic()
