"""This module records the files of the project's tree that its builds rest on, so that a later run can check them."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Iterable

from unstated.base.state import STATE_FOLDER, StateFiles
from unstated.base.storage import sha256_of
from unstated.executor.tree_files import is_generated_by_cython

_SOURCE = re.compile(r".*\.(pyx|pxd|pxi|c|cc|cpp|cxx|cu|cuh|h|hpp|rs|[fF](77|90|95)?)|meson\.build|CMakeLists\.txt")


def is_compiled_from(path: Path) -> bool:
    """Return whether a file of the tree is one that a compiler reads, and that no build has generated."""
    return bool(_SOURCE.fullmatch(path.name)) and not is_generated_by_cython(path)


def record(prefix: Path, made: Iterable[Path], sources: Iterable[Path], absent: Iterable[Path]) -> None:
    """Write down what the builds have made, what they were made from, and which submodules were not checked out."""
    hashes = {}
    for path in sources:
        with suppress(OSError):
            hashes[str(path)] = sha256_of(path)
    StateFiles(prefix / STATE_FOLDER).built.write(made=[*map(str, made)], sources=hashes, absent=[*map(str, absent)])


def why_stale(prefix: Path) -> str:
    """Return why the project's builds for an environment have to be done again, or "" if they do not."""
    fields = StateFiles(prefix / STATE_FOLDER).built.read()
    for path in map(Path, fields.get("made", ())):
        if not path.exists():
            return f"{path}, which the project's build has made, is gone"
    for name, recorded in fields.get("sources", {}).items():
        if not Path(name).is_file() or sha256_of(Path(name)) != recorded:
            return f"{name} has changed since the project was built"
    for path in map(Path, fields.get("absent", ())):
        if any(path.glob("*")):
            return f"{path} has been checked out since the project was built"
    return ""
