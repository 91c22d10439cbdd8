"""The indexes that uv, Poetry or pixi is set to, as variables for pip, so that we ask the same ones."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping, Sequence

from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import PIXI, POETRY, read_toml


def index_variables(environment: Environment) -> dict[str, str]:
    """Empty for an environment that none of them has made."""
    project = environment.project
    document = read_toml(project.manifest) if project else {}
    own = document.get("tool", {}).get(project.tool, document) if project else {}
    if project and project.tool == POETRY:
        sources = [row for row in own.get("source", ()) if "url" in row and row.get("priority") != "explicit"]
        first = [row["url"] for row in sources if row.get("priority", "primary") == "primary"][:1]
        return as_pips("".join(first), [row["url"] for row in sources if row["url"] not in first])
    if project and project.tool == PIXI:
        options = own.get("pypi-options") or own.get("workspace", {}).get("pypi-options", {})
        return as_pips(options.get("index-url", ""), options.get("extra-index-urls", ()))
    return _uvs(uv_tables(project.root if project else Path.cwd())) if project or environment.is_made_by_uv else {}


def as_pips(index: str, extra: Sequence[str] = (), links: Sequence[str] = (), *, none: bool = False) -> dict[str, str]:
    """Only what is set."""
    addresses = [link if "://" in link else Path(link).absolute().as_uri() for link in links]
    found = {"INDEX_URL": index, "EXTRA_INDEX_URL": " ".join(extra), "FIND_LINKS": " ".join(addresses)}
    return {f"PIP_{name}": value for name, value in {**found, "NO_INDEX": "1" if none else ""}.items() if value}


def uv_tables(root: Path) -> list[tuple[Mapping[str, Any], Path]]:
    """List the tables of settings that uv would read for a project, each with its folder. The last one wins."""
    if os.environ.get("UV_CONFIG_FILE") or _has_no_uv_config():
        return _users_uv_tables()
    own = read_toml(root / "uv.toml") or read_toml(root / "pyproject.toml").get("tool", {}).get("uv", {})
    return [*_users_uv_tables(), (own, root)]


def _has_no_uv_config() -> bool:
    return os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on")


def _users_uv_tables() -> list[tuple[Mapping[str, Any], Path]]:
    if os.environ.get("UV_CONFIG_FILE"):
        told = Path(os.environ["UV_CONFIG_FILE"]).absolute()
        return [(read_toml(told), told.parent)]
    if _has_no_uv_config():
        return []
    if os.name == "nt":
        systems, users = [os.environ.get("PROGRAMDATA", "")], os.environ.get("APPDATA", "")
    else:
        systems = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        users = os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")
    of_system = [path for folder in systems if os.path.isfile(path := Path(folder, "uv", "uv.toml"))][:1]
    return [(read_toml(path), path.parent) for path in (*of_system, Path(users, "uv", "uv.toml"))]


def users_uv_addresses() -> list[str]:
    """Return the indexes and find-links pages in uv's variables and in its files, but not in those of a project."""
    tables = _users_uv_tables()
    found = [word for value in _uvs(tables).values() for word in value.split() if "://" in word]
    return found + [row["url"] for table, _ in tables for row in table.get("index", ()) if "url" in row]


def _uvs(tables: Sequence[tuple[Mapping[str, Any], Path]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for table, folder in tables:
        found.update({**_in_table(table, folder), **_in_table(table.get("pip", {}), folder)})
    told = {
        name: os.environ.get(f"UV_{name}", "") for name in ("DEFAULT_INDEX", "INDEX_URL", "INDEX", "EXTRA_INDEX_URL")
    }
    extra = [without_name(each) for each in f"{told['INDEX']} {told['EXTRA_INDEX_URL']}".split()]
    links = os.environ.get("UV_FIND_LINKS", "").replace(",", " ").split()
    return {**found, **as_pips(without_name(told["DEFAULT_INDEX"] or told["INDEX_URL"]), extra, links)}


def _in_table(table: Mapping[str, Any], root: Path) -> dict[str, str]:
    rows = [row for row in table.get("index", ()) if not row.get("explicit") or row.get("default")]
    default = next((row["url"] for row in rows if row.get("default")), table.get("index-url", ""))
    extra = [*(row["url"] for row in rows if not row.get("default")), *table.get("extra-index-url", ())]
    links = [link if "://" in link else str(root / link) for link in table.get("find-links", ())]
    return as_pips(default, extra, links, none=bool(table.get("no-index")))


def without_name(index: str) -> str:
    """uv takes NAME=URL too."""
    name, equals, address = index.partition("=")
    return address if equals and "/" not in name else index
