"""This module reads the load commands of a macOS binary, after <mach-o/loader.h> and <mach-o/fat.h>.

They lie at the start of the file, so a wheel on an index gives them for one small request. macholib would read every
section, and so download the whole file.
"""

from __future__ import annotations

import struct
from typing import BinaryIO

_THIN = b"\xcf\xfa\xed\xfe"  # 64 bits, little-endian
_FAT = {b"\xca\xfe\xba\xbe": ">I4xI8x", b"\xca\xfe\xba\xbf": ">I4xQ16x"}  # the layout of a slice's processor and offset
_PROCESSORS = {"osx-64": 0x01000007, "osx-arm64": 0x0100000C}
_HEADER = struct.Struct("<4sI8xII8x")
_REQUIRED = (0xC, 0x8000001F, 0x80000023)  # LC_LOAD_DYLIB, LC_REEXPORT_DYLIB and LC_LOAD_UPWARD_DYLIB
_FLAGS_FOLLOW = 0x1A741800  # in place of the time stamp, from macOS 15
_WEAK = 1
_MOST_SLICES = 16
_LARGEST_COMMANDS = 1 << 20
_FARTHEST_SLICE = 16 << 20  # all that lies before a slice must be fetched too


def dylibs_in(file: BinaryIO, platform: str) -> list[str]:
    """Return the install names of the libraries that a binary can't load without on a platform such as osx-arm64.

    Return none if the file is not valid Mach-O, or has no code for that processor within reach.
    """
    processor = _PROCESSORS.get(platform)
    try:
        start = _slice_for(processor, file)
        if start > _FARTHEST_SLICE:
            return []
        file.seek(start)
        magic, built_for, count, size = _HEADER.unpack(file.read(_HEADER.size))
        if magic != _THIN or built_for != processor or size > _LARGEST_COMMANDS:
            return []
        return _required(file.read(size), count)
    except struct.error:
        return []


def _slice_for(processor: int | None, file: BinaryIO) -> int:
    """Return where the code for a processor begins in a universal binary, or else 0."""
    magic, count = struct.unpack(">4sI", file.read(8))
    if magic not in _FAT or count > _MOST_SLICES:
        return 0
    slices = struct.iter_unpack(_FAT[magic], file.read(count * struct.calcsize(_FAT[magic])))
    return next((offset for kind, offset in slices if kind == processor), 0)


def _required(commands: bytes, count: int) -> list[str]:
    names = []
    at = 0
    for _ in range(count):
        kind, size = struct.unpack_from("<II", commands, at)
        if size < 8 or at + size > len(commands):
            return []
        if kind in _REQUIRED:
            name, stamp = struct.unpack_from("<II", commands, at + 8)
            is_weak = stamp == _FLAGS_FOLLOW and struct.unpack_from("<I", commands, at + 24)[0] & _WEAK
            if not is_weak:
                names.append(commands[at + name : at + size].partition(b"\0")[0].decode(errors="replace"))
        at += size
    return names
