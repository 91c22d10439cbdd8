"""This module finds what makes a lock unfit to install: too new a format, or a source that the project has changed."""

from __future__ import annotations

import re
from typing import Iterable

from unstated.facts.manifests.entries import Entry, Refusal
from unstated.facts.manifests.origins import is_public, is_same_index
from unstated.facts.manifests.toml_file import Node
from unstated.model.specs import canonical


def too_new(version: Node, major: int) -> list[Refusal]:
    """Return a refusal if the lock's format `version` has a later major version than `major`."""
    found = re.match(r"\d{1,9}", str(version.value or 0))
    if found and int(found[0]) <= major:
        return []
    return [Refusal(version.place, f"version {version.value} of this format is newer than any known here")]


def outdated(declared: Iterable[Entry], locked: list[Entry], tool: str) -> list[Refusal]:
    """Return a refusal for each package whose source in the lock differs from the source that the project declares."""
    by_name: dict[str, list[Entry]] = {}
    for entry in locked:
        by_name.setdefault(canonical(entry.name), []).append(entry)
    found = []
    for entry in (entry for entry in declared if entry.location or (entry.index and not is_public(entry.index))):
        own = by_name.get(canonical(entry.name), [])
        is_kept = (
            bool(each.location) if entry.location else "$" in entry.index or is_same_index(each.index, entry.index)
            for each in own
        )
        if own and not entry.marker and not any(is_kept):
            what = f"{own[0].place.source.path.name} has {entry.name} from another source than this; run `{tool} lock`"
            found.append(Refusal(entry.place, what))
    return found
