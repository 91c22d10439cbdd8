"""This module reads uv.lock. uv's export says which packages are installed where, and the file gives their sources."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Iterator
from urllib.parse import parse_qs, urlsplit
from urllib.request import url2pathname

from unstated.facts.manifests.dependency_tables import named_entry, under
from unstated.facts.manifests.entries import (
    UNEDITABLE,
    DeclaredIndex,
    Entry,
    ExportFailed,
    ExportUvLock,
    Manifest,
    Reading,
)
from unstated.facts.manifests.lock_checks import outdated, too_new
from unstated.facts.manifests.markers import all_of, any_of, settled
from unstated.facts.manifests.origins import (
    PUBLIC_INDEX,
    as_declared,
    file_location,
    finished,
    git_location,
    hashed,
    is_address,
    located,
)
from unstated.facts.manifests.pyproject import Pyproject
from unstated.facts.manifests.requirements import entries_of
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.toml_file import Node, TomlFile, toml_at
from unstated.model.source import Place, Source
from unstated.model.specs import canonical

_FOLDERS = ("editable", "directory", "virtual")


def read_uv_lock(source: Source, reading: Reading) -> list[Manifest]:
    """Return what `uv sync --frozen` installs. With no uv, or no project for uv to read, return every package."""
    root = TomlFile(source).root
    refusals = too_new(root.get("version"), 1)
    if refusals:
        return [Manifest(source, refusals=refusals, is_lock=True)]
    project = Pyproject(toml_at(source.path.with_name("pyproject.toml"), reading), reading, "uv")
    indexes, strategy = project.indexes()
    indexes = [*indexes, *project.uv.links()]
    every = root.get("package").items()
    rows = {_entry(row, indexes): row for row in every if not row.get("source", "virtual")}
    if reading.export_uv_lock and project.root:
        chosen = _exported(reading.export_uv_lock, source, rows)
    else:
        chosen = _unfiltered(rows, every)
    groups = _groups(every, root)
    entries = [under(entry, marker, groups.get(entry.name, "")) for entry, marker in chosen]
    manifest = Manifest(
        source,
        pip=[entry for entry in entries if entry.location != "."],
        by_default=[entry for entry in entries if entry.location == "."],
        indexes=indexes,
        index_strategy=strategy,
        refusals=outdated([*project.requirements(), *project.default_entries()], list(rows), "uv"),
        is_lock=True,
        python=root.get("requires-python").text,
    )
    return [finished(manifest)]


def _entry(row: Node, indexes: list[DeclaredIndex]) -> Entry:
    """Return the entry of one locked package. If the package has a flat index that `indexes` lacks, append it."""
    name, source = row.get("name"), row.get("source")
    folder = next((source.get(key).text for key in _FOLDERS if source.get(key)), "")
    version = "" if folder or source.get("git") else row.get("version").text
    entry = named_entry(name.text, name.place, UNEDITABLE, version and f"=={version}")
    if folder:
        return located(entry, file_location(folder), is_editable=bool(source.get("editable")))
    if source.get("git"):
        return _from_git(entry, source.get("git").text)
    files = [*row.get("wheels").items(), row.get("sdist")]
    entry = hashed(entry, (file.get("hash").text for file in files))
    if source.get("url") or source.get("path"):
        return located(
            entry, file_location((source.get("url") or source.get("path")).text, source.get("subdirectory").text)
        )
    if source and not source.get("registry"):
        kind = ", ".join(key for key, _ in source.pairs())
        return replace(entry, refusal=f"{entry.name} has a kind of source that is not known here: {kind}")
    address = as_declared(source.get("registry").text or PUBLIC_INDEX, indexes)
    is_folder = not is_address(address) and not any("/" in file.get("path").text for file in files)
    if (is_folder or address.endswith((".html", ".htm"))) and address not in [index.address for index in indexes]:
        indexes.append(DeclaredIndex(address, source.place, is_explicit=True, is_flat=True))
    return replace(entry, index=address)


def _from_git(entry: Entry, written: str) -> Entry:
    """Return the entry with the repository that the lock writes as `ADDRESS?DETAILS#COMMIT`."""
    address, _, commit = written.partition("#")
    repository, _, rest = address.partition("?")
    details = parse_qs(rest)
    entry = located(entry, git_location(repository, commit, details.get("subdirectory", [""])[0]))
    unknown = ", ".join(sorted(details.keys() - {"subdirectory", "rev", "tag", "branch"}))
    if unknown:
        return replace(entry, refusal=f"{entry.name} has a kind of source that is not known here: {unknown}")
    return entry


def _exported(export: ExportUvLock, source: Source, rows: dict[Entry, Node]) -> Iterator[tuple[Entry, str]]:
    """Yield the entry and the marker of each package of the lock that uv's export lists."""
    try:
        exported = export(source.path.parent)
    except ExportFailed as error:
        raise Unreadable(Place(source), f"uv can't export it: {error}") from None
    by_key: dict[str, list[Entry]] = {}
    for entry in rows:
        by_key.setdefault(_key(entry), []).append(entry)
    for line in entries_of(Source(source.path, exported)):
        fitting = by_key.get(_key(line), [])
        if len(fitting) > 1:  # one release, from several sources
            fitting = [entry for entry in fitting if {*entry.hashes} == {*line.hashes}] or fitting
            fitting = [entry for entry in fitting if entry.location == line.location] or fitting
        forks = [_forks(rows[entry]) if len(fitting) > 1 else "" for entry in fitting]
        if not fitting or (len(fitting) > 1 and not all(forks)):
            raise Unreadable(
                Place(source), f"uv exports `{line.name or line.text}`, whose source the lock does not tell"
            )
        yield from ((entry, all_of(line.marker, fork)) for entry, fork in zip(fitting, forks))


def _key(entry: Entry) -> str:
    """Return a key that identifies a package by what both the lock and its export say of it."""
    if entry.location and not is_address(entry.location):
        return os.path.normpath(entry.location)
    if entry.location.startswith("file:"):
        return os.path.normpath(url2pathname(urlsplit(entry.location).path))
    return canonical(entry.name) + ("" if entry.location else entry.versions)


def _unfiltered(rows: dict[Entry, Node], every: list[Node]) -> Iterator[tuple[Entry, str]]:
    """Yield each locked package with the union of the markers under which packages, extras and groups require it."""
    asked: dict[str, list[str]] = {}
    for row in every:
        tables = [node for key in ("optional-dependencies", "dev-dependencies") for _, node in row.get(key).pairs()]
        for edge in (edge for node in (row.get("dependencies"), *tables) for edge in node.items()):
            marker = edge.get("marker").text
            asked.setdefault(edge.get("name").text, []).append("" if re.search(r"\bextra\b", marker) else marker)
    return ((entry, all_of(_forks(row), any_of(asked.get(entry.name, ())) or "")) for entry, row in rows.items())


def _forks(row: Node) -> str:
    return any_of(settled(marker) for marker in row.get("resolution-markers").texts) or ""


def _groups(rows: list[Node], root: Node) -> dict[str, str]:
    """Return the group of each package that a dependency group lists and no other package requires."""
    tables = [root.get("manifest", "dependency-groups"), *(row.get("dev-dependencies") for row in rows)]
    required = {edge.get("name").text for row in rows for edge in row.get("dependencies").items()}
    pairs = [
        (edge.get("name").text, group) for table in tables for group, node in table.pairs() for edge in node.items()
    ]
    return {name: group for name, group in reversed(pairs) if name not in required}
