"""This module reads a project's lock for its releases, so that we can tell what a change has moved."""

from __future__ import annotations

from typing import Any, Collection, Iterable, Mapping, NamedTuple, Sequence

from unstated._compat import parse_toml
from unstated.base.storage import digest
from unstated.model.facts import Package
from unstated.model.specs import canonical


class Locked(NamedTuple):
    """A locked release is one version of a package in a lock. Only pixi's lock has platforms and conda packages."""

    name: str
    version: str
    platform: str = ""
    is_conda: bool = False


class Move(NamedTuple):
    """A move takes a package in the lock from some versions to others. `after` is None where it is not known."""

    name: str
    before: Sequence[str]
    after: Sequence[str] | None
    platform: str = ""
    is_conda: bool = False


class Lock:
    """A Lock holds the releases of a uv.lock, of a poetry.lock, or of one environment of a pixi.lock.

    Only the first two, which are TOML, also tell each package's source and requirements.
    """

    def __init__(self, releases: Iterable[Locked] = (), document: Mapping[str, Any] | None = None) -> None:
        self.releases = set(releases)
        self.document = document or {}
        self._rows: dict[str, list[Mapping[str, Any]]] = {}
        for row in self.document.get("package", ()):
            self._rows.setdefault(canonical(row["name"]), []).append(row)
            self.releases.add(Locked(canonical(row["name"]), row.get("version", "0")))

    @classmethod
    def from_toml(cls, text: str) -> Lock:
        """Return the lock that a uv.lock or a poetry.lock holds, or an empty lock if the text is damaged."""
        try:
            return cls(document=parse_toml(text))
        except ValueError:
            return cls()

    def rows(self, name: str) -> Sequence[Mapping[str, Any]]:
        """Return the `[[package]]` tables that a TOML lock has for a package."""
        return self._rows.get(name, ())

    @property
    def names(self) -> set[str]:
        """Return the names of all the locked packages."""
        return {each.name for each in self.releases}

    def versions(self, name: str, platform: str = "", is_conda: bool = False) -> list[str]:
        """Return the versions that the lock has of a package."""
        return sorted(
            each.version
            for each in self.releases
            if (each.name, each.platform, each.is_conda) == (name, platform, is_conda)
        )

    def has(self, package: Package) -> bool:
        """Return whether the lock has a package's release, for any platform."""
        name = package.conda_name or package.name
        return any(each.name == name and each.version == package.version for each in self.releases)

    def addresses(self, name: str) -> list[str]:
        """Return the addresses of the sources from which a TOML lock takes a package."""
        sources = [row.get("source", {}) for row in self.rows(name)]
        return [address for source in sources if (address := source.get("registry") or source.get("url"))]

    def moves_to(self, other: Lock) -> list[Move]:
        """Return a move for each package whose versions differ in the other lock."""
        moves = []
        changed = {(each.name, each.platform, each.is_conda) for each in self.releases ^ other.releases}
        for name, platform, is_conda in sorted(changed):
            before = self.versions(name, platform, is_conda)
            after = other.versions(name, platform, is_conda)
            moves.append(Move(name, before, after, platform, is_conda))
        return moves

    def needs(self, name: str) -> set[str]:
        """Return the names that a locked package requires, on any platform and with any extra."""
        found: set[str] = set()
        for row in self.rows(name):
            for edges in (row.get("dependencies", ()), *row.get("optional-dependencies", {}).values()):
                found.update(canonical(edge if isinstance(edge, str) else edge["name"]) for edge in edges)
        return found

    def closure(self, names: Iterable[str]) -> set[str]:
        """Return these names, with the names of all the packages that they may bring in."""
        found = list(names)
        for name in found:
            found += self.needs(name).difference(found)
        return set(found)

    def unrelated_changes_in(self, other: Lock, subjects: Collection[str]) -> list[str]:
        """Describe each change of version or source in the other lock that is unrelated to the `subjects`.

        A changed package is related if dependencies, in either direction, link it to one of the named subjects,
        directly or through other changed packages.
        """
        changed = {name for name in self._rows.keys() | other._rows.keys() if self._stamp(name) != other._stamp(name)}
        changed -= self.own_packages | other.own_packages  # these require everything, so they explain nothing
        edges = {name: self.needs(name) | other.needs(name) for name in {*changed, *subjects}}
        explained = list(subjects)
        for name in explained:
            unexplained = changed.difference(explained)
            explained += [each for each in unexplained if each in edges[name] or name in edges[each]]
        unrelated = []
        for name in sorted(changed.difference(explained)):
            old = self.versions(name)
            new = other.versions(name)
            if old and new and not set(old) & set(new):
                unrelated.append(f"move {name} from {', '.join(old)} to {', '.join(new)}")
            elif old and new and self._sources(name).isdisjoint(other._sources(name)):
                unrelated.append(f"take {name} from another source")
        return unrelated

    @property
    def own_packages(self) -> set[str]:
        """Return the names of the project's own package and of its workspace's members."""
        own = {name for name, rows in self._rows.items() if "." in rows[0].get("source", {}).values()}
        return own.union(self.document.get("manifest", {}).get("members", ()))

    def _sources(self, name: str) -> set[str]:
        """Return a digest of each source from which a package is locked."""
        return {digest(row.get("source")) for row in self.rows(name)}

    def _stamp(self, name: str) -> object:
        """Return a value that differs between two locks if a package's versions, sources or requirements do."""
        return [row.get("version") for row in self.rows(name)], self._sources(name), self.needs(name)
