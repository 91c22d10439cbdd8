"""This module reads pdm's sources, from [tool.pdm] and from pdm.toml."""

from __future__ import annotations

import re
from dataclasses import replace
from fnmatch import fnmatch
from typing import NamedTuple

from unstated.facts.manifests.dependency_tables import named_entry
from unstated.facts.manifests.entries import PIP, UNEDITABLE, DeclaredIndex, Entry, IndexStrategy, Reading
from unstated.facts.manifests.origins import PUBLIC_INDEX, ending_in_default, file_location
from unstated.facts.manifests.toml_file import Node, toml_at
from unstated.model.specs import canonical


class _Source(NamedTuple):
    declared: DeclaredIndex
    includes: list[Node]
    excludes: list[Node]


class PdmSources:
    """This class holds a pdm project's sources. Their package patterns also apply to pdm.lock, which names no index."""

    def __init__(self, root: Node, reading: Reading) -> None:
        pdm = root.get("tool", "pdm")
        configured = toml_at(root.folder / "pdm.toml", reading).get("pypi")
        stored = {name: node for name, node in configured.pairs() if isinstance(node.value, dict)}
        tables = {each.get("name").text: each for each in pdm.get("source").items()}
        tables.update({name: node for name, node in stored.items() if name not in tables})
        if not tables and configured.get("url"):
            tables = {"pypi": configured}
        stored["pypi"] = configured
        self._sources = [_source(name, node, stored.get(name, node)) for name, node in tables.items()]
        if self._sources and "pypi" not in tables:
            self._sources.insert(0, _source("pypi", configured, configured))
        self.indexes = ending_in_default([source.declared for source in self._sources])
        is_ordered = bool(pdm.get("resolution", "respect-source-order"))
        self.strategy: IndexStrategy = "unsafe-first-match" if is_ordered else "unsafe-best-match"

    def tie(self, entry: Entry) -> Entry:
        """Return the entry with the index that pdm would ask as its only source, if pdm would ask just one index."""
        if entry.location or not entry.name or not self._sources:
            return entry
        allowed = [source for source in self._sources if _matches(entry.name, source.includes)]
        allowed = allowed or [source for source in self._sources if not _matches(entry.name, source.excludes)]
        if len(allowed) == 1:
            return replace(entry, index=allowed[0].declared.address)
        searched = [source for source in self._sources if not source.declared.is_explicit]
        if allowed == searched or entry.hashes:
            return entry
        return replace(
            entry, refusal=f"{entry.name} may come from {len(allowed)} of the sources, and not from the rest"
        )

    def constraints(self) -> list[Entry]:
        """Return constraints that give an index to each package that a source's patterns name.

        They matter where such a package is only another package's dependency.
        """
        found = []
        for source in self._sources:
            patterns = source.includes if source.declared.is_explicit else [*source.includes, *source.excludes]
            for pattern in patterns:
                if re.search(r"[*?\[]", pattern.text):
                    what = f"only pdm can keep all of `{pattern.text}` to their sources; make a lock with `pdm lock`"
                    found.append(Entry(PIP, pattern.place, UNEDITABLE, "", refusal=what))
                else:
                    found.append(self.tie(named_entry(pattern.text, pattern.place, UNEDITABLE)))
        return [replace(entry, constraint=True) for entry in found]


def _source(name: str, node: Node, stored: Node) -> _Source:
    address = node.get("url").text or stored.get("url").text or PUBLIC_INDEX
    local = re.match(r"file:///\$\{PROJECT_ROOT\}/?(.*)", address)
    includes, excludes = node.get("include_packages").items(), node.get("exclude_packages").items()
    index = DeclaredIndex(
        file_location(local[1]) if local else address,
        node.get("url").place,
        name,
        is_explicit=any(pattern.text == "*" for pattern in excludes),
        is_flat=node.get("type").text == "find_links",
    )
    return _Source(index, includes, excludes)


def _matches(name: str, patterns: list[Node]) -> bool:
    return any(fnmatch(canonical(name), pattern.text) for pattern in patterns)
