"""This module reads what [tool.uv], uv.toml and a workspace's root say of where packages come from."""

from __future__ import annotations

import os
from dataclasses import replace
from fnmatch import fnmatch
from functools import cached_property
from glob import escape, glob
from pathlib import Path
from typing import Callable, Iterable, Iterator

from unstated.facts.manifests.dependency_tables import listed, marked, option_entry
from unstated.facts.manifests.entries import DeclaredIndex, Entry, IndexStrategy, Reading
from unstated.facts.manifests.markers import is_valid, none_of, settled
from unstated.facts.manifests.origins import file_location, is_address, located, location_in, moved, strategy_in, tied
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.toml_file import Node, toml_at
from unstated.model.specs import canonical


class UvTables:
    """This class holds the uv settings of one project or script.

    A member of a workspace inherits the root's settings, and those sources that the member does not name itself.
    """

    def __init__(self, root: Node, reading: Reading, *, is_script: bool = False) -> None:
        self._root, self._reading = root, reading
        self._workspace = root if is_script else _workspace_of(root, reading)
        documents = [root] if self.is_root else [root, self._workspace]
        self._tables = [each.get("tool", "uv") for each in documents]
        own_file = toml_at(self._workspace.folder / "uv.toml", reading)
        self._settings = own_file if own_file.file.source.text and not is_script else self._tables[-1]
        self.is_used = bool(self._settings or any(self._tables)) or not self.is_root

    @property
    def is_root(self) -> bool:
        return self._workspace is self._root

    @property
    def is_dated(self) -> bool:
        return bool(self._settings.get("exclude-newer"))

    @property
    def strategy(self) -> IndexStrategy:
        return strategy_in(self._settings)

    @cached_property
    def indexes(self) -> list[DeclaredIndex]:
        """Return the indexes, the highest priority first.

        An index that is declared outside the table of uv's settings serves only the packages that name it.
        """
        found = uv_indexes(self._settings, self._address)
        if self._settings.get("no-index"):
            found = []
        others = (index for index in self._named if index.address not in [each.address for each in found])
        return [*found, *(index.as_explicit() for index in others)]

    def options(self) -> list[Entry]:
        """Return entries for the settings that mean the same as one of pip's options."""
        links = self._settings.get("find-links").one_or_more()
        found = [option_entry(node.place, "--find-links", node.text) for node in links]
        no_index = self._settings.get("no-index")
        if no_index:
            found.append(option_entry(no_index.place, "--no-index"))
        return found

    def links(self) -> list[DeclaredIndex]:
        """Return the `find-links` as flat indexes, which is how uv.lock records them."""
        nodes = self._settings.get("find-links").one_or_more()
        return [DeclaredIndex(self._address(node), node.place, is_explicit=True, is_flat=True) for node in nodes]

    def bounds(self) -> list[Entry]:
        """Return the project's constraints and overrides, both as constraints."""
        entries = [*listed(self._tables[-1].get("constraint-dependencies"))]
        entries += [replace(each, is_override=True) for each in listed(self._tables[-1].get("override-dependencies"))]
        return [replace(each, constraint=True) for entry in entries for each in self._by_source(entry, "", "")]

    def applied(self, entries: Iterable[Entry], extra: str = "", group: str = "") -> Iterator[Entry]:
        """Yield the entries with their sources and build settings. An overridden requirement loses its own range."""
        unisolated = self._settings.get("no-build-isolation-package").texts
        set_up = {*map(canonical, [*unisolated, *dict(self._settings.get("extra-build-dependencies").pairs())])}
        overridden = {canonical(entry.name) for entry in listed(self._tables[-1].get("override-dependencies"))}
        for entry in entries:
            name = canonical(entry.name)
            entry = replace(entry, has_build_settings=name in set_up or bool(self._settings.get("no-build-isolation")))
            yield from self._by_source(replace(entry, versions="") if name in overridden else entry, extra, group)

    def default_groups(self, names: list[str]) -> list[str]:
        """Return the groups that `uv sync` installs, given the `names` of all the project's groups."""
        node = self._tables[0].get("default-groups")
        if node.value == "all":
            return names
        return ["dev"] if node.value is None else [*map(canonical, node.texts)]

    @cached_property
    def members(self) -> dict[str, Node]:
        """Return the pyproject.toml of each project of the workspace, by the project's name."""
        top = self._workspace.folder
        patterns = self._workspace.get("tool", "uv", "workspace", "members").texts
        folders = (path for pattern in patterns for path in _folders(top, pattern))
        roots = [toml_at(each / "pyproject.toml", self._reading) for each in folders if _has(self._workspace, each)]
        return {canonical(each.get("project", "name").text): each for each in (self._workspace, *roots) if each}

    @cached_property
    def _named(self) -> list[DeclaredIndex]:
        return [
            _index(node, self._address)
            for table in self._tables
            for node in table.get("index").items()
            if node.get("name")
        ]

    @cached_property
    def _sources(self) -> dict[str, Node]:
        tables = [] if self._settings.get("no-sources") else self._tables[::-1]
        return {canonical(name): node for table in tables for name, node in table.get("sources").pairs()}

    def _by_source(self, entry: Entry, extra: str, group: str) -> Iterator[Entry]:
        """Yield the entry once for each of its sources, and once for the machines that no source is for."""
        covered = []
        sources = self._sources.get(canonical(entry.name))
        if sources is None:
            yield entry
            return
        for node in sources.one_or_more():
            if not is_valid(node.get("marker").text):
                raise Unreadable(node.get("marker").place, "this is not a valid marker")
            marker = settled(node.get("marker").text, [extra])
            owners = zip((node.get("extra").text, node.get("group").text), (extra, group))
            if marker is not None and all(canonical(owner) in ("", own) for owner, own in owners):
                covered.append(marker)
                yield self._from(marked(entry, marker), node)
        rest = none_of(covered) if covered else ""
        if rest is not None:
            yield marked(entry, rest)

    def _from(self, entry: Entry, source: Node) -> Entry:
        here = entry.place.source.path.parent
        editable = source.get("editable").value
        if source.get("workspace").value is True:
            member = self.members.get(canonical(entry.name))
            if not member:
                return replace(entry, refusal=f"{entry.name} is to come from the workspace, which has no such member")
            location = file_location(Path(os.path.relpath(member.folder, here)).as_posix())
            entry = replace(entry, is_virtual=member.get("tool", "uv", "package").value is False)
            return located(entry, location, is_editable=editable is not False)
        if source.get("index"):
            return tied(entry, source.get("index").text, [*self._named, *self.indexes])
        location = location_in(source)
        if not location or (source.get("git") and (source.get("path") or source.get("lfs"))):
            kind = ", ".join(key for key, _ in source.pairs())
            return replace(entry, refusal=f"{entry.name} has a kind of source that is not known here: {kind}")
        packaged = source.get("package").value
        if packaged is None and not is_address(location):
            packaged = (
                toml_at(source.folder / location / "pyproject.toml", self._reading).get("tool", "uv", "package").value
            )
        entry = replace(entry, is_virtual=packaged is False)
        return located(entry, moved(location, source.folder, here), is_editable=bool(editable))

    def _address(self, node: Node) -> str:
        """Return an index's address. A path from another folder is made absolute, so it means the same everywhere."""
        is_elsewhere = node.folder != self._root.folder and not is_address(node.text)
        return os.path.abspath(node.folder / node.text) if is_elsewhere else node.text


def uv_indexes(settings: Node, address: Callable[[Node], str]) -> list[DeclaredIndex]:
    """Return the indexes in one table of uv's settings by priority, the default one last.

    `address` turns a written address or path into the one to use.
    """
    found = [_index(node, address) for node in settings.get("index").items()]
    for key in ("extra-index-url", "index-url"):
        urls = settings.get(key).one_or_more()
        found += [DeclaredIndex(address(url), url.place, is_default=key == "index-url") for url in urls]
    defaults = [index for index in found if index.is_default]
    return [index for index in found if not index.is_default] + defaults[:1]


def _index(node: Node, address: Callable[[Node], str]) -> DeclaredIndex:
    url = node.get("url")
    if not url:
        raise Unreadable(node.get("name").place, "this index has no url")
    return DeclaredIndex(
        address(url),
        url.place,
        node.get("name").text,
        is_explicit=bool(node.get("explicit")),
        is_default=bool(node.get("default")),
        is_flat=node.get("format").text == "flat",
    )


def _workspace_of(root: Node, reading: Reading) -> Node:
    """Return the nearest project above `root` if it has `root` as a member of its workspace, and otherwise `root`."""
    own = Path(os.path.abspath(root.folder))
    above = next((folder for folder in own.parents if os.path.isfile(folder / "pyproject.toml")), None)
    if not above or not root.get("project") or root.get("tool", "uv", "workspace").value is not None:
        return root
    if "workspace" not in reading.read(above / "pyproject.toml").text:
        return root
    outer = toml_at(above / "pyproject.toml", reading)
    patterns = outer.get("tool", "uv", "workspace", "members").texts
    is_member = any(own.samefile(folder) for pattern in patterns for folder in _folders(above, pattern))
    return outer if is_member and _has(outer, own) else root


def _folders(top: Path, pattern: str) -> list[Path]:
    return [Path(found) for found in sorted(glob(os.path.join(escape(str(top)), pattern))) if os.path.isdir(found)]


def _has(workspace: Node, folder: Path) -> bool:
    """Return whether a folder is outside the workspace's `exclude` patterns."""
    path = Path(os.path.relpath(folder, workspace.folder)).as_posix()
    patterns = workspace.get("tool", "uv", "workspace", "exclude").texts
    return not any(fnmatch(path, os.path.normpath(pattern)) for pattern in patterns)
