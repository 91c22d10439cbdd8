"""A budget is a deadline for a stretch of work, which every child process of that work honours.

    try:
        with budget.limit(600):
            ...
    except OutOfTime as cut:
        console.say(str(cut))

Budgets nest, and the earliest deadline holds. They belong to the process, so that they bind its worker threads too.
"""

from __future__ import annotations

import math
import sys
import time
from contextlib import contextmanager
from typing import Iterator


class Budget:
    """A budget is a number of seconds that started to run when the budget was made."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds


class OutOfTime(BaseException):
    """This exception means that a budget has run out. `what` names the work that was cut off or not started.

    Like KeyboardInterrupt, it is no Exception. Work that was cut off has not failed, so no handler of failures may
    retry it or remember it as one. Whoever sets a budget catches this.
    """

    def __init__(self, what: str, budget: Budget) -> None:
        super().__init__(f"the time ran out during {what}")
        self.what = what
        self.budget = budget


_running: list[Budget] = []


@contextmanager
def limit(seconds: float) -> Iterator[Budget]:
    """Set a deadline for the block. Past it, child processes are ended and none is started: OutOfTime is raised."""
    budget = Budget(seconds)
    _running.append(budget)
    try:
        yield budget
    finally:
        _running.remove(budget)


@contextmanager
def suspended() -> Iterator[None]:
    """Lift every budget for a block that must not be left half done. Their clocks keep running."""
    lifted = _running[:]
    _running.clear()
    try:
        yield
    finally:
        _running[:0] = lifted


def left() -> float:
    """Return the seconds until the earliest deadline, which are infinite where no budget is set."""
    budget = _earliest()
    return max(0.0, budget.deadline - time.monotonic()) if budget else math.inf


def check(what: str) -> None:
    """Raise OutOfTime if a deadline has passed. `what` follows the word "during" in its message."""
    budget = _earliest()
    if budget and time.monotonic() >= budget.deadline:
        raise OutOfTime(what, budget)


def _earliest() -> Budget | None:
    """Return the budget that ends first. None binds the code that cleans up while OutOfTime is leaving its block."""
    unwinding = sys.exc_info()[1]
    if isinstance(unwinding, OutOfTime) and unwinding.budget in _running:
        return None
    return min(_running, key=lambda budget: budget.deadline, default=None)
