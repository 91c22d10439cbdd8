"""This module cleans up packages that a killed installer has left half written, and would later treat as installed."""

from __future__ import annotations

import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from unstated.base.console import Console
from unstated.base.state import CUT_OFF_SUFFIX, HookFiles
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions
from unstated.facts.machine.installed_files import record_rows

_WRITTEN_WITHIN = 0.1  # seconds; a younger record may be that of a conda that is still running


def unregister(site: Path) -> dict[str, str]:
    """Delete the metadata of the packages that a killed pip has left half written in `site`.

    Return the spec of each package that this pip was installing and that is now absent, by the package's name.
    """
    marker = HookFiles(site).installing
    place = Environment(site, None, None, (site,))
    try:
        specs = dict(marker.read()["specs"])
        began = marker.path.stat().st_mtime_ns
        for stash in site.glob("~*"):  # pip's copies of what it was replacing
            if stash.is_dir() and stash.stat().st_ctime_ns >= began:
                shutil.rmtree(stash, ignore_errors=True)
        for name, (_, folder) in distributions(place).items():
            if name in specs and folder.suffix == ".dist-info" and not _is_whole(folder):
                shutil.rmtree(folder)
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    return {name: spec for name, spec in specs.items() if name not in distributions(place)}


def _is_whole(folder: Path) -> bool:
    """Return whether the package of a .dist-info folder has been installed completely.

    pip's last act is to write a RECORD that lists INSTALLER, which the wheel's own RECORD does not.
    """
    files = [path for path, _ in record_rows(folder) if path.suffix != ".pyc"]
    if not (folder / "INSTALLER").exists():
        return False
    if (folder / "INSTALLER").read_bytes().strip() not in (b"pip", b""):
        return True
    return folder / "INSTALLER" in files and all(map(os.path.lexists, files))


def set_aside_broken_record(prefix: Path, console: Console) -> None:
    """Rename the records in conda-meta that an interrupted transaction has left broken, with a warning.

    conda will not touch an environment with a record that is cut short. It also believes a record whose files are all
    gone, which its own rollback leaves on a full disk.
    """
    with suppress(OSError):
        # The history is a transaction's last act, but a rollback touches it too.
        marks = [prefix / "conda-meta" / "history", Environment.bare(prefix).state_files.arriving.path]
        sound_until = min((mark.stat().st_mtime_ns for mark in marks if mark.exists()), default=time.time_ns())
        for record in (prefix / "conda-meta").glob("*.json"):
            status = record.stat()
            is_old = time.time() - status.st_mtime > _WRITTEN_WITHIN
            if status.st_mtime_ns >= sound_until and is_old and _is_hollow(record):
                record.rename(record.with_suffix(CUT_OFF_SUFFIX))
                console.warn(f"an earlier install was interrupted, so {record.stem} counts as not installed")


def _is_hollow(record: Path) -> bool:
    try:
        files = json.loads(record.read_bytes()).get("files")
    except ValueError:
        return True
    return bool(files) and not any(os.path.lexists(record.parents[1] / name) for name in files)
