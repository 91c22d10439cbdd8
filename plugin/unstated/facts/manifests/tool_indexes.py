"""This module turns the indexes that uv, Poetry or pixi uses into PIP_* variables, so that unstated uses them too."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

from unstated.facts.machine.environment import Environment
from unstated.facts.machine.indexes import as_pips, users_uv_files, without_name
from unstated.facts.machine.project import PIXI, POETRY, UV, is_set
from unstated.facts.manifests.entries import DeclaredIndex
from unstated.facts.manifests.origins import is_address, is_public
from unstated.facts.manifests.pixi import pixi_indexes
from unstated.facts.manifests.poetry_tables import poetry_indexes
from unstated.facts.manifests.toml_file import Node, toml_at
from unstated.facts.manifests.uv_tables import uv_indexes


def index_variables(environment: Environment) -> dict[str, str]:
    """Return the PIP_* variables for the indexes of the tool that has made the environment. pip itself needs none."""
    project = environment.project
    if not project:
        return _of_uv(Path.cwd()) if environment.is_made_by_uv else {}
    if project.tool == POETRY:
        return _of_poetry(toml_at(project.manifest).get("tool", POETRY))
    if project.tool == PIXI:
        root = toml_at(project.manifest)
        pixi = root.get("tool", PIXI) or root
        return _as_variables(pixi_indexes([pixi.get("workspace") or pixi.get("project"), pixi]))
    return _of_uv(project.root)


def uv_settings(root: Path) -> list[Node]:
    """Return the tables of settings that uv would read for the project in `root`. The last table wins."""
    tables = [toml_at(path) for path in users_uv_files()]
    if os.environ.get("UV_CONFIG_FILE") or is_set("UV_NO_CONFIG"):
        return tables
    own = toml_at(root / "uv.toml") or toml_at(root / "pyproject.toml").get("tool", UV)
    return [*tables, own]


def _of_poetry(poetry: Node) -> dict[str, str]:
    """Return the PIP_* variables for Poetry's sources. The first source becomes pip's main index, unless it is PyPI."""
    indexes, _ = poetry_indexes(poetry)
    addresses = [index.address for index in indexes if not index.is_explicit]
    if not addresses:
        return {}
    first, *others = addresses
    return as_pips("" if is_public(first) else first, others)


def _of_uv(root: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for settings in uv_settings(root):
        for table in (settings, settings.get("pip")):
            links = [_absolute(link) for link in table.get("find-links").one_or_more()]
            found.update(_as_variables(uv_indexes(table, _absolute), links, none=bool(table.get("no-index"))))
    default = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL", "")
    extra = [*os.environ.get("UV_INDEX", "").split(), *os.environ.get("UV_EXTRA_INDEX_URL", "").split()]
    links = os.environ.get("UV_FIND_LINKS", "").replace(",", " ").split()
    return {**found, **as_pips(without_name(default), [*map(without_name, extra)], links)}


def _as_variables(indexes: Sequence[DeclaredIndex], links: Sequence[str] = (), *, none: bool = False) -> dict[str, str]:
    """Return the PIP_* variables for `--find-links`, and for the indexes that are not limited to certain packages."""
    searched = [index for index in indexes if index.is_default or not index.is_explicit]
    default = next((index.address for index in searched if index.is_default and not index.is_flat), "")
    extra = [index.address for index in searched if not index.is_default and not index.is_flat]
    flat = [index.address for index in searched if index.is_flat]
    return as_pips(default, extra, [*flat, *links], none=none)


def _absolute(node: Node) -> str:
    """Return a URL unchanged, or a path resolved against the folder of the file that has the path."""
    return node.text if is_address(node.text) else os.path.abspath(node.folder / node.text)
