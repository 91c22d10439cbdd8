"""This module works out each locked package's marker, for the older locks that record only who requires whom."""

from __future__ import annotations

from typing import Callable, Iterable, NamedTuple

from poetry.core.version.markers import AnyMarker, BaseMarker, EmptyMarker, parse_marker

from unstated.facts.manifests.entries import Entry
from unstated.facts.manifests.markers import is_valid
from unstated.facts.manifests.origins import is_same_index
from unstated.facts.manifests.source import Unreadable
from unstated.model.specs import canonical
from unstated.model.versions import contains, parse_version


class Locked(NamedTuple):
    """This class is one release in a lock, with its entry and its requirements."""

    entry: Entry
    version: str
    requires: Callable[[str], list[Entry]]  # with an extra, or with the empty one
    pythons: str = ""  # the marker of those that it supports


def needed(roots: Iterable[Entry], packages: list[Locked]) -> list[tuple[Locked, str, str]]:
    """Return the locked releases that the `roots` require, directly or not, each with its marker and dependency group.

    The group is that of the first root that leads to the release.
    """
    by_name: dict[str, list[Locked]] = {}
    for package in sorted(packages, key=lambda each: parse_version(each.version), reverse=True):
        by_name.setdefault(canonical(package.entry.name), []).append(package)
    asked: dict[str, dict[Entry, BaseMarker]] = {}  # by name: each requirement, and where it is in force
    chosen: dict[Locked, BaseMarker] = {}
    groups: dict[str, set[str]] = {}
    requirements: dict[tuple[Locked, str], list[Entry]] = {}
    waiting: dict[str, None] = {}

    def ask(entry: Entry, where: BaseMarker, own_groups: set[str]) -> None:
        name = canonical(entry.name)
        where = where.intersect(_parsed(entry.marker, entry))
        earlier = asked.setdefault(name, {}).get(entry, EmptyMarker())
        if name in by_name and (where != earlier or not own_groups <= groups.get(name, set())):
            asked[name][entry] = where
            groups[name] = groups.get(name, set()) | own_groups
            waiting[name] = None

    for root in roots:
        ask(root, AnyMarker(), {root.group})
    # In a cycle a marker may be spelled anew for ever. Its meaning is settled long before the turns are used up.
    for _ in range(50 * len(packages)):
        if not waiting:
            break
        name = next(iter(waiting))
        del waiting[name]
        for package, where in _shares(by_name[name], asked[name]):
            chosen[package] = where
            for extra in dict.fromkeys(["", *(extra for entry in asked[name] for extra in entry.extras)]):
                wanting = _union(marker for entry, marker in asked[name].items() if extra in entry.extras)
                if (package, extra) not in requirements:
                    requirements[package, extra] = package.requires(extra)
                for entry in requirements[package, extra]:
                    ask(entry, where.intersect(wanting) if extra else where, groups[name])
    found = (package for package in packages if package in chosen and not chosen[package].is_empty())
    return [(package, str(chosen[package]), min(groups[canonical(package.entry.name)])) for package in found]


def _shares(releases: list[Locked], asked: dict[Entry, BaseMarker]) -> Iterable[tuple[Locked, BaseMarker]]:
    """Yield each locked release of a package, with a marker that selects the machines that install that release.

    A machine installs the newest release that satisfies all the requirements that apply on that machine.
    """
    left = _union(asked.values())
    if len(releases) == 1:
        yield releases[0], left
        return
    for release in releases:
        against = _union(where for entry, where in asked.items() if not _admits(entry, release))
        naming = [
            where for entry, where in asked.items() if (entry.index or entry.location) and _admits(entry, release)
        ]
        share = left.intersect(against.invert()).intersect(_parsed(release.pythons, release.entry))
        share = share.intersect(_union(naming)) if naming else share
        left = left.intersect(share.invert())
        yield release, share


def _admits(entry: Entry, release: Locked) -> bool:
    if entry.location:
        return entry.location.partition("@")[0] == release.entry.location.partition("@")[0]
    is_elsewhere = bool(entry.index) and not is_same_index(entry.index, release.entry.index)
    return contains(entry.versions, release.version) and not is_elsewhere


def _union(markers: Iterable[BaseMarker]) -> BaseMarker:
    found: BaseMarker = EmptyMarker()
    for marker in markers:
        found = found.union(marker)
    return found


def _parsed(marker: str, entry: Entry) -> BaseMarker:
    if entry.fault or not is_valid(marker):
        raise Unreadable(entry.place, entry.fault or f"`{marker}` is not a valid marker")
    try:
        return parse_marker(marker)
    except ValueError as error:
        raise Unreadable(entry.place, f"`{marker}` is not a marker that Poetry can read: {error}") from None
