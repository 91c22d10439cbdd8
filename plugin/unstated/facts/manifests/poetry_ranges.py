"""This module turns Poetry's version ranges into PEP 440's. poetry-core says what they mean."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from unstated.model.versions import NOTHING, intersect

if TYPE_CHECKING:
    from poetry.core.constraints.version import Version, VersionRangeConstraint

_MOST_EXCLUSIONS = 100


class Range(NamedTuple):
    """This record holds the PEP 440 equivalent of a Poetry range. PEP 440 has no `||`, so the result may be wider."""

    versions: str
    is_exact: bool = True


def poetry_range(written: str, *, of_python: bool = False) -> Range:
    """Return the narrowest PEP 440 range that covers a Poetry range. Raise ValueError if Poetry rejects the text."""
    from poetry.core.constraints.version import parse_constraint

    written = re.sub(r"^\s*\((.*)\)\s*$", r"\1", written)  # which Poetry 1.1 passed over
    written = re.sub(r"(?<![\w.+-])([\d.]+?)(\.[xX])+\b", r"\1.*", written)  # a wildcard of Poetry 1
    if of_python:  # a bare 3.9 is meant for each of its releases
        written = re.sub(r"(^|\|)(\s*=*\s*\d+(?:\.\d+)?)(?=\s*($|\|))", r"\1\2.*", written)
    constraint = parse_constraint(written.strip() or "*")
    if constraint.is_any() or constraint.is_empty():
        return Range("" if constraint.is_any() else NOTHING)
    if re.fullmatch(r"[=!]=\S+\.\*", str(constraint)):
        return Range(str(constraint))
    parts = constraint.flatten()
    first, last = parts[0], parts[-1]
    if first.min is not None and first.min == last.max:
        return Range(f"=={first.min}")

    def shown(version: Version) -> str:
        """Return a bound without the `.dev0` that poetry-core gives a wildcard, which would admit pre-releases."""
        return str(version) if "dev" in written else re.sub(r"\.?dev0$", "", str(version))

    low = "" if first.min is None else f">{'=' * first.include_min}{shown(first.min)}"
    high = "" if last.max is None else f"<{'=' * last.include_max}{shown(last.max)}"
    high = re.sub(r"^(<[\d.!]+?)(\.0)+$", r"\1", high)
    gaps = [_exclusions(before, after, of_python) for before, after in zip(parts, parts[1:])]
    return Range(intersect(low, high, *(clause for gap in gaps for clause in gap or ())), None not in gaps)


def _exclusions(before: VersionRangeConstraint, after: VersionRangeConstraint, of_python: bool) -> list[str] | None:
    """Return the `!=` clauses that leave out just what lies between two ranges, or None if no such list exists."""
    start, end = before.max, after.min
    assert start is not None and end is not None
    if start == end:
        return [f"!={start}"]
    if start.epoch or end.epoch or any(each.pre or each.post or each.local for each in (start, end)):
        return None
    low, high = ([*each.parts, 0, 0, 0][: max(3, start.precision, end.precision)] for each in (start, end))
    if of_python and low[0] == 2 and low[1] > 7 and high[0] == 3:  # there was no Python after 2.7 and before 3.0
        low = [3, 0, 0]
    if before.include_max or not after.include_min:
        return None
    parting = next((place for place in range(len(low)) if low[place] != high[place]), len(low))
    if any(low[parting + 1 :]) or sum(high[parting:]) - sum(low[parting:]) > _MOST_EXCLUSIONS:
        return None
    return [
        f"!={'.'.join(map(str, [*high[:place], number]))}.*"
        for place in range(parting, len(low))
        for number in range(low[place], high[place])
    ]
