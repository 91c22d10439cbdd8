"""This module reads any part of a package's file, and fetches each part only once, by ranges where they are served."""

from __future__ import annotations

import hashlib
import io
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence
from urllib.parse import urlsplit

from unstated.base import budget
from unstated.base.storage import digest, sha256_of, stamp_of
from unstated.facts.index.errors import OverLimit, Unreachable, Unsound
from unstated.facts.index.files import File
from unstated.facts.index.hosts import host_of
from unstated.facts.index.store import Store, load, publish, save
from unstated.facts.index.transport import Transport

_TAIL = 1 << 16  # it holds the listing of most archives, and the metadata of most wheels
_WHOLE = 1 << 19  # up to this size, one request for all of a file is quicker than two for parts
_GAP = 1 << 17  # fetching so many bytes that nobody wants is quicker than another request
_KEPT_WHOLE = 1 << 21  # of a larger file that had to be fetched whole, only the parts that are read are kept
_LARGEST_READ = 1 << 27
_THREADS = 4
_NO_SUCH_RANGE = (400, 405, 416, 501)
_PART = re.compile(r"(\d+)-(\d+)-of-(\d+)")


class Span(NamedTuple):
    """A span is the bytes of a file from `start` up to, but not including, `end`."""

    start: int
    end: int


class RemoteFile:
    """A remote file is a file of an index or a channel, whose fetched parts lie in `folder`. Methods raise Unreachable.

    Parts can't be checked against the whole file's hash, so the cache key includes the address, and one index can't
    plant bytes for another. A file with no hash is known by its size and its last bytes, in which archives have
    checksums.
    """

    def __init__(self, file: File, transport: Transport, store: Store, copies: Sequence[Path] = ()) -> None:
        """Take a file, and the paths on this machine at which there may be a copy of it."""
        transport.require_admitted(file.url)
        self.file = file
        self.store = store
        self.keep_time: Callable[[], None] = lambda: None  # it is called during long work, and may raise to end that
        self._transport = transport
        self._copies = list(copies) if file.sha256 else []
        self._lock = threading.RLock()
        self._size = 0
        self._parts: dict[Span, Path] = {}
        self._local = local_path(file.url)  # a whole copy that outlives this run
        self._download: Path | None = None  # one that does not
        if self._local:
            self._use(self._local)
            self.folder = store.folder(digest([str(self._local), file.sha256, stamp_of(self._local)]))
        elif file.sha256:
            self.folder = store.folder(digest([without_login(file.url).partition("?")[0], file.sha256]))
            self._find_parts()
        else:
            self.folder = store.new_path()
            self._move_to(store.folder(self._key_by_content()))

    def _use(self, path: Path) -> None:
        if not path.is_file():  # a device or a pipe would never end
            raise Unreachable(f"{self.file.filename} is not at {path}")
        self._local = path
        self._size = path.stat().st_size

    def _find_parts(self) -> None:
        with suppress(OSError):
            for found in filter(None, map(_PART.fullmatch, os.listdir(self.folder))):
                self._parts[Span(int(found[1]), int(found[2]))] = self.folder / found[0]
                self._size = int(found[3])

    def _key_by_content(self) -> str:
        """Return a key from the file's last bytes as they are now, or offline as they were when last seen."""
        last_seen = self.store.folder(digest(without_login(self.file.url))) / "key"
        known = load(last_seen) if self._transport.offline else None
        if known:
            return str(known)
        tail = self.read(max(0, self.size - _TAIL), self.size)
        key = digest([without_login(self.file.url), self.size, hashlib.sha256(tail).hexdigest()])
        save(last_seen, key)
        return key

    def _move_to(self, folder: Path) -> None:
        fetched = self._parts
        self.folder = folder
        self._parts = {}
        self._find_parts()
        for span, path in fetched.items():
            self._parts[span] = path
            publish(path, self._path_of(span))

    @property
    def size(self) -> int:
        """Return the file's size, which may take a first request."""
        with self._lock:
            if not self._size and not self._has_copy():
                self._begin()
            return self._size

    def _has_copy(self) -> bool:
        """Return whether the whole file is on this machine, looking once among the copies that it was given."""
        with self._lock:
            while self._copies and not self._local:
                path = self._copies.pop(0)
                with suppress(OSError):
                    if path.is_file() and sha256_of(path) == self.file.sha256:
                        self._use(path)
            return bool(self._local or self._download)

    def _begin(self) -> None:
        """Learn the file's size, and fetch the last bytes of a zip file, where its listing is."""
        traffic = self._transport.traffic
        server = host_of(self.file.url)
        listed = self.file.size
        if 0 < listed <= _WHOLE or server in traffic.without_ranges:
            self._fetch("")
        elif listed:
            self._fetch(f"{listed - _TAIL}-{listed - 1}", _NO_SUCH_RANGE)
        elif server not in traffic.without_suffixes and not self._fetch_suffix():
            traffic.without_suffixes.add(server)
        if not self._size:
            self._fetch(f"0-{_TAIL - 1}", _NO_SUCH_RANGE)
        if not self._size:
            self._fetch("")
        if not self._size:
            raise Unsound(self.file.filename)
        if self.file.filename.endswith((".whl", ".conda")):
            self.prefetch([Span(self._size - _TAIL, self._size)])

    def _fetch_suffix(self) -> bool:
        """Ask for the file's last bytes, and return whether the server can do that."""
        with self._transport.get(self.file.url, _NO_SUCH_RANGE, Range=f"bytes=-{_TAIL}") as response:
            length = response.headers.get("Content-Length", "")
            is_small = response.ok and length.isdecimal() and int(length) <= _WHOLE
            if response.status_code != 206 and not is_small:
                return False
            self._receive(response)
            return True

    def _fetch(self, wanted: str, refusals: Sequence[int] = ()) -> None:
        """Fetch a range, as HTTP spells it, or the whole file if `wanted` is empty or the server serves no ranges."""
        headers: dict[str, Any] = {"Range": f"bytes={wanted}"} if wanted else {}
        with self._transport.get(self.file.url, refusals, **headers) as response:
            if response.ok:
                self._receive(response)
            if wanted and response.status_code == 200 and self._size > _WHOLE:
                self._transport.traffic.without_ranges.add(host_of(self.file.url))

    def _receive(self, response: Any) -> None:
        chunks = self._transport.chunks(response, self.file.filename)
        if response.status_code != 206:
            return self._receive_whole(chunks)
        found = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", ""))
        if not found or self._size not in (0, int(found[3])):
            raise Unreachable(f"{self.file.filename} has changed on its server, or is served in parts that don't fit")
        span = Span(int(found[1]), min(int(found[2]) + 1, int(found[3])))
        if span == (0, int(found[3])):
            return self._receive_whole(chunks)
        self._size = int(found[3])
        return self._keep(span, chunks)

    def _receive_whole(self, chunks: Iterable[bytes]) -> None:
        path = self.store.new_path() / (Path(self.file.filename).name.strip(".") or "file")
        size = self._write(path, chunks)
        if self.file.sha256 and sha256_of(path) != self.file.sha256:
            path.unlink()
            raise Unreachable(f"{self.file.filename} does not have the hash that its index lists")
        self._size = size
        self._download = path
        if size <= _KEPT_WHOLE and self.file.filename.endswith(".whl"):
            self._parts[Span(0, size)] = path
            publish(path, self._path_of(Span(0, size)))

    def _keep(self, span: Span, chunks: Iterable[bytes]) -> None:
        path = self.store.new_path()
        if self._write(path, chunks) != span.end - span.start:
            raise Unreachable(f"{self.file.filename} was cut short on its way")
        self._parts[span] = path
        publish(path, self._path_of(span))

    def _path_of(self, span: Span) -> Path:
        return self.folder / f"{span.start}-{span.end}-of-{self._size}"

    def _write(self, path: Path, chunks: Iterable[bytes]) -> int:
        try:
            path.parent.mkdir(exist_ok=True)
            with path.open("wb") as output:
                for chunk in chunks:
                    self.keep_time()
                    budget.check(f"the download of {self.file.filename}")
                    output.write(chunk)
                return output.tell()
        except OSError as error:
            if type(error).__module__ != "builtins":  # the errors of requests are OSErrors too
                raise
            raise Unreachable(f"{self.file.filename} can't be saved in {path.parent}: {error.strerror}") from None

    def _gaps(self, span: Span) -> list[Span]:
        """Return the stretches of a span that no fetched part holds."""
        gaps = []
        position = span.start
        for part in sorted(each for each in list(self._parts) if each.end > span.start and each.start < span.end):
            if part.start > position:
                gaps.append(Span(position, part.start))
            position = max(position, part.end)
        return [*gaps, Span(position, span.end)] if position < span.end else gaps

    def missing(self, span: Span) -> int:
        """Return how many bytes of a span would have to be fetched."""
        return 0 if self._local or self._download else sum(gap.end - gap.start for gap in self._gaps(span))

    def prefetch(self, spans: Iterable[Span]) -> None:
        """Fetch what is missing of some spans, the neighbours in one request and the others side by side."""
        with self._lock:
            size = self.size
            gaps = _joined(gap for span in spans for gap in self._gaps(Span(max(0, span.start), min(span.end, size))))
            if not gaps or (self._has_copy() and self._local):
                return
            if not self._download:
                self._transport.traffic.expect(sum(gap.end - gap.start for gap in gaps), self.file.filename)
            self._fill(gaps[0])  # alone, since the server may answer with the whole file
            if len(gaps) > 1:
                with ThreadPoolExecutor(_THREADS) as pool:
                    list(pool.map(self._fill, gaps[1:]))

    def _fill(self, gap: Span) -> None:
        if not self._download:
            self._fetch(f"{gap.start}-{gap.end - 1}")
        if self._download and self._gaps(gap):
            self._keep(gap, _chunks_of(self._download, gap))

    def read(self, start: int, end: int) -> bytes:
        """Return the file's bytes from offset `start` up to offset `end`, or up to the file's end."""
        span = Span(start, min(end, self.size))
        if span.end - span.start > _LARGEST_READ:
            raise OverLimit(f"{self.file.filename} has a listing or a member that is too large to read")
        for _ in range(2):
            self.prefetch([span])
            with suppress(OSError):  # another run may have pruned a part
                data = b"".join(self._pieces(span))
                if len(data) == max(0, span.end - span.start):
                    return data
            self.forget()
        raise Unsound(self.file.filename)

    def _pieces(self, span: Span) -> Iterator[bytes]:
        if self._local:
            yield from _chunks_of(self._local, span)
            return
        position = span.start
        for part, path in sorted(self._parts.copy().items()):
            if part.start <= position < min(part.end, span.end):
                end = min(part.end, span.end)
                yield from _chunks_of(path, Span(position - part.start, end - part.start))
                position = end

    def forget(self) -> None:
        """Drop the fetched parts, since one of them has turned out to be damaged."""
        with self._lock:
            for span in self._parts:
                with suppress(OSError):
                    self._path_of(span).unlink()
            self._parts = {}

    def whole(self) -> Path:
        """Return the path of the whole file, checked against its hash. A download lasts only for this run."""
        with self._lock:
            if local_path(self.file.url) and self._local and self.file.sha256 not in ("", sha256_of(self._local)):
                raise Unreachable(f"{self.file.filename} does not have the hash that its index lists")
            if not self._has_copy():
                self._transport.traffic.expect(self._size or self.file.size, self.file.filename)
                self._fetch("")
            path = self._local or self._download
        if not path:
            raise Unsound(self.file.filename)
        return path

    def stream(self) -> io.RawIOBase:
        """Return the file as a stream that can seek, and that fetches just what is read."""
        return _Stream(self)


class _Stream(io.RawIOBase):
    """This stream reads a remote file, so that zipfile can seek in it."""

    def __init__(self, remote: RemoteFile) -> None:
        self._remote = remote
        self._position = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._remote.size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._remote.read(self._position, self._remote.size if size < 0 else self._position + size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(min(len(buffer), _LARGEST_READ))
        buffer[: len(data)] = data
        return len(data)


def _joined(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, with those that are close together made into one."""
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.start - joined[-1].end <= _GAP:
            joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end))
        else:
            joined.append(span)
    return joined


def _chunks_of(path: Path, span: Span) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        file.seek(span.start)
        for start in range(span.start, span.end, 1 << 20):
            yield file.read(min(1 << 20, span.end - start))


def without_login(url: str) -> str:
    """Return an address without its user name and password."""
    return re.sub(r"//[^/]*@", "//", url, count=1)


def local_path(address: str) -> Path | None:
    """Return the path that a `file:` address or a plain path names, and None for any other address."""
    if address.startswith("file:"):
        from urllib.request import url2pathname  # slow to import

        return Path(url2pathname(urlsplit(address).path))
    return None if "://" in address else Path(address).absolute()
