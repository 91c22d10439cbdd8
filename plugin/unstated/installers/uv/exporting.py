"""This module lets the reader of uv.lock, which starts no program itself, ask uv for the lock's export."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Callable

from unstated.base.processes import query
from unstated.facts.manifests.entries import ExportFailed, ExportUvLock
from unstated.installers.uv_errors import one_line


def lock_exporter(find_uv: Callable[[], str]) -> ExportUvLock:
    """Return a function that exports a folder's uv.lock as a requirements file. It calls `find_uv` on first need.

    The format is not pylock.toml, since for that uv would download each file that has no hash.
    """

    def export(folder: Path) -> str:
        options = ["--frozen", "--offline", "--no-cache", "--no-config", "--no-python-downloads", "--color", "never"]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        argv = [find_uv(), "export", *options, "--format", "requirements-txt"]
        result = query(*argv, variables=variables, seconds=120, cwd=folder)
        if not result:
            raise ExportFailed(one_line(result.stderr) or "it took too long")
        return result.stdout

    return export
