"""This module provides the Python that a new virtual environment is based on."""

from __future__ import annotations

from pathlib import Path

from unstated.base.errors import UnstatedError
from unstated.base.processes import query
from unstated.facts.machine.host import is_offline
from unstated.installers.rattler.driver import Rattler
from unstated.installers.runner import Runner


def base_python(runner: Runner, version: str, of_machine: Path | None) -> Path:
    """Return the machine's Python if it can build extensions, and otherwise fetch that version from conda-forge.

    A fetched Python goes into the runner's environment, which then stands alone.
    """
    if of_machine and _has_headers(of_machine):
        return of_machine
    if runner.settings.system == "never" or is_offline():
        if not of_machine:
            raise UnstatedError(f"this machine has no Python {version}, and conda-forge's may not be fetched")
        return of_machine
    runner.console.say(f"going to take Python {version} from conda-forge")
    return Rattler(runner).create_python(runner.environment.state_files.python, version)


def _has_headers(python: Path) -> bool:
    code = "import os, ssl, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')"
    return bool(query(python, "-I", "-c", code))
