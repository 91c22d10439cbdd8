"""This module reads a wheel on an index as a distribution."""

from __future__ import annotations

import base64
import csv
import io
from contextlib import suppress
from functools import cached_property
from typing import BinaryIO, Iterable, Iterator

from unstated.facts.distributions.archives import as_installed
from unstated.facts.distributions.base import Content
from unstated.facts.fetching.fetched import Fetched, Report, is_source
from unstated.facts.index.remote import RemoteFile
from unstated.facts.index.zips import RemoteZip, Spool
from unstated.model.facts import Package

_READ_SINGLY = 4  # a reader that wants more modules than this is following imports, and gets them all at once


class FetchedWheel(Fetched):
    """A fetched wheel gets its Python files together, and of any other member only as much as is read."""

    def __init__(self, package: Package, remote: RemoteFile, report: Report) -> None:
        super().__init__(package, remote, report)
        self._zip = RemoteZip(remote)
        self._names: dict[str, str] = {as_installed(name): name for name in self._zip.members}
        self._read_singly = 0

    def prepare(self) -> None:
        self._zip.prefetch(name for name in self._zip.members if is_source(name) and "/tests/" not in name)

    def list_files(self) -> list[str]:
        return list(self._names)

    def _name(self, path: str) -> str:
        if path not in self._names:
            raise FileNotFoundError(self.place(path))
        return self._names[path]

    def read(self, path: str) -> bytes:
        name = self._name(path)
        with self._reporting():
            if is_source(path) and self.cost(path):
                self._read_singly += 1
                if self._read_singly > _READ_SINGLY:
                    self.prepare()
                    folder = name[: name.rfind("/") + 1]
                    self._zip.prefetch(n for n in self._zip.members if n.startswith(folder) and is_source(n))
            return self._zip.read(name)

    def open(self, path: str) -> BinaryIO:
        return io.BufferedReader(Spool(self._chunks(self._name(path)), self.size(path)))

    def _chunks(self, name: str) -> Iterator[bytes]:
        with self._reporting():
            yield from self._zip.chunks(name)

    def size(self, path: str) -> int:
        return self._zip.members[self._names[path]].size if path in self._names else 0

    def checksum(self, path: str) -> int | None:
        return self._zip.members[self._names[path]].crc if path in self._names else None

    def cost(self, path: str) -> int:
        return self._remote.missing(self._zip.members[self._names[path]].span) if path in self._names else 0

    def prefetch(self, paths: Iterable[str]) -> None:
        with suppress(OSError), self._reporting():
            self._zip.prefetch(self._names[path] for path in paths if path in self._names)

    def content(self, path: str) -> Content | None:
        if path not in self._names:
            return None
        recorded = self._hashes.get(self._names[path])
        return Content(recorded, self.size(path)) if recorded else super().content(path)

    @cached_property
    def _hashes(self) -> dict[str, str]:
        """Return the SHA-256 of each member, as the wheel's RECORD gives it."""
        hashes = {}
        with suppress(csv.Error, ValueError):
            for row in csv.reader(self.metadata_file("RECORD").splitlines()):
                if len(row) > 1 and row[1].startswith("sha256="):
                    hashes[row[0]] = base64.urlsafe_b64decode(row[1].partition("=")[2] + "==").hex()
        return hashes
