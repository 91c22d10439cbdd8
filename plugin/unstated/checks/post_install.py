"""This module chooses the packages whose imports are to be checked after an install."""

from __future__ import annotations

from datetime import date, timedelta
from typing import Sequence

from unstated.checks.change import Change
from unstated.checks.owners import Owners
from unstated.checks.survey import Survey
from unstated.model.specs import Spec, name_in

_SHORTEST_LOCK = 6  # packages
_HALF_A_YEAR = timedelta(days=182)


def roots_of(change: Change, owners: Owners) -> list[str]:
    """Return the packages that an install has named, and the wanted packages that depend on what it has replaced.

    A lock names every package, so there only those count that no other package requires.
    """
    named = [name for name in change.named if name in owners.packages]
    if is_a_lock(change):
        named = [
            name
            for name in named
            if not any(name in owners.always_requires(other) for other in owners.dependents[name])
        ]
    return sorted({*named, *wanted_dependents(owners, change.replaced)})


def is_a_lock(change: Change) -> bool:
    """Return whether an install looks like a lock file's: it brings in many packages, and pins every one."""
    pinned = {name_in(pin) for pin in change.pins if "==" in pin}
    return len(change.arrived) >= _SHORTEST_LOCK and pinned.issuperset(change.arrived)


def aged(roots: Sequence[str], change: Change, survey: Survey) -> list[str]:
    """Return those of the packages that are older than the Python, or than a package that they depend on.

    A package counts as older if its own release date, or that of a dependency, is unknown.
    """
    owners = survey.owners
    dates = change.dates

    def is_aged(name: str) -> bool:
        used = [name]
        for each in used:
            used += sorted(owners.requires(owners.packages[each]).difference(used))
        others = [dates.get(each, "?") for each in used[1:] if owners.has_python_files(owners.packages[each])]
        return name not in dates or max([survey.python_date or "?", *others]) > dates[name]

    return list(filter(is_aged, roots))


def outgrown(roots: Sequence[str], change: Change, survey: Survey) -> list[str]:
    """Return the aged packages whose functions are worth reading.

    That takes seconds for a large package. Such a one is taken to be well kept, unless this install has bounded it or
    has brought something that is half a year newer.
    """
    bounded = {spec.name for spec in map(Spec.parse, change.pins) if spec.versions}
    newest = max(change.dates.values(), default="")

    def is_well_kept(name: str) -> bool:
        if name in bounded or name not in change.dates or not survey.owners.by_name[name].is_large:
            return False
        return date.fromisoformat(newest[:10]) - date.fromisoformat(change.dates[name][:10]) < _HALF_A_YEAR

    return [name for name in aged(roots, change, survey) if not is_well_kept(name)]


def wanted_dependents(owners: Owners, names: Sequence[str]) -> list[str]:
    """Return the packages that are there for their own sake, among the named ones and all that depend on those."""
    found = [name for name in names if name in owners.packages]
    for name in found:
        found += sorted(owners.dependents[name].difference(found))
    return [name for name in found if owners.is_wanted(owners.packages[name])]
