"""This module edits a TOML file one value at a time, and keeps its comments, its order and its line ends."""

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
from unstated.model.specs import canonical

Keys = Sequence[Union[str, int]]
_BOM = "\ufeff"


class Uneditable(UnstatedError):
    """A TOML file is laid out so that an edit would change more than it is meant to."""


class Document:
    """A Document is a TOML file's text under edit.

    Each edit is read back and checked, since tomlkit can put a new table among dotted keys, where the table takes them
    over.
    """

    def __init__(self, text: str) -> None:
        self._start = _BOM if text.startswith(_BOM) else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._text = text.lstrip(_BOM).replace("\r\n", "\n")
        self.data = parse_toml(self._text)

    @property
    def text(self) -> str:
        """Return the file's text as it would be written."""
        return self._start + self._text.replace("\n", self._newline)

    def get(self, keys: Keys, default: Any = None) -> Any:
        """Return the plain value at these keys, or `default` if there is none."""
        try:
            return _at(self.data, keys)
        except (LookupError, TypeError):
            return default

    def entry(self, table: Keys, name: str) -> Keys | None:
        """Return the keys of a package's entry in a table, however its name is spelled there."""
        return next(((*table, key) for key in self.get(table, ()) if canonical(key) == canonical(name)), None)

    def put(self, keys: Keys, value: object, comment: str = "") -> None:
        """Set the value at these keys, and make any table above it that is missing. A new line gets the comment."""
        if self.get(keys) != value:
            self._put(keys, value, _inline(value), comment)

    def append(self, keys: Keys, value: object, comment: str = "") -> None:
        """Add an item to an array that lacks it. In an array of several lines, the item gets a line and the comment."""
        items = self.get(keys, [])
        if value in items:
            return
        array = _at(tomlkit.parse(self._text), keys) if self.get(keys) is not None else tomlkit.array("[\n]")
        if isinstance(array, AoT):
            self._edit(keys, [*items, value], [lambda document: _at(document, keys).append(value)])
        else:
            self._put(keys, [*items, value], _grown(array.as_string(), _inline(value), comment))

    def delete(self, keys: Keys) -> None:
        """Take a key out of its table, or an item out of its array."""
        self._edit(keys, None, [lambda document: _at(document, keys[:-1]).__delitem__(keys[-1])])

    def _put(self, keys: Keys, value: object, source: str, comment: str = "") -> None:
        """Set a value, given as the TOML text `source`, in the first layout that changes nothing else."""
        # This many of the keys lead to a table that exists.
        known = next(count for count in reversed(range(len(keys))) if self.get(keys[:count]) is not None)

        def under_headers(document: Any) -> None:
            for count in range(known, len(keys) - 1):
                _at(document, keys[:count])[keys[count]] = tomlkit.table(is_super_table=count < len(keys) - 2)
            table = _at(document, keys[:-1])
            item = tomlkit.value(source)
            is_new_line = comment and self.get(keys) is None and not isinstance(table, InlineTable)
            table[keys[-1]] = item.comment(comment) if is_new_line else item

        def at_the_end(document: Any) -> str:
            header = ".".join(map(_key, keys[:-1]))
            line = f"{_key(keys[-1])} = {source}"
            return f"{self._text}\n[{header}]\n{line}{comment and f'  # {comment}'}\n"

        def in_braces(document: Any) -> None:
            nested = _inline(value)
            for key in reversed(keys[known + 1 :]):
                nested = f"{{ {_key(key)} = {nested} }}"
            _at(document, keys[:known])[keys[known]] = tomlkit.value(nested)

        self._edit(keys, value, [under_headers, at_the_end, in_braces])

    def _edit(self, keys: Keys, value: object, ways: Sequence[Callable[[Any], str | None]]) -> None:
        """Apply the first of `ways` that sets just this value, or deletes it if that is None.

        Raise Uneditable if none does.
        """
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
                    self._text = text
                    self.data = parse_toml(text)
                    return
        verb = "take out" if value is None else "set"
        raise Uneditable(f"it is laid out in a way that we can't edit; {verb} {'.'.join(map(str, keys))} by hand")


def is_alike(one: Any, other: Any) -> bool:
    """Return whether two parsed documents have the same values. An empty table counts as no value."""
    return dict(_leaves(one, ())) == dict(_leaves(other, ()))


def _leaves(value: Any, keys: tuple[str | int, ...]) -> Iterator[tuple[Keys, str]]:
    """Yield the keys and the text of each plain value in a parsed document."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key))
    elif isinstance(value, list) and value:
        for number, inner in enumerate(value):
            yield from _leaves(inner, (*keys, number))
    else:
        yield keys, repr(value)


def _at(table: Any, keys: Keys) -> Any:
    return reduce(getitem, keys, table)


def _key(key: str | int) -> str:
    return tomlkit.key(str(key)).as_string()


def _inline(value: object) -> str:
    """Return a value as TOML text on one line."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_inline(inner)}' for key, inner in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomlkit.item(value).as_string()


def _grown(array: str, item: str, comment: str) -> str:
    """Return the text of an array with one more item.

    tomlkit places the commas, and the item's line is then written out with its comment.
    """
    grown = tomlkit.array(array)
    grown.append(tomlkit.value(item))
    text = grown.as_string()
    if "\n" not in array:  # a comment would break the line
        return text
    indents = re.findall(r"\n([ \t]+)[^\s\]]", array) or ["    "]
    return f"{text[: text.rindex(item)].rstrip()}\n{indents[-1]}{item},{comment and f'  # {comment}'}\n]"
