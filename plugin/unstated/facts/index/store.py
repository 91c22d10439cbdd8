"""This module keeps what has been fetched of packages' files, and what has been learned from them, between runs."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
import threading
import time
import weakref
import zlib
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator

from unstated.base.storage import write_atomically

_FORMAT = "1"
_SCRATCH = "downloading"
_ABANDONED = 24 * 3600  # seconds after which a scratch folder is taken for that of a killed run
_ABANDONED_IF_UNLOCKED = 60  # seconds; a folder is locked only just after it has been made
_PRUNED = ("files/*/*", "outlines/*/*", "findings/*/*", "index/*")  # each match is removed as a whole


class Store:
    """A store has a folder for each package file, in the cache, or else in a folder that goes when the store does.

    Every file in it is written in one step and may vanish at any time, so runs can share it without locks.
    """

    def __init__(self, cache_dir: Path | None) -> None:
        self._cache_dir = cache_dir
        self.has_grown = False
        self._scratch: Path | None = None
        self._lock = threading.Lock()
        self._holding = ExitStack()

    def folder(self, key: str) -> Path:
        """Return the folder for a key, and mark the folder as just used."""
        if self._cache_dir:
            folder = self._cache_dir / "files" / _FORMAT / key
            with suppress(OSError):
                self.has_grown |= not folder.exists()
                folder.mkdir(parents=True, exist_ok=True)
                os.utime(folder)
                return folder
        return self.scratch() / key

    def scratch(self) -> Path:
        """Return a folder for what is not kept between runs."""
        with self._lock:
            if not self._scratch:
                self._scratch = self._new_scratch()
                weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
                with suppress(OSError):
                    self._holding.enter_context(_held(self._scratch))
            return self._scratch

    def _new_scratch(self) -> Path:
        """Make a folder beside the cache if possible, since the system's temporary folder may be held in memory."""
        if self._cache_dir:
            with suppress(OSError):
                (self._cache_dir / _SCRATCH).mkdir(parents=True, exist_ok=True)
                return Path(tempfile.mkdtemp(dir=self._cache_dir / _SCRATCH))
        return Path(tempfile.mkdtemp(prefix="unstated-"))

    def new_path(self) -> Path:
        """Return a path that nothing has yet, for a file that lasts only for this run."""
        return self.scratch() / os.urandom(8).hex()

    def clear_scratch(self) -> None:
        """Delete what is not kept between runs."""
        with self._lock:
            if self._scratch:
                shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch = None
            self._holding.close()

    def clear_abandoned(self) -> None:
        """Delete the scratch folders that killed runs have left."""
        if not self._cache_dir:
            return
        for folder in self._cache_dir.glob(f"{_SCRATCH}/*"):
            with suppress(OSError):
                age = time.time() - folder.stat().st_mtime
                if age > _ABANDONED:
                    shutil.rmtree(folder)
                elif age > _ABANDONED_IF_UNLOCKED:
                    with _held(folder):
                        shutil.rmtree(folder)

    def prune(self, limit: int) -> None:
        """Delete the least recently used entries of the cache until the rest fit into so many bytes."""
        if not self._cache_dir:
            return
        entries = sorted(_entries(self._cache_dir), reverse=True)
        kept = 0
        for _, size, path in entries:
            if kept + size <= limit:
                kept += size
            elif path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                with suppress(OSError):
                    path.unlink()


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Lock a folder during the block, or until the process dies. Raise OSError if it is locked or can't be."""
    if sys.platform == "win32":
        raise OSError("Windows locks no folder")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _entries(cache_dir: Path) -> Iterator[tuple[float, int, Path]]:
    """Yield the time of last use, the size and the path of each entry of the cache."""
    for pattern in _PRUNED:
        for path in cache_dir.glob(pattern):
            with suppress(OSError):  # another run may be pruning too
                files = list(path.iterdir()) if path.is_dir() else [path]
                yield path.stat().st_mtime, sum(file.stat().st_size for file in files), path


def publish(path: Path, kept_as: Path) -> None:
    """Put a scratch file into the cache too, if possible. The run reads on from its own copy, which nobody prunes."""
    partial = kept_as.with_name(f".{os.urandom(8).hex()}.partial")
    with suppress(OSError):
        try:
            kept_as.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path, partial)
            except OSError:
                shutil.copyfile(path, partial)
            partial.replace(kept_as)
        finally:
            partial.unlink(missing_ok=True)


def load(path: Path) -> Any:
    """Return the value that `save` has written, or None if the file is absent or damaged."""
    with suppress(OSError, ValueError):
        checksum, _, text = path.read_bytes().partition(b"\n")
        if int(checksum) == zlib.crc32(text):
            return json.loads(text)
    return None


def save(path: Path, value: Any) -> None:
    """Write a JSON value after its checksum, unless the disk is full or read-only."""
    text = json.dumps(value, separators=(",", ":")).encode()
    with suppress(OSError):
        write_atomically(path, b"%d\n%s" % (zlib.crc32(text), text))
