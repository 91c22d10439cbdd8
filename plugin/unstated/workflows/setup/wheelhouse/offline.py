"""This module makes a wheelhouse the only source of a `setup`, which then follows the wheelhouse's lock as usual."""

from __future__ import annotations

import os
import re
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from unstated.base.console import some_of, without_secrets
from unstated.base.errors import InputError
from unstated.base.processes import query
from unstated.base.settings import WHEELHOUSE
from unstated.base.storage import channel_url, read_text, write_atomically
from unstated.facts.index.client import local_path
from unstated.facts.manifests.conda_specs import conda_entry
from unstated.facts.manifests.entries import LINE, Entry
from unstated.facts.manifests.requirements import pip_entry
from unstated.installers.addresses import location_of
from unstated.installers.runner import Runner
from unstated.installers.uv.program import find_uv
from unstated.model.source import Place
from unstated.model.versions import contains
from unstated.rulebook import Rulebook
from unstated.workflows.results import SetupResult
from unstated.workflows.setup.choices import Choices
from unstated.workflows.setup.lock_file import Lock, content_of, locks_in, read_lock
from unstated.workflows.setup.wheelhouse.contents import CHANNEL, PROGRAMS, RENEW, SIMPLE, Wheelhouse

# These name other sources, or choose among files, which the saving of the wheelhouse has done once and for all.
_OVERRULED = re.compile(
    r"(PIP|UV)_((DEFAULT_|NO_)?INDEX|(EXTRA_)?INDEX_URL|FIND_LINKS|CONFIG_FILE|(BUILD_)?CONSTRAINT|OVERRIDE"
    r"|REQUIRE_HASHES|NO_BINARY|ONLY_BINARY|EXCLUDE_NEWER|UPLOADED_PRIOR_TO|TORCH_BACKEND)"
)


@contextmanager
def as_only_source(wheelhouse: Wheelhouse) -> Iterator[None]:
    """Set the variables of pip, uv and conda during the block, so that they ask the wheelhouse and nothing else."""
    told = {
        WHEELHOUSE: str(wheelhouse.folder),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": (wheelhouse.folder / SIMPLE).as_uri(),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_NO_CONFIG": "1",
        "UV_OFFLINE": "1",
        "CONDA_CHANNELS": channel_url(wheelhouse.folder / CHANNEL),
        "CONDA_OFFLINE": "1",
    }
    before = {name: os.environ.pop(name) for name in list(os.environ) if name in told or _OVERRULED.fullmatch(name)}
    os.environ.update(told)
    try:
        yield
    finally:
        for name in told:
            os.environ.pop(name, None)
        os.environ.update(before)


def saved_uv(wheelhouse: Wheelhouse, runner: Runner) -> str:
    """Return the path of the wheelhouse's uv, or of this machine's own if that one does not run here.

    A transfer may drop a file's mode, and a file system may forbid programs, so a copy in the cache is tried too.
    """
    for name, sha256 in wheelhouse.contents.files.items():
        if name.startswith(f"{PROGRAMS}/"):
            program = wheelhouse.folder / name
            if query(program, "--version"):
                return str(program)
            copy = runner.settings.cache_dir / "setup" / sha256 / program.name
            write_atomically(copy, program.read_bytes())
            copy.chmod(0o755)
            if query(copy, "--version"):
                return str(copy)
    with as_only_source(wheelhouse):
        return find_uv(runner)


def saved_lock(wheelhouse: Wheelhouse, choices: Choices, request: str) -> Lock:
    """Return the wheelhouse's lock, with each package pinned to the wheelhouse's copy.

    Raise InputError if the project's requirements, or its own lock, are not those that the wheelhouse was made for.
    """
    contents = wheelhouse.contents
    folder = choices.project.folder
    copy = wheelhouse.folder / contents.lock
    if contents.request != request:
        raise InputError(
            f"the wheelhouse {wheelhouse.folder} was made for other requirements than {folder} has now; {RENEW}"
        )
    for path in locks_in(folder):
        if content_of(path) != content_of(copy) and without_secrets(read_text(path)) != read_text(copy):
            raise InputError(
                f"{path} is not the lock that the wheelhouse {wheelhouse.folder} was made for. "
                f"Move it away to use the wheelhouse's own; or {RENEW}"
            )
    lock = read_lock(folder / contents.lock, choices.first, stored_at=copy)
    if choices.wanted.python not in (None, lock.head.python) or choices.wanted.day not in (None, lock.head.day):
        made_for = f"Python {lock.head.python} and the releases of {lock.head.day}"
        raise InputError(f"the wheelhouse {wheelhouse.folder} is for {made_for}, and not for what you ask")
    place = Place(lock.manifest.source)
    pins = [pip_entry(pin, place, LINE) for pin in contents.pip]
    manifest = replace(
        lock.manifest,
        pip=[*pins, *(entry for entry in lock.manifest.pip if _is_built_here(entry, folder))],
        conda=[conda_entry(spec, place, LINE) for spec in contents.conda],
        channels=[channel_url(wheelhouse.folder / CHANNEL)] if contents.conda else [],
    )
    return lock._replace(manifest=manifest, saved_at=copy, supplied=contents.supplied)


def gpu_notes(lock: Lock, cuda: str, result: SetupResult, book: Rulebook) -> list[str]:
    """Return a note if packages with GPU builds were chosen for no driver, or for a newer one than this machine's."""
    names = [package.name for package in result.packages if book.cuda.knows(package.name)]
    if not (cuda and names) or (lock.head.cuda and contains(f">={lock.head.cuda}", cuda)):
        return []
    saved_for = f"CUDA {lock.head.cuda}" if lock.head.cuda else "a machine with no GPU"
    return [
        f"the wheelhouse's {some_of(names)} may not use this machine's GPU, since it was saved for {saved_for}; "
        f"to save one for this machine, set UNSTATED_CUDA={cuda} and give --newest"
    ]


def _is_built_here(entry: Entry, project: Path) -> bool:
    """Return whether a lock's line names a folder that is editable or lies in the project, and so has no wheel."""
    if entry.is_editable:
        return True
    is_path = entry.location and "${" not in entry.location
    path = local_path(location_of(entry, project).usable) if is_path else None
    return bool(path and path.is_dir() and path.resolve().is_relative_to(project.resolve()))
