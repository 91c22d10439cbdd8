"""This module reads a TOML file into nodes, each of which knows its place in the file."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Protocol

from unstated._compat import parse_toml
from unstated.base.toml_positions import Keys, Span, nearest_span, spans_in
from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.model.source import Place, Source

_KINDS: dict[type, str] = {dict: "a table", list: "a list", str: "text"}


class Document(Protocol):
    """A document is a parsed file that knows the spans of its values."""

    source: Source

    @property
    def spans(self) -> dict[Keys, Span]: ...


class Node(NamedTuple):
    """A node is a value in a document, or its absence. Using it as the wrong kind of value raises Unreadable."""

    file: Document
    path: Keys
    value: Any

    def __bool__(self) -> bool:
        return bool(self.value)

    def get(self, *keys: str) -> Node:
        """Return the node under these keys, which is an absent node if there is no such value."""
        node = self
        for key in keys:
            node = Node(self.file, (*node.path, key), node._as(dict).get(key))
        return node

    def pairs(self) -> Iterator[tuple[str, Node]]:
        """Yield each key of a table with its node."""
        return ((key, self.get(key)) for key in self._as(dict))

    def items(self) -> list[Node]:
        """Return the nodes of a list."""
        return [Node(self.file, (*self.path, number), item) for number, item in enumerate(self._as(list))]

    def one_or_more(self) -> list[Node]:
        """Return the nodes of a list, or the node alone if it is a single value."""
        return self.items() if isinstance(self.value, (list, type(None))) else [self]

    @property
    def text(self) -> str:
        return str(self._as(str))

    @property
    def folder(self) -> Path:
        """Return the folder of the node's file, which the file's relative paths start from."""
        return self.file.source.path.parent

    @property
    def texts(self) -> list[str]:
        return [item.text for item in self.items()]

    @property
    def place(self) -> Place:
        """Return the node's place, from its key to the end of its value. An absent node has its table's place."""
        return Place(self.file.source, *nearest_span(self.file.spans, self.path))

    def _as(self, kind: type) -> Any:
        if self.value is not None and not isinstance(self.value, kind):
            name = ".".join(key for key in self.path if isinstance(key, str))
            what = f"each item of {name}" if isinstance(self.path[-1], int) else name
            raise Unreadable(self.place, f"{what} must be {_KINDS[kind]}")
        return self.value or kind()


class TomlFile:
    """A TOML file is parsed by the library. Positions are looked for only later, in text that is known to be valid."""

    def __init__(self, source: Source, text: str | None = None) -> None:
        """Parse the source. Where only a part of it is TOML, parse `text`, which has that part at the same offsets."""
        self.source, self._text = source, source.text if text is None else text
        self.root = Node(self, (), read_toml(source, self._text))

    @cached_property
    def spans(self) -> dict[Keys, Span]:
        """Return the offsets of each value in the source, by the value's path."""
        return spans_in(self._text)

    @cached_property
    def places(self) -> dict[Keys, Place]:
        """Return the place of each value in the source, by the value's path."""
        return {keys: Place(self.source, *span) for keys, span in self.spans.items()}


def toml_at(path: Path, reading: Reading | None = None) -> Node:
    """Return the top table of a TOML file, which is empty if the file is absent. Raise Unreadable if it is invalid."""
    read = reading.read if reading else read_source
    return TomlFile(read(path) if os.path.isfile(path) else Place.at(path).source).root


def read_toml(source: Source, text: str) -> dict[str, Any]:
    """Parse a TOML text that has the offsets of `source`. Raise Unreadable, with the place, if it is invalid."""
    try:
        return dict(parse_toml(text))
    except RecursionError:
        raise Unreadable(Place(source), "the TOML is nested too deeply") from None
    except ValueError as error:
        cause, _, where = str(error).partition(" (at ")
        numbers = [*map(int, re.findall(r"\d+", where))]
        offset = source.line_starts[numbers[0] - 1] + numbers[1] - 1 if numbers else len(source.text.rstrip())
        raise Unreadable(Place(source, offset, offset), f"not valid TOML: {cause}") from None
