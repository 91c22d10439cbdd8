"""These calls have moved to installers/project_tools/."""

from __future__ import annotations

from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import Project
from unstated.installers.command_lines import ToolCommand
from unstated.installers.known_commands import folder_of as folder_of
from unstated.installers.project_tools import TOOLS, tool_of


def installs_nothing(command: ToolCommand) -> bool:
    """Ask the tool."""
    return TOOLS[command.tool].installs_nothing(command)


def project_in(command: ToolCommand) -> Project | None:
    """Ask the tool."""
    return TOOLS[command.tool].project_in(command)


def environments_in(command: ToolCommand, project: Project) -> list[Environment]:
    """Ask the tool."""
    return tool_of(project).environments_after(command)
