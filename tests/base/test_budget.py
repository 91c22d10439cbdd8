"""A budget ends every kind of child process, with all that the child has started."""

from __future__ import annotations

import math
import os
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from unstated.base import budget
from unstated.base.budget import OutOfTime
from unstated.base.console import Console
from unstated.base.processes import conversing, ends_in_failure, query, run_attached, run_logged

# The grandchild holds a lock for as long as it lives.
HOLDER = "import filelock, sys, time; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); time.sleep(600)"
PARENT = "import subprocess, sys; subprocess.call([sys.executable, '-c', *sys.argv[1:]])"


def converse(argv, folder):
    with conversing(argv, os.environ, folder) as conversation:
        conversation.ask("anything", None)


WAYS = {
    "query": lambda argv, folder: query(*argv),
    "attached": lambda argv, folder: run_attached(argv),
    "logged": lambda argv, folder: run_logged(argv, os.environ, folder / "log", Console(quiet=True)),
    "conversation": converse,
}


@pytest.mark.parametrize("way", WAYS)
def test_the_deadline_ends_a_child_and_its_children(tmp_path: Path, way):
    lock = tmp_path / "lock"
    with pytest.raises(OutOfTime, match="the time ran out during"), budget.limit(1.5):
        WAYS[way]([sys.executable, "-c", PARENT, HOLDER, str(lock)], tmp_path)
    with FileLock(lock, timeout=30):
        assert way != "logged" or ends_in_failure(tmp_path / "log")


def test_nothing_starts_past_the_deadline_but_the_cleaning_up(tmp_path: Path):
    def touch(name):
        query(sys.executable, "-S", "-c", "import sys; open(sys.argv[1], 'w')", tmp_path / name)

    with pytest.raises(OutOfTime), budget.limit(0):
        with budget.suspended():
            touch("suspended")
        try:
            touch("late")
        finally:
            touch("cleaning")
    assert {path.name for path in tmp_path.iterdir()} >= {"suspended", "cleaning"}
    assert not (tmp_path / "late").exists()


def test_the_earliest_deadline_holds():
    with pytest.raises(OutOfTime) as cut, budget.limit(0) as outer, budget.limit(1000):
        budget.check("the solve")
    assert cut.value.budget is outer
    assert budget.left() == math.inf


def test_a_time_out_of_the_callers_own_is_no_end_of_the_budget():
    with budget.limit(1e12):
        assert query(sys.executable, "-S", "-c", "import time; time.sleep(600)", seconds=0.1).stopped
        assert query(sys.executable, "-S", "-c", "pass")
