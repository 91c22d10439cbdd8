"""This module tells when more attempts can't help, because the tests fail by their own assertions alone.

An assertion may depend on a release or on the Python, so an earlier date, a later date and one other Python are tried.
If the same tests fail with all, nothing points at the environment.
"""

from __future__ import annotations

from datetime import date, timedelta
from typing import Sequence

from unstated.workflows.setup.attempt import Attempt

OWN_VERDICT = "stopped the search: the tests run, and fail only by their own assertions or for want of a network"
_FAR_ENOUGH = timedelta(60)  # for other releases to be likely


def points_at_nothing(made: Sequence[Attempt]) -> bool:
    """Return whether the same tests have failed by their own verdict in every attempt that got to run them."""
    outputs = [each.trial.output for each in made if each.trial.output.failures]
    is_passed = any(not each.error and not each.trial.command_error for each in made)
    is_the_same = len({(output.failures, output.failed_tests) for output in outputs}) == 1
    return is_the_same and not is_passed and all(output.is_own_verdict for output in outputs)


def may_change_the_verdict(attempt: Attempt, made: Sequence[Attempt]) -> bool:
    """Return whether an attempt is worth making for the sake of tests that have failed in those `made` so far."""
    if not points_at_nothing(made):
        return True
    start = next(number for number, each in enumerate(made) if each.trial.output.failures)
    first, *since = made[start:]
    if attempt.manifest is not first.manifest:
        return False
    if attempt.python.value != first.python.value:
        return all(each.python.value == first.python.value for each in since)
    tried = {0, *(_direction(each, first) for each in since if each.python.value == first.python.value)}
    return _direction(attempt, first) not in tried


def _direction(attempt: Attempt, first: Attempt) -> int:
    """Return 1 if an attempt's date is well after that of the first, -1 if it is well before, and otherwise 0."""
    gap = date.fromisoformat(attempt.day.value) - date.fromisoformat(first.day.value)
    return (gap >= _FAR_ENOUGH) - (gap <= -_FAR_ENOUGH)
