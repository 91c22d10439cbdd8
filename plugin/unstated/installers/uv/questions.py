"""This module asks uv where a user's `uv pip install` would install, and what. It is quick to import."""

from __future__ import annotations

import os
from pathlib import Path

from unstated.base.processes import Ended, query
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import is_set
from unstated.installers.command_lines import ToolCommand
from unstated.installers.uv.program import find_python


def python_of(command: ToolCommand) -> Path | None:
    """Return the Python that a `uv pip install` would install for, or None if uv finds none."""
    arguments = [*command.words("--no-config", "--config-file", "--no-cache", "--cache-dir", "--no-managed-python")]
    if command.has("--system") or is_set("UV_SYSTEM_PYTHON"):
        arguments.append("--system")
    if request := command.value("--python") or os.environ.get("UV_PYTHON"):
        arguments.append(request)
    return find_python(command.program, arguments)


def environment_of(command: ToolCommand, python: Path) -> Environment:
    """Return the environment that a `uv pip install` would install into, given its Python."""
    scheme = []
    for option in ("--target", "--prefix"):
        if command.value(option):
            scheme += [option, os.path.abspath(command.value(option))]
    return Environment.of_python(python, scheme)


def dry_run(command: ToolCommand) -> Ended:
    """Run a command as a dry run, with the output that answers.py reads."""
    plain = command.without("--dry-run", "--color", "--no-color", "--quiet", "--output-format")
    return query(*plain.argv, "--dry-run", "--color=never")
