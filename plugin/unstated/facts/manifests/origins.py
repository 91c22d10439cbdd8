"""Says where a package comes from, in pip's words: an index, a repository, an address or a path."""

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
    """Tells whether the address is that of the index which every tool has by default."""
    return bool(re.fullmatch(r"(?i)https?://(www\.)?pypi\.(python\.)?org(/simple|/pypi)?/?", address))


def is_address(location: str) -> bool:
    """Tells an address from a path."""
    return bool(re.match(r"[A-Za-z][\w+.-]+:|\$\{\w+\}", location))


def is_same_index(one: str, other: str) -> bool:
    """Compares two addresses as a lock would write them, which is without their credentials."""

    def plain(address: str) -> str:
        if is_public(address):
            return PUBLIC_INDEX
        return re.sub(r"//[^/]*@", "//", address).rstrip("/") if is_address(address) else os.path.normpath(address)

    return plain(one) == plain(other)


def as_declared(address: str, indexes: Iterable[DeclaredIndex]) -> str:
    """Returns a lock's address as the project writes it, with its credentials."""
    return next((index.address for index in indexes if is_same_index(index.address, address)), address)


def git_location(repository: str, revision: str = "", subdirectory: str = "") -> str:
    """Joins the parts of a repository's address. Those that are given replace the address's own."""
    address, _, fragment = repository.removeprefix("git+").partition("#")
    address = re.sub(r"^([\w.-]+@[\w.-]+):(?!//)/?", r"ssh://\1/", address)
    address = f"file://{address}" if address.startswith("/") else address
    if revision:
        address = f"{re.sub(r'(://[^/]*/[^@]*)@.*', lambda found: found[1], address)}@{revision}"
    own = re.search(r"(?:^|&)subdirectory=([^&]*)", fragment)
    return file_location(f"git+{address}", subdirectory or (own[1] if own else ""))


def file_location(location: str, subdirectory: str = "") -> str:
    """Writes an address or a path so that pip can't take it for a name."""
    if not is_address(location) and not re.match(r"\.\.?([/\\]|$)|[/\\]|\w:", location):
        location = f"./{location}"
    location = "." if location == "./" else location
    return f"{location}{'&' if '#' in location else '#'}subdirectory={subdirectory}" if subdirectory else location


def moved(location: str, start: Path, to: Path) -> str:
    """Rewrites a path that starts from one folder so that it starts from another."""
    if is_address(location) or os.path.isabs(location) or start == to:
        return location
    return file_location(Path(os.path.relpath(start / location, to)).as_posix())


def location_in(fields: Node) -> str:
    """Returns the repository, address or path that a package's table names, if any."""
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
    """Returns the entry, to be taken from that location if there is one."""
    if not location:
        return entry
    options = [option for option in entry.options if option.name != "--editable"]
    options += [Option("--editable", location)] if is_editable else []
    return replace(entry, location=location, index="", options=tuple(options))


def hashed(entry: Entry, hashes: Iterable[str]) -> Entry:
    """Returns the entry with these digests, each of which is written as `sha256:…`."""
    options = (Option("--hash", digest) for digest in dict.fromkeys(hashes) if digest)
    return replace(entry, options=(*entry.options, *options))


def tied(entry: Entry, name: str, indexes: Iterable[DeclaredIndex]) -> Entry:
    """Returns the entry, to be taken from the index of that name alone."""
    if not name or entry.location:
        return entry
    for index in (index for index in indexes if index.name.lower() == name.lower()):
        return replace(entry, index=index.address)
    return replace(entry, refusal=f"{entry.name} is to come from the index `{name}`, which is not declared")


def ending_in_default(indexes: list[DeclaredIndex]) -> list[DeclaredIndex]:
    """Marks the last of the indexes that are searched as the default, so that no other is searched after it."""
    searched = [index for index in indexes if not index.is_explicit]
    return [index._replace(is_default=True) if searched and index is searched[-1] else index for index in indexes]


def strategy_in(table: Node) -> IndexStrategy:
    """Reads the `index-strategy` of uv or pixi."""
    node = table.get("index-strategy")
    if node and node.text not in get_args(IndexStrategy):
        raise Unreadable(node.place, f"there is no index-strategy `{node.text}`")
    return cast(IndexStrategy, node.text or "first-index")


def unhonoured(table: Node, keys: Iterable[str], instead: str) -> list[Refusal]:
    """Refuses each of these settings that the table has, since they change what its tool installs."""
    return [
        Refusal(table.get(key).place, f"`{key}` can't be honoured here; {instead}") for key in keys if table.get(key)
    ]


def refusals_of(entries: Iterable[Entry]) -> list[Refusal]:
    """Names each of the entries that no install of ours can honour."""
    found = []
    for entry in entries:
        system = entry.location.partition("+")[0]
        other = f"{entry.name} comes from a repository of {system}, and only git's can be installed"
        what = entry.refusal or (other if system in OTHER_VCS else "")
        found += [Refusal(entry.place, what)] if what else []
    return found


def finished(manifest: Manifest) -> Manifest:
    """Gathers the entries' refusals. A file that knows no index but the public one is left with none."""
    manifest = replace(manifest, refusals=list(dict.fromkeys([*manifest.refusals, *refusals_of(manifest.pip)])))
    addresses = [index.address for index in manifest.indexes]
    addresses += [entry.index for entry in (*manifest.pip, *manifest.by_default) if entry.index]
    has_links = any(option.name == "--find-links" for entry in manifest.pip for option in entry.options)
    if not addresses or has_links or not all(map(is_public, addresses)):
        return manifest
    pip, by_default = ([replace(entry, index="") for entry in each] for each in (manifest.pip, manifest.by_default))
    return replace(manifest, indexes=[], pip=pip, by_default=by_default)
