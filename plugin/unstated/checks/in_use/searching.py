"""This module finds statements in a module's text, without parsing the text."""

from __future__ import annotations

import re
from typing import Iterator

_IMPORTS = (re.compile(r"from +(\w+)"), re.compile(r"import +(\w+)"))


def at_line_starts(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yield the matches of a pattern that have only blanks before them on their lines.

    This is many times faster than `^` in the pattern, as long as the pattern begins with a plain word.
    """
    for found in pattern.finditer(text):
        start = found.start()
        if not text[start - 1 : start].strip() and not text[text.rfind("\n", 0, start) + 1 : start].strip(" \t"):
            yield found


def tops_imported_in(text: str) -> set[str]:
    """Return the top-level modules that a text's `from` and `import` lines name."""
    return {found[1] for pattern in _IMPORTS for found in at_line_starts(pattern, text)}
