"""This module reads what a source distribution requires, and what its build needs, without running its code."""

from __future__ import annotations

import posixpath
from functools import cached_property
from typing import Any, Collection, Iterator, NamedTuple

from unstated.base.storage import digest, scratch_folder, stamp_of, write_if_possible
from unstated.facts.index import builds
from unstated.facts.index.builds import Build, BuildFailure, read_build
from unstated.facts.index.client import Index
from unstated.facts.index.files import File
from unstated.facts.index.remote import RemoteFile
from unstated.facts.index.store import load, save
from unstated.facts.index.tars import Item, Pack, items_of, items_of_zip, unpacking
from unstated.facts.machine import setup_script, sources
from unstated.facts.machine.sources import read_project, static_requirements
from unstated.model.facts import Package
from unstated.model.versions import parse_version

_METADATA = ("PKG-INFO", "pyproject.toml", "setup.cfg", "setup.py", "requires.txt")
_KEPT = (*_METADATA, "top_level.txt", "entry_points.txt", "meson.build", "CMakeLists.txt")
_CODE = (".py", ".pyi", ".c", ".cc", ".cpp", ".cxx")


class Sdist(NamedTuple):
    """An sdist is described by what its files say. None of its code has been run."""

    requires: tuple[str, ...] | None  # None if only a build can tell
    requires_python: str
    build: Build
    likely_requires: tuple[str, ...]  # the best guess, which is `requires` where that is known

    @property
    def build_requires(self) -> tuple[str, ...]:
        return self.build.requires

    @property
    def languages(self) -> tuple[str, ...]:
        return self.build.languages

    @property
    def needs(self) -> tuple[str, ...]:
        return self.build.needs

    def failures(self, python: str, setuptools: str, standard: Collection[str]) -> list[BuildFailure]:
        """Return why an isolated build fails with a Python, the setuptools it gets, and its `standard` modules."""
        return self.build.failures(python, setuptools, standard)


class SourceTree:
    """A source tree is the folder in an sdist. Its code and metadata are kept in the cache. It raises Unreachable."""

    def __init__(self, remote: RemoteFile) -> None:
        self._remote = remote
        self._pack = Pack.saved_in(remote.folder) or self._unpack()
        tops = {name.partition("/")[0] for name in self._pack.sizes if name != "pax_global_header"}
        self._root = f"{tops.pop()}/" if len(tops) == 1 else ""

    def _unpack(self) -> Pack:
        with unpacking(self._remote.file.filename):
            return Pack.of(self._items(), _is_kept, self._remote)

    def _items(self) -> Iterator[Item]:
        path = self._remote.whole()
        filename = self._remote.file.filename
        if filename.endswith(".zip"):
            yield from items_of_zip(path, filename)
        else:
            with path.open("rb") as stream:
                yield from items_of(stream, filename, path.stat().st_size)

    @cached_property
    def names(self) -> frozenset[str]:
        """Return the path of every file, whether or not it was kept."""
        return frozenset(name[len(self._root) :] for name in self._pack.sizes)

    @property
    def sizes(self) -> dict[str, int]:
        """Return the size in bytes of every file, by its path."""
        return {name[len(self._root) :]: size for name, size in self._pack.sizes.items()}

    def read(self, path: str) -> bytes | None:
        """Return a file's bytes, or None if the file is absent, or is neither code nor metadata."""
        name = self._root + path
        if not self._pack.holds(name):
            return None
        data = self._pack.read(name)
        if data is None:
            self._pack = self._unpack()
            return self._pack.read(name)
        return data

    def text(self, path: str) -> str:
        """Return a file's text, or "" if `read` gives nothing."""
        return (self.read(path) or b"").decode("utf-8-sig", errors="replace")


def _is_kept(name: str) -> bool:
    return name.endswith(_CODE) or posixpath.basename(name) in _KEPT


def read_sdist(index: Index, file: File) -> Sdist:
    """Return what an sdist says of itself, from the cache if it has been read before. Raise Unreachable."""
    remote = index.remote(file)
    readers = [stamp_of(module.__file__ or "") for module in (builds, setup_script, sources)]
    entry = remote.folder / f"sdist-{digest([readers, stamp_of(__file__)])}"
    kept = load(entry)
    if kept is None:
        sdist = _read(SourceTree(remote))
        save(entry, sdist)
        return sdist
    requires, requires_python, fields, likely = kept
    build = Build._make(tuple(field) if isinstance(field, list) else field for field in fields)
    return Sdist(None if requires is None else tuple(requires), requires_python, build, tuple(likely))


def _read(tree: SourceTree) -> Sdist:
    with scratch_folder() as folder:
        for name in tree.names:
            if name.count("/") < 3 and posixpath.basename(name) in _METADATA and ":" not in name:
                write_if_possible(folder / name, tree.read(name) or b"")
        project = read_project(folder)
        requires = static_requirements(folder)
    try:
        build = read_build(tree.names, tree.text)
    except RecursionError:
        build = Build()
    return Sdist(requires, project.requires_python, build, project.requires)


def static_metadata(index: Index, package: Package) -> dict[str, Any] | None:
    """Return a row of uv's `dependency-metadata` for a package's sdist, or None if the index has no sdist.

    The row lets uv lock a package that it can't build yet.
    """
    sdists = (file for file in index.files(package.name) if not file.is_wheel)
    file = next((each for each in sdists if parse_version(each.version) == parse_version(package.version)), None)
    return metadata_in(index, file) if file else None


def metadata_in(index: Index, file: File) -> dict[str, Any]:
    """Return an sdist's name, version and requirements as a row of uv's `dependency-metadata`."""
    return {"name": file.name, "version": file.version, "requires-dist": list(read_sdist(index, file).likely_requires)}
