"""This module says where a package comes from, in pip's words: an index, a repository, an address or a path."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Iterable, cast, get_args

from unstated.facts.manifests.entries import DeclaredIndex, Entry, IndexStrategy, Manifest, Option, Refusal
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.toml_file import Node

PUBLIC_INDEX = "https://pypi.org/simple"
OTHER_VCS = ("hg", "svn", "bzr")


def is_public(address: str) -> bool:
    """Return whether the address is that of the public index, which every tool uses by default."""
    return bool(re.fullmatch(r"(?i)https?://(www\.)?pypi\.(python\.)?org(/simple|/pypi)?/?", address))


def is_address(location: str) -> bool:
    """Return whether a location is an address, and not a path."""
    return bool(re.match(r"[A-Za-z][\w+.-]+:|\$\{\w+\}", location))


def is_same_index(one: str, other: str) -> bool:
    """Return whether two addresses name the same index, ignoring credentials, which a lock leaves out."""

    def plain(address: str) -> str:
        if is_public(address):
            return PUBLIC_INDEX
        return re.sub(r"//[^/]*@", "//", address).rstrip("/") if is_address(address) else os.path.normpath(address)

    return plain(one) == plain(other)


def as_declared(address: str, indexes: Iterable[DeclaredIndex]) -> str:
    """Return an index's URL as the project's file writes it, with credentials, given that index's URL in a lock."""
    return next((index.address for index in indexes if is_same_index(index.address, address)), address)


def git_location(repository: str, revision: str = "", subdirectory: str = "") -> str:
    """Return pip's address of a git repository. A given revision or subdirectory replaces the address's own."""
    address, _, fragment = repository.removeprefix("git+").partition("#")
    address = re.sub(r"^([\w.-]+@[\w.-]+):(?!//)/?", r"ssh://\1/", address)
    address = f"file://{address}" if address.startswith("/") else address
    if revision:
        address = f"{re.sub(r'(://[^/]*/[^@]*)@.*', lambda found: found[1], address)}@{revision}"
    own = re.search(r"(?:^|&)subdirectory=([^&]*)", fragment)
    return file_location(f"git+{address}", subdirectory or (own[1] if own else ""))


def file_location(location: str, subdirectory: str = "") -> str:
    """Return an address or a path written so that pip can't take it for a package's name."""
    if not is_address(location) and not re.match(r"\.\.?([/\\]|$)|[/\\]|\w:", location):
        location = f"./{location}"
    location = "." if location == "./" else location
    if not subdirectory:
        return location
    separator = "&" if "#" in location else "#"
    return f"{location}{separator}subdirectory={subdirectory}"


def moved(location: str, start: Path, to: Path) -> str:
    """Convert a path relative to the folder `start` into a path relative to the folder `to`. A URL is unchanged."""
    if is_address(location) or os.path.isabs(location) or start == to:
        return location
    return file_location(Path(os.path.relpath(start / location, to)).as_posix())


def location_in(fields: Node) -> str:
    """Return the repository, address or path that a package's table names, or "" if it names none."""
    subdirectory = fields.get("subdirectory").text
    if fields.get("git"):
        keys = ("revision", "ref", "rev", "tag", "branch")
        revision = next((fields.get(key).text for key in keys if fields.get(key)), "")
        return git_location(fields.get("git").text, revision, subdirectory)
    for system in (system for system in OTHER_VCS if fields.get(system)):
        return f"{system}+{fields.get(system).text.removeprefix(f'{system}+')}"
    written = next((fields.get(key).text for key in ("url", "file", "path") if fields.get(key)), "")
    if subdirectory and written and not is_address(written) and (fields.folder / written).is_dir():
        return file_location(f"{written}/{subdirectory}")
    return written and file_location(written, subdirectory)


def located(entry: Entry, location: str, *, is_editable: bool = False) -> Entry:
    """Return the entry with `location` as its source, or unchanged if `location` is empty."""
    if not location:
        return entry
    options = [option for option in entry.options if option.name != "--editable"]
    if is_editable:
        options.append(Option("--editable", location))
    return replace(entry, location=location, index="", options=tuple(options))


def hashed(entry: Entry, hashes: Iterable[str]) -> Entry:
    """Return the entry with these digests added, each of which is written as `sha256:…`."""
    options = (Option("--hash", digest) for digest in dict.fromkeys(hashes) if digest)
    return replace(entry, options=(*entry.options, *options))


def tied(entry: Entry, name: str, indexes: Iterable[DeclaredIndex]) -> Entry:
    """Return the entry with the named index as its only source, or with a refusal if no such index is declared."""
    if not name or entry.location:
        return entry
    for index in (index for index in indexes if index.name.lower() == name.lower()):
        return replace(entry, index=index.address)
    return replace(entry, refusal=f"{entry.name} is to come from the index `{name}`, which is not declared")


def ending_in_default(indexes: list[DeclaredIndex]) -> list[DeclaredIndex]:
    """Return the indexes with the last searched one marked as the default, so that no other is searched after it."""
    searched = [index for index in indexes if not index.is_explicit]
    return [index._replace(is_default=True) if searched and index is searched[-1] else index for index in indexes]


def strategy_in(table: Node) -> IndexStrategy:
    """Return the `index-strategy` in a table of uv's or pixi's. Raise Unreadable for an unknown strategy."""
    node = table.get("index-strategy")
    if node and node.text not in get_args(IndexStrategy):
        raise Unreadable(node.place, f"there is no index-strategy `{node.text}`")
    return cast(IndexStrategy, node.text or "first-index")


def unhonoured(table: Node, keys: Iterable[str], instead: str) -> list[Refusal]:
    """Return a refusal for each of these unsupported keys in a table, since each changes what the tool installs."""
    return [
        Refusal(table.get(key).place, f"`{key}` can't be honoured here; {instead}") for key in keys if table.get(key)
    ]


def refusals_of(entries: Iterable[Entry]) -> list[Refusal]:
    """Return a refusal for each entry that unstated can't install as written."""
    found = []
    for entry in entries:
        system = entry.location.partition("+")[0]
        if entry.refusal:
            found.append(Refusal(entry.place, entry.refusal))
        elif system in OTHER_VCS:
            what = f"{entry.name} comes from a repository of {system}, and only git's can be installed"
            found.append(Refusal(entry.place, what))
    return found


def finished(manifest: Manifest) -> Manifest:
    """Return the manifest with its entries' refusals collected, and with its indexes dropped if they are all PyPI."""
    manifest = replace(manifest, refusals=list(dict.fromkeys([*manifest.refusals, *refusals_of(manifest.pip)])))
    addresses = [index.address for index in manifest.indexes]
    addresses += [entry.index for entry in (*manifest.pip, *manifest.by_default) if entry.index]
    has_links = any(option.name == "--find-links" for entry in manifest.pip for option in entry.options)
    if not addresses or has_links or not all(map(is_public, addresses)):
        return manifest
    pip, by_default = ([replace(entry, index="") for entry in each] for each in (manifest.pip, manifest.by_default))
    return replace(manifest, indexes=[], pip=pip, by_default=by_default)
