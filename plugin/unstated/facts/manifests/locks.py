"""This module reads the versions in a project's lock, which show the release that an unpinned requirement gets."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.pipenv import read_pipfile_lock
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.toml_file import TomlFile
from unstated.model.source import Source
from unstated.model.specs import canonical

_BESIDE = {
    "pyproject.toml": ("uv.lock", "poetry.lock", "pdm.lock", "pixi.lock"),
    "pixi.toml": ("pixi.lock",),
    "pipfile": ("Pipfile.lock",),
}


def locked_beside(path: Path, reading: Reading) -> dict[str, list[str]]:
    """Return the versions of each package in the lock beside a project's file. An unreadable lock has none."""
    found: dict[str, list[str]] = {}
    for lock in filter(Path.is_file, map(path.with_name, _BESIDE.get(path.name.lower(), ()))):
        with suppress(Unreadable):
            for name, versions in versions_in(lock, reading).items():
                found.setdefault(name, []).extend(version for version in versions if version)
    return {name: versions for name, versions in found.items() if versions}


def versions_in(lock: Path, reading: Reading) -> dict[str, list[str]]:
    """Return the versions of each package in a lock, with "" for a package that has none. Raise Unreadable."""
    found: dict[str, list[str]] = {}
    for name, version in dict.fromkeys(_releases(reading.read(lock), reading)):
        found.setdefault(canonical(name), []).append(version)
    return found


def _releases(source: Source, reading: Reading) -> list[tuple[str, str]]:
    if source.path.name == "pixi.lock":
        pairs = re.findall(r"/([\w.-]+)-(\d[\w.]*)-[^-/\s]+\.(?:conda|tar\.bz2)\b", source.text)
        return pairs + re.findall(r"(?m)^ +name: (\S+)\s+version: '?([\w.+]+)", source.text)
    if source.path.name == "Pipfile.lock":
        entries = (entry for manifest in read_pipfile_lock(source, reading) for entry in manifest.pip)
        return [(entry.name, entry.versions[2:]) for entry in entries if entry.versions.startswith("==")]
    rows = TomlFile(source).root.get("package").items()
    return [(row.get("name").text, row.get("version").text) for row in rows]
