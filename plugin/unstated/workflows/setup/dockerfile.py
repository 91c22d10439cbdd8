"""This module writes a Dockerfile that rebuilds the environment of `setup` from its lock."""

from __future__ import annotations

import re
import shlex
from itertools import count
from pathlib import Path
from typing import Iterator

from unstated.base.console import Console
from unstated.base.state import CONDA_LOCK, DOCKERFILE
from unstated.base.storage import digest, read_text, write_atomically
from unstated.checks.snapshot import Snapshot
from unstated.workflows.setup.locking import system_needs

_SIGNATURE = "# Written by `unstated setup`, which leaves it alone once it is edited. format=1 content="


def write_dockerfile(lock: Path, python: str, snapshot: Snapshot, console: Console) -> list[str]:
    """Write a Dockerfile beside the lock, and return notes for the user.

    The image takes the system's packages in place of the side prefixes.
    """
    lines = list(_instructions(lock, python, snapshot))
    text = "".join(f"{line}\n" for line in [f"{_SIGNATURE}{digest(lines)}", *lines])
    first = lock.with_name(DOCKERFILE)
    outside = re.findall(r"(?m)^[^#\n]*?(?:^|[ \"])((?:\.\./|/|file:)[^\s\"]*)", read_text(lock))
    notes = [f"the image has no {each}, which lies outside the project" for each in dict.fromkeys(outside)]
    for number in count():
        path = first.with_name(f"{DOCKERFILE}.new{number}") if number else first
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


def _instructions(lock: Path, python: str, snapshot: Snapshot) -> Iterator[str]:
    """Yield the lines of the Dockerfile.

    Each variable of the lock is a build secret, so that no layer keeps its value.
    """
    providers = map(snapshot.book.provider, system_needs(snapshot))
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
