"""A TOML file is edited one value at a time, and its comments, order and line ends are kept."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, Callable, Iterator, Sequence, Union

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable

from unstated._compat import parse_toml
from unstated.base.errors import UnstatedError

Keys = Sequence[Union[str, int]]
_BOM = "\ufeff"


class Uneditable(UnstatedError):
    """The file is laid out so that an edit would change more than it is meant to."""


class Document:
    """Each edit is read back, since tomlkit can put a new table among dotted keys, where it takes them over."""

    def __init__(self, text: str) -> None:
        self._start = _BOM if text.startswith(_BOM) else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._text = text.lstrip(_BOM).replace("\r\n", "\n")
        self.data = parse_toml(self._text)

    @property
    def text(self) -> str:
        """Returns the file as it would be written."""
        return self._start + self._text.replace("\n", self._newline)

    def get(self, keys: Keys, default: Any = None) -> Any:
        """Returns the plain value at these keys."""
        try:
            return _at(self.data, keys)
        except (LookupError, TypeError):
            return default

    def put(self, keys: Keys, value: object, comment: str = "") -> None:
        """Sets a value, and makes the tables above it."""
        if self.get(keys) != value:
            self._put(keys, value, _inline(value), comment)

    def append(self, keys: Keys, value: object, comment: str = "") -> None:
        """Adds an item to an array that lacks it. In an array of several lines it gets a line, with the comment."""
        items = self.get(keys, [])
        if value in items:
            return
        array = _at(tomlkit.parse(self._text), keys) if self.get(keys) is not None else tomlkit.array("[\n]")
        if isinstance(array, AoT):
            self._edit(keys, [*items, value], [lambda document: _at(document, keys).append(value)])
        else:
            self._put(keys, [*items, value], _grown(array.as_string(), _inline(value), comment))

    def delete(self, keys: Keys) -> None:
        """Takes out a key, or an array's item."""
        self._edit(keys, None, [lambda document: _at(document, keys[:-1]).__delitem__(keys[-1])])

    def _put(self, keys: Keys, value: object, source: str, comment: str = "") -> None:
        known = next(count for count in reversed(range(len(keys))) if self.get(keys[:count]) is not None)

        def under_headers(document: Any) -> None:
            for count in range(known, len(keys) - 1):
                _at(document, keys[:count])[keys[count]] = tomlkit.table(is_super_table=count < len(keys) - 2)
            table, item = _at(document, keys[:-1]), tomlkit.value(source)
            is_new_line = comment and self.get(keys) is None and not isinstance(table, InlineTable)
            table[keys[-1]] = item.comment(comment) if is_new_line else item

        def at_the_end(document: Any) -> str:
            header, line = ".".join(map(_key, keys[:-1])), f"{_key(keys[-1])} = {source}"
            return f"{self._text}\n[{header}]\n{line}{comment and f'  # {comment}'}\n"

        def in_braces(document: Any) -> None:
            nested = reduce(lambda inner, key: f"{{ {_key(key)} = {inner} }}", keys[:known:-1], _inline(value))
            _at(document, keys[:known])[keys[known]] = tomlkit.value(nested)

        self._edit(keys, value, [under_headers, at_the_end, in_braces])

    def _edit(self, keys: Keys, value: object, ways: Sequence[Callable[[Any], str | None]]) -> None:
        expected = parse_toml(self._text)
        holder: Any = expected
        for key in keys[:-1]:
            holder = holder[key] if isinstance(key, int) else holder.setdefault(key, {})
        if value is None:
            del holder[keys[-1]]
        else:
            holder[keys[-1]] = value
        for way in ways:
            with suppress(ValueError, TypeError, LookupError, TOMLKitError):
                document = tomlkit.parse(self._text)
                text = way(document) or tomlkit.dumps(document)
                if is_alike(parse_toml(text), expected):
                    self._text, self.data = text, parse_toml(text)
                    return
        wish = "take out" if value is None else "set"
        raise Uneditable(f"it is laid out in a way that we can't edit; {wish} {'.'.join(map(str, keys))} by hand")


def is_alike(one: Any, other: Any) -> bool:
    """Tells whether two documents say the same. A table with nothing in it says nothing."""
    return dict(_leaves(one, ())) == dict(_leaves(other, ()))


def _leaves(value: Any, keys: tuple[str | int, ...]) -> Iterator[tuple[Keys, str]]:
    if isinstance(value, dict) or (isinstance(value, list) and value):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, (*keys, key))
    else:
        yield keys, repr(value)


def _at(table: Any, keys: Keys) -> Any:
    return reduce(getitem, keys, table)


def _key(key: str | int) -> str:
    return tomlkit.key(str(key)).as_string()


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_inline(inner)}' for key, inner in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomlkit.item(value).as_string()


def _grown(array: str, item: str, comment: str) -> str:
    """tomlkit places the commas, and the new last line is then written out with its comment."""
    grown = tomlkit.array(array)
    grown.append(tomlkit.value(item))
    text = grown.as_string()
    if "\n" not in array:  # a comment would break the line
        return text
    indents = re.findall(r"\n([ \t]+)[^\s\]]", array) or ["    "]
    return f"{text[: text.rindex(item)].rstrip()}\n{indents[-1]}{item},{comment and f'  # {comment}'}\n]"
