"""This module holds the one list of Pythons, and narrows that list down to the Pythons that packages support."""

from __future__ import annotations

from typing import Collection, Iterable, Sequence

from unstated.model.versions import minor, overlap, parse_version

# Add a row when a Python comes out. Every list below follows from this table, and is ordered newest first.
_RELEASE_DATES = {
    "3.15": "2026-10-01",
    "3.14": "2025-10-07",
    "3.13": "2024-10-07",
    "3.12": "2023-10-02",
    "3.11": "2022-10-24",
    "3.10": "2021-10-04",
    "3.9": "2020-10-05",
    "3.8": "2019-10-14",
    "3.7": "2018-06-27",
    "3.6": "2016-12-23",
}
# The oldest Python that conda-forge and uv have for a platform, where that is later than the table's oldest.
_OLDEST_ON = {"osx-arm64": "3.8"}

# uv can't drive these, and `setup` takes one only where a project calls for it. Each has the day on which it came out.
_OLD_RELEASE_DATES = {"3.5": "2015-09-13", "2.7": "2010-07-03"}
# The platforms for which conda-forge has each of them, with a pip.
_OLD_ON = {
    "3.5": ("linux-64", "osx-64", "win-64"),
    "2.7": ("linux-64", "linux-aarch64", "linux-ppc64le", "osx-64", "win-64"),
}

OLD = tuple(_OLD_RELEASE_DATES)
INSTALLABLE = tuple(_RELEASE_DATES)  # `setup` can make a virtual environment for these
OLDEST_INSTALLABLE = INSTALLABLE[-1]
RELEASED = (*INSTALLABLE, *OLD)  # a file that `lint` reads may be meant for any of these
_NEXT = f"3.{parse_version(INSTALLABLE[0]).minor + 1}"
PYTHONS = (_NEXT, *INSTALLABLE[:-1])  # the planner looks for wheels of these


def release_date(python: str) -> str:
    """Return the day on which a Python's minor version came out, as YYYY-MM-DD, or "" if the table lacks it."""
    return {**_RELEASE_DATES, **_OLD_RELEASE_DATES}.get(minor(python), "")


def is_old(python: str | None) -> bool:
    """Return whether a version of Python is one of those that neither uv nor a current pip can drive."""
    return minor(python or "") in OLD


def old_on(platform: str) -> list[str]:
    """Return the old Pythons that conda-forge has for a platform, newest first."""
    return [python for python in OLD if platform in _OLD_ON[python]]


def installable_on(platform: str) -> list[str]:
    """Return the Pythons that conda-forge and uv have for a platform, newest first."""
    return pythons_within([f">={_OLDEST_ON.get(platform, OLDEST_INSTALLABLE)}"], INSTALLABLE)


def absence(python: str, platform: str) -> str:
    """Return the words that a Python was never made for a platform, or "" if it was."""
    oldest = _OLDEST_ON.get(platform)
    if not (oldest and python) or parse_version(minor(python)) >= parse_version(oldest):
        return ""
    return f"there is no Python {minor(python)} for {platform}, where the oldest is {oldest}"


def pythons_within(ranges: Iterable[str], known: Sequence[str] = PYTHONS) -> list[str]:
    """Return the minor versions among `known` that have a release in all of the ranges."""
    ranges = list(ranges)
    return [python for python in known if overlap(f"=={python}.*", *ranges)]


def narrow_pythons(pythons: Sequence[str], supported: Iterable[Collection[str]]) -> list[str]:
    """Return the Pythons that each package in turn supports, in their given order.

    A package that would leave no Python at all is ignored.
    """
    for each in supported:
        pythons = [python for python in pythons if python in each] or pythons
    return list(pythons)
