"""This module recognises a user's command as an install by one of the tools that `unstated exec` knows."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Sequence

from unstated.installers.command_lines import ToolCommand, read_command
from unstated.installers.conda.mamba import MAMBAS, Mamba
from unstated.installers.project_tools import TOOLS
from unstated.installers.project_tools.uv import UvProject

UV_PIP_INSTALL = "pip install"  # the one verb of uv that is about no project


def install_in(words: Sequence[str]) -> ToolCommand | None:
    """Return a command split into its parts, if it is an install by a tool that we know."""
    program = Path(shutil.which(words[0]) or words[0]).absolute()
    if program.stem in MAMBAS:
        return read_command(str(program), words[1:], Mamba.installing_verbs, {})
    tool = TOOLS.get(program.stem)
    if not tool:
        return None
    verbs = [*tool.installing_verbs, UV_PIP_INSTALL] if tool is UvProject else tool.installing_verbs
    return read_command(str(program), words[1:], verbs, tool.unlisted_options)


def folder_of(command: ToolCommand) -> Path:
    """Return the folder in which a tool works under a command."""
    return TOOLS[command.tool].working_folder(command) if command.tool in TOOLS else Path.cwd()
