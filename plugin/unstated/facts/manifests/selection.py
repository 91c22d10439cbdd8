"""This module selects the part of a file that counts on one machine."""

from __future__ import annotations

from pathlib import Path

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName

from unstated.facts.index.files import marker_values
from unstated.facts.manifests.entries import Entry, Manifest


def applies(entry: Entry, platform: str, python: str) -> bool:
    """Return whether the entry is valid, and its marker, if any, holds on the given platform and Python."""
    try:
        return not entry.fault and (not entry.marker or Marker(entry.marker).evaluate(marker_values(platform, python)))
    except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
        return False


def index_arguments(manifest: Manifest) -> tuple[str, ...]:
    """Return the file's own options for where pip looks, as command-line words that work from any folder."""
    words = []
    for entry, option in manifest.index_options():
        beside: Path = entry.place.source.path.absolute().parent / option.value
        value = str(beside) if option.name == "--find-links" and beside.exists() else option.value
        words.append(f"{option.name}={value}" if value else option.name)
    return tuple(words)
