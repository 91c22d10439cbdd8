"""This module reasons about ranges of versions, written as PEP 440 specifiers. The empty range admits everything."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Iterator

from unstated._compat import InvalidVersion, SpecifierSet, Version

NOTHING = "<0.dev0"
NEWEST = "99999"  # stands for the latest release, whatever it is
_CLAUSE = re.compile(r"\s*(===|==|~=|!=|<=|>=|<|>)\s*([^\s,]+)\s*")
_EXACT = re.compile(r"==\d+(\.\d+)*")
_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


@lru_cache(maxsize=None)
def parse_version(text: str) -> Version:
    """Parse a version. conda's looser versions, such as 2026d and 1.1.1w, are read by their leading numbers."""
    try:
        return Version(text)
    except InvalidVersion:
        numbers = re.match(r"\d+(\.\d+)*", text)
        return Version(numbers.group() if numbers else "0")


_specifiers = lru_cache(maxsize=None)(SpecifierSet)


@lru_cache(maxsize=None)
def contains(versions: str, version: str) -> bool:
    """Return whether the version is in the range. Pre-releases count."""
    return not versions or _specifiers(versions).contains(parse_version(version), prereleases=True)


def clauses(versions: str) -> Iterator[tuple[str, str]]:
    """Yield the operator and the version of each clause of a range, with `~=` spelled out as two clauses."""
    for operator, version in _CLAUSE.findall(versions):
        if operator == "~=":
            yield ">=", version
            yield "==", ".".join(map(str, parse_version(version).release[:-1])) + ".*"
        else:
            yield operator[:2], version


def intersect(*ranges: str) -> str:
    """Return the range that holds only the versions that all of these ranges hold. The result is not simplified."""
    return ",".join(filter(None, ranges))


def complement(versions: str) -> list[str]:
    """Return ranges that together hold the versions outside `versions`, the newer ranges first."""
    opposites = [(_OPPOSITE[operator], version) for operator, version in clauses(versions)]
    opposites.sort(key=lambda clause: clause[0].startswith("<"))
    return ["".join(clause) for clause in opposites]


def overlap(*ranges: str) -> bool:
    """Return whether some version, released or not, is in all of these ranges."""
    return newest_in(intersect(*ranges)) is not None


def within(inner: str, outer: str) -> bool:
    """Return whether every version in `inner` is also in `outer`."""
    return all(contains(outer, point) for point in _points(intersect(inner, outer)) if contains(inner, point))


@lru_cache(maxsize=None)
def newest_in(versions: str) -> str | None:
    """Return a made-up version at the top of a range, for reasoning without an index. An empty range gives None."""
    if _EXACT.fullmatch(versions):  # nearly every line of an export
        return str(parse_version(versions[2:]))
    return next((point for point in _points(versions) if contains(versions, point)), None)


def _points(versions: str) -> list[str]:
    """Return each bound of a range and that bound's near neighbours, newest first.

    No clause of the range changes its answer between two adjacent points.
    """
    points = {"0", NEWEST}
    for _, text in clauses(versions):
        version = parse_version(text.rstrip(".*"))
        release = list(version.release)
        points.update([str(version), _join([*release, 0, 0, 0, 1]), _join([*release[:-1], release[-1] + 1])])
        if text.endswith(".*"):
            points.add(_join([*release, int(NEWEST)]))
        while release and not release[-1]:
            release.pop()
        if release:
            points.add(_join([*release[:-1], release[-1] - 1, int(NEWEST)]))
    return sorted(points, key=parse_version, reverse=True)


def _join(release: list[int]) -> str:
    return ".".join(map(str, release))


def minor(version: str) -> str:
    """Return the first two parts of a version: 3.12.4 gives 3.12."""
    return ".".join(version.split(".")[:2])


def as_conda(versions: str) -> str:
    """Return a PEP 440 range in conda's syntax."""
    parts = [v if op == "==" and v.endswith(".*") else op + v for op, v in clauses(versions)]
    return ",".join(parts)


def conda_spec(name: str, versions: str, build: str = "") -> str:
    """Return a conda spec as a user would type it."""
    text = "<0a0" if versions == NOTHING else as_conda(versions)
    if build:
        return f"{name} {text or '*'} {build}"
    return f"{name} {text}" if text[:1].isdigit() else name + text


def repodata_spec(name: str, versions: str, build: str = "") -> str:
    """Return a conda spec as a record's `depends` has it, where the name needs a space after it."""
    return f"{name} {conda_spec('', versions, build).strip()}".strip()


def from_conda(versions: str) -> str:
    """Return a PEP 440 range that covers a conda range. A condition that PEP 440 can't express is dropped."""
    if "|" in versions:
        return ""
    parts = []
    for part in versions.split(","):
        found = re.fullmatch(r"(==|!=|<=|>=|<|>|~=|=)?(\d+(?:\.\d+)*(?:\.?(?:post|rc|a|b)\d+)?)(\.?\*)?", part.strip())
        if found:
            operator, version, star = found.groups()
            if operator == "=" or (star and operator in (None, "==", "!=")):
                wildcard = "" if re.search("[a-z]", version) else ".*"
                parts.append(f"{'!=' if operator == '!=' else '=='}{version}{wildcard}")
            else:
                parts.append(f"{operator or '=='}{version}")
    return ",".join(parts)
