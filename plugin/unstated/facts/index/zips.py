"""This module lists and reads the members of a remote zip file, fetching and inflating no more than is read."""

from __future__ import annotations

import io
import struct
import tempfile
import zipfile
import zlib
from typing import Any, BinaryIO, Iterable, Iterator, NamedTuple, cast

from unstated.facts.index.errors import OverLimit, Unsound
from unstated.facts.index.remote import RemoteFile, Span
from unstated.facts.index.store import load, save

LARGEST_IN_MEMORY = 1 << 27
_ANY_RATIO = 1 << 25  # a member of up to this size may have been compressed to next to nothing
_HIGHEST_RATIO = 100
_FIRST_CHUNK = 1 << 18
_LARGEST_CHUNK = 1 << 23
_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the name and of the extra field
_LONGEST_HEADER = _HEADER.size + 2 * 0xFFFF


class Member(NamedTuple):
    """A member is one file of a zip archive, which lies, with its header, from `start` up to `end`."""

    start: int
    end: int
    method: int
    packed: int
    size: int
    crc: int

    @property
    def span(self) -> Span:
        return Span(self.start, self.end)


class RemoteZip:
    """A remote zip file keeps its listing in the cache. Its methods raise Unreachable."""

    def __init__(self, remote: RemoteFile) -> None:
        self.remote = remote
        listing = load(remote.folder / "members")
        if listing is None:
            try:
                listing = self._listing()
            except Unsound:
                remote.forget()
                listing = self._listing()
            save(remote.folder / "members", listing)
        self.members = {name: Member(*fields) for name, fields in listing.items()}

    def _listing(self) -> dict[str, Member]:
        try:
            with zipfile.ZipFile(cast(BinaryIO, self.remote.stream())) as archive:
                entries = archive.infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error):
            raise Unsound(self.remote.file.filename) from None
        starts = sorted({entry.header_offset for entry in entries})
        if len(starts) < len(entries) or min(starts, default=0) < 0:  # members that overlap could expand without end
            raise Unsound(self.remote.file.filename)
        following = dict(zip(starts, [*starts[1:], self.remote.size]))
        listing = {}
        for entry in entries:
            start = entry.header_offset
            end = min(following[start], start + _LONGEST_HEADER + entry.compress_size)
            if not entry.filename.endswith("/") and is_inside(entry.filename):
                fields = entry.compress_type, entry.compress_size, entry.file_size, entry.CRC
                listing[entry.filename] = Member(start, end, *fields)
        return listing

    def prefetch(self, names: Iterable[str]) -> None:
        """Fetch some members together."""
        self.remote.prefetch(self.members[name].span for name in names)

    def read(self, name: str) -> bytes:
        """Return a member's bytes. If what the cache has of it is damaged, it is fetched again."""
        if self.members[name].size > LARGEST_IN_MEMORY:
            raise OverLimit(f"{name} in {self.remote.file.filename} is too large to read whole")
        self.prefetch([name])
        try:
            return b"".join(self.chunks(name))
        except Unsound:
            return b"".join(self.chunks(name))

    def chunks(self, name: str) -> Iterator[bytes]:
        """Yield a member's bytes from its start, a megabyte or less at a time."""
        member = self.members[name]
        if member.size > max(_ANY_RATIO, _HIGHEST_RATIO * member.packed):
            raise OverLimit(f"{name} in {self.remote.file.filename} expands more than {_HIGHEST_RATIO} times")
        size = crc = 0
        try:
            for chunk in _inflated(self._packed(member), member.method):
                size += len(chunk)
                if size > member.size:
                    break
                crc = zlib.crc32(chunk, crc)
                yield chunk
        except (zlib.error, struct.error):
            size = -1
        if (size, crc) != (member.size, member.crc):
            self.remote.forget()
            raise Unsound(self.remote.file.filename)

    def _packed(self, member: Member) -> Iterator[bytes]:
        """Yield a member's compressed bytes, in requests that grow for as long as the reader goes on."""
        first = self.remote.read(member.start, min(member.end, member.start + _FIRST_CHUNK))
        _, name_length, extra_length = _HEADER.unpack_from(first)
        header = _HEADER.size + name_length + extra_length
        yield first[header : header + member.packed]
        position = member.start + len(first)
        end = min(member.end, member.start + header + member.packed)
        while position < end:
            length = min(position - member.start, _LARGEST_CHUNK, end - position)
            yield self.remote.read(position, position + length)
            position += length


def _inflated(packed: Iterable[bytes], method: int) -> Iterator[bytes]:
    if method == zipfile.ZIP_STORED:
        yield from packed
        return
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)  # the bytes of any other method fail here as damaged ones do
    for data in packed:
        for start in range(0, len(data), _FIRST_CHUNK):
            rest = data[start : start + _FIRST_CHUNK]
            while rest and not inflater.eof:
                yield inflater.decompress(rest, 1 << 20)
                rest = inflater.unconsumed_tail
    yield inflater.flush()


class Spool(io.RawIOBase):
    """A spool lets a reader seek in bytes that only come in order. It takes no more of them than the reader reaches."""

    def __init__(self, chunks: Iterator[bytes], size: int) -> None:
        self._chunks = chunks
        self._size = size
        self._file = tempfile.SpooledTemporaryFile(1 << 22)  # noqa: SIM115 - it is closed with the spool
        self._taken = 0
        self._position = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readall(self) -> bytes:
        return self._next(self._size)

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next(self, length: int) -> bytes:
        if self._position >= self._size:
            return b""
        end = min(self._position + length, self._size)
        self._file.seek(self._taken)
        while self._taken < end or end == self._size:  # the checksum is checked after the last chunk
            chunk = next(self._chunks, None)
            if chunk is None:
                break
            self._taken += self._file.write(chunk)
        if self._taken < end:
            raise OSError("an earlier read of this file has failed")
        self._file.seek(self._position)
        data = self._file.read(end - self._position)
        self._position = end
        return data

    def close(self) -> None:
        self._file.close()
        super().close()


def is_inside(name: str) -> bool:
    """Return whether a member's name is a plain path that stays inside its archive."""
    parts = name.split("/")
    return ".." not in parts and "" not in parts and "\n" not in name and "\\" not in name
