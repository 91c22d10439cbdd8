"""This module reads pylock.toml, as PEP 751 defines it."""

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
    """Return what an installer takes from the lock by default: the `default-groups`, and no extra."""
    root = TomlFile(source).root
    refusals = too_new(root.get("lock-version"), 1)
    if refusals:
        return [Manifest(source, refusals=refusals, is_lock=True)]
    project = Pyproject(toml_at(source.path.with_name("pyproject.toml"), reading), reading)
    indexes, strategy = project.indexes()
    indexes = [*indexes, *project.uv.links()]
    groups = root.get("default-groups").texts
    entries = []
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
    """Return the entries of one locked package. If the package has a flat index that `indexes` lacks, append it."""
    name = row.get("name")
    vcs = row.get("vcs")
    directory = row.get("directory")
    version = "" if vcs or directory else row.get("version").text
    entry = named_entry(name.text, name.place, UNEDITABLE, version and f"=={version}")
    if vcs:
        return [_from_repository(entry, vcs)]
    if directory:
        path = posixpath.join(directory.get("path").text, directory.get("subdirectory").text).rstrip("/")
        return [located(entry, file_location(path), is_editable=bool(directory.get("editable")))]
    if row.get("archive"):
        return [_from_file(entry, row.get("archive"))]
    files = [*row.get("wheels").items(), *filter(None, [row.get("sdist")])]
    if not files:
        return [replace(entry, refusal=f"{entry.name} has no source that is known here")]
    address = _index_of(files, row.get("index"), indexes) if version else ""
    if address:
        return [replace(hashed(entry, map(_digest, files)), index=address)]
    return [_from_file(entry, files[0])] if len(files) == 1 else list(_by_python(entry, files, platform))


def _from_repository(entry: Entry, vcs: Node) -> Entry:
    kind = vcs.get("type").text
    if kind != "git":
        return replace(
            entry, refusal=f"{entry.name} comes from a repository of {kind}, and only git's can be installed"
        )
    address = vcs.get("url").text or (vcs.folder / vcs.get("path").text).absolute().as_uri()
    return located(entry, git_location(address, vcs.get("commit-id").text, vcs.get("subdirectory").text))


def _index_of(files: list[Node], index: Node, indexes: list[DeclaredIndex]) -> str:
    """Return the address of the index that lists a package's files, or "". Add a new flat index to `indexes`."""
    folders = {posixpath.dirname(_where(file)) for file in files}
    folder = min(folders)
    is_local = not is_address(folder) or folder.startswith("file:")
    if not index and all(each.startswith(_PUBLIC_FILES) for each in folders):
        return PUBLIC_INDEX
    if index and not is_local:
        address = as_declared(index.text, indexes)
        is_flat = address.endswith((".html", ".htm"))
    elif is_local and len(folders) == 1 and len(files) > 1:
        address = folder if is_address(folder) else file_location(folder)
        is_flat = True
    else:
        return ""
    if is_flat and address not in [each.address for each in indexes]:
        indexes.append(DeclaredIndex(address, (index or files[0]).place, is_explicit=True, is_flat=True))
    return address


def _by_python(entry: Entry, nodes: list[Node], platform: str) -> Iterator[Entry]:
    """Yield an entry for each Python version that names the suitable file directly, for files with no known index."""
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
