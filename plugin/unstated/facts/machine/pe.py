"""This module reads the import and export tables of a Windows binary. It does not run inside pip."""

from __future__ import annotations

import mmap
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, Iterator

_EXPORTS = 0
_IMPORTS = 1
_MOST_EXPORTS = 1 << 16  # ordinals have 16 bits
_LONGEST_NAME = 500  # pefile cuts longer ones short


def imports_in(file: BinaryIO) -> dict[str, list[str]]:
    """Return the names that a binary imports from each DLL, or nothing if the file is not valid PE.

    The DLLs are in lower case. One that is loaded only on first use is left out, as is what is imported by number.
    """
    imports: dict[str, list[str]] = {}
    with _parsed(file, _IMPORTS) as binary:
        for entry in getattr(binary, "DIRECTORY_ENTRY_IMPORT", ()):
            names = [each.name.decode() for each in entry.imports if each.name and not each.import_by_ordinal]
            dll = entry.dll.decode(errors="replace").lower()
            if dll != "*invalid*":
                imports.setdefault(dll, []).extend(name for name in names if len(name) < _LONGEST_NAME)
    return imports


def exports_in(file: BinaryIO) -> list[str] | None:
    """Return the names that a DLL exports, or None unless all of them could be read."""
    with _parsed(file, _EXPORTS) as binary:
        table = getattr(binary, "DIRECTORY_ENTRY_EXPORT", None)
        if not table:
            return None
        names = [each.name.decode(errors="replace") for each in table.symbols if each.name]
        return names if len(names) == table.struct.NumberOfNames else None


@contextmanager
def _parsed(file: BinaryIO, directory: int) -> Iterator[Any]:
    """Yield a binary with one of its tables parsed, or None if it is not valid PE. A file on disk is only mapped."""
    import pefile  # slow to import, and of no use for Linux

    with ExitStack() as stack:
        data: bytes | mmap.mmap
        try:
            data = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except (OSError, ValueError):
            data = file.read()
        try:
            binary = pefile.PE(data=data, fast_load=True, max_symbol_exports=_MOST_EXPORTS)
            binary.parse_data_directories([directory])
        except Exception:  # pefile lets errors of many kinds out of a damaged file
            binary = None
        yield binary
