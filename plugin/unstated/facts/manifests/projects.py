"""This module chooses the reader for each kind of file in which a project lists its requirements. Nothing is run."""

from __future__ import annotations

import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from unstated.facts.machine.host import host_platform
from unstated.facts.manifests import read_manifest
from unstated.facts.manifests.entries import ExportUvLock, Manifest, Reading
from unstated.facts.manifests.source import read_source

DOCKERFILE = r"(docker|container)file([._-](?!.*\b(py|md|txt|ya?ml|json|sh|dockerignore)$).*)?|.*[._-]dockerfile"
# Each module is imported only for a file of its kind.
_READERS = {
    r"pyproject\.toml": "pyproject.read_pyproject",
    r"pixi\.toml": "pixi.read_pixi",
    r"pipfile": "pipenv.read_pipfile",
    r"setup\.cfg": "setuptools_files.read_setup_cfg",
    r"setup\.py": "setuptools_files.read_setup_py",
    r".*\.py": "inline_script.read_script",
    r"uv\.lock": "uv_lock.read_uv_lock",
    r"poetry\.lock": "poetry_lock.read_poetry_lock",
    r"pdm\.lock": "pdm_lock.read_pdm_lock",
    r"pipfile\.lock": "pipenv.read_pipfile_lock",
    r"pylock(\..+)?\.toml": "pylock.read_pylock",
    r".*\.ipynb": "notebook.read_notebook",
    DOCKERFILE: "dockerfile.read_dockerfile",
}


def read_all(path: Path, reading: Reading) -> list[Manifest]:
    """Return each environment that a file describes, the main one first. Raise Unreadable if it can't be read."""
    reader = next((name for pattern, name in _READERS.items() if re.fullmatch(pattern, path.name, re.IGNORECASE)), None)
    if not reader:
        return [read_manifest(path, reading.read)]
    module, _, function = reader.partition(".")
    return list(getattr(import_module(f"unstated.facts.manifests.{module}"), function)(reading.read(path), reading))


def read_any(path: Path, *, export_uv_lock: ExportUvLock | None = None) -> Manifest:
    """Return what the file's own tool installs by default on this platform. Raise Unreadable if it can't be read.

    `export_uv_lock` is called only for a uv.lock. Without that function, every package of such a lock is taken.
    """
    reading = Reading(read_source, host_platform(), export_uv_lock)
    main = read_all(path, reading)[0]
    whole = replace(main, pip=[*main.pip, *main.by_default], by_default=[])
    if path.name.lower() == "pyproject.toml" or path.suffix.lower() == ".py":
        from unstated.facts.manifests.local_projects import with_local_projects

        return with_local_projects(whole, reading)
    return whole
