"""A project whose environment uv, Poetry or pixi makes from a file, and what that file and its lock say."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple

from unstated._compat import parse_toml
from unstated.base.errors import InputError
from unstated.base.processes import query
from unstated.base.storage import is_trusted, read_text
from unstated.model.specs import Spec, canonical
from unstated.model.versions import from_conda

UV, POETRY, PIXI = "uv", "poetry", "pixi"
_FREEZING = {UV: ("UV_FROZEN", "UV_LOCKED"), PIXI: ("PIXI_FROZEN", "PIXI_LOCKED")}


class Usage(NamedTuple):
    """The user has run the project's tool in this way, which holds for our own runs of it too."""

    program: str = ""
    folder: Path | None = None  # the paths in `options` are relative to it
    options: tuple[str, ...] = ()  # those that bear on locking, such as an index
    selection: tuple[str, ...] | None = None  # those that choose what is installed, such as groups
    frozen_by: str = ""  # the option that keeps the lock as it is


@dataclass(frozen=True)
class Project:
    """`manifest` is its pyproject.toml or pixi.toml."""

    tool: str
    manifest: Path
    usage: Usage = field(default_factory=Usage)

    @property
    def root(self) -> Path:
        return self.manifest.parent

    @property
    def lock(self) -> Path:
        return self.root / f"{self.tool}.lock"

    @property
    def program(self) -> str | None:
        return self.usage.program or find_program(self.tool)

    @property
    def frozen_by(self) -> str:
        """Names the option or variable by which the user has asked that the file and the lock stay as they are."""
        return self.usage.frozen_by or next(filter(is_set, _FREEZING.get(self.tool, ())), "")

    def prefix(self) -> Path | None:
        """Where its default environment is, or would be. Poetry can say only once there is one."""
        if self.tool == UV:
            return self.root / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
        if self.tool == PIXI:
            return self.root / ".pixi" / "envs" / "default"
        if (self.root / ".venv").is_dir():
            return self.root / ".venv"
        found = query(self.program, "-C", self.root, "env", "info", "--path").stdout.strip() if self.program else ""
        return Path(found) if found else None

    def requirements(self) -> list[Spec]:
        """From every list, group and feature. Only a plain range is kept: the tool itself holds to the rest."""
        document = read_toml(self.manifest)
        tools, project = document.get("tool", {}), document.get("project", {})
        lists = [project.get("dependencies", []), *project.get("optional-dependencies", {}).values()]
        lists += [*document.get("dependency-groups", {}).values(), tools.get(UV, {}).get("dev-dependencies", [])]
        lines = [line for each in lists for line in each if isinstance(line, str)]
        specs = [Spec.parse(line.partition("@")[0]) if ";" not in line else _named(line) for line in lines]
        for name, value in _tables_in(tools.get(self.tool, {}) if self.manifest.name != "pixi.toml" else document):
            is_plain = isinstance(value, str) and "," not in value and value.startswith(("==", "<", ">"))
            specs.append(Spec(canonical(name), from_conda(value) if is_plain else "", name))
        return [spec for spec in specs if spec.name != "python"]

    def tied(self) -> set[str]:
        """Return the packages that the file takes from a certain index, a repository, a folder or an address."""
        document = read_toml(self.manifest)
        own = document if self.manifest.name == "pixi.toml" else document.get("tool", {}).get(self.tool, {})
        names = [*own.get("sources", ())] if self.tool == UV else []
        for name, value in _tables_in(own):
            rows = (row for row in (value if isinstance(value, list) else [value]) if isinstance(row, dict))
            names += [name] if any(row.keys() & {"source", "index", "git", "path", "url"} for row in rows) else []
        return set(map(canonical, names))

    def locked(self) -> dict[str, list[str]] | None:
        """Return each package's versions in the lock, or None for pixi, whose environment always follows its lock."""
        found: dict[str, list[str]] = {}
        for row in read_toml(self.lock).get("package", ()) if self.tool != PIXI else ():
            found.setdefault(canonical(row["name"]), []).append(row.get("version", "0"))
        return found or None


def _named(line: str) -> Spec:
    return Spec.parse(line.partition(";")[0].partition("@")[0])._replace(versions="")


def _tables_in(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Poetry's and pixi's are tables by name, under groups, features and targets too."""
    for key, value in table.items():
        if isinstance(value, dict) and key in ("dependencies", "dev-dependencies", "pypi-dependencies"):
            yield from value.items()
        elif isinstance(value, dict):
            yield from _tables_in(value)


def read_toml(path: Path) -> dict[str, Any]:
    """Empty for a file that is not there. Raises InputError."""
    try:
        return parse_toml(read_text(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def is_set(variable: str) -> bool:
    """Tells whether a variable is true, as uv and pixi read it."""
    return os.environ.get(variable, "").lower() in ("1", "true", "t", "yes", "y", "on")


def find_program(name: str) -> str | None:
    """uv and pixi tell the programs that they run where they are."""
    told = os.environ.get({UV: "UV", PIXI: "PIXI_EXE"}.get(name, ""), "")
    return shutil.which(told or name) or shutil.which(name, path=os.path.dirname(sys.executable))


def project_at(folder: Path) -> Project | None:
    """By its lock; or by its tables, where it has not been locked yet."""
    if (folder / "pixi.toml").is_file():
        return Project(PIXI, folder / "pixi.toml")
    manifest = folder / "pyproject.toml"
    if not manifest.is_file():
        return None
    locked = [tool for tool in (UV, POETRY, PIXI) if (folder / f"{tool}.lock").is_file()]
    if not locked and (folder / ".venv").exists():  # an empty one is what a failed `uv sync` leaves
        is_left = "\nuv = " in read_text(folder / ".venv/pyvenv.cfg") and not any(folder.glob(".venv/**/*.dist-info"))
        return Project(UV, manifest) if is_left and "project" in read_toml(manifest) else None
    tools = locked or [tool for tool in (PIXI, POETRY, UV) if tool in read_toml(manifest).get("tool", {})]
    return Project(tools[0], manifest) if tools else None


def project_around(folder: Path) -> Project | None:
    """Return the nearest locked project around a folder, such as a workspace's root, or else the nearest project."""
    found = [
        project for project in map(project_at, (folder, *folder.parents)) if project and is_trusted(project.manifest)
    ]
    return next((project for project in found if project.lock.exists()), found[0] if found else None)


def current_project() -> Project | None:
    """Find the project that uv's variables name, or else the one around the working folder."""
    folder = Path(os.environ.get("UV_WORKING_DIR", ""), os.environ.get("UV_PROJECT", ""))
    named = project_around(Path(os.path.abspath(folder))) if folder != Path() else None
    return named if named and named.tool == UV else project_around(Path.cwd())


def project_of(prefix: Path) -> Project | None:
    """Return the project that an environment belongs to, which lies around it or around the working folder."""
    if prefix.parent.name == "envs" and prefix.parents[1].name == ".pixi":
        root = prefix.parents[2]
        return Project(PIXI, root / ("pixi.toml" if (root / "pixi.toml").exists() else "pyproject.toml"))
    candidates = dict.fromkeys(filter(None, [project_at(prefix.parent), current_project()]))
    owners = (project for project in candidates if project.lock.exists() or project.tool == UV)
    return next((project for project in owners if (project.prefix() or Path("/")).resolve() == prefix.resolve()), None)
