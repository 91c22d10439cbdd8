"""This module lists the folders in which Windows looks for the DLLs of an extension module.

From 3.8, Python asks for the module's own folder, that of python.exe, those given to `os.add_dll_directory`, and
System32, in that order. PATH and the working folder are not searched.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Iterable

from unstated.base.storage import read_text
from unstated.facts.machine.environment import Environment
from unstated.model.versions import contains, minor


class DllSearch:
    """This class finds DLLs for one environment. It lists each folder once, so make a new one after an install."""

    def __init__(self, environment: Environment) -> None:
        self._listings: dict[Path, dict[str, str]] = {}
        root = os.environ.get("SYSTEMROOT")
        self.system = Path(root, "System32") if root else None  # there is none on a machine of another kind
        self.on_path = [Path(entry) for entry in os.get_exec_path() if entry]
        self.supplied = [environment.prefix, environment.prefix / "Library" / "bin"]  # by wheels and conda packages
        home = _home_of(environment)
        of_conda = [home / "Library" / "bin"] if (home / "conda-meta").is_dir() else []  # conda's Python adds it
        is_old = contains("<3.8", minor(environment.python_version or "3.8"))
        self.searched = [home, *of_conda, *filter(None, [self.system]), *(self.on_path if is_old else ())]

    def find(self, name: str, folders: Iterable[Path]) -> Path | None:
        """Return the first file of a name in some folders, whatever its case."""
        for folder in folders:
            if folder not in self._listings:
                self._listings[folder] = {}
                with suppress(OSError):
                    self._listings[folder] = {entry.lower(): entry for entry in os.listdir(folder)}
            if name.lower() in self._listings[folder]:
                return folder / self._listings[folder][name.lower()]
        return None


def _home_of(environment: Environment) -> Path:
    """Return the folder of the python.exe that really runs. The one in a virtual environment only starts that."""
    home = environment.python.parent if environment.python else environment.prefix
    stated = re.search(r"^home *= *(.+?)\s*$", read_text(home.parent / "pyvenv.cfg"), re.MULTILINE)
    return Path(stated[1]) if stated else home
