"""A tree is a place that modules are imported from: a folder on disk, or distributions that are not installed."""

from __future__ import annotations

import os
import zlib
from typing import Collection, Iterable, Iterator, Protocol

from unstated.facts.distributions.base import Distribution

UNREADABLE = b"("  # does not parse, so nothing is concluded from it
_KEPT_BYTES = 32 << 20


class Tree(Protocol):
    """A tree lists and reads files. Its paths are relative, have forward slashes, and end in a slash for a folder."""

    def entries(self, folder: str) -> Collection[str]:
        """Return the names of the files and folders in a folder."""

    def read(self, path: str) -> bytes:
        """Return a file's bytes. A file that can't be read gives bytes that do not parse."""

    def size(self, path: str) -> int:
        """Return a file's size in bytes, or 0 if that is unknown."""

    def fingerprint(self, path: str) -> tuple[int, int]:
        """Return a file's size and CRC-32, without reading the file where its archive's listing has both."""

    def place(self, path: str) -> str:
        """Return the name by which a message refers to a file."""

    def sources(self, folder: str) -> Iterable[str]:
        """Yield the paths of the Python files below a folder, as far as searching those files is affordable."""


def fingerprint_of(data: bytes) -> tuple[int, int]:
    """Return the size and the CRC-32 of a file's bytes."""
    return len(data), zlib.crc32(data)


class Folder:
    """A folder is a tree on disk. Each of its subfolders is listed only once."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._entries: dict[str, frozenset[str]] = {}
        self._fingerprints: dict[str, tuple[int, int]] = {}
        self._last = "", UNREADABLE  # a file is mostly read right after its fingerprint has been taken

    def entries(self, folder: str) -> Collection[str]:
        if folder not in self._entries:
            try:
                self._entries[folder] = frozenset(os.listdir(self.place(folder)))
            except OSError:
                self._entries[folder] = frozenset()
        return self._entries[folder]

    def read(self, path: str) -> bytes:
        last, data = self._last
        if path == last:
            return data
        try:
            with open(self.place(path), "rb", buffering=0) as file:
                return file.read()
        except OSError:
            return UNREADABLE

    def size(self, path: str) -> int:
        try:
            return os.path.getsize(self.place(path))
        except OSError:
            return 0

    def fingerprint(self, path: str) -> tuple[int, int]:
        if path not in self._fingerprints:
            data = self.read(path)
            self._last = path, data
            self._fingerprints[path] = fingerprint_of(data)
        return self._fingerprints[path]

    def place(self, path: str) -> str:
        return f"{self._root}/{path}"

    def sources(self, folder: str) -> Iterator[str]:
        for name in sorted(self.entries(folder)):
            if name.endswith((".py", ".pyi")):
                yield folder + name
            elif name not in ("__pycache__", "tests") and self._is_a_real_folder(folder + name):
                yield from self.sources(f"{folder}{name}/")

    def _is_a_real_folder(self, path: str) -> bool:
        return os.path.isdir(self.place(path)) and not os.path.islink(self.place(path))


class Site:
    """A site is the site-packages folder that some distributions would make if they were installed in turn."""

    def __init__(self, distributions: Iterable[Distribution]) -> None:
        self._owners = {path: each for each in distributions for path in each.files if not path.startswith("../")}
        self._entries: dict[str, set[str]] = {}
        self._kept: dict[str, bytes] = {}  # several checks read the same file, and it has to be inflated each time
        self._room = _KEPT_BYTES
        for path in self._owners:
            self._enter(path)

    def _enter(self, path: str) -> None:
        """Add a file or a folder to the entries of its folder, and that folder to its parent's if it is new."""
        is_new = True
        while path and is_new:
            parent, slash, name = path.rpartition("/")
            is_new = parent + slash not in self._entries
            self._entries.setdefault(parent + slash, set()).add(name)
            path = parent

    def entries(self, folder: str) -> Collection[str]:
        return self._entries.get(folder, ())

    def read(self, path: str) -> bytes:
        if path in self._kept:
            return self._kept[path]
        try:
            data = self._owners[path].read(path) if path in self._owners else UNREADABLE
        except OSError:
            return UNREADABLE
        if len(data) <= self._room:
            self._room -= len(data)
            self._kept[path] = data
        return data

    def size(self, path: str) -> int:
        return self._owners[path].size(path) if path in self._owners else 0

    def fingerprint(self, path: str) -> tuple[int, int]:
        checksum = self._owners[path].checksum(path) if path in self._owners else None
        return fingerprint_of(self.read(path)) if checksum is None else (self.size(path), checksum)

    def place(self, path: str) -> str:
        return self._owners[path].place(path) if path in self._owners else path

    def sources(self, folder: str) -> Iterator[str]:
        for name in sorted(self.entries(folder)):
            path = folder + name
            if path not in self._owners:
                if name != "tests":
                    yield from self.sources(f"{path}/")
            elif name.endswith((".py", ".pyi")) and self._owners[path].is_local:
                yield path


class Subfolder:
    """A subfolder is the part of another tree that a .pth file puts on the path."""

    def __init__(self, tree: Tree, folder: str) -> None:
        self._tree = tree
        self._folder = folder

    def entries(self, folder: str) -> Collection[str]:
        return self._tree.entries(self._folder + folder)

    def read(self, path: str) -> bytes:
        return self._tree.read(self._folder + path)

    def size(self, path: str) -> int:
        return self._tree.size(self._folder + path)

    def fingerprint(self, path: str) -> tuple[int, int]:
        return self._tree.fingerprint(self._folder + path)

    def place(self, path: str) -> str:
        return self._tree.place(self._folder + path)

    def sources(self, folder: str) -> list[str]:
        return [path[len(self._folder) :] for path in self._tree.sources(self._folder + folder)]
