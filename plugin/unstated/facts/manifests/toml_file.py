"""A TOML file, with the place of every key and value."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Protocol, Union

from unstated._compat import parse_toml
from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.source import Unreadable
from unstated.model.source import Place, Source

Keys = tuple[Union[str, int], ...]
_TOKEN = re.compile(
    r'''#.*|"""(?:\\[\s\S]|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"|'{3}[\s\S]*?'{3,5}|'[^']*'|[][{}=,.\n]|[^][{}=,.\s#]+'''
)
_KINDS: dict[type, str] = {dict: "a table", list: "a list", str: "text"}


class Document(Protocol):
    """A parsed file knows the place of its keys."""

    source: Source

    @property
    def places(self) -> dict[Keys, Place]: ...


class Node(NamedTuple):
    """A value, or the absence of one. What is asked of the wrong kind of value raises Unreadable."""

    file: Document
    path: Keys
    value: Any

    def __bool__(self) -> bool:
        return bool(self.value)

    def get(self, *keys: str) -> Node:
        node = self
        for key in keys:
            node = Node(self.file, (*node.path, key), node._as(dict).get(key))
        return node

    def pairs(self) -> Iterator[tuple[str, Node]]:
        return ((key, self.get(key)) for key in self._as(dict))

    def items(self) -> list[Node]:
        return [Node(self.file, (*self.path, number), item) for number, item in enumerate(self._as(list))]

    def one_or_more(self) -> list[Node]:
        return self.items() if isinstance(self.value, (list, type(None))) else [self]

    @property
    def text(self) -> str:
        return str(self._as(str))

    @property
    def folder(self) -> Path:
        """Gives the folder that its file's paths start from."""
        return self.file.source.path.parent

    @property
    def texts(self) -> list[str]:
        return [item.text for item in self.items()]

    @property
    def place(self) -> Place:
        """From its key, if it has one, to the end of its value."""
        known = (self.path[:length] for length in range(len(self.path), 0, -1))
        return next(filter(None, map(self.file.places.get, known)), Place(self.file.source))

    def _as(self, kind: type) -> Any:
        if self.value is not None and not isinstance(self.value, kind):
            name = ".".join(key for key in self.path if isinstance(key, str))
            what = f"each item of {name}" if isinstance(self.path[-1], int) else name
            raise Unreadable(self.place, f"{what} must be {_KINDS[kind]}")
        return self.value or kind()


class TomlFile:
    """The library says what the values are. Only then are their places looked for, so the text is known to be valid."""

    def __init__(self, source: Source, text: str | None = None) -> None:
        """`text` stands for the source's own, at the same offsets, where only a part of that is TOML."""
        self.source, self._text = source, source.text if text is None else text
        self.root = Node(self, (), read_toml(source, self._text))

    @cached_property
    def places(self) -> dict[Keys, Place]:
        return _Scanner(self.source, self._text).places


class _Scanner:
    """Finds the place of each key and value in valid TOML."""

    def __init__(self, source: Source, text: str) -> None:
        self.source = source
        self.places: dict[Keys, Place] = {}
        self._tokens = [token for token in _TOKEN.finditer(text + "\n") if token[0][0] != "#"][::-1]
        table: Keys = ()
        arrays: Counter[Keys] = Counter()
        while self._tokens:
            if self._take("["):
                is_array, first = self._take("["), self._tokens[-1]
                keys, table = self._keys(), ()
                for key in keys[:-1]:
                    table = (*table, key, arrays[(*table, key)] - 1) if (*table, key) in arrays else (*table, key)
                table = (*table, keys[-1])
                self.places.setdefault(table, Place(source, first.start(), self._tokens[-1].start()))
                if is_array:
                    arrays[table] += 1
                    table = (*table, arrays[table] - 1)
            elif not self._take("\n") and not self._take("]"):
                self._pair(table)

    def _take(self, text: str) -> bool:
        return self._tokens[-1][0] == text and bool(self._tokens.pop())

    def _keys(self) -> list[str]:
        words = [self._tokens.pop()[0]]
        while self._take("."):
            words.append(self._tokens.pop()[0])
        return [parse_toml(f"key = {word}")["key"] if word[0] in "\"'" else word for word in words]

    def _pair(self, table: Keys) -> None:
        first, keys = self._tokens[-1], self._keys()
        self._take("=")
        self.places.setdefault((*table, keys[0]), Place(self.source, *first.span()))
        self._value((*table, *keys), first.start())

    def _value(self, path: Keys, start: int) -> None:
        last, number = self._tokens.pop(), 0
        closing = {"[": "]", "{": "}"}.get(last[0])
        while closing and self._tokens[-1][0] != closing:
            if self._take(",") or self._take("\n"):
                continue
            if closing == "}":
                self._pair(path)
            else:
                self._value((*path, number), self._tokens[-1].start())
                number += 1
        last = self._tokens.pop() if closing else last
        while self._tokens[-1][0] not in ",]}\n":  # the rest of a number or a date
            last = self._tokens.pop()
        self.places[path] = Place(self.source, start, last.end())


def toml_at(path: Path, reading: Reading) -> Node:
    """Reads a file that need not be there, and is then empty. Raises Unreadable."""
    return TomlFile(reading.read(path) if path.is_file() else Place.at(path).source).root


def read_toml(source: Source, text: str) -> dict[str, Any]:
    """Parses the text, which is that of the source. Raises Unreadable."""
    try:
        return dict(parse_toml(text))
    except RecursionError:
        raise Unreadable(Place(source), "the TOML is nested too deeply") from None
    except ValueError as error:
        cause, _, where = str(error).partition(" (at ")
        numbers = [*map(int, re.findall(r"\d+", where))]
        offset = source.line_starts[numbers[0] - 1] + numbers[1] - 1 if numbers else len(source.text.rstrip())
        raise Unreadable(Place(source, offset, offset), f"not valid TOML: {cause}") from None
