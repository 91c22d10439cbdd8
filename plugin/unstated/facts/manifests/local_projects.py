"""This module reads the local projects that a project requires, for the sources that their built packages omit."""

from __future__ import annotations

import os
from dataclasses import replace

from unstated.facts.manifests.dependency_tables import marked
from unstated.facts.manifests.entries import Entry, Manifest, Reading
from unstated.facts.manifests.origins import is_address, refusals_of
from unstated.facts.manifests.pyproject import Part, Pyproject
from unstated.facts.manifests.source import check_count
from unstated.facts.manifests.toml_file import toml_at
from unstated.model.specs import canonical


def with_local_projects(manifest: Manifest, reading: Reading) -> Manifest:
    """Return the manifest, extended by those requirements of its local projects that name an index, URL or path.

    A virtual project, which is not installed itself, is replaced by all of its requirements.
    """
    entries, indexes = list(manifest.pip), list(manifest.indexes)
    top = os.path.realpath(manifest.source.path.parent)
    seen: set[tuple[str, str, str]] = set()
    for entry in entries:
        folder = _folder_of(entry)
        extras = [
            extra
            for extra in ("", *entry.extras)
            if {(folder, extra, ""), (folder, extra, entry.marker)}.isdisjoint(seen)
        ]
        if not folder or folder == top or not extras:
            continue
        seen.update((folder, extra, entry.marker) for extra in extras)
        check_count(len(seen), manifest.source)
        project = Pyproject(
            toml_at(entry.place.source.path.parent / entry.location / "pyproject.toml", reading), reading
        )
        lists = (
            project.entries(Part("extra", canonical(extra))) if extra else project.requirements() for extra in extras
        )
        own = [
            each for found in lists for each in found if entry.is_virtual or each.index or each.location or each.refusal
        ]
        entries += [replace(marked(each, entry.marker), group=entry.group) for each in own if _folder_of(each) != top]
        added = (index for index in project.indexes()[0] if index.address in {each.index for each in own})
        known = {index.address for index in indexes}
        indexes += [index.as_explicit() for index in added if index.address not in known]
    refusals = list(dict.fromkeys([*manifest.refusals, *refusals_of(entries)]))
    return replace(
        manifest, pip=[entry for entry in entries if not entry.is_virtual], indexes=indexes, refusals=refusals
    )


def _folder_of(entry: Entry) -> str:
    """Return the folder that the entry names if the folder has a pyproject.toml, and otherwise ""."""
    if not entry.location or is_address(entry.location) or entry.constraint:
        return ""
    folder = entry.place.source.path.parent / entry.location
    return os.path.realpath(folder) if os.path.isfile(folder / "pyproject.toml") else ""
