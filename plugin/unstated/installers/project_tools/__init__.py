"""This folder holds all that is particular to uv's project mode, to Poetry and to pixi: one class for each.

To add a tool, derive a class from `ProjectTool` and list it in `TOOLS`. facts/machine/project.py recognises a project
by its files, before any backend is chosen, so it has to know the tool's name and lock too.
"""

from __future__ import annotations

from unstated.facts.machine.project import Project
from unstated.installers.project_tools.base import ProjectTool
from unstated.installers.project_tools.pixi import Pixi
from unstated.installers.project_tools.poetry import Poetry
from unstated.installers.project_tools.uv import UvProject

TOOLS: dict[str, type[ProjectTool]] = {tool.name: tool for tool in (UvProject, Poetry, Pixi)}


def tool_of(project: Project) -> ProjectTool:
    """Return the tool that manages a project."""
    return TOOLS[project.tool](project)
