"""This module finds the user's own settings for uv's indexes, and spells indexes as pip's variables.

facts/manifests/tool_indexes.py adds what a project's files say.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

from unstated.facts.machine.project import is_set, read_toml


def as_pips(index: str, extra: Sequence[str] = (), links: Sequence[str] = (), *, none: bool = False) -> dict[str, str]:
    """Return the PIP_* variables for a main index, extra indexes and find-links pages, omitting empty values.

    `none` sets PIP_NO_INDEX.
    """
    addresses = [_as_address(link, Path()) for link in links]
    found = {"INDEX_URL": index, "EXTRA_INDEX_URL": " ".join(extra), "FIND_LINKS": " ".join(addresses)}
    return {f"PIP_{name}": value for name, value in {**found, "NO_INDEX": "1" if none else ""}.items() if value}


def users_uv_files() -> list[Path]:
    """Return uv's config files for the system and for the user, or the one file that it is told to read instead."""
    if os.environ.get("UV_CONFIG_FILE"):
        return [Path(os.environ["UV_CONFIG_FILE"]).absolute()]
    if is_set("UV_NO_CONFIG"):
        return []
    if os.name == "nt":
        system_folders = [os.environ.get("PROGRAMDATA", "")]
        user_folder = os.environ.get("APPDATA", "")
    else:
        system_folders = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        user_folder = os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")
    system_files = list(filter(os.path.isfile, (Path(folder, "uv", "uv.toml") for folder in system_folders)))
    return [*system_files[:1], Path(user_folder, "uv", "uv.toml")]


def users_uv_addresses() -> list[str]:
    """Return the indexes and find-links pages in uv's variables and in its files, but not in those of a project."""
    found = os.environ.get("UV_FIND_LINKS", "").replace(",", " ").split()
    for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"):
        found += map(without_name, os.environ.get(variable, "").split())
    addresses = [_as_address(each, Path.cwd()) for each in found]
    for path in users_uv_files():
        settings = read_toml(path)
        for table in (settings, settings.get("pip", {})):
            listed = [row.get("url") for row in table.get("index", ())]
            listed += [table.get("index-url"), *table.get("extra-index-url", ()), *table.get("find-links", ())]
            addresses += [_as_address(each, path.parent) for each in listed if each]
    return addresses


def _as_address(place: str, folder: Path) -> str:
    """Return a URL unchanged, or turn a path that is relative to `folder` into a `file:` URL."""
    return place if "://" in place else (folder / place).absolute().as_uri()


def without_name(index: str) -> str:
    """Return the address of an index that may be given to uv as NAME=URL."""
    name, equals, address = index.partition("=")
    return address if equals and "/" not in name else index
