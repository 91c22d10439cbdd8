"""This module holds what any command of uv has in common, and its help does not tell."""

from __future__ import annotations

import os
from pathlib import Path

from unstated.installers.command_lines import Option, ToolCommand

UNLISTED_GLOBAL = ("--python-preference", "--python-fetch", "--preview-features")  # each takes a value
UNLISTED = {
    "--requirement": Option("--requirements", True),
    "--constraint": Option("--constraints", True),
    "--override": Option("--overrides", True),
    "--build-constraint": Option("--build-constraints", True),
    "--config-settings": Option("--config-setting", True),
    "--trusted-host": Option("--allow-insecure-host", True),
    "--no-cache-dir": Option("--no-cache", False),
    **{name: Option(name, True) for name in UNLISTED_GLOBAL},
}


def working_folder(command: ToolCommand) -> Path:
    """Return the folder in which uv works under a command."""
    return Path(os.path.abspath(command.value("--directory") or os.environ.get("UV_WORKING_DIR", "")))
