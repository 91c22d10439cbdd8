"""A project's lock is read for its releases, so that we can tell what a change has moved. No address is kept."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, Collection, Iterable, Iterator, Mapping, NamedTuple, Sequence
from urllib.parse import unquote, urlsplit

from unstated._compat import parse_toml
from unstated.base.storage import digest
from unstated.facts.index.repositories import bare
from unstated.model.facts import Package
from unstated.model.specs import canonical

# uv throws a lock away that was made with other values of these.
_UV_OPTIONS = {"resolution-mode": "resolution", "prerelease-mode": "prerelease", "fork-strategy": "fork-strategy"}


class Locked(NamedTuple):
    """A lock has this release. Only pixi's has one for each platform, and conda packages."""

    name: str
    version: str
    platform: str = ""
    is_conda: bool = False


class Move(NamedTuple):
    """A change has taken a package from these versions to those. `after` is None where that is not known."""

    name: str
    before: Sequence[str]
    after: Sequence[str] | None
    platform: str = ""
    is_conda: bool = False


class Lock:
    """It reads uv.lock, poetry.lock, or one environment of pixi.lock. A damaged one is the tool's to refuse."""

    def __init__(self, text: str | None, environment: str = "default") -> None:
        self._document: Mapping[str, Any] = {}
        self._rows: dict[str, list[Mapping[str, Any]]] = {}
        self.releases: set[Locked] = set()
        if re.match(r"version: \d", text or ""):
            self.releases.update(_pixis(text or "", environment))
            return
        with suppress(ValueError):
            self._document = parse_toml(text or "")
        for row in self._document.get("package", ()):
            self._rows.setdefault(canonical(row["name"]), []).append(row)
            self.releases.add(Locked(canonical(row["name"]), row.get("version", "0")))

    @property
    def names(self) -> set[str]:
        """Returns the names of all its packages."""
        return {each.name for each in self.releases}

    def versions(self, name: str, platform: str = "", is_conda: bool = False) -> list[str]:
        """Returns the versions that it has of a package."""
        return sorted(
            each.version
            for each in self.releases
            if (each.name, each.platform, each.is_conda) == (name, platform, is_conda)
        )

    def has(self, package: Package) -> bool:
        """Tells whether it has this release, for any platform."""
        name = package.conda_name or package.name
        return any(each.name == name and each.version == package.version for each in self.releases)

    def is_from(self, name: str, index: str) -> bool:
        """Tells whether uv or Poetry has taken a package from this index."""
        sources = (row.get("source", {}) for row in self._rows.get(name, ()))
        addresses = (each.get("registry") or each.get("url") for each in sources)
        return any(each and bare(each).rstrip("/") == bare(index).rstrip("/") for each in addresses)

    def member_files(self) -> list[str]:
        """Returns the files of a uv workspace's other members, relative to its root."""
        sources = (row.get("source", {}) for name in sorted(self._members) for row in self._rows.get(name, ()))
        folders = (source.get("editable") or source.get("virtual") or source.get("directory") for source in sources)
        return [f"{folder}/pyproject.toml" for folder in folders if folder and folder != "."]

    def moves_to(self, other: Lock) -> list[Move]:
        """Returns each package whose versions differ in the other lock."""
        keys = sorted({(each.name, each.platform, each.is_conda) for each in self.releases ^ other.releases})
        return [Move(key[0], self.versions(*key), other.versions(*key), *key[1:]) for key in keys]

    def needs(self, name: str) -> set[str]:
        """Returns what a package requires, on any platform and with any extra."""
        found: set[str] = set()
        for row in self._rows.get(name, ()):
            for edges in (row.get("dependencies", ()), *row.get("optional-dependencies", {}).values()):
                found.update(canonical(edge if isinstance(edge, str) else edge["name"]) for edge in edges)
        return found

    def closure(self, names: Iterable[str]) -> set[str]:
        """Returns these packages, with all that they may bring in."""
        found = list(names)
        for name in found:
            found += self.needs(name).difference(found)
        return set(found)

    def strays_in(self, other: Lock, subjects: Collection[str]) -> list[str]:
        """Describes what else has changed in the other lock, with no chain of requirements from the subjects to it."""
        changed = {name for name in self._rows.keys() | other._rows.keys() if self._stamp(name) != other._stamp(name)}
        changed -= self._members | other._members
        edges = {name: self.needs(name) | other.needs(name) for name in {*changed, *subjects}}
        explained = list(subjects)
        for name in explained:
            explained += [n for n in changed.difference(explained) if n in edges[name] or name in edges[n]]
        strays = []
        for name in sorted(changed.difference(explained)):
            old, new = self.versions(name), other.versions(name)
            if old and new and not set(old) & set(new):
                strays.append(f"move {name} from {', '.join(old)} to {', '.join(new)}")
            elif old and new and self._sources(name).isdisjoint(other._sources(name)):
                strays.append(f"take {name} from another source")
        return strays

    def is_for_another_extra(self, name: str, version: str, extra: str) -> bool:
        """Tells whether this extra brings another release, as where `cpu` and `gpu` both list torch."""
        for row in self._rows.get(name, ()):
            extras = re.findall(r"extra == \W+([\w.-]+)", str(row.get("markers", "")))
            if row.get("version") == version and extras and canonical(extra) not in map(canonical, extras):
                return True
        rows = (row for member in self._members for row in self._rows[member])
        edges = [edge for row in rows for edge in row.get("optional-dependencies", {}).get(canonical(extra), ())]
        versions = {edge.get("version", version) for edge in edges if edge["name"] == name}
        return bool(versions) and version not in versions

    def uv_options(self) -> dict[str, str]:
        """Returns the options that uv has made it with."""
        options = self._document.get("options", {})
        dated = {} if "exclude-newer-span" in options else {"exclude-newer": "exclude-newer"}
        return {flag: options[key] for key, flag in {**_UV_OPTIONS, **dated}.items() if key in options}

    @property
    def _members(self) -> set[str]:
        """The project's own packages require everything, so they explain nothing."""
        own = {name for name, rows in self._rows.items() if "." in rows[0].get("source", {}).values()}
        return own.union(self._document.get("manifest", {}).get("members", ()))

    def _sources(self, name: str) -> set[str]:
        return {digest(row.get("source")) for row in self._rows.get(name, ())}

    def _stamp(self, name: str) -> object:
        return [row.get("version") for row in self._rows.get(name, ())], self._sources(name), self.needs(name)


def _pixis(text: str, environment: str) -> Iterator[Locked]:
    """Only the list of addresses at the top is read, since the rest of a real lock takes many seconds."""
    from packaging.utils import parse_sdist_filename, parse_wheel_filename  # the pip hook lacks these
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    with suppress(YAMLError):
        document = YAML(typ="safe").load(re.split(r"(?m)^packages:", text)[0])
        for platform, rows in document.get("environments", {}).get(environment, {}).get("packages", {}).items():
            for row in rows:
                file = unquote(urlsplit(row.get("conda") or row.get("pypi") or "").path.rpartition("/")[2])
                with suppress(ValueError):  # it is a folder, or a repository
                    if "conda" in row:
                        name, version, _ = file.rsplit("-", 2)
                        yield Locked(name, version, platform, is_conda=True)
                    else:
                        parsed = parse_wheel_filename(file) if file.endswith(".whl") else parse_sdist_filename(file)
                        yield Locked(parsed[0], str(parsed[1]), platform)
