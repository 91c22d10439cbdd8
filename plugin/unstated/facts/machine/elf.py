"""The dynamic section of an ELF file.

This runs inside pip, where pyelftools is not to be had, and it reads only the few pages that it needs.
"""

from __future__ import annotations

import mmap
import struct
from pathlib import Path
from typing import NamedTuple

_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551
_EXECUTABLE = 1
_NEEDED, _STRTAB, _SONAME, _RPATH, _RUNPATH = 1, 5, 14, 15, 29
_VERDEF, _VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_WEAK = 2


class BadElf(ValueError):
    """The file is not ELF, or is cut short."""


class Elf(NamedTuple):
    """What the dynamic loader reads of a library or a program: its needs, search paths and symbol versions."""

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
    """Raises BadElf if the file is not ELF, is cut short or can't be read."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _parse(data)
    except BadElf:
        raise
    except (OSError, ValueError, struct.error, OverflowError, StopIteration, LookupError):
        raise BadElf("it is cut short, or can't be read") from None


def _parse(data: mmap.mmap) -> Elf:
    if data[:4] != b"\x7fELF":
        raise BadElf("it is not an ELF file")
    wide, order = data[4] == 2, "<" if data[5] == 1 else ">"

    def unpack(layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(order + layout, data, offset)

    machine, table, entry_size, entries = unpack("H12xQ14xHH" if wide else "H8xI10xHH", 18)
    # Each is a type, an offset, an address and a size.
    segments = [unpack("I4xQQ8xQ" if wide else "III4xI", table + index * entry_size) for index in range(entries)]
    if any(kind == _LOAD and offset + size > len(data) for kind, offset, _, size in segments):
        raise BadElf("it is cut short")

    def offset_of(address: int) -> int:
        return next(
            address - at + offset for kind, offset, at, size in segments if kind == _LOAD and 0 <= address - at < size
        )

    tags: dict[int, list[int]] = {}
    for _, start, _, size in (segment for segment in segments if segment[0] == _DYNAMIC):
        for offset in range(start, start + size, 16 if wide else 8):
            tag, value = unpack("qQ" if wide else "iI", offset)
            if not tag:
                break
            tags.setdefault(tag, []).append(value)
    strings = offset_of(tags[_STRTAB][0]) if tags else 0

    def text(index: int) -> str:
        return data[strings + index : data.find(b"\0", strings + index)].decode(errors="surrogateescape")

    def chain(offset: int, layout: str) -> list[tuple[int, tuple[int, ...]]]:
        """A linked list of records, each of which ends with the distance to the next."""
        records = [(offset, unpack(layout, offset))]
        while records[-1][1][-1]:
            offset += records[-1][1][-1]
            records.append((offset, unpack(layout, offset)))
        return records

    def folders(tag: int) -> tuple[str, ...]:
        return tuple(folder for index in tags.get(tag, ()) for folder in text(index).split(":"))

    versioned = [
        (at, record) for address in tags.get(_VERNEED, ()) for at, record in chain(offset_of(address), "4xIII")
    ]
    named = {*tags.get(_SONAME, ()), *tags.get(_NEEDED, ()), *(file for _, (file, _, _) in versioned)}
    return Elf(
        kind=(data[4], data[5], machine),
        soname=text(tags[_SONAME][0]) if _SONAME in tags else "",
        needed=tuple(map(text, tags.get(_NEEDED, ()))),
        rpath=folders(_RPATH),
        runpath=folders(_RUNPATH) if _RUNPATH in tags else None,
        needed_versions={
            text(file): [text(name) for _, (flags, name, _) in chain(at + first, "4xH2xII") if not flags & _WEAK]
            for at, (file, first, _) in versioned
        },
        versions=frozenset(
            text(unpack("I", at + first)[0])
            for address in tags.get(_VERDEF, ())
            for at, (first, _) in chain(offset_of(address), "12xII")
        ),
        executable_stack=any(
            unpack("I", table + index * entry_size + (4 if wide else 24))[0] & _EXECUTABLE
            for index, segment in enumerate(segments)
            if segment[0] == _STACK
        ),
        name_strings=tuple((strings + index, text(index)) for index in named),
        path_strings=tuple((strings + index, text(index)) for tag in (_RPATH, _RUNPATH) for index in tags.get(tag, ())),
    )
