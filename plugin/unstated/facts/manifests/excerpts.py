"""A script is put together from stretches of a file, and each of its characters keeps its place there."""

from __future__ import annotations

import json
import re
from typing import Iterable, Iterator, NamedTuple

from unstated.model.source import Place, Source


class Character(NamedTuple):
    """A character of a script stands for the stretch of a file from `start` to `end`."""

    text: str
    start: int
    end: int


class Excerpt(NamedTuple):
    """This text comes from a file, and `spans` has the stretch of the file that each character stands for."""

    source: Source
    text: str
    spans: list[tuple[int, int]]

    @classmethod
    def of(cls, source: Source, characters: Iterable[Character]) -> Excerpt:
        """Puts the characters together."""
        listed = list(characters)
        return cls(source, "".join(each.text for each in listed), [(each.start, each.end) for each in listed])

    def part(self, start: int, end: int | None = None) -> Excerpt:
        """Returns a slice of the text."""
        return Excerpt(self.source, self.text[start:end], self.spans[start:end])

    def place(self, start: int, end: int) -> Place:
        """Tells where a slice of the text, which must not be empty, stands in the file."""
        return Place(self.source, self.spans[start][0], self.spans[end - 1][1])

    def characters(self, start: int, end: int) -> Iterator[Character]:
        """Yields the characters of a slice."""
        return (Character(self.text[offset], *self.spans[offset]) for offset in range(start, end))

    def standing_for(self, text: str, start: int, end: int) -> Iterator[Character]:
        """Yields the characters of another text, which takes the place of a slice."""
        return (Character(letter, self.spans[start][0], self.spans[end - 1][1]) for letter in text)


def characters_at(source: Source, start: int, end: int) -> Iterator[Character]:
    """Yields a stretch of the file as it stands."""
    return (Character(source.text[offset], offset, offset + 1) for offset in range(start, end))


def json_characters(text: str, start: int, end: int) -> Iterator[Character]:
    """Decodes what stands between the quotes of a valid JSON string."""
    for found in re.compile(r"\\u....|\\.|.").finditer(text, start, end):
        is_escape = len(found[0]) > 1
        yield Character(json.loads(f'"{found[0]}"') if is_escape else found[0], *found.span())
