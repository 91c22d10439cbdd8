"""This module finds the git submodules of a project that have not been checked out."""

from __future__ import annotations

import os
import re
from pathlib import Path

from unstated.base.storage import read_text

CHECK_OUT = "git submodule update --init --recursive"


def absent_submodules(folder: Path) -> list[Path]:
    """Return the empty folders that .gitmodules lists, also inside the submodules that are checked out.

    A listed folder that does not exist is no submodule any more, since git makes an empty folder for each.
    """
    absent = []
    repositories = [folder]
    for repository in repositories:
        for written in re.findall(r"(?m)^\s*path\s*=\s*(.*\S)", read_text(repository / ".gitmodules")):
            path = Path(os.path.normpath(repository / written.strip('"')))
            if repository not in path.parents or os.path.islink(path) or not os.path.isdir(path):
                continue
            if os.access(path, os.R_OK) and not os.listdir(path):
                absent.append(path)
            elif path not in repositories:
                repositories.append(path)
    return absent
