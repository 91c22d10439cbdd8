"""This module finds the Python versions that a project names outside its lists of requirements."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterable

from unstated.base.storage import read_text

OWN = {
    ".python-version": r"\A\W*(?:#.*\s+)*(?:cpython[-@]|python)?(3\.\d+|2\.7)",
    "runtime.txt": r"(?i)python-(3\.\d+|2\.7)",
    "Dockerfile": r"(?i)^\W*FROM +\S*python:(3\.\d+|2\.7)",
}


def named_pythons(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Return the Python version that each file names, by the file's path. `names` are keys of OWN."""
    found = ((path, re.findall(OWN[name], read_text(path), re.M)) for name in names for path in folder.glob(name))
    return {path.relative_to(folder).as_posix(): versions[-1] for path, versions in found if versions}
