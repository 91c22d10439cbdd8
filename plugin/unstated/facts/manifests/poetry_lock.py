"""This module reads poetry.lock, in each of its formats."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

from unstated.facts.manifests.dependency_tables import field_of, named_entry, rows_of, under
from unstated.facts.manifests.entries import UNEDITABLE, DeclaredIndex, Entry, Manifest, Reading
from unstated.facts.manifests.lock_checks import outdated, too_new
from unstated.facts.manifests.lock_graph import Locked, needed
from unstated.facts.manifests.markers import any_of, settled
from unstated.facts.manifests.origins import (
    PUBLIC_INDEX,
    as_declared,
    file_location,
    finished,
    git_location,
    hashed,
    located,
)
from unstated.facts.manifests.poetry_tables import poetry_entry, poetry_python, python_marker
from unstated.facts.manifests.pyproject import Pyproject
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.toml_file import Node, TomlFile, toml_at
from unstated.model.source import Source
from unstated.model.specs import canonical


def read_poetry_lock(source: Source, reading: Reading) -> list[Manifest]:
    """Return what `poetry install` installs: every group that is not optional, and no extra."""
    root = TomlFile(source).root
    refusals = too_new(root.get("metadata", "lock-version"), 2)
    if refusals:
        return [Manifest(source, refusals=refusals, is_lock=True)]
    project = Pyproject(toml_at(source.path.with_name("pyproject.toml"), reading), reading, "poetry")
    indexes, strategy = project.indexes()
    rows = root.get("package").items()
    declared = [*project.requirements(), *project.default_entries()]
    older = {canonical(name): node for key in ("hashes", "files") for name, node in root.get("metadata", key).pairs()}
    locked = [_entry(row, older, indexes) for row in rows]
    if all(row.get("groups") for row in rows):
        groups = ["main", *project.default_groups()] if project.root else None
        chosen = [(entry, *_by_groups(row, groups)) for row, entry in zip(rows, locked)]
    else:
        packages = [_locked(row, entry) for row, entry in zip(rows, locked)]
        roots = declared or _unrequired(rows, packages)
        chosen = [(package.entry, marker, group) for package, marker, group in needed(roots, packages)]
    entries = [under(entry, marker, group) for entry, marker, group in chosen if marker is not None]
    named = {entry.index: row.get("source", "reference") for row, entry in zip(rows, locked) if row.get("source")}
    known = {"", *(index.address for index in indexes)}
    undeclared = [(url, name) for url, name in named.items() if url not in known]
    manifest = Manifest(
        source,
        pip=entries,
        by_default=project.own_packages(),
        indexes=[*indexes, *(DeclaredIndex(url, name.place, name.text, is_explicit=True) for url, name in undeclared)],
        index_strategy=strategy,
        refusals=outdated(declared, locked, "poetry"),
        is_lock=True,
        python=poetry_python(root.get("metadata", "python-versions"))[0],
    )
    return [finished(manifest)]


def _entry(row: Node, older_hashes: dict[str, Node], indexes: list[DeclaredIndex]) -> Entry:
    name, source = row.get("name"), row.get("source")
    kind, url, subdirectory = source.get("type").text, source.get("url").text, source.get("subdirectory").text
    versions = "" if kind in ("directory", "git") else f"=={row.get('version').text}"
    entry = named_entry(name.text, name.place, UNEDITABLE, versions)
    if kind == "git":
        commit = (source.get("resolved_reference") or source.get("reference")).text
        url = url.replace("file://None/", "file:///")  # as Poetry writes an address that has no host
        return located(entry, git_location(url, commit, subdirectory), is_editable=bool(row.get("develop")))
    if kind == "directory":
        return located(entry, file_location(url), is_editable=bool(row.get("develop")))
    files = (row.get("files") or older_hashes.get(canonical(name.text)) or row.get("files")).items()
    digests = (each.get("hash").text if isinstance(each.value, dict) else f"sha256:{each.text}" for each in files)
    entry = hashed(entry, digests)
    if kind in ("file", "url"):
        return located(entry, file_location(url, subdirectory))
    if kind not in ("", "legacy"):
        return replace(entry, refusal=f"{entry.name} has a kind of source that is not known here: {kind}")
    return replace(entry, index=as_declared(url or PUBLIC_INDEX, indexes))


def _by_groups(row: Node, groups: list[str] | None) -> tuple[str | None, str]:
    """Return a package's marker and group in a lock of format 2.1, which has one marker for each dependency group."""
    own, markers = row.get("groups").texts, row.get("markers")
    wanted = [name for name in own if groups is None or canonical(name) in groups]
    marker = any_of(
        settled((markers.get(name) if isinstance(markers.value, dict) else markers).text) for name in wanted
    )
    return marker, "" if "main" in wanted or not wanted else wanted[0]


def _locked(row: Node, entry: Entry) -> Locked:
    try:
        pythons = python_marker(row.get("python-versions").text)
    except ValueError:
        raise Unreadable(row.get("python-versions").place, "Poetry can't parse this range") from None
    return Locked(entry, row.get("version").text, partial(_requires, row), pythons)


def _requires(row: Node, extra: str) -> list[Entry]:
    """Return a locked package's requirements for one extra, including the optional ones that the extra lists."""
    lists = (node.texts for name, node in row.get("extras").pairs() if canonical(name) == canonical(extra))
    of_extra = {canonical(re.split(r"[^\w.-]", text)[0]) for texts in lists for text in texts}
    found = []
    for name, node in rows_of(row.get("dependencies")):
        if not field_of(node, "optional") or canonical(name) in of_extra:
            entry = poetry_entry(name, node)
            marker = settled(entry.marker, [extra])
            if marker is not None:
                found.append(replace(entry, marker=marker, location=""))
    return found


def _unrequired(rows: list[Node], packages: list[Locked]) -> list[Entry]:
    """Return the locked packages that no other requires, to stand in for an absent pyproject.toml."""
    required = {canonical(name) for row in rows for name, _ in row.get("dependencies").pairs()}
    tops = (package.entry for row, package in zip(rows, packages) if not row.get("optional"))
    return [replace(entry, versions="") for entry in tops if canonical(entry.name) not in required]
