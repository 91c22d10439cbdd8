"""This module reads what a line with an address or a folder would install. Nothing is cloned or built."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urldefrag, urlsplit

from unstated.facts.index.client import local_path
from unstated.facts.index.files import File
from unstated.facts.index.hosts import is_on_this_machine
from unstated.facts.index.plain_resolver import Candidate, Declared, Source
from unstated.facts.machine.sources import read_project, static_requirements
from unstated.facts.manifests.entries import Entry
from unstated.model.specs import canonical
from unstated.model.versions import NEWEST
from unstated.workflows.lint.installs.install import Install

_NOT_FETCHED = Declared(doubt="a repository or a source archive is not fetched, so its requirements are not known")
_NOT_AT_HAND = Declared(doubt="no project is at that path, so its requirements are not known")
_ONLY_A_BUILD = "only a build can tell all that it requires"


class Located(NamedTuple):
    """A located package comes from an address or a folder, and so is the only candidate of its name.

    `declared` is None if its metadata has yet to be read from its file.
    """

    candidate: Candidate
    declared: Declared | None


def locate(entry: Entry, install: Install) -> Located:
    """Return the package at a line's location. One whose name is not known is called by that location."""
    address, fragment = urldefrag(entry.location) if "#" in entry.location else (entry.location, "")
    name = install.key(entry)
    path = _path_of(address, entry, install)
    is_download = bool(re.match(r"(?i)https?://", address))
    if is_download or (path and os.path.isfile(path)):
        filename = path.name if path else unquote(urlsplit(address).path.rpartition("/")[2])
        digest = re.search(r"sha256=(\w+)", fragment)
        file = File(filename, path.as_uri() if path else address, digest[1] if digest else "")
        with suppress(ValueError):
            if file.name == (name or file.name):
                return Located(Candidate(file.name, file.version, Source.DIRECT, file), None)
    if path and any(os.path.isfile(path / each) for each in ("pyproject.toml", "setup.py", "setup.cfg")):
        project = read_project(path)
        doubt = _ONLY_A_BUILD if static_requirements(path) is None else ""
        candidate = Candidate(name or canonical(project.name) or entry.location, project.version, Source.DIRECT)
        return Located(candidate, Declared(project.requires, doubt=doubt))
    candidate = Candidate(name or entry.location, NEWEST, Source.DIRECT)
    return Located(candidate, _NOT_AT_HAND if is_on_this_machine(address) and "@" not in address else _NOT_FETCHED)


def _path_of(address: str, entry: Entry, install: Install) -> Path | None:
    """Return the file or folder on this machine that a location names, if there is one.

    pip starts a relative path at its working folder, which is taken to be that of the file, or the one above it.
    """
    if not is_on_this_machine(address) or install.manifest.image or "\0" in unquote(address):
        return None
    if address.startswith("file:"):
        address = re.sub(r"^file:(?!/)", "", address)
    if address.startswith("file:"):
        return local_path(address)
    folders = [each.source.path.absolute().parent for each in (install.manifest, entry.place)]
    if folders[0].name == "requirements":
        folders.insert(0, folders[0].parent)
    return next((Path(os.path.normpath(each / address)) for each in folders if os.path.exists(each / address)), None)
