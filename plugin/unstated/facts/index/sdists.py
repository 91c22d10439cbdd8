"""This module reads what a source distribution requires, without running its code."""

from __future__ import annotations

import tarfile
import zipfile
from pathlib import PurePosixPath
from typing import Any, Iterator

from unstated.base.storage import scratch_folder, write_atomically
from unstated.facts.index.client import Index
from unstated.facts.index.files import File
from unstated.facts.machine.sources import read_project
from unstated.model.facts import Package
from unstated.model.versions import parse_version

_READ = ("PKG-INFO", "pyproject.toml", "setup.cfg", "setup.py", "requires.txt")


def static_metadata(index: Index, package: Package) -> dict[str, Any] | None:
    """Return a row of uv's `dependency-metadata` for a package's sdist, or None if the index has no sdist.

    The row lets uv lock a package that it can't build yet.
    """
    sdists = (file for file in index.files(package.name) if not file.is_wheel)
    file = next((each for each in sdists if parse_version(each.version) == parse_version(package.version)), None)
    return metadata_in(index, file) if file else None


def metadata_in(index: Index, file: File) -> dict[str, Any]:
    """Download an sdist, and return its name, version and requirements as a row of uv's `dependency-metadata`."""
    with index.downloaded(file) as path, scratch_folder() as folder:
        for name, data in _members(str(path)):
            write_atomically(folder.joinpath(*name.parts[1:]), data)
        requires = read_project(folder).requires
    return {"name": file.name, "version": file.version, "requires-dist": list(requires)}


def _members(path: str) -> Iterator[tuple[PurePosixPath, bytes]]:
    def is_wanted(name: str) -> bool:
        parts = PurePosixPath(name).parts
        return 1 < len(parts) < 5 and parts[-1] in _READ and not {"..", "/"}.intersection(parts)

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from ((PurePosixPath(name), archive.read(name)) for name in filter(is_wanted, archive.namelist()))
        return
    with tarfile.open(path) as tar:
        streams = ((each.name, tar.extractfile(each)) for each in tar if each.isfile() and is_wanted(each.name))
        yield from ((PurePosixPath(name), stream.read()) for name, stream in streams if stream)
