"""This module holds the bisection that all searches use, over releases or over dates.

It finds the boundary between those that work and those that do not.
"""

from __future__ import annotations

import re
from typing import Callable, Iterator, Sequence

from unstated.model.versions import minor, parse_version

_MOST_PROBES = 16


def halfway(working: int, failing: int) -> int | None:
    """Return the position in the middle of two others."""
    return (working + failing) // 2


def bisect(
    working: int, failing: int, works: Callable[[int], bool], split: Callable[[int, int], int | None] = halfway
) -> int:
    """Return the working position that is nearest to the failing one, which may lie on either side.

    `split` chooses the next position to try between the two. It returns None to end the search early.
    """
    while abs(failing - working) > 1:
        position = split(working, failing)
        if position is None:
            break
        if works(position):
            working = position
        else:
            failing = position
    return working


def first_working(versions: Sequence[str], works: Callable[[str], bool], failing: int = -1) -> str:
    """Return the first version that works, given that the last one does and that the one at `failing` does not."""

    def split(working: int, failing: int) -> int:
        """Choose the start of a major or minor series where there is one, since that is where things mostly break."""
        version, previous = versions[working], versions[working - 1]
        if parse_version(version).major != parse_version(previous).major:
            return working - 1
        starts = [index for index in range(failing + 1, working) if _starts_a_series(versions, index)]
        if starts:
            return starts[len(starts) // 2]
        return working - 1 if _starts_a_series(versions, working) else (working + failing) // 2

    return versions[bisect(len(versions) - 1, failing, lambda index: works(versions[index]), split)]


def nearest_working(versions: Sequence[str], works: Callable[[str], bool]) -> str | None:
    """Return the first version that works, where it is not known that any does.

    The versions lead away from one that fails. Those that work are taken to be one unbroken run among them.
    """
    failing = [-1]
    for index in list(dict.fromkeys(_probes(versions)))[:_MOST_PROBES]:
        if works(versions[index]):
            return first_working(versions[: index + 1], works, max(each for each in failing if each < index))
        failing.append(index)
    return None


def _probes(versions: Sequence[str]) -> Iterator[int]:
    """Yield positions in ever longer strides, and then the start of each series, which the strides may have missed."""
    stride = 1
    while stride <= len(versions):
        yield stride - 1
        stride *= 2
    yield from (index for index in range(len(versions)) if _starts_a_series(versions, index))
    yield from reversed(range(len(versions)))


def _starts_a_series(versions: Sequence[str], index: int) -> bool:
    return index == 0 or minor(versions[index]) != minor(versions[index - 1])


def bound_at(working: str, installed: str, every: Sequence[str]) -> str:
    """Return the loosest range that admits `working` but no release between it and `installed`, nor `installed`.

    `every` lists all releases, oldest first.
    """
    if parse_version(working) > parse_version(installed):
        return f">={working}"
    following = next((each for each in every if parse_version(each) > parse_version(working)), installed)
    release = parse_version(following).release  # it is rounded, since the first of its series may have been yanked
    rounded = [".".join(map(str, release[:length])) for length in range(1, len(release))]
    above = (each for each in rounded if parse_version(each) > parse_version(working))
    return "<" + re.sub(r"(\.0)+$", "", next(above, parse_version(following).public))
