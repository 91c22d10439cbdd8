"""This module reads an ini file, such as setup.cfg or tox.ini, and keeps the place of every line of every value."""

from __future__ import annotations

import re

from unstated.model.source import Place, Source

# The lines of each value, by its section and its key. A key is in lower case, with `_` for `-`.
Sections = dict[str, dict[str, list[Place]]]


def sections_of(source: Source) -> Sections:
    """Return the values of an ini file, without comments. A line that is neither a header nor a pair joins a value."""
    sections: Sections = {}
    section = key = ""
    depth: int | None = None
    for line in map(source.line_at, source.line_starts):
        text = "" if line.text.lstrip().startswith(("#", ";")) else re.split(r"\s#", line.text, maxsplit=1)[0].rstrip()
        start = len(text) - len(text.lstrip())
        if text and (depth is None or start <= depth):
            header = re.match(r"\[(.+)\]", text[start:])
            pair = re.match(r"([^=:]+)[=:]\s*", text[start:])
            if header:
                section = header[1]
                sections.setdefault(section, {})
                depth = None
                continue
            if pair:
                key = pair[1].strip().lower().replace("-", "_")
                sections.setdefault(section, {}).setdefault(key, [])
                depth = start
                start += pair.end()
        if text[start:]:
            place = Place(source, line.start + start, line.start + len(text))
            sections.setdefault(section, {}).setdefault(key, []).append(place)
    return sections
