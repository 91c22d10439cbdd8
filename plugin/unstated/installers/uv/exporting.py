"""This module lets the reader of uv.lock, which starts no program itself, ask uv for the lock's export."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

from unstated.base.errors import UnstatedError
from unstated.facts.manifests.entries import ExportFailed, ExportUvLock
from unstated.installers.uv.program import export_lock


def lock_exporter(find_uv: Callable[[], str]) -> ExportUvLock:
    """Return a function that exports a uv.lock. `find_uv` is called only then, and its own failure passes through."""

    def export(folder: Path) -> str:
        uv = find_uv()
        try:
            return export_lock(uv, folder)
        except UnstatedError as error:
            raise ExportFailed(str(error)) from error

    return export
