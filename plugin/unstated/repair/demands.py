"""This module reads the version ranges that an error's message demands, in a requirement's form or in words."""

from __future__ import annotations

import re
from typing import Iterator

_NAME = r"""['"`]?(?P<name>[A-Za-z][\w.-]{0,60})['"`]?"""
_VERSION = r"""['"`]?v?(?P<version>\d+(?:\.\d+){0,3})['"`]?"""
_CLAUSE = r"""(?:[=!]= ?['"]?\d+(?:\.\d+)*(?:\.\*)?|[<>]=? ?['"]?\d+(?:\.\d+)*|~= ?['"]?\d+(?:\.\d+)+)"""
_OR_NEWER = r"(?:\+| (?:or|and) (?:newer|later|higher|greater|above|up)\b)"
_AS_A_REQUIREMENT = re.compile(rf"{_NAME}(?: version)? ?\(?(?P<range>{_CLAUSE}(?:(?:, ?| and ){_CLAUSE})*)")
_AT_LEAST = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"{_NAME}(?: version)? {_VERSION}{_OR_NEWER}",
        rf"version {_VERSION}{_OR_NEWER} of {_NAME}",
        rf"at least {_NAME}(?: version)? {_VERSION}",
        rf"at least version {_VERSION} of {_NAME}",
        rf"minimum (?:\w+ )?version of {_NAME} is {_VERSION}",
        rf"{_NAME}(?: version)? (?:to|must be) (?:version |at least )+{_VERSION}",
    )
]
_AT_MOST = re.compile(rf"{_NAME}(?: version)? {_VERSION} (?:or|and) (?:less|lower|older|earlier|below)\b", re.I)


def demanded_ranges(message: str) -> Iterator[tuple[str, str]]:
    """Yield each word of a message that has a version range beside it, with that range. The word may be anything."""
    for found in _AS_A_REQUIREMENT.finditer(message):
        yield found["name"], re.sub(r"""[ '"]""", "", found["range"].replace(" and ", ","))
    for pattern in _AT_LEAST:
        yield from ((found["name"], f">={found['version']}") for found in pattern.finditer(message))
    for found in _AT_MOST.finditer(message):
        *series, last = found["version"].split(".")
        yield found["name"], f"<{'.'.join([*series, str(int(last) + 1)])}"
