"""This module is `unstated exec`: it runs another installer's command, and applies the rules as that tool allows.

uv can be done sooner than all our modules load, so each tool's part is imported only for a command of that tool.
"""

from __future__ import annotations

import os
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Sequence

from unstated.base.console import Console
from unstated.base.errors import InputError
from unstated.base.processes import Ended, run_attached
from unstated.base.settings import Settings, load_settings
from unstated.facts.machine.project import is_set
from unstated.installers.command_lines import ToolCommand
from unstated.installers.known_commands import UV_PIP_INSTALL, folder_of, install_in
from unstated.installers.uv.questions import dry_run, environment_of, python_of

if TYPE_CHECKING:
    from unstated.facts.machine.environment import Environment
    from unstated.installers.protocol import ToolResolver
    from unstated.rulebook import Rulebook


def run_command(words: Sequence[str], console: Console) -> int:
    """Run a command, and return its exit status.

    A command that installs nothing runs unchanged, so it is safe to alias a tool to `unstated exec TOOL`.
    """
    if not shutil.which(words[0]):
        raise InputError(f"there is no command called {words[0]} on PATH")
    settings = load_settings()
    command = None if settings.off else install_in(words)
    if not command or command.has("--help", "--version") or not folder_of(command).is_dir():
        return run_attached(words, stdout=1).status
    if command.verb == UV_PIP_INSTALL:
        return _with_uv_pip(command, words, settings, console)
    from unstated.installers.conda.mamba import MAMBAS, Mamba

    if command.tool in MAMBAS:
        book = _rulebook(settings, console)
        return _with_rules(Mamba(words, command, book), words, book, console)
    from unstated.workflows.exec.project import run_in_project

    return run_in_project(command, words, _typed(words), _rulebook(settings, console), console)


def _rulebook(settings: Settings, console: Console) -> Rulebook:
    from unstated.rulebook import Rulebook

    book = Rulebook(settings)
    for problem in book.problems:
        console.warn(f"{problem} (the file's rules are not applied)")
    return book


def _with_rules(tool: ToolResolver | None, words: Sequence[str], book: Rulebook, console: Console) -> int:
    from unstated.workflows.tool_install import run_with_rules

    status = run_with_rules(tool, book, console, command=_typed(words)) if tool else None
    return run_attached(words, stdout=1).status if status is None else status


def _typed(words: Sequence[str]) -> list[str]:
    """Return the whole command, as the history is to show it."""
    return ["unstated", "exec", "--", Path(words[0]).name, *words[1:]]


def _with_uv_pip(command: ToolCommand, words: Sequence[str], settings: Settings, console: Console) -> int:
    """Run a `uv pip install` with the rules, from uv's working folder, where its paths and settings are read."""
    reads_input = any(each.value in ("-", "/dev/stdin") for each in command.arguments)
    if reads_input:
        console.warn("no rules are applied, since what uv reads from its input can be read only once")
    if reads_input or command.has("--no-deps", "--require-hashes", "--check") or is_set("UV_REQUIRE_HASHES"):
        return run_attached(words, stdout=1).status
    os.chdir(folder_of(command))
    os.environ.pop("UV_WORKING_DIR", None)
    command = command.without("--directory")
    with ThreadPoolExecutor() as pool:  # uv resolves while we load

        def begin() -> tuple[Environment, Future[Ended]] | None:
            python = python_of(command)  # first, or both runs of uv would examine a Python that is new to it
            if not python:
                return None
            first_answer = pool.submit(dry_run, command)
            return environment_of(command, python), first_answer

        beginning = pool.submit(begin)
        from unstated.installers.uv.command import UvPip

        import_module("unstated.workflows.tool_install")
        book = _rulebook(settings, console)
        begun = beginning.result()
        tool = UvPip(command, begun[0], book, console, begun[1]) if begun else None
        return _with_rules(tool, command.argv, book, console)
