"""This module finds the environment of a project of uv, Poetry or pixi, and the project of an environment."""

from __future__ import annotations

from pathlib import Path

from unstated.facts.machine.project import PIXI, UV, Project, current_project, project_at
from unstated.installers.project_tools import tool_of


def prefix_of(project: Project) -> Path | None:
    """Return where the project's default environment is, or would be. Poetry can say so only once it has made one."""
    return tool_of(project).default_prefix()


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
