"""This module finds the GPU targets of a Linux or Windows library, from the headers of its fat binaries alone.

nvcc makes one fat binary of each source file. Its entries are that file's kernels, once for each target.
"""

from __future__ import annotations

import struct
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Callable, Iterator, Tuple

from unstated.model.architectures import Architectures, in_order

_MAGIC = 0xBA55ED50
_PTX = 1
_SASS = 2
_SUFFIXES = {1 << 20: "a", 1 << 21: "f"}  # by the flag that marks code for one card, or for one family of cards
# PTX's major is CUDA's less four, and the minors agree, but for these.
_CUDA_OF_PTX = {"6.3": "10.0", "6.4": "10.1", "6.5": "10.2", "8.6": "12.7", "8.7": "12.8", "8.8": "12.9"}

_Unpack = Callable[[str, int], Tuple[Any, ...]]


def read_fatbins(path: Path) -> Counter[Architectures]:
    """Return the GPU targets in a library on disk as `fatbins_in` does, and no targets if the file can't be read."""
    try:
        with path.open("rb", buffering=0) as file:
            return fatbins_in(file)
    except OSError:
        return Counter()


def fatbins_in(file: BinaryIO) -> Counter[Architectures]:
    """Count how many of an open library's fat binaries hold each set of targets. A damaged library has no targets."""
    unpack = partial(_unpack, file)
    try:
        return Counter(each for start, size in _sections(unpack) for each in _fatbins(unpack, start, start + size))
    except (OSError, ValueError, OverflowError, LookupError, struct.error):
        return Counter()


def union(fatbins: Counter[Architectures]) -> Architectures:
    """Return every GPU target that any of a library's fat binaries has."""
    return Architectures(
        in_order(target for each in fatbins for target in each.sass),
        in_order(target for each in fatbins for target in each.ptx),
    )


def usual(fatbins: Counter[Architectures]) -> Architectures:
    """Return the GPU targets that a library as a whole is built for: those that a fifth of its fat binaries have.

    A lower share would count kernels that are meant for one card alone. A higher share would miss ONNX Runtime's
    targets, since half of its kernels are of that kind.
    """

    def most(targets: Callable[[Architectures], tuple[str, ...]]) -> tuple[str, ...]:
        counts = Counter(target for each in fatbins.elements() for target in targets(each))
        return in_order(target for target, count in counts.items() if 5 * count >= sum(fatbins.values()))

    cuda = next((each.cuda for each, _ in fatbins.most_common() if each.ptx), "")
    return Architectures(most(lambda each: each.sass), most(lambda each: each.ptx), cuda)


def _unpack(file: BinaryIO, layout: str, offset: int) -> tuple[Any, ...]:
    file.seek(offset)
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def _sections(unpack: _Unpack) -> Iterator[tuple[int, int]]:
    """Yield the offset and size of each section that holds fat binaries. CUDA is for 64-bit, little-endian machines."""
    (start,) = unpack("6s", 0)
    if start == b"\x7fELF\x02\x01":
        table, entry_size, entries, of_names = unpack("Q10xHHH", 40)
        sections = [unpack("I20xQQ", table + index * entry_size) for index in range(entries)]
        _, names, _ = sections[of_names]
        for name, offset, size in sections:
            if unpack("11s", names + name) == (b".nv_fatbin\0",):
                yield offset, size
    elif start.startswith(b"MZ"):
        (header,) = unpack("I", 60)
        entries, optional_size = unpack("H12xH", header + 6)
        for index in range(entries):
            name, size, offset = unpack("8sI8xI", header + 24 + optional_size + index * 40)
            if name == b".nv_fatb":
                yield offset, size


def _fatbins(unpack: _Unpack, offset: int, end: int) -> Iterator[Architectures]:
    while offset + 16 <= end:
        magic, header_size, size = unpack("I2xHQ", offset)
        if magic == _MAGIC and header_size:
            found = _targets(unpack, offset + header_size, offset + header_size + size)
            if found.sass or found.ptx:
                yield found
            offset += header_size + size
        elif magic:
            return
        else:  # padding
            offset += 4


def _targets(unpack: _Unpack, offset: int, end: int) -> Architectures:
    targets: dict[int, list[str]] = {_SASS: [], _PTX: []}
    cuda = ""
    while offset < end:
        kind, header_size, size, minor, major, number, flags = unpack("H2xIQ8xHHI8xQ", offset)
        if not header_size:
            raise ValueError("an entry of no length")
        suffix = next((letter for flag, letter in _SUFFIXES.items() if flags & flag), "")
        targets.get(kind, []).append(f"{number // 10}.{number % 10}{suffix}")
        if kind == _PTX:
            cuda = _CUDA_OF_PTX.get(f"{major}.{minor}", f"{major + 4}.{minor}")
        offset += header_size + size
    return Architectures(in_order(targets[_SASS]), in_order(targets[_PTX]), cuda)
