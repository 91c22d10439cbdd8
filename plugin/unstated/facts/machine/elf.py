"""This module reads the dynamic section of an ELF file.

It runs inside pip, where pyelftools is not to be had, and it reads only the few pages that it needs.
"""

from __future__ import annotations

import mmap
import struct
from pathlib import Path
from typing import BinaryIO, Iterator, NamedTuple

_LOAD = 1
_DYNAMIC = 2
_STACK = 0x6474E551
_EXECUTABLE = 1
_NEEDED = 1
_STRTAB = 5
_SONAME = 14
_RPATH = 15
_RUNPATH = 29
_VERDEF = 0x6FFFFFFC
_VERNEED = 0x6FFFFFFE
_WEAK = 2
_DYNSYM = 11
_GLOBAL = 1
_LARGEST_TABLE = 256 << 20


class BadElf(ValueError):
    """This error means that a file is not ELF, or is cut short."""


class Elf(NamedTuple):
    """This record holds what the dynamic loader reads of a binary: its needs, search paths and symbol versions."""

    kind: tuple[int, int, int]  # word size, byte order and machine: the loader passes over a file that differs
    soname: str
    needed: tuple[str, ...]
    rpath: tuple[str, ...]
    runpath: tuple[str, ...] | None
    needed_versions: dict[str, list[str]]  # by soname
    versions: frozenset[str]
    path_strings: tuple[tuple[int, str], ...]  # where in the file RPATH and RUNPATH are spelled
    executable_stack: bool = False
    name_strings: tuple[tuple[int, str], ...] = ()  # and where its soname and the names that it needs are


def read_elf(path: Path) -> Elf:
    """Return a binary's dynamic section. Raise BadElf if the file is not ELF, is cut short or can't be read."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return parse_elf(data)
    except BadElf:
        raise
    except (OSError, ValueError):
        raise BadElf("it is cut short, or can't be read") from None


def parse_elf(data: bytes | mmap.mmap) -> Elf:
    """Return the dynamic section in a binary's bytes. Raise BadElf if they are not ELF, or are cut short."""
    try:
        return _Reader(data).elf()
    except BadElf:
        raise
    except (ValueError, struct.error, OverflowError, StopIteration, LookupError):
        raise BadElf("it is cut short, or can't be read") from None


class Symbols(NamedTuple):
    """These are the dynamic symbols of a binary: those that it defines, and those that it can't load without."""

    defined: set[str]
    undefined: set[str]


def symbols_in(file: BinaryIO) -> Symbols:
    """Return the dynamic symbols of an open binary, or none unless it is valid, 64-bit, little-endian ELF."""

    def read(offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(min(size, _LARGEST_TABLE))

    symbols = Symbols(set(), set())
    try:
        magic, table, count = struct.unpack("<6s34xQ12xH", read(0, 62))
        if magic != b"\x7fELF\x02\x01":
            return symbols
        sections = list(struct.iter_unpack("<4xI16xQQI20x", read(table, count * 64)))
        _, offset, size, link = next(section for section in sections if section[0] == _DYNSYM)
        entries = read(offset, size)
        names = read(*sections[link][1:3])
        for start, kind, section in struct.iter_unpack("<IBxH16x", entries):
            name = names[start : names.find(b"\0", start)].decode(errors="replace")
            if section:
                symbols.defined.add(name)
            elif kind >> 4 == _GLOBAL:
                symbols.undefined.add(name)
    except (ValueError, struct.error, OverflowError, StopIteration, LookupError):
        return Symbols(set(), set())
    return symbols


class _Segment(NamedTuple):
    """A segment is one entry of the program header table."""

    kind: int
    flags: int
    offset: int
    address: int
    size: int


class _Reader:
    """The reader unpacks the tables of one mapped ELF file, in that file's word size and byte order."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
        if data[:4] != b"\x7fELF":
            raise BadElf("it is not an ELF file")
        self._data = data
        word_size, byte_order = data[4:6]
        self._is_wide = word_size == 2
        self._order = "<" if byte_order == 1 else ">"
        machine, table, entry_size, entries = self._unpack("H12xQ14xHH" if self._is_wide else "H8xI10xHH", 18)
        self._kind = word_size, byte_order, machine
        self._segments = [self._segment(table + index * entry_size) for index in range(entries)]
        if any(each.kind == _LOAD and each.offset + each.size > len(data) for each in self._segments):
            raise BadElf("it is cut short")
        self._tags = self._dynamic_tags()
        self._strings = self._offset_of(self._tags[_STRTAB][0]) if self._tags else 0

    def elf(self) -> Elf:
        """Return all that the dynamic loader would read."""
        version_needs = self._version_needs()
        names = {*self._values(_SONAME), *self._values(_NEEDED), *version_needs}
        paths = [*self._values(_RPATH), *self._values(_RUNPATH)]
        return Elf(
            kind=self._kind,
            soname=next(map(self._text, self._values(_SONAME)), ""),
            needed=tuple(map(self._text, self._values(_NEEDED))),
            rpath=self._folders(_RPATH),
            runpath=self._folders(_RUNPATH) if _RUNPATH in self._tags else None,
            needed_versions={self._text(file): versions for file, versions in version_needs.items()},
            versions=self._defined_versions(),
            executable_stack=any(each.kind == _STACK and each.flags & _EXECUTABLE for each in self._segments),
            name_strings=tuple((self._strings + index, self._text(index)) for index in names),
            path_strings=tuple((self._strings + index, self._text(index)) for index in paths),
        )

    def _unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + layout, self._data, offset)

    def _segment(self, at: int) -> _Segment:
        if self._is_wide:
            return _Segment(*self._unpack("IIQQ8xQ", at))
        kind, offset, address, size, flags = self._unpack("III4xI4xI", at)
        return _Segment(kind, flags, offset, address, size)

    def _offset_of(self, address: int) -> int:
        """Return where in the file an address in memory lies."""
        loaded = (each for each in self._segments if each.kind == _LOAD)
        segment = next(each for each in loaded if 0 <= address - each.address < each.size)
        return address - segment.address + segment.offset

    def _dynamic_tags(self) -> dict[int, list[int]]:
        """Return the values of each tag in the dynamic section."""
        layout = "qQ" if self._is_wide else "iI"
        tags: dict[int, list[int]] = {}
        for segment in (each for each in self._segments if each.kind == _DYNAMIC):
            for offset in range(segment.offset, segment.offset + segment.size, struct.calcsize(layout)):
                tag, value = self._unpack(layout, offset)
                if not tag:
                    break
                tags.setdefault(tag, []).append(value)
        return tags

    def _values(self, tag: int) -> list[int]:
        return self._tags.get(tag, [])

    def _text(self, index: int) -> str:
        start = self._strings + index
        return self._data[start : self._data.find(b"\0", start)].decode(errors="surrogateescape")

    def _folders(self, tag: int) -> tuple[str, ...]:
        return tuple(folder for index in self._values(tag) for folder in self._text(index).split(":"))

    def _chain(self, offset: int, layout: str) -> Iterator[tuple[int, list[int]]]:
        """Yield the offset and the fields of each record in a linked list.

        A record's last field is the distance in bytes to the next record, or 0 in the last record.
        """
        while True:
            *fields, distance = self._unpack(layout, offset)
            yield offset, fields
            if not distance:
                return
            offset += distance

    def _version_needs(self) -> dict[int, list[str]]:
        """Return the symbol versions that are needed of each library, by its name's index. Weak ones are left out."""
        needs = {}
        for address in self._values(_VERNEED):
            for at, (file, first) in self._chain(self._offset_of(address), "4xIII"):
                versions = self._chain(at + first, "4xH2xII")
                needs[file] = [self._text(name) for _, (flags, name) in versions if not flags & _WEAK]
        return needs

    def _defined_versions(self) -> frozenset[str]:
        """Return the symbol versions that the file itself defines."""
        versions = set()
        for address in self._values(_VERDEF):
            for at, (first,) in self._chain(self._offset_of(address), "12xII"):
                (name,) = self._unpack("I", at + first)
                versions.add(self._text(name))
        return frozenset(versions)
