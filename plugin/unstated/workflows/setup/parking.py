"""This module keeps the best attempt's environment aside while later attempts use the prefix."""

from __future__ import annotations

import shutil
from pathlib import Path

from unstated.base.state import SetupFiles
from unstated.workflows.setup.prefix import empty


def park(prefix: Path) -> None:
    """Move an attempt's environment into a folder of the prefix, in place of any that is there.

    Its files keep the paths that they were made for, so the environment works again once it is moved back.
    """
    files = SetupFiles(prefix)
    discard_parked(prefix)
    files.parked.mkdir()
    for path in list(prefix.iterdir()):
        if path not in (files.parked, files.stamp.path):
            path.rename(files.parked / path.name)


def unpark(prefix: Path) -> None:
    """Replace what is in the prefix by the environment that `park` has moved aside."""
    parked = SetupFiles(prefix).parked
    empty(prefix)
    for path in list(parked.iterdir()):
        path.rename(prefix / path.name)
    parked.rmdir()


def discard_parked(prefix: Path) -> None:
    """Delete the environment that `park` has moved aside, if there is one."""
    parked = SetupFiles(prefix).parked
    if parked.exists():
        shutil.rmtree(parked)
