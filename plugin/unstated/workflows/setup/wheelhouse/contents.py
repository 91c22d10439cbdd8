"""This module reads and writes a wheelhouse's index file, and checks the wheelhouse's files against it."""

from __future__ import annotations

import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any, Mapping, NamedTuple, Sequence

from unstated.base.console import some_of
from unstated.base.errors import InputError
from unstated.base.state import WHEELHOUSE_INDEX, Document
from unstated.base.storage import sha256_of
from unstated.facts.machine.host import host_platform
from unstated.model.versions import contains

WHEELS = "wheels"  # the files of the index's packages, in one flat folder
SIMPLE = "simple"  # a package index over those files
CHANNEL = "conda"
PROGRAMS = "bin"
_FORMAT = 1
RENEW = "on a machine with a network, run `unstated setup --wheelhouse` with a new folder"


class Contents(NamedTuple):
    """These are the fields of a wheelhouse's index file. docs/files.md describes them."""

    platform: str
    glibc: str  # the oldest on which all of its wheels run, as far as their tags tell
    request: str
    lock: str  # the name of its copy of the project's lock
    pip: Sequence[str]  # the pins that stand for the lock's lines, but for folders that are built on the spot
    conda: Sequence[str]
    supplied: Sequence[str]  # the needs that side prefixes meet
    needs: Sequence[str]  # what it does not hold, so that the other machine must have it
    files: Mapping[str, str]  # the SHA-256 of each path below the folder


class Wheelhouse(NamedTuple):
    """A wheelhouse is a folder, with the contents that its index file lists."""

    folder: Path
    contents: Contents

    def verify(self) -> None:
        """Raise InputError if the wheelhouse is for another kind of machine, or if a file is missing or damaged."""
        contents = self.contents
        if contents.platform != host_platform():
            raise InputError(
                f"the wheelhouse {self.folder} is for {contents.platform}, and this machine is {host_platform()}; "
                "make one on a machine of this kind"
            )
        library, version = platform.libc_ver()
        if contents.glibc and not (library == "glibc" and contains(f">={contents.glibc}", version)):
            has = f"{library} {version}" if library else "another C library"
            raise InputError(
                f"the wheelhouse {self.folder} needs glibc {contents.glibc}, and this machine has {has}; "
                "make one on a machine with the same system"
            )
        with ThreadPoolExecutor(4) as pool:
            faults = [fault for fault in pool.map(self._fault_of, contents.files) if fault]
        if faults:
            raise InputError(f"the wheelhouse {self.folder} is damaged: {some_of(faults)}. Copy it again")

    def has(self, package: str) -> bool:
        """Return whether the wheelhouse installs a package, from the index or from conda."""
        return any(pin.partition("=")[0] == package for pin in (*self.contents.pip, *self.contents.conda))

    def _fault_of(self, name: str) -> str:
        path = self.folder / name
        if not path.is_file():
            return f"{name} is missing"
        return "" if sha256_of(path) == self.contents.files[name] else f"{name} does not have its hash"


def open_wheelhouse(folder: Path) -> Wheelhouse | None:
    """Return the wheelhouse in a folder, or None if the folder is absent or empty, or its saving was cut off.

    Raise InputError if the folder holds something else, or if its index file is damaged.
    """
    document = _index_of(folder)
    if not document.exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"{folder} has no {WHEELHOUSE_INDEX}, so it is no wheelhouse; name a new folder to make one"
            )
        return None
    try:
        fields = document.load()
        if fields.keys() == {"format"}:
            return None
        return Wheelhouse(folder, _checked(fields))
    except (ValueError, KeyError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{document.path} is damaged: {cause}. Copy the wheelhouse again") from None


def begin(folder: Path) -> None:
    """Mark a folder as a wheelhouse that is being saved, unless it is a wheelhouse already."""
    if not _index_of(folder).exists():
        _index_of(folder).write()


def finish(folder: Path, contents: Contents, earlier: Wheelhouse | None) -> None:
    """Write the index file, and delete the files that only the folder's earlier wheelhouse had."""
    _index_of(folder).write(**contents._asdict())
    if earlier:
        for name in earlier.contents.files.keys() - contents.files.keys():
            (folder / name).unlink(missing_ok=True)


def _index_of(folder: Path) -> Document:
    return Document(folder / WHEELHOUSE_INDEX, _FORMAT, alternative="make the wheelhouse with this release")


def _checked(fields: Mapping[str, Any]) -> Contents:
    """Return the contents that an index file's fields describe. Raise ValueError or KeyError if they are unsound."""
    shapes = {"pip": list, "conda": list, "supplied": list, "needs": list, "files": dict}
    for name in Contents._fields:
        value = fields[name]
        if not isinstance(value, shapes.get(name, str)) or not all(isinstance(each, str) for each in value):
            raise ValueError(f"its field {name} has the wrong shape")
    contents = Contents(*(fields[name] for name in Contents._fields))
    for name in contents.files:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\\" in name:
            raise ValueError(f"{name} lies outside the wheelhouse")
    if contents.lock not in contents.files:
        raise ValueError("it does not list its lock")
    return contents
