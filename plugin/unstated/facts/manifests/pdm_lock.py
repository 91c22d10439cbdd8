"""This module reads pdm.lock."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Iterator

from unstated.facts.manifests.dependency_tables import listed, named_entry, under
from unstated.facts.manifests.entries import UNEDITABLE, Entry, Manifest, Reading
from unstated.facts.manifests.lock_checks import outdated, too_new
from unstated.facts.manifests.markers import any_of
from unstated.facts.manifests.origins import file_location, finished, hashed, located, location_in
from unstated.facts.manifests.pyproject import Pyproject
from unstated.facts.manifests.toml_file import Node, TomlFile, toml_at
from unstated.model.source import Source
from unstated.model.specs import canonical


def read_pdm_lock(source: Source, reading: Reading) -> list[Manifest]:
    """Return what `pdm sync` installs, which is every group that has been locked."""
    root = TomlFile(source).root
    metadata, rows = root.get("metadata"), root.get("package").items()
    refusals = too_new(metadata.get("lock_version"), 4)
    if refusals:
        return [Manifest(source, refusals=refusals, is_lock=True)]
    project = Pyproject(toml_at(source.path.with_name("pyproject.toml"), reading), reading, "pdm")
    releases: dict[tuple[str, str], list[Node]] = {}  # a release has one more row for each set of its extras
    for row in rows:
        releases.setdefault((canonical(row.get("name").text), row.get("version").text), []).append(row)
    older = dict(metadata.get("files").pairs())
    locked = {key: project.pdm.tie(_entry(own, older.get(" ".join(key)))) for key, own in releases.items()}
    declared = [*project.requirements(), *project.default_entries()]
    if declared and not all(row.get("groups") for row in rows):
        entries = list(_walked(project, metadata, releases, locked))
    else:
        entries = [_with_own_marker(locked[key], own) for key, own in releases.items()]
    indexes, strategy = project.indexes()
    pythons = {target.get("requires_python").text for target in metadata.get("targets").items()}
    manifest = Manifest(
        source,
        pip=entries,
        by_default=project.own_packages(),
        indexes=indexes,
        index_strategy=strategy,
        refusals=outdated(declared, list(locked.values()), "pdm"),
        is_lock=True,
        python=pythons.pop() if len(pythons) == 1 else project.root.get("project", "requires-python").text,
    )
    return [finished(manifest)]


def _entry(rows: list[Node], older_files: Node | None) -> Entry:
    row = rows[0]
    name, location = row.get("name"), location_in(row)
    for prefix in ("file:///${PROJECT_ROOT}", "{root:uri}"):
        location = file_location(location.removeprefix(prefix).lstrip("/")) if location.startswith(prefix) else location
    entry = named_entry(name.text, name.place, UNEDITABLE, "" if location else f"=={row.get('version').text}")
    entry = located(entry, location, is_editable=bool(row.get("editable")))
    files = [file for each in (*(row.get("files") for row in rows), older_files) if each for file in each.items()]
    return hashed(entry, (file.get("hash").text for file in files))


def _with_own_marker(entry: Entry, rows: list[Node]) -> Entry:
    marker = any_of(row.get("marker").text for row in rows)
    groups = [group for row in rows for group in row.get("groups").texts]
    return under(entry, marker or "", "" if "default" in groups else min(groups, default=""))


def _walked(
    project: Pyproject,
    metadata: Node,
    releases: dict[tuple[str, str], list[Node]],
    locked: dict[tuple[str, str], Entry],
) -> Iterator[Entry]:
    """Yield the entries of a lock that was made without `inherit_metadata`, by following its dependencies."""
    from unstated.facts.manifests.lock_graph import Locked, needed

    groups = {*map(canonical, metadata.get("groups").texts)}
    parts = (part for part in project.parts if part.name in groups or (not groups and part.kind == "group"))
    roots = [*project.requirements(), *(entry for part in parts for entry in project.entries(part))]
    packages = [Locked(locked[key], key[1], partial(_requires, rows)) for key, rows in releases.items()]
    return (under(package.entry, marker, group) for package, marker, group in needed(roots, packages))


def _requires(rows: list[Node], extra: str) -> list[Entry]:
    own = (row for row in rows if canonical(extra) in ([*map(canonical, row.get("extras").texts)] or [""]))
    return [replace(entry, location="") for row in own for entry in listed(row.get("dependencies"))]
