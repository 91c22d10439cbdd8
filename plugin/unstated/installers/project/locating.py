"""This module finds the environment of a project of uv, Poetry or pixi, and the project of an environment."""

from __future__ import annotations

import os
from pathlib import Path

from unstated.base.processes import query
from unstated.facts.machine.project import PIXI, UV, Project, current_project, project_at


def prefix_of(project: Project) -> Path | None:
    """Return where the project's default environment is, or would be. Poetry can say so only once it has made one."""
    if project.tool == UV:
        return project.root / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
    if project.tool == PIXI:
        return project.root / ".pixi" / "envs" / "default"
    if (project.root / ".venv").is_dir():
        return project.root / ".venv"
    if not project.program:
        return None
    found = query(project.program, "-C", project.root, "env", "info", "--path").stdout.strip()
    return Path(found) if found else None


def project_of(prefix: Path) -> Project | None:
    """Return the project that an environment belongs to, which lies around it or around the working folder."""
    if prefix.parent.name == "envs" and prefix.parents[1].name == ".pixi":
        root = prefix.parents[2]
        return Project(PIXI, root / ("pixi.toml" if (root / "pixi.toml").exists() else "pyproject.toml"))
    for project in dict.fromkeys([project_at(prefix.parent), current_project()]):
        if project and (project.lock.exists() or project.tool == UV):
            own = prefix_of(project)
            if own and own.resolve() == prefix.resolve():
                return project
    return None
