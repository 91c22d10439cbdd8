"""This module combines PEP 508 environment markers as text. The empty marker always holds."""

from __future__ import annotations

import re
from typing import Collection, Iterable

from packaging.markers import InvalidMarker, Marker

from unstated.model.specs import canonical

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[()]|[<>=!~]+|not\s+in\b|[\w.]+|\S)""")


def all_of(*markers: str) -> str:
    """Return the marker that holds where all of the given markers do."""
    parts = list(dict.fromkeys(filter(None, markers)))
    return parts[0] if len(parts) == 1 else " and ".join(f"({part})" for part in parts)


def any_of(markers: Iterable[str | None]) -> str | None:
    """Return the marker that holds where any of the given markers does. None stands for a marker that never holds."""
    parts = [marker for marker in dict.fromkeys(markers) if marker is not None]
    if len(parts) < 2 or "" in parts:
        return min(parts, default=None)
    return " or ".join(f"({part})" for part in parts)


def none_of(markers: Iterable[str]) -> str | None:
    """Return the marker that holds where none of the given markers does, or None if there is no such machine."""
    from poetry.core.version.markers import parse_marker

    joined = any_of(markers)
    if not joined:
        return "" if joined is None else None
    rest = parse_marker(joined).invert()
    return None if rest.is_empty() else str(rest)


def is_valid(marker: str) -> bool:
    """Return whether an installer can parse the marker."""
    try:
        return not marker or bool(Marker(marker))
    except (InvalidMarker, RecursionError):
        return False


def settled(marker: str, extras: Collection[str] = (), groups: Collection[str] = ()) -> str | None:
    """Evaluate a marker's conditions on extras and groups. Return the remaining marker, or None if it is always false.

    An invalid marker is returned unchanged, so that the error is reported on the entry that has the marker.
    """
    if not re.search(r"\b(extras?|dependency_groups)\b", marker):
        return marker
    chosen = {"extra": extras, "extras": extras, "dependency_groups": groups}
    tokens = _TOKEN.findall(marker)[::-1]

    def series(word: str) -> list[str | None]:
        parts = [conjunction() if word == "or" else comparison()]
        while tokens and tokens[-1] == word:
            tokens.pop()
            parts.append(conjunction() if word == "or" else comparison())
        return parts

    def conjunction() -> str | None:
        parts = series("and")
        return None if None in parts else all_of(*filter(None, parts))

    def comparison() -> str | None:
        if tokens[-1] == "(":
            tokens.pop()
            inner = any_of(series("or"))
            tokens.pop()
            return inner
        left, operator, right = tokens.pop(), tokens.pop(), tokens.pop()
        variable, value = (left, right) if left in chosen else (right, left)
        if variable not in chosen:
            return f"{left} {operator} {right}"
        is_chosen = canonical(value[1:-1]) in map(canonical, chosen[variable])
        return "" if is_chosen == (operator in ("==", "in")) else None

    try:
        rest = any_of(series("or"))
    except (IndexError, RecursionError):
        return marker
    return marker if tokens else rest
