"""This module hashes the inputs of an environment, so that a later run can tell whether any input has changed."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterator, Sequence

from unstated.base.console import json_without_secrets
from unstated.base.storage import digest, read_text, sha256_of
from unstated.facts.index.client import local_path
from unstated.facts.manifests.entries import Entry, Manifest
from unstated.installers.addresses import location_of
from unstated.installers.sources import Sources
from unstated.workflows.setup.project_files import ProjectFiles

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_SOURCE = ("build", "dist", "__pycache__", "node_modules")


def request_digest(project: ProjectFiles, of_subfolders: Sequence[Entry]) -> str:
    """Return a digest of what the project's files ask for, with what its packages in subfolders require.

    The digest is the same in every clone, and holds no secret.
    """
    folder = project.folder

    def of_entry(entry: Entry) -> list[object]:
        words = [entry.text, entry.name, entry.versions, *entry.extras, entry.marker, entry.location, entry.index]
        words += [f"{option.name}={option.value}" for option in entry.options]
        words += [f"{option.name}={option.value}" for option in entry.command_sources]
        words += ["--no-deps"] if entry.is_alone else []
        return [entry.constraint, *(word.replace(folder.as_uri(), ".").replace(str(folder), ".") for word in words)]

    def of_manifest(each: Manifest) -> list[object]:
        indexes = [[index.address, index.is_explicit, index.is_default] for index in each.indexes]
        entries = [*map(of_entry, (*each.conda, *each.pip))]
        return [entries, each.channels, indexes, each.python, each.variables, *of_instructions(each)]

    def of_instructions(each: Manifest) -> Iterator[object]:
        yield from ([os.path.relpath(b.folder, folder), b.mode, b.variables, b.is_optional] for b in each.builds)
        yield from (package.name for package in each.system)
        if each.named_python:
            yield each.named_python.versions

    manifests = [*map(of_manifest, (*project.manifests, *project.scripts))]
    required = [*map(of_entry, of_subfolders)]
    return digest(json_without_secrets([manifests, project.hints, *project.suite.as_inputs(), *required]))


def machine_digest(project: ProjectFiles, sources: Sources) -> str:
    """Return a digest of the project's location, the user's settings, and the packages that come from this disk."""
    constraints = [*sources.index.pip.options.constraints, *os.environ.get("UV_CONSTRAINT", "").split()]
    settings = [sources.pip_settings(), [read_text(Path(file)) for file in constraints]]
    folder = project.folder
    located = [each for each in project.manifests[0].pip if each.location and "${" not in each.location]
    local = [[*_state_of(folder, is_editable=True)]]
    for entry in located:
        path = local_path(location_of(entry, folder).usable)
        if path:
            local.append([*_state_of(path, is_editable=entry.is_editable or path == folder)])
    return digest(json_without_secrets([str(folder), settings, local]))


def _state_of(path: Path, *, is_editable: bool) -> Iterator[str]:
    """Yield values that change whenever a local package would have to be installed again.

    An editable install picks up changes to its code by itself, so only its build files count.
    """
    if is_editable or not path.is_dir():
        yield from (sha256_of(file) for file in (path, *(path / name for name in _BUILD_FILES)) if file.is_file())
        return
    for root, folders, names in os.walk(path):
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in _NOT_SOURCE and not n.endswith(".egg-info"))
        files = (Path(root, name) for name in sorted(names))
        yield from (f"{file} {file.stat().st_size} {file.stat().st_mtime_ns}" for file in files if file.is_file())
