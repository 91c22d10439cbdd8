"""This module finds where each key and value stands in a TOML text, which the TOML parser does not record."""

from __future__ import annotations

import re
from collections import Counter
from typing import Mapping, Tuple, Union

from unstated._compat import parse_toml

Keys = Tuple[Union[str, int], ...]  # the path to a value: the keys of tables, and the numbers of items in lists
Span = Tuple[int, int]  # the offsets of a start and an end

_TOKEN = re.compile(
    r'''#.*|"""(?:\\[\s\S]|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"|'{3}[\s\S]*?'{3,5}|'[^']*'|[][{}=,.\n]|[^][{}=,.\s#]+'''
)
_CLOSING = {"[": "]", "{": "}"}


def spans_in(text: str) -> dict[Keys, Span]:
    """Return the span of each value in valid TOML, by the value's path. A span starts at the value's key, if any."""
    return _Scanner(text).scan()


def nearest_span(spans: Mapping[Keys, Span], keys: Keys) -> Span:
    """Return the span of the value at `keys`, or else of the nearest table or list around it, or else (0, 0)."""
    for length in range(len(keys), 0, -1):
        if keys[:length] in spans:
            return spans[keys[:length]]
    return 0, 0


def line_of(keys: Keys, text: str) -> int:
    """Return the number of the line of valid TOML that has the value at `keys`, or the nearest table around it."""
    start, _ = nearest_span(spans_in(text), keys)
    return text.count("\n", 0, start) + 1


class _Scanner:
    """A scanner reads the tokens of one valid TOML text, and notes the span of each value."""

    def __init__(self, text: str) -> None:
        tokens = [token for token in _TOKEN.finditer(text + "\n") if not token[0].startswith("#")]
        self._tokens = tokens[::-1]  # the next token is the last, so that it can be popped
        self._spans: dict[Keys, Span] = {}
        self._array_lengths: Counter[Keys] = Counter()  # of each [[array]] of tables, so far

    def scan(self) -> dict[Keys, Span]:
        """Read all the tokens, and return the span of each value."""
        table: Keys = ()
        while self._tokens:
            if self._take("["):
                table = self._header()
            elif not self._take("\n") and not self._take("]"):
                self._pair(table)
        return self._spans

    def _header(self) -> Keys:
        """Read a table's header, from after its first bracket, and return the table's path."""
        is_array = self._take("[")
        start = self._tokens[-1].start()
        *outer, name = self._keys()
        span = start, self._tokens[-1].start()
        table: Keys = ()
        for key in outer:
            table = (*table, key)
            if table in self._array_lengths:
                table = (*table, self._array_lengths[table] - 1)
        table = (*table, name)
        self._spans.setdefault(table, span)
        if is_array:
            self._array_lengths[table] += 1
            table = (*table, self._array_lengths[table] - 1)
            self._spans[table] = span
        return table

    def _take(self, text: str) -> bool:
        """Consume the next token if it is `text`, and return whether it was."""
        is_next = self._tokens[-1][0] == text
        if is_next:
            self._tokens.pop()
        return is_next

    def _keys(self) -> list[str]:
        words = [self._tokens.pop()[0]]
        while self._take("."):
            words.append(self._tokens.pop()[0])
        return [parse_toml(f"key = {word}")["key"] if word[0] in "\"'" else word for word in words]

    def _pair(self, table: Keys) -> None:
        first = self._tokens[-1]
        keys = self._keys()
        self._take("=")
        self._spans.setdefault((*table, keys[0]), first.span())
        self._value((*table, *keys), first.start())

    def _value(self, path: Keys, start: int) -> None:
        last = self._tokens.pop()
        closing = _CLOSING.get(last[0])
        if closing:
            self._members(path, closing)
            last = self._tokens.pop()
        while self._tokens[-1][0] not in ",]}\n":  # the rest of a number or a date
            last = self._tokens.pop()
        self._spans[path] = start, last.end()

    def _members(self, path: Keys, closing: str) -> None:
        """Read the items of a list or the pairs of an inline table, up to the closing bracket."""
        number = 0
        while self._tokens[-1][0] != closing:
            if self._take(",") or self._take("\n"):
                continue
            if closing == "}":
                self._pair(path)
            else:
                self._value((*path, number), self._tokens[-1].start())
                number += 1
