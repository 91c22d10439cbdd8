"""This module walks through the members of an archive that can only be read in order, and keeps some in the cache."""

from __future__ import annotations

import io
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Callable, Iterator, NamedTuple

from unstated.facts.index.errors import OverLimit, Unreachable, Unsound
from unstated.facts.index.remote import RemoteFile
from unstated.facts.index.store import load, publish, save
from unstated.facts.index.zips import is_inside

LARGEST_SOURCE = 1 << 25
_ANY_RATIO = 1 << 28  # an archive may expand to this size however small it is
_HIGHEST_RATIO = 100
_MOST_MEMBERS = 500_000


class Item(NamedTuple):
    """An item is a file or a link of an archive. It can be opened only until the next item is taken."""

    name: str
    size: int
    open: Callable[[], Any]
    link: str = ""  # the name of the member that it stands for


def items_of(stream: IO[bytes], filename: str, packed: int) -> Iterator[Item]:
    """Yield the items of a tar archive, which is compressed as its file name says to `packed` bytes.

    Nothing is written anywhere by a member's name. Raise OverLimit if the archive expands beyond all reason.
    """
    with _decompressed(stream, filename) as plain:
        bounded: Any = _Bounded(plain, filename, max(_ANY_RATIO, _HIGHEST_RATIO * packed))
        with tarfile.open(fileobj=bounded, mode="r:") as archive:
            for count, member in enumerate(iter(archive.next, None)):
                if count > _MOST_MEMBERS:
                    raise OverLimit(f"{filename} has more than {_MOST_MEMBERS:,} members")
                item = _item(archive, member)
                archive.members.clear()  # type: ignore[attr-defined]
                if item:
                    yield item


def _item(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Item | None:
    name = member.name[2:] if member.name.startswith("./") else member.name
    if not is_inside(name) or member.issparse() or member.size < 0:
        return None
    if member.issym() or member.islnk():
        folder = os.path.dirname(name) if member.issym() else ""
        return Item(name, 0, io.BytesIO, os.path.normpath(os.path.join(folder, member.linkname)).replace(os.sep, "/"))
    return Item(name, member.size, lambda: archive.extractfile(member)) if member.isfile() else None


def items_of_zip(path: Path, filename: str) -> Iterator[Item]:
    """Yield the items of a zip file on this machine. Raise OverLimit if it expands beyond all reason."""
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if is_inside(entry.filename)]
        if sum(entry.file_size for entry in entries) > max(_ANY_RATIO, _HIGHEST_RATIO * path.stat().st_size):
            raise OverLimit(f"{filename} expands more than {_HIGHEST_RATIO} times")
        for entry in entries:
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
                raise Unsound(filename)
            yield Item(entry.filename, entry.file_size, lambda entry=entry: archive.open(entry))  # type: ignore[misc]


@contextmanager
def unpacking(filename: str) -> Iterator[None]:
    """Turn whatever the decompressors raise during the block into Unreachable."""
    try:
        yield
    except OSError as error:
        if error.strerror:
            raise Unreachable(f"{filename} can't be unpacked: {error.strerror}") from None
        raise Unsound(filename) from None
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, ValueError, RecursionError):
        raise Unsound(filename) from None
    except Exception as error:
        if type(error).__name__ != "ZstdError":  # its module is imported only for conda packages
            raise
        raise Unsound(filename) from None


def _decompressed(stream: IO[bytes], filename: str) -> Any:
    if filename.endswith((".gz", ".tgz")):
        import gzip

        return gzip.GzipFile(fileobj=stream)
    if filename.endswith((".bz2", ".tbz")):
        import bz2

        return bz2.BZ2File(stream)
    if filename.endswith((".xz", ".txz")):
        return lzma.LZMAFile(stream)
    if not filename.endswith(".conda"):
        return stream
    if sys.version_info >= (3, 14):
        from compression.zstd import ZstdFile
    else:
        from backports.zstd import ZstdFile

    return ZstdFile(stream)


class _Bounded:
    """This stream lets tarfile go only forward and only so far, and take only so much into memory at a time."""

    def __init__(self, stream: IO[bytes], filename: str, limit: int) -> None:
        self._stream = stream
        self._filename = filename
        self._limit = limit
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        self._require_within(position)
        if position < self._position:
            raise Unsound(self._filename)
        while self._position < position and self.read(min(position - self._position, 1 << 20)):
            pass

    def read(self, size: int) -> bytes:
        if not 0 <= size <= LARGEST_SOURCE:
            raise Unsound(self._filename)
        self._require_within(self._position + size)
        data = self._stream.read(size)
        self._position += len(data)
        return data

    def _require_within(self, position: int) -> None:
        if position > self._limit:
            raise OverLimit(f"{self._filename} expands more than {_HIGHEST_RATIO} times")


class Pack:
    """A pack is one cache file with the names of all an archive's members, and the bytes of those worth keeping."""

    def __init__(self, path: Path, table: dict[str, Any]) -> None:
        self._path = path
        self._places: dict[str, list[int]] = table["places"]  # the offset, the size and the checksum
        self.sizes: dict[str, int] = table["sizes"]
        self.links: dict[str, str] = table["links"]

    @classmethod
    def saved_in(cls, folder: Path) -> Pack | None:
        """Return the pack that an earlier run has made, if there is one."""
        table = load(folder / "pack-table")
        return cls(folder / "pack", table) if table else None

    @classmethod
    def of(cls, items: Iterator[Item], is_wanted: Callable[[str], bool], remote: RemoteFile) -> Pack:
        """Make a pack of the wanted items of a file, and save it in that file's folder."""
        table: dict[str, Any] = {"places": {}, "sizes": {}, "links": {}}
        path = remote.store.new_path()
        with path.open("wb") as output:
            for item in items:
                table["sizes"][item.name] = item.size
                if item.link:
                    table["links"][item.name] = item.link
                elif is_wanted(item.name) and item.size <= LARGEST_SOURCE:
                    with item.open() as member:
                        data = member.read(item.size)
                    table["places"][item.name] = [output.tell(), len(data), zlib.crc32(data)]
                    output.write(data)
        publish(path, remote.folder / "pack")
        save(remote.folder / "pack-table", table)
        return cls(path, table)

    def target(self, name: str) -> str:
        """Return the name of the member that a link stands for, or the name itself if it is no link."""
        for _ in range(16):
            name = self.links.get(name, name)
        return name

    def holds(self, name: str) -> bool:
        """Return whether the pack has the bytes of an archive's member, and not only its name."""
        return self.target(name) in self._places

    def checksum(self, name: str) -> int | None:
        """Return the CRC-32 of a member whose bytes the pack has, and None for any other."""
        return self._places[self.target(name)][2] if self.holds(name) else None

    def read(self, name: str) -> bytes | None:
        """Return the bytes of a member that the pack has stored, or None if the pack is now damaged or gone."""
        offset, size, checksum = self._places[self.target(name)]
        with suppress(OSError), self._path.open("rb", buffering=0) as file:
            file.seek(offset)
            data = file.read(size)
            if zlib.crc32(data) == checksum:
                return data
        return None
