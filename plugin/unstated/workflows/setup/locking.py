"""This module writes the lock and the Dockerfile, from which plain tools rebuild the environment of `setup`."""

from __future__ import annotations

import re
import shlex
from itertools import count
from pathlib import Path
from typing import Iterator, Sequence

from unstated.base.console import Console
from unstated.base.state import CONDA_LOCK, DOCKERFILE, PIP_LOCK
from unstated.base.storage import digest, read_text, write_atomically
from unstated.checks.snapshot import Snapshot
from unstated.facts.machine.environment import conda_records
from unstated.model.specs import Need
from unstated.planner.actions import Supply
from unstated.workflows.setup.attempt import Attempt
from unstated.workflows.setup.conda_lock import conda_lock_lines
from unstated.workflows.setup.lock_file import Head, write_lock
from unstated.workflows.setup.lock_lines import PipLines

_SIGNATURE = "# Written by `unstated setup`, which leaves it alone once it is edited. format=1 content="


def leave_lock(attempt: Attempt, request: str, *, is_whole: bool) -> tuple[Path, list[str]]:
    """Write an attempt's lock, and return its path with notes for the user.

    A lock that the attempt followed to the letter stays as it is.
    """
    if attempt.lock and not _has_left(attempt, attempt.lock.head.departures):
        return attempt.lock.path, []
    snapshot = attempt.session.snapshot
    folder = attempt.evidence.folder
    prefix = attempt.session.environment.prefix
    pip = PipLines(attempt)
    name = PIP_LOCK
    body = pip.lines
    if conda_records(prefix):
        users = {key.removeprefix("conda:") for key in attempt.by_hand if key.startswith("conda:")}
        name = CONDA_LOCK
        body = conda_lock_lines(attempt.session.environment, attempt.manifest, pip.lines, folder, without=users)
    departures = attempt.requirements.departures
    head = Head(attempt.python.value, snapshot.facts.platform, attempt.day.value, request, is_whole, departures)
    remarks = [*pip.remarks, *(f"It can't {line}" for line in _unsaid(snapshot))]
    try:
        return folder / name, write_lock(folder, name, head, remarks, body)
    except OSError as error:
        notes = [f"put the lock into the environment, since {folder} can't be written: {error.strerror}"]
        return prefix / name, [*notes, *write_lock(prefix, name, head, remarks, body)]


def leave_dockerfile(lock: Path, python: str, snapshot: Snapshot, console: Console) -> list[str]:
    """Write a Dockerfile beside the lock, and return notes for the user.

    The image takes the system's packages in place of the side prefixes.
    """
    lines = list(_instructions(lock, python, snapshot))
    text = "".join(f"{line}\n" for line in [f"{_SIGNATURE}{digest(lines)}", *lines])
    first = lock.with_name(DOCKERFILE)
    outside = re.findall(r"(?m)^[^#\n]*?(?:^|[ \"])((?:\.\./|/|file:)[^\s\"]*)", read_text(lock))
    notes = [f"the image has no {each}, which lies outside the project" for each in dict.fromkeys(outside)]
    for path in (first.with_name(f"{DOCKERFILE}.new{number}") if number else first for number in count()):
        signed, there = _read_dockerfile(path)
        if not path.exists() or digest(there) == signed or there == lines:
            break
        if signed == digest(lines):
            return [f"left {path} as you have edited it; nothing that setup would write there has changed", *notes]
    if path == first:
        console.say(f"wrote {path}")
    else:
        notes.append(f"left {first} as it is, since it may hold edits; the new one is {path}")
    write_atomically(path, text)
    return notes


def _has_left(attempt: Attempt, known: Sequence[str]) -> bool:
    requirements = attempt.requirements
    unlisted = [
        name for name, origin in attempt.origins.items() if not origin.pin.location and name not in requirements.pip
    ]
    return bool(unlisted) or any(departure not in known for departure in requirements.departures)


def _needs(snapshot: Snapshot) -> list[Need]:
    beside = (Need(name) for entry in snapshot.journal.system.values() for name in entry["needs"])
    return list(dict.fromkeys([*(action.need._replace(versions="") for action in snapshot.plan.of(Supply)), *beside]))


def _unsaid(snapshot: Snapshot) -> Iterator[str]:
    yield from (f"install {need}" for need in _needs(snapshot))
    yield from (f"set up the build of {name}" for name in snapshot.journal.builds)
    yield from dict.fromkeys(action.describe() for action in snapshot.plan.beyond_any_file())


def _instructions(lock: Path, python: str, snapshot: Snapshot) -> Iterator[str]:
    """Yield the lines of the Dockerfile.

    Each variable of the lock is a build secret, so that no layer keeps its value.
    """
    providers = map(snapshot.book.provider, _needs(snapshot))
    packages = " ".join(dict.fromkeys(each.system["apt"] for each in providers if "apt" in each.system))
    names = dict.fromkeys(re.findall(r"\$\{(\w+)\}", re.sub(r"(?m)^\s*#.*", "", read_text(lock))))
    mounts = "".join(f"--mount=type=secret,id={name},required=true " for name in names)
    values = "".join(f'{name}="$(cat /run/secrets/{name})" ' for name in names)
    yield from (f"# Build it with --secret id={name},env={name}" for name in names)
    yield "FROM condaforge/miniforge3" if lock.name == CONDA_LOCK else f"FROM python:{python}"
    if packages:
        yield f"RUN apt-get update && apt-get install -y --no-install-recommends {packages}"
    yield from ["WORKDIR /project", "COPY . ."]
    if lock.name == CONDA_LOCK:
        yield from [f"RUN {mounts}{values}conda env create -p /env -f {lock.name}", "ENV PATH=/env/bin:$PATH"]
    else:
        yield f"RUN {mounts}{values}pip install --no-deps -r {shlex.quote(lock.name)}"


def _read_dockerfile(path: Path) -> tuple[str, list[str]]:
    """Return the digest in a Dockerfile's signature line, and the file's other lines."""
    lines = [line.rstrip() for line in read_text(path).splitlines() if line.strip()]
    signed = "".join(line.removeprefix(_SIGNATURE) for line in lines if line.startswith(_SIGNATURE))
    return signed, [line for line in lines if not line.startswith(_SIGNATURE)]
