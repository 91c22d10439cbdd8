"""This module finds the triple-quoted strings of a source without parsing it, so that its lines can be searched."""

from __future__ import annotations

import re
from typing import Iterator

NEWLINE = "\x01"  # stands for a line break inside a string
_UP_TO_A_LONG_STRING = re.compile(
    r"""(?:[^'"#]+|\#.*|"(?!"")[^"\\\n]*(?:\\[\s\S][^"\\\n]*)*"|'(?!'')[^'\\\n]*(?:\\[\s\S][^'\\\n]*)*')*"""
    r'''("""[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*"""|'''
    r"""'''[^'\\]*(?:(?:\\[\s\S]|'(?!''))[^'\\]*)*'''|[\s\S]|\Z)"""
)
_FORMATTED = ("f", "F", "fr", "fR", "Fr", "FR")


def with_strings_on_one_line(source: str) -> str:
    """Return a source after a line break, with NEWLINE for each line break in a triple-quoted string."""
    return "\n" + "".join([code + string.replace("\n", NEWLINE) for code, string in _parts(source)])


def without_long_strings(source: str) -> str:
    """Return what `with_strings_on_one_line` does, with only the line breaks left in each string that holds no code."""
    kept = ["\n"]
    for code, string in _parts(source):
        if len(string) < 6 or code.endswith(_FORMATTED):
            kept += code, string.replace("\n", NEWLINE)
        else:
            kept += code, string[:3], NEWLINE * string.count("\n"), string[:3]
    return "".join(kept)


def _parts(source: str) -> Iterator[tuple[str, str]]:
    """Yield each stretch of code with the long string, or the stray quote, that ends it."""
    done = 0
    double = single = -1
    while True:
        if double < done:
            double = source.find('"""', done) % (len(source) + 1)
        if single < done:
            single = source.find("'''", done) % (len(source) + 1)
        start = min(double, single)
        if start == len(source):
            break
        line = max(done, source.rfind("\n", done, start) + 1)
        if source[line - 2 : line] == "\\\n":  # the line may begin inside a short string
            line = done
        end = source.find(source[start : start + 3], start + 3) + 3
        # Most such strings begin their line and have no escape at their end. The pattern is many times slower.
        if source[line:start].strip(" r") or end < start or source[end - 4] == "\\":
            found = _UP_TO_A_LONG_STRING.match(source, line)
            assert found
            start, end = found.span(1)
        yield source[done:start], source[start:end]
        done = end
    yield source[done:], ""
