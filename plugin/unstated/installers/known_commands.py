"""This module recognises a user's command as an install by one of the tools that `unstated exec` knows."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Sequence

from unstated.installers import uv_words
from unstated.installers.command_lines import ToolCommand, read_command

UV_PIP_INSTALL = "pip install"  # the one verb of uv that is about no project


def install_in(words: Sequence[str]) -> ToolCommand | None:
    """Return a command split into its parts, if it is an install by a tool that we know."""
    program = Path(shutil.which(words[0]) or words[0]).absolute()
    if program.stem == "uv":
        command = read_command(str(program), words[1:], [UV_PIP_INSTALL], uv_words.UNLISTED)
        if command:
            return command
    # Importing the other tools takes longer than uv takes to resolve.
    from unstated.installers.conda.mamba import MAMBAS, Mamba
    from unstated.installers.project_tools import TOOLS

    if program.stem in MAMBAS:
        return read_command(str(program), words[1:], Mamba.installing_verbs, {})
    tool = TOOLS.get(program.stem)
    return read_command(str(program), words[1:], tool.installing_verbs, tool.unlisted_options) if tool else None


def folder_of(command: ToolCommand) -> Path:
    """Return the folder in which a tool works under a command."""
    if command.verb == UV_PIP_INSTALL:
        return uv_words.working_folder(command)
    from unstated.installers.project_tools import TOOLS

    return TOOLS[command.tool].working_folder(command) if command.tool in TOOLS else Path.cwd()
