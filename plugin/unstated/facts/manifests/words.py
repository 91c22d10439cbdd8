"""A shell removes a word's quotes and fills in its variables. This module does so too, and runs nothing."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple

from unstated.facts.manifests.excerpts import Character, Excerpt
from unstated.model.source import Place

_VARIABLE = re.compile(r"\$(?:\{(?P<braced>\w+)(?:(?P<sign>:?[-+=])(?P<other>(?:[^{}]|\$\{\w+\})*))?\}|(?P<name>\w+))")
_COMPUTED = r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|`[^`]*`|\$\{[^{}]*\}"
_ANYWHERE = rf'(?P<variable>{_VARIABLE.pattern})|(?P<computed>{_COMPUTED})|(?P<joint>\\\n)|(?P<quote>")'
_OUTSIDE_QUOTES = re.compile(rf"""{_ANYWHERE}|\$?'(?P<kept>[^']*)'|\\(?P<escaped>.)|.""", re.DOTALL)
_INSIDE_QUOTES = re.compile(rf'{_ANYWHERE}|\\(?P<escaped>[$`"\\])|.', re.DOTALL)
_LONGEST = 100_000  # a word, once its variables are filled in


class Word(NamedTuple):
    """A word is one argument as a program gets it. A variable whose value is unknown stays as it is written."""

    excerpt: Excerpt
    place: Place  # with any quotes
    is_as_written: bool = True  # with no variable filled in
    redirects: str = ""  # a sign of a range that was left outside quotes

    @property
    def text(self) -> str:
        return self.excerpt.text

    def tail(self, value: str) -> Word:
        """Return the word's end as a word of its own, such as the value in `--option=value`."""
        if value == self.text:
            return self
        return self._replace(excerpt=self.excerpt.part(len(self.text) - len(value)), is_as_written=False)


def is_computed(text: str) -> bool:
    """Return whether the text's value can be known only by running the script."""
    return bool(re.search(r"[$`{]", text))


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fill in $NAME, ${NAME}, ${NAME:-default} and ${NAME:+other} in a text, where the variables are known."""

    def value(found: re.Match[str]) -> str:
        known, sign = variables.get(found["braced"] or found["name"]), found["sign"]
        if not sign:
            return found[0] if known is None else known
        is_set = bool(known) if ":" in sign else known is not None
        if "+" in sign:
            return expand(found["other"], variables) if is_set else ""
        return (known or "") if is_set else expand(found["other"], variables)

    filled = _VARIABLE.sub(value, text) if text.count("$") < 100 else text
    return filled if len(filled) < _LONGEST else text


def words_of(written: Excerpt, variables: Mapping[str, str], *, is_assignment: bool = False) -> list[Word]:
    """Return the words that one written word becomes: several or none, if a variable stands outside quotes."""
    fields: list[list[Character]] = [[]]
    is_quoted = has_quotes = is_filled = False
    redirects = ""
    offset = 0
    room = _LONGEST  # for the values of variables
    while found := (_INSIDE_QUOTES if is_quoted else _OUTSIDE_QUOTES).match(written.text, offset):
        kind = found.lastgroup
        offset = found.end()
        has_quotes |= kind in ("quote", "kept")
        value = expand(found[0], variables) if kind == "variable" and room > 0 else found[0]
        if value != found[0]:
            is_filled = True
            room -= len(value)
            first, *others = [value] if is_quoted or is_assignment else re.split(r"\s+", value)
            fields[-1] += written.standing_for(first, *found.span())
            fields += [list(written.standing_for(other, *found.span())) for other in others]
        elif kind == "quote":
            is_quoted = not is_quoted
        elif kind != "joint":
            fields[-1] += written.characters(*found.span(kind or 0))
            if not is_quoted and found[0] in ("<", ">") and redirects != "<":
                redirects = found[0]
    place = written.place(0, len(written.text))
    kept = [field for field in fields if field]
    if has_quotes and not kept:
        kept = [[]]  # `""` is a word
    return [Word(Excerpt.of(written.source, field), place, not is_filled, redirects) for field in kept]
