"""A tree is a place that modules are imported from: a folder on disk, or distributions that are not installed."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Callable, Collection, Iterable, Iterator, Protocol

from unstated.facts.distributions.base import Distribution

UNREADABLE = b"("  # does not parse, so nothing is concluded from it


class Tree(Protocol):
    """A tree lists and reads files. Its paths are relative, have forward slashes, and end in a slash for a folder."""

    def entries(self, folder: str) -> Collection[str]:
        """Return the names of the files and folders in a folder."""

    def read(self, path: str) -> bytes:
        """Return a file's bytes. A file that can't be read gives bytes that do not parse."""

    def size(self, path: str) -> int:
        """Return a file's size in bytes, or 0 if that is unknown."""

    def place(self, path: str) -> str:
        """Return the name by which a message refers to a file."""

    def sources(self, folder: str) -> Iterable[str]:
        """Yield the paths of the Python files below a folder, as far as searching those files is affordable."""


class Folder:
    """A folder is a tree on disk. Each of its subfolders is listed only once."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._entries: dict[str, frozenset[str]] = {}

    def entries(self, folder: str) -> Collection[str]:
        if folder not in self._entries:
            try:
                self._entries[folder] = frozenset(os.listdir(self.place(folder)))
            except OSError:
                self._entries[folder] = frozenset()
        return self._entries[folder]

    def read(self, path: str) -> bytes:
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

    def place(self, path: str) -> str:
        return f"{self._root}/{path}"

    def sources(self, folder: str) -> Iterator[str]:
        for name in sorted(self.entries(folder)):
            if name.endswith((".py", ".pyi")):
                yield folder + name
            elif (
                "." not in name
                and name not in ("__pycache__", "tests")
                and not os.path.islink(self.place(folder + name))
            ):
                yield from self.sources(f"{folder}{name}/")


class Site:
    """A site is the site-packages folder that some distributions would make if they were installed in turn."""

    def __init__(self, distributions: Iterable[Distribution]) -> None:
        self._owners = {path: each for each in distributions for path in each.files if not path.startswith("../")}
        self._entries: dict[str, set[str]] = {}
        for path in self._owners:
            folder = ""
            for part in path.split("/"):
                self._entries.setdefault(folder, set()).add(part)
                folder += f"{part}/"

    def entries(self, folder: str) -> Collection[str]:
        return self._entries.get(folder, ())

    def read(self, path: str) -> bytes:
        try:
            return self._owners[path].read(path) if path in self._owners else UNREADABLE
        except OSError:
            return UNREADABLE

    def size(self, path: str) -> int:
        return self._owners[path].size(path) if path in self._owners else 0

    def place(self, path: str) -> str:
        return self._owners[path].place(path) if path in self._owners else path

    def sources(self, folder: str) -> Iterator[str]:
        for name in sorted(self.entries(folder)):
            path = folder + name
            if path not in self._owners:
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

    def place(self, path: str) -> str:
        return self._tree.place(self._folder + path)

    def sources(self, folder: str) -> list[str]:
        return [path[len(self._folder) :] for path in self._tree.sources(self._folder + folder)]


class Archive:
    """A tree over an archive's members, each read when first needed. Only a local one is searched."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], bytes], *, is_local: bool) -> None:
        self._paths = dict.fromkeys(paths)
        self._read = lru_cache(None)(read)
        self._is_local = is_local
        self._entries: dict[str, set[str]] = {}
        for path in self._paths:
            folder = ""
            for part in path.split("/"):
                self._entries.setdefault(folder, set()).add(part)
                folder += f"{part}/"

    def entries(self, folder: str) -> Collection[str]:
        return self._entries.get(folder, ())

    def read(self, path: str) -> bytes:
        return self._read(path) if path in self._paths else UNREADABLE

    def size(self, path: str) -> int:
        return 0

    def place(self, path: str) -> str:
        return path

    def sources(self, folder: str) -> list[str]:
        return [p for p in self._paths if self._is_local and p.startswith(folder) and p.endswith((".py", ".pyi"))]
