"""This module reads a user's file with the offset of every character, and writes it back as it was saved."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from unstated.base.errors import InputError
from unstated.base.storage import write_atomically
from unstated.model.source import Place, Source

SIZE_LIMIT = 1 << 20
LARGE_LIMIT = 64 << 20  # for notebooks, which hold their pictures, and locks
VARIANT_LIMIT = 1000
# pip's requirements files and YAML both go by the byte-order mark.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class Unreadable(InputError):
    """This error means that a file can't be read at all. It has the place and the cause."""

    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(f"{place}: {cause}")
        self.place, self.cause = place, cause


def read_source(path: Path) -> Source:
    """Read a user's file in the encoding that its byte-order mark gives, or else UTF-8. Raise Unreadable."""
    start = Place.at(path, 1)
    limit = LARGE_LIMIT if re.fullmatch(r"(?i).*\.(ipynb|lock)|pylock.*", path.name) else SIZE_LIMIT
    try:
        if path.is_dir():
            next(path.iterdir(), None)  # one that can't be listed gets that as its cause
        if path.exists() and not path.is_file() and path != Path("/dev/stdin"):
            raise Unreadable(start, "this is not an ordinary file")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise Unreadable(start, getattr(error, "strerror", None) or str(error)) from None
    if len(data) > limit:
        raise Unreadable(start, f"the file is over the size limit of {limit >> 20} MiB")
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS.get(mark, "utf-8")
    try:  # the bytes of a comment in a legacy encoding pass through unchanged
        text = data[len(mark) :].decode(encoding, "surrogateescape" if encoding == "utf-8" else "strict")
    except UnicodeDecodeError as error:
        raise Unreadable(start, f"the file is not sound {encoding}: {error.reason}") from None
    if "\0" in text:
        raise Unreadable(start, "this is not text, or is UTF-16 with no byte-order mark; save it as UTF-8")
    return Source(path, text, encoding, mark)


def check_count(count: int, source: Source) -> None:
    """Raise Unreadable if a file describes too many extras, groups or environments."""
    if count > VARIANT_LIMIT:
        raise Unreadable(Place(source), f"it has more than {VARIANT_LIMIT:,} extras, groups or environments")


def write_source(source: Source) -> None:
    """Write a source back to its file, in the encoding and with the byte-order mark that it came with."""
    path = source.path.resolve()
    write_atomically(path, source.mark + source.text.encode(source.encoding, "surrogateescape"), like=path)
