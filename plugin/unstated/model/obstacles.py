"""An obstacle is a known reason why a requested package can't be installed as written, or is not the one meant.

This module types metadata/obstacles.toml. `Obstacles.judge` is the only place where a request is checked against that
table. A rule describes a release that does get installed, whereas an obstacle describes a name that does not.
"""

from __future__ import annotations

from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any, Collection, Iterator, Mapping, NamedTuple

from unstated.model.findings import ERROR, WARNING, Severity
from unstated.model.specs import canonical
from unstated.model.versions import NEWEST, contains, within


class Kind(Enum):
    """This enum names the kinds of obstacle. Each kind has its own list in the table."""

    UNUSABLE = auto()
    OTHER_PLATFORM = auto()
    MISSING_CHANNEL = auto()


class Circumstances(NamedTuple):
    """The circumstances of an install decide whether an obstacle stands in its way."""

    platform: str  # a conda subdir
    pip: str = NEWEST  # pip's version
    has_own_index: bool = False  # pip is given an index or a find-links page, which may have what PyPI lacks
    channels: Collection[str] | None = None  # the names of conda's channels, where those are known


class Obstacle(NamedTuple):
    """An obstacle says why one installer can't install a package name, and what the user can do instead."""

    kind: Kind
    installer: str  # the name of an ecosystem
    name: str
    why: str
    severity: Severity = ERROR
    versions: str = ""
    unless: str = ""
    pip: str = ""
    use: str = ""
    drop: bool = False
    hint: str = ""
    error: str = ""
    source: str = ""
    systems: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()

    @property
    def remedy(self) -> str:
        """Return a sentence that says what to type or do."""
        if self.use:
            return f"Ask for {self.use} instead."
        if self.channels:
            return f"Add `-c {self.channels[0]}`."
        if self.systems:
            return "Leave it out on other systems."
        return self.hint or "Leave it out."

    def _stands(self, versions: str, circumstances: Circumstances) -> bool:
        if self.kind is Kind.OTHER_PLATFORM:
            return circumstances.platform.partition("-")[0] not in self.systems
        if self.kind is Kind.MISSING_CHANNEL:
            return circumstances.channels is not None and set(self.channels).isdisjoint(circumstances.channels)
        if not within(versions, self.versions) or (self.unless and within(versions, self.unless)):
            return False
        if self.pip:
            return contains(self.pip, circumstances.pip)
        is_only_absent = not (self.use or self.drop)
        return not (is_only_absent and self.installer == "pip" and circumstances.has_own_index)


class Obstacles:
    """This table finds the obstacles that stand in the way of a requested package."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self._by_name: dict[str, list[Obstacle]] = {}
        self._by_pattern: list[tuple[str, Obstacle]] = []
        for obstacle in _obstacles_in(table):
            if "*" in obstacle.name:
                self._by_pattern.append((canonical(obstacle.name), obstacle))
            else:
                self._by_name.setdefault(canonical(obstacle.name), []).append(obstacle)

    def about(self, name: str) -> list[Obstacle]:
        """Return every obstacle that is known for a name, under any installer and in any circumstances."""
        key = canonical(name)
        matching = [each._replace(name=name) for pattern, each in self._by_pattern if fnmatchcase(key, pattern)]
        return [*self._by_name.get(key, ()), *matching]

    def judge(self, installer: str, name: str, versions: str, circumstances: Circumstances) -> list[Obstacle]:
        """Return the known reasons why an installer can't install a package within a range of versions.

        The caller must skip any package for which the user has named a source, such as a URL or a channel.
        """
        return [
            obstacle
            for obstacle in self.about(name)
            if obstacle.installer == installer and obstacle._stands(versions, circumstances)
        ]


def _obstacles_in(table: Mapping[str, Any]) -> Iterator[Obstacle]:
    for row in table["unusable"]:
        fields = {key: value for key, value in row.items() if key not in ("name", "names", "renamed")}
        renamed = row.get("renamed", {})
        for name in row.get("names") or renamed or [row["name"]]:
            obstacle = Obstacle(Kind.UNUSABLE, name=name, **fields)
            use = renamed.get(name, obstacle.use)
            why, error = (text.replace("{name}", name).replace("{use}", use) for text in (obstacle.why, obstacle.error))
            yield obstacle._replace(use=use, why=why, error=error)
    for row in table["only_on"]:
        systems = tuple(row["systems"])
        why = f"It exists only for {' and '.join(systems)}."
        for name in row["names"]:
            yield Obstacle(Kind.OTHER_PLATFORM, row["installer"], name, why, systems=systems)
    for row in table["channels"]:
        channels = tuple(row["channels"])
        why = f"Neither conda-forge nor defaults has it, but {channels[0]} does."
        for name in row["names"]:
            yield Obstacle(Kind.MISSING_CHANNEL, "conda", name, why, WARNING, channels=channels)
