"""A user's file as text, with what it takes to point into it and to write it back as it was saved."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from unstated.errors import InputError
from unstated.storage import write_atomically

SIZE_LIMIT = 1 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    text: str
    encoding: str = "utf-8"
    mark: bytes = b""

    @classmethod
    def read(cls, path: Path) -> Source:
        start = Place(cls(path, ""), 0, 0)
        try:
            if path.exists() and not path.is_file() and path != Path("/dev/stdin"):
                raise Unreadable(start, "this is not an ordinary file")
            with path.open("rb") as file:
                data = file.read(SIZE_LIMIT + 1)
        except (OSError, ValueError) as error:
            raise Unreadable(start, getattr(error, "strerror", None) or str(error)) from None
        if len(data) > SIZE_LIMIT:
            raise Unreadable(start, f"the file is over the size limit of {SIZE_LIMIT >> 20} MiB")
        mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        encoding = _MARKS.get(mark, "utf-8")
        try:  # the bytes of a comment in a legacy encoding pass through unchanged
            text = data[len(mark) :].decode(encoding, "surrogateescape" if encoding == "utf-8" else "strict")
        except UnicodeDecodeError as error:
            raise Unreadable(start, f"the file is not sound {encoding}: {error.reason}") from None
        if "\0" in text:
            raise Unreadable(start, "this is not text, or is UTF-16 with no byte-order mark; save it as UTF-8")
        return cls(path, text, encoding, mark)

    def with_text(self, text: str) -> Source:
        return replace(self, text=text)

    def write(self) -> None:
        path = self.path.resolve()
        write_atomically(path, self.mark + self.text.encode(self.encoding, "surrogateescape"), like=path)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer(r"\r\n?|\n", self.text))]

    @cached_property
    def newline(self) -> str:
        found = re.search(r"\r\n?|\n", self.text)
        return found.group() if found else "\n"

    def line_at(self, offset: int) -> Place:
        """The whole line, less its ending."""
        number = bisect_right(self.line_starts, offset)
        start = self.line_starts[number - 1]
        end = self.line_starts[number] if number < len(self.line_starts) else len(self.text)
        return Place(self, start, start + len(self.text[start:end].rstrip("\r\n")))


@dataclass(frozen=True)
class Place:
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start)

    @property
    def last_line(self) -> int:
        return bisect_right(self.source.line_starts, self.end)

    @property
    def column(self) -> int:
        return self.start - self.source.line_at(self.start).start + 1

    @property
    def lines(self) -> Place:
        """From the start of its first line to the end of its last."""
        return Place(self.source, self.source.line_at(self.start).start, self.source.line_at(self.end).end)

    def __str__(self) -> str:
        return f"{self.source.path}:{self.line}:{self.column}"


class Unreadable(InputError):
    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(f"{place}: {cause}")
        self.place, self.cause = place, cause
