"""This module writes the lock, from which plain tools rebuild the environment of `setup`."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Sequence

from unstated.base.state import CONDA_LOCK, PIP_LOCK
from unstated.base.storage import write_if_possible
from unstated.checks.snapshot import Snapshot
from unstated.facts.machine.environment import conda_records
from unstated.model.specs import Need
from unstated.planner.actions import Supply
from unstated.workflows.setup.attempt import Attempt
from unstated.workflows.setup.conda_lock import conda_lock_lines
from unstated.workflows.setup.lock_file import Head, write_lock
from unstated.workflows.setup.lock_lines import PipLines


def write_lock_of(attempt: Attempt, request: str, *, is_whole: bool, with_tests: bool) -> tuple[Path, list[str]]:
    """Write an attempt's lock, and return its path with notes for the user.

    If the attempt has installed exactly what an existing lock says, that lock is left unchanged.
    """
    if attempt.lock and attempt.lock.saved_at:
        return _copy_of_the_saved(attempt.lock.path, attempt.lock.saved_at), []
    if attempt.lock and not _departs_from_lock(attempt, attempt.lock.head.departures):
        return attempt.lock.path, []
    snapshot = attempt.session.snapshot
    folder = attempt.project.folder
    prefix = attempt.session.environment.prefix
    pip = PipLines(attempt)
    name = PIP_LOCK
    body = pip.lines
    if conda_records(prefix):
        users = {key.removeprefix("conda:") for key in attempt.by_hand if key.startswith("conda:")}
        name = CONDA_LOCK
        body = conda_lock_lines(attempt.session.environment, attempt.manifest, pip.lines, folder, without=users)
    departures = attempt.requirements.departures
    gpu = snapshot.facts.gpu()
    head = Head(attempt.python.value, snapshot.facts.platform, attempt.day.value, request, is_whole, departures)
    head = head._replace(cuda=gpu.cuda if gpu else "", with_tests=with_tests)
    remarks = [*pip.remarks, *(f"It can't {line}" for line in _beyond_the_lock(snapshot))]
    try:
        return folder / name, write_lock(folder, name, head, remarks, body)
    except OSError as error:
        notes = [f"put the lock into the environment, since {folder} can't be written: {error.strerror}"]
        return prefix / name, [*notes, *write_lock(prefix, name, head, remarks, body)]


def _copy_of_the_saved(path: Path, saved_at: Path) -> Path:
    """Give the project a wheelhouse's lock unless it has that lock already, and return where the lock lies."""
    if not path.exists():
        write_if_possible(path, saved_at.read_bytes())
    return path if path.exists() else saved_at


def _departs_from_lock(attempt: Attempt, known: Sequence[str]) -> bool:
    """Return whether an attempt has installed a package that its lock lacks, or has a departure that is not `known`."""
    requirements = attempt.requirements
    unlisted = [
        name for name, origin in attempt.origins.items() if not origin.pin.location and name not in requirements.pip
    ]
    return bool(unlisted) or any(departure not in known for departure in requirements.departures)


def system_needs(snapshot: Snapshot) -> list[Need]:
    """Return the programs, libraries and headers that the environment takes from the host or from side prefixes."""
    beside = (Need(name) for entry in snapshot.journal.system.values() for name in entry["needs"])
    return list(dict.fromkeys([*(action.need._replace(versions="") for action in snapshot.plan.of(Supply)), *beside]))


def _beyond_the_lock(snapshot: Snapshot) -> Iterator[str]:
    """Yield each thing that the environment has and a lock can't express, in words that follow "It can't"."""
    yield from (f"install {need}" for need in system_needs(snapshot))
    yield from (f"set up the build of {name}" for name in snapshot.journal.builds)
    yield from dict.fromkeys(action.describe() for action in snapshot.plan.beyond_any_file())
