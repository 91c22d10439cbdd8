"""A place that modules are imported from: a folder, or a release's archive that is not installed."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Callable, Collection, Iterable, Iterator, Protocol

_UNREADABLE = b"("  # does not parse, so nothing is concluded from it


class Tree(Protocol):
    """Paths are relative, with forward slashes. A folder's ends in one."""

    def entries(self, folder: str) -> Collection[str]: ...
    def read(self, path: str) -> bytes: ...
    def place(self, path: str) -> str: ...
    def sources(self, folder: str) -> Iterable[str]:
        """The Python files below a folder, as far as searching them is affordable."""


class Folder:
    """A tree on disk. Each of its folders is listed only once."""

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
            return _UNREADABLE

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


class Archive:
    """A tree over an archive's members, each read when first needed. Only a local one is searched."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], bytes], *, is_local: bool) -> None:
        self._paths, self._read, self._is_local = dict.fromkeys(paths), lru_cache(None)(read), is_local
        self._entries: dict[str, set[str]] = {}
        for path in self._paths:
            folder = ""
            for part in path.split("/"):
                self._entries.setdefault(folder, set()).add(part)
                folder += f"{part}/"

    def entries(self, folder: str) -> Collection[str]:
        return self._entries.get(folder, ())

    def read(self, path: str) -> bytes:
        return self._read(path) if path in self._paths else _UNREADABLE

    def place(self, path: str) -> str:
        return path

    def sources(self, folder: str) -> list[str]:
        return [p for p in self._paths if self._is_local and p.startswith(folder) and p.endswith((".py", ".pyi"))]
