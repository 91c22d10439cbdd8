"""This module puts a script together from stretches of a file, so that each character keeps its place in the file."""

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
    """An excerpt is text taken from a file. `spans` has the stretch of the file that each character stands for."""

    source: Source
    text: str
    spans: list[tuple[int, int]]

    @classmethod
    def of(cls, source: Source, characters: Iterable[Character]) -> Excerpt:
        """Return the excerpt that is made of these characters of a file."""
        listed = list(characters)
        return cls(source, "".join(each.text for each in listed), [(each.start, each.end) for each in listed])

    def part(self, start: int, end: int | None = None) -> Excerpt:
        """Return a slice of the excerpt."""
        return Excerpt(self.source, self.text[start:end], self.spans[start:end])

    def place(self, start: int, end: int) -> Place:
        """Return where a slice of the excerpt, which must not be empty, stands in the file."""
        return Place(self.source, self.spans[start][0], self.spans[end - 1][1])

    def substituted(self, pattern: re.Pattern[str], template: str) -> Excerpt:
        """Return the excerpt with each match of a pattern replaced. The new text stands where the match stood."""
        characters: list[Character] = []
        offset = 0
        for found in pattern.finditer(self.text):
            characters += self.characters(offset, found.start())
            characters += self.standing_for(found.expand(template), *found.span())
            offset = found.end()
        return Excerpt.of(self.source, [*characters, *self.characters(offset, len(self.text))]) if offset else self

    def characters(self, start: int, end: int) -> Iterator[Character]:
        """Yield the characters of a slice of the excerpt."""
        return (Character(self.text[offset], *self.spans[offset]) for offset in range(start, end))

    def standing_for(self, text: str, start: int, end: int) -> Iterator[Character]:
        """Yield the characters of `text`, each placed at the slice of the excerpt that `text` replaces."""
        return (Character(letter, self.spans[start][0], self.spans[end - 1][1]) for letter in text)


def characters_at(source: Source, start: int, end: int) -> Iterator[Character]:
    """Yield the characters of a stretch of a file, unchanged."""
    return (Character(source.text[offset], offset, offset + 1) for offset in range(start, end))


def json_characters(text: str, start: int, end: int) -> Iterator[Character]:
    """Yield the decoded characters that stand between the quotes of a valid JSON string."""
    for found in re.compile(r"\\u....|\\.|.").finditer(text, start, end):
        is_escape = len(found[0]) > 1
        yield Character(json.loads(f'"{found[0]}"') if is_escape else found[0], *found.span())
