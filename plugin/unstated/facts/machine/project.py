"""This module recognises a project whose environment uv, Poetry or pixi makes from a file."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from unstated._compat import parse_toml
from unstated.base.errors import InputError
from unstated.base.storage import is_trusted, read_text

UV, POETRY, PIXI = "uv", "poetry", "pixi"
_FREEZING = {UV: ("UV_FROZEN", "UV_LOCKED"), PIXI: ("PIXI_FROZEN", "PIXI_LOCKED")}


class Usage(NamedTuple):
    """This record holds how the user has run uv, Poetry or pixi, so that unstated can run the tool in the same way."""

    program: str = ""
    folder: Path | None = None  # the paths in `options` are relative to it
    options: tuple[str, ...] = ()  # those that bear on locking, such as an index
    selection: tuple[str, ...] | None = None  # those that choose what is installed, such as groups
    frozen_by: str = ""  # the option that keeps the lock as it is


@dataclass(frozen=True)
class Project:
    """A project is a pyproject.toml or a pixi.toml, its `manifest`, together with the tool that manages it."""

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
        """Return the option or variable by which the user has frozen the file and the lock, or "" if none has."""
        return self.usage.frozen_by or next(filter(is_set, _FREEZING.get(self.tool, ())), "")


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's document, which is empty if the file is absent. Raise InputError if it is not valid."""
    try:
        return parse_toml(read_text(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def is_set(variable: str) -> bool:
    """Return whether an environment variable is true, as uv and pixi read it."""
    return os.environ.get(variable, "").lower() in ("1", "true", "t", "yes", "y", "on")


def find_program(name: str) -> str | None:
    """Return the path of a project's tool, or None. uv and pixi give their own path to the programs that they run."""
    told = os.environ.get({UV: "UV", PIXI: "PIXI_EXE"}.get(name, ""), "")
    return shutil.which(told or name) or shutil.which(name, path=os.path.dirname(sys.executable))


def project_at(folder: Path) -> Project | None:
    """Return the project in a folder, or None. The tool is identified by the lock file, or else by the TOML tables."""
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
    """Return the nearest project in or above a folder, preferring a project with a lock, such as a workspace's root."""
    found = [
        project for project in map(project_at, (folder, *folder.parents)) if project and is_trusted(project.manifest)
    ]
    return next((project for project in found if project.lock.exists()), found[0] if found else None)


def current_project() -> Project | None:
    """Return the project that uv's variables name, or else the one around the working folder."""
    folder = Path(os.environ.get("UV_WORKING_DIR", ""), os.environ.get("UV_PROJECT", ""))
    named = project_around(Path(os.path.abspath(folder))) if folder != Path() else None
    return named if named and named.tool == UV else project_around(Path.cwd())
