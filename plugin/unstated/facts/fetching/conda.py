"""This module reads a conda package on a channel as a distribution. None of its scripts is run."""

from __future__ import annotations

import io
import json
import os
import posixpath
import re
import shutil
import sys
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, Generator, Iterator, Sequence

from unstated.base.storage import digest, write_if_possible
from unstated.facts.distributions.base import Content, is_library
from unstated.facts.fetching.fetched import Fetched, Report, is_source
from unstated.facts.index.errors import OverLimit, Unsound
from unstated.facts.index.remote import RemoteFile, Span
from unstated.facts.index.store import load, save
from unstated.facts.index.tars import LARGEST_SOURCE, Item, Pack, items_of, items_of_zip, unpacking
from unstated.facts.index.zips import LARGEST_IN_MEMORY, RemoteZip, is_inside
from unstated.model.facts import Package

_SITE = re.compile(r"(lib/python[^/]*/|Lib/)?site-packages(?=/)")  # Unix, Windows and noarch
_INFO = ("info/index.json", "info/paths.json", "info/files")
_SMALL_LIBRARY = 1 << 25  # such libraries are set aside on any pass through the payload, to save further passes
_SMALL_PAYLOAD = 1 << 26  # a larger one is fetched only once one of its files is read
_KEPT_FILE = 1 << 23


class FetchedCondaPackage(Fetched):
    """A fetched conda package is listed from its info part. Its payload is fetched once one of its files is read."""

    def __init__(self, package: Package, remote: RemoteFile, report: Report) -> None:
        super().__init__(package, remote, report)
        self._filename = remote.file.filename
        info = load(remote.folder / "info")
        if info is None:
            try:
                info = self._read_info()
            except Unsound:
                remote.forget()
                info = self._read_info()
            save(remote.folder / "info", info)
        self._depends: list[str] = info["depends"]
        self._packed: int = info["packed"]
        self._listed: dict[str, list[Any]] = info["paths"]  # the size and the hash, where the package gives them
        self._site = next((found[0] for found in map(_SITE.match, self._listed) if found), "site-packages")
        self._names = {self._path_of(name): name for name in self._listed}
        self._pack: Pack | None = None
        self._set_aside: dict[str, Path] = {}

    def _path_of(self, name: str) -> str:
        """Return a member's path from site-packages."""
        folder = self._site
        way_up = ""
        while folder and not name.startswith(f"{folder}/"):
            folder = posixpath.dirname(folder)
            way_up += "../"
        return way_up + name[len(folder) :].lstrip("/")

    def _read_info(self) -> dict[str, Any]:
        found: dict[str, bytes] = {}
        with unpacking(self._filename), closing(self._info_items()) as items:
            for item in items:
                self._remote.keep_time()
                if item.name in _INFO:
                    found[item.name] = item.open().read(min(item.size, LARGEST_SOURCE))
                is_past_the_info = "info/files" in found and not item.name.startswith("info/")
                if "info/index.json" in found and ("info/paths.json" in found or is_past_the_info):
                    break
        try:
            depends = [*map(str, json.loads(found["info/index.json"]).get("depends", ()))]
            return {"depends": depends, "packed": self._remote.size, "paths": _listed_paths(found)}
        except (KeyError, ValueError, TypeError, AttributeError, RecursionError):
            raise Unsound(self._filename) from None

    def _info_items(self) -> Generator[Item, None, None]:
        """Yield the items of the info part, which the older format has at the start of its only part."""
        if self._filename.endswith(".conda"):
            archive = RemoteZip(self._remote)
            data = archive.read(self._part("info-", list(archive.members)))
            yield from items_of(io.BytesIO(data), self._filename, len(data))
        else:
            with io.BufferedReader(self._remote.stream(), 1 << 18) as stream:
                yield from items_of(stream, self._filename, self._remote.size)

    def _part(self, start: str, names: Sequence[str]) -> str:
        for name in names:
            if name.startswith(start) and name.endswith(".tar.zst"):
                return name
        raise Unsound(self._filename)

    def _payload_items(self) -> Iterator[Item]:
        path = self._remote.whole()
        if not self._filename.endswith(".conda"):
            with path.open("rb") as stream:
                yield from items_of(stream, self._filename, self._packed)
            return
        for part in items_of_zip(path, self._filename):
            if part.name.startswith("pkg-") and part.name.endswith(".tar.zst"):
                with part.open() as stream:
                    yield from items_of(stream, self._filename, self._packed)
                return
        raise Unsound(self._filename)

    def _unpack(self, wanted: str = "") -> Pack:
        """Go through the payload: keep its sources in the cache, and set aside its small libraries and one member."""

        def items() -> Iterator[Item]:
            for item in self._payload_items():
                self._remote.keep_time()
                is_small_library = item.size <= _SMALL_LIBRARY and is_library(item.name)
                is_wanted = (is_small_library or item.name == wanted) and not item.link
                if is_wanted and item.name not in self._set_aside and not self._is_kept(item.name):
                    self._put_aside(item)
                yield item

        with unpacking(self._filename):
            self._pack = Pack.of(items(), self._is_kept, self._remote)
        return self._pack

    def _is_kept(self, name: str) -> bool:
        return name.startswith(f"{self._site}/") and is_source(name)

    def _put_aside(self, item: Item) -> None:
        path = self._remote.store.new_path()
        with item.open() as member, path.open("wb") as output:
            shutil.copyfileobj(member, output, 1 << 20)
        self._set_aside[item.name] = path

    def _packed_sources(self, wanted: str = "") -> Pack:
        self._pack = self._pack or Pack.saved_in(self._remote.folder) or self._unpack(wanted)
        return self._pack

    def prepare(self) -> None:
        if self._packed <= _SMALL_PAYLOAD and any(map(self._is_kept, self._listed)):
            self._packed_sources()

    def list_files(self) -> list[str]:
        return sorted(self._names)

    def read(self, path: str) -> bytes:
        with self._reporting():
            if self.size(path) > LARGEST_IN_MEMORY:
                raise OverLimit(f"{path} in {self._filename} is too large to read whole")
        with self.open(path) as file:
            return file.read()

    def open(self, path: str) -> BinaryIO:
        """Open a file. A small file that is not source is cached itself, since no result of reading it will be."""
        if self._is_kept(self._names.get(path, "")) or not 0 < self.size(path) <= _KEPT_FILE:
            return self._open_for_an_answer(path)
        copy = self._remote.folder / f"file-{digest(path)}"
        with suppress(OSError, ValueError):
            checksum, _, data = copy.read_bytes().partition(b"\n")
            if int(checksum) == zlib.crc32(data):
                return io.BytesIO(data)
        with self._open_for_an_answer(path) as file:
            data = file.read()
        write_if_possible(copy, b"%d\n%s" % (zlib.crc32(data), data))
        return io.BytesIO(data)

    def _open_for_an_answer(self, path: str) -> BinaryIO:
        if path not in self._names:
            raise FileNotFoundError(self.place(path))
        with self._reporting():
            pack = self._packed_sources(self._names[path])
            name = pack.target(self._names[path])
            if name not in pack.sizes or name in pack.links:  # a link that leads out of the package is not followed
                raise FileNotFoundError(self.place(path))
            if pack.holds(name):
                data = pack.read(name)
                return io.BytesIO((self._unpack().read(name) or b"") if data is None else data)
            if name not in self._set_aside and not self._is_kept(name):
                self._unpack(name)
            if name not in self._set_aside:
                raise OverLimit(f"{path} in {self._filename} is too large to read")
            return self._set_aside[name].open("rb")

    def size(self, path: str) -> int:
        if path not in self._names:
            return 0
        size = self._listed[self._names[path]][0]
        if size is not None:
            return int(size)
        with suppress(OSError), self._reporting():
            pack = self._packed_sources()
            return pack.sizes.get(pack.target(self._names[path]), 0)
        return 0

    def checksum(self, path: str) -> int | None:
        return self._pack.checksum(self._names[path]) if self._pack and path in self._names else None

    def content(self, path: str) -> Content | None:
        if path not in self._names:
            return None
        sha256 = self._listed[self._names[path]][1]
        return Content(sha256, self.size(path)) if sha256 else super().content(path)

    def cost(self, path: str) -> int:
        is_at_hand = self._pack is not None and self._pack.holds(self._names.get(path, ""))
        return 0 if is_at_hand else self._remote.missing(Span(0, self._packed))

    @property
    def conda_depends(self) -> Sequence[str]:
        return self._depends


def _listed_paths(info: dict[str, bytes]) -> dict[str, list[Any]]:
    """Return the size and the hash of each file that a package's info lists. An old package gives neither."""
    if "info/paths.json" not in info:
        return {
            name: [None, ""] for name in info["info/files"].decode(errors="replace").splitlines() if is_inside(name)
        }
    paths = {}
    for row in json.loads(info["info/paths.json"])["paths"]:
        if is_inside(row["_path"]) and row.get("path_type") != "directory":
            size = row.get("size_in_bytes")
            paths[row["_path"]] = [None if size is None else int(size), str(row.get("sha256") or "")]
    return paths


def package_caches() -> list[Path]:
    """Return the folders in which conda and mamba keep the packages that they have downloaded, as far as is usual."""
    told = os.environ.get("CONDA_PKGS_DIRS", "").split(",")
    roots = [os.environ.get("CONDA_ROOT", ""), os.environ.get("MAMBA_ROOT_PREFIX", ""), sys.prefix]
    if os.environ.get("CONDA_EXE"):
        roots.append(str(Path(os.environ["CONDA_EXE"]).parent.parent))
    folders = [*map(Path, filter(None, told)), *(Path(root, "pkgs") for root in roots if root)]
    return [folder for folder in dict.fromkeys([*folders, Path.home() / ".conda" / "pkgs"]) if os.path.isdir(folder)]
