"""Reads pylock.toml, as PEP 751 has it."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from itertools import groupby
from typing import Iterator
from urllib.parse import unquote

from unstated.facts.index.files import File, releases
from unstated.facts.manifests.dependency_tables import named_entry, under
from unstated.facts.manifests.entries import UNEDITABLE, DeclaredIndex, Entry, Manifest, Reading
from unstated.facts.manifests.lock_checks import too_new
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
from unstated.facts.manifests.toml_file import Node, TomlFile, toml_at
from unstated.model.pythons import PYTHONS
from unstated.model.source import Source

_PUBLIC_FILES = "https://files.pythonhosted.org/"
_ALGORITHMS = ("sha256", "sha384", "sha512")  # those that pip takes


def read_pylock(source: Source, reading: Reading) -> list[Manifest]:
    """Returns what an installer takes by default: the `default-groups`, and no extra."""
    root = TomlFile(source).root
    refusals = too_new(root.get("lock-version"), 1)
    if refusals:
        return [Manifest(source, refusals=refusals, is_lock=True)]
    project = Pyproject(toml_at(source.path.with_name("pyproject.toml"), reading), reading)
    indexes, strategy = project.indexes()
    indexes = [*indexes, *project.uv.links()]
    groups, entries = root.get("default-groups").texts, []
    for row in root.get("packages").items():
        written = row.get("marker").text
        marker = settled(written, groups=groups)
        own = [name for name in groups if settled(written) is None and settled(written, groups=[name]) is not None]
        group = "" if "default" in own else min(own, default="")
        if marker is not None:
            found = _entries(row, indexes, reading.platform)
            entries += [under(entry, all_of(marker, entry.marker), group) for entry in found]
    python = root.get("requires-python").text
    return [
        finished(Manifest(source, pip=entries, indexes=indexes, index_strategy=strategy, is_lock=True, python=python))
    ]


def _entries(row: Node, indexes: list[DeclaredIndex], platform: str) -> list[Entry]:
    """Adds to `indexes` the flat one that the package comes from, if it is not there."""
    name, vcs, directory, archive = row.get("name"), row.get("vcs"), row.get("directory"), row.get("archive")
    version = "" if vcs or directory else row.get("version").text
    entry = named_entry(name.text, name.place, UNEDITABLE, version and f"=={version}")
    if vcs:
        kind, address = (
            vcs.get("type").text,
            vcs.get("url").text or (row.folder / vcs.get("path").text).absolute().as_uri(),
        )
        if kind != "git":
            return [
                replace(
                    entry, refusal=f"{entry.name} comes from a repository of {kind}, and only git's can be installed"
                )
            ]
        return [located(entry, git_location(address, vcs.get("commit-id").text, vcs.get("subdirectory").text))]
    if directory:
        path = posixpath.join(directory.get("path").text, directory.get("subdirectory").text).rstrip("/")
        return [located(entry, file_location(path), is_editable=bool(directory.get("editable")))]
    if archive:
        return [_from_file(entry, archive)]
    files, index = [*row.get("wheels").items(), *filter(None, [row.get("sdist")])], row.get("index")
    if not files:
        return [replace(entry, refusal=f"{entry.name} has no source that is known here")]
    whole, folders = hashed(entry, map(_digest, files)), {posixpath.dirname(_where(file)) for file in files}
    folder = min(folders)
    is_local = not is_address(folder) or folder.startswith("file:")
    if version and not index and all(each.startswith(_PUBLIC_FILES) for each in folders):
        return [replace(whole, index=PUBLIC_INDEX)]
    if version and index and not is_local:
        address = as_declared(index.text, indexes)
        flat = address if address.endswith((".html", ".htm")) else ""
    elif version and is_local and len(folders) == 1 and len(files) > 1:
        address = flat = folder if is_address(folder) else file_location(folder)
    else:
        return [_from_file(entry, files[0])] if len(files) == 1 else list(_by_python(entry, files, platform))
    if flat and flat not in [each.address for each in indexes]:
        indexes.append(DeclaredIndex(flat, (index or files[0]).place, is_explicit=True, is_flat=True))
    return [replace(whole, index=address)]


def _by_python(entry: Entry, nodes: list[Node], platform: str) -> Iterator[Entry]:
    """Gives each Python the file that suits it on this platform, since no index is known to list them."""
    files = {
        File(node.get("name").text or unquote(posixpath.basename(_where(node))), _where(node)): node for node in nodes
    }
    try:
        best = [(next(iter(releases(files, platform, python)), None), python) for python in PYTHONS]
    except ValueError as error:
        yield replace(entry, fault=str(error))
        return
    for file, pairs in groupby(best, key=lambda pair: pair[0]):
        pythons = [python for _, python in pairs]
        marker = "" if len(pythons) == len(PYTHONS) else any_of(f'python_version == "{each}"' for each in pythons)
        # Where none suits, the installer is left to say so of the first.
        yield replace(_from_file(entry, files[file] if file else nodes[0]), marker=marker or "")


def _from_file(entry: Entry, file: Node) -> Entry:
    if not _where(file):
        return replace(entry, refusal=f"a file of {entry.name} has neither a url nor a path")
    return hashed(located(entry, file_location(_where(file), file.get("subdirectory").text)), [_digest(file)])


def _where(file: Node) -> str:
    return file.get("path").text or file.get("url").text


def _digest(file: Node) -> str:
    hashes = {name: node.text for name, node in file.get("hashes").pairs()}
    return next((f"{name}:{hashes[name]}" for name in (*_ALGORITHMS, *hashes) if name in hashes), "")
