"""This module tells when more attempts can't help, because the tests fail by their own assertions alone.

An assertion may depend on a release or on the Python, so dates up to a year away and one other Python are tried.
If the same tests fail with all, nothing points at the environment.
"""

from __future__ import annotations

from datetime import date
from typing import Sequence

from unstated.checks.project.suite_output import is_for_want_of_a_host
from unstated.workflows.setup.attempt import Attempt

OWN_VERDICT = "stopped the search: the tests run, and fail only by their own assertions or for want of a network"
NO_HOST = "stopped the search: the command fails for want of a host that can't be reached from here"
_NEAR = 60  # days within which other releases are unlikely
_FAR = 365  # days to go each way


def points_at_nothing(made: Sequence[Attempt]) -> bool:
    """Return whether the same tests have failed by their own verdict in every attempt that got to run them."""
    outputs = [each.trial.output for each in made if each.trial.output.failures]
    is_passed = any(not each.error and not each.trial.command_error for each in made)
    is_the_same = len({(output.failures, output.failed_tests) for output in outputs}) == 1
    return is_the_same and not is_passed and all(output.is_own_verdict for output in outputs)


def lacks_a_host(made: Sequence[Attempt]) -> bool:
    """Return whether the command has broken down for want of a host in every attempt that ran it."""
    trials = [each.trial for each in made if not each.error]
    return bool(trials) and all(
        is_for_want_of_a_host(each.command_error) and not each.output.failures for each in trials
    )


def may_change_the_verdict(attempt: Attempt, made: Sequence[Attempt]) -> bool:
    """Return whether an attempt is worth making for the sake of tests that have failed in those `made` so far."""
    if not points_at_nothing(made):
        return True
    start = next(number for number, each in enumerate(made) if each.trial.output.failures)
    first, *since = made[start:]
    if attempt.manifest is not first.manifest:
        return False
    gap = _days_between(first, attempt)
    gaps = [_days_between(first, each) for each in since]
    if gap >= _NEAR:
        return max(gaps, default=0) < _FAR
    if gap <= -_NEAR:
        return min(gaps, default=0) > -_FAR
    pythons = {each.python.value for each in (first, *since) if abs(_days_between(first, each)) < _NEAR}
    return len(pythons) == 1 and attempt.python.value not in pythons


def _days_between(first: Attempt, other: Attempt) -> int:
    return (date.fromisoformat(other.day.value) - date.fromisoformat(first.day.value)).days
