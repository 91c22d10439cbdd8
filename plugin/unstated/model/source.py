"""This module represents a file as text, and a place in that text."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path


@dataclass(frozen=True, eq=False)
class Source:
    """A source is a file's text, with the encoding and byte order mark that it takes to write the file back."""

    path: Path
    text: str
    encoding: str = "utf-8"
    mark: bytes = b""
    first_line: int = 1
    cells: tuple[int, ...] = ()  # where the text of each of a notebook's cells begins; 0 if it has none

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer(r"\r\n?|\n", self.text))]

    @cached_property
    def newline(self) -> str:
        found = re.search(r"\r\n?|\n", self.text)
        return found.group() if found else "\n"

    def line_at(self, offset: int) -> Place:
        """Return the whole line around an offset, without its line ending."""
        number = bisect_right(self.line_starts, offset)
        start = self.line_starts[number - 1]
        end = self.line_starts[number] if number < len(self.line_starts) else len(self.text)
        return Place(self, start, start + len(self.text[start:end].rstrip("\r\n")))


@dataclass(frozen=True)
class Place:
    """A place is a stretch of a file's text."""

    source: Source
    start: int = 0
    end: int = 0

    @classmethod
    def at(cls, file: Path | str, line: int = 0) -> Place:
        """Return a place in a file whose text is not at hand. Line 0 stands for the file as a whole."""
        return cls(Source(Path(file), "", first_line=line))

    @property
    def file(self) -> str:
        return str(self.source.path)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start) + self.source.first_line - 1

    @property
    def last_line(self) -> int:
        return bisect_right(self.source.line_starts, self.end) + self.source.first_line - 1

    @property
    def column(self) -> int:
        return self.start - self.source.line_at(self.start).start + 1

    @property
    def cell(self) -> int | None:
        """Return the number of the notebook cell that holds the place, counted from 1, or None in any other file."""
        starts = enumerate(self.source.cells, 1)
        return max((number for number, start in starts if 0 < start <= self.start), default=None)

    @property
    def lines(self) -> Place:
        """Return the place, widened from the start of its first line to the end of its last line."""
        return Place(self.source, self.source.line_at(self.start).start, self.source.line_at(self.end).end)

    def __str__(self) -> str:
        if self.source.text:
            return f"{self.file}:{self.line}:{self.column}"
        return f"{self.file}:{self.line}" if self.line else self.file
