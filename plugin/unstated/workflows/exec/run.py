"""This module is `unstated exec`: it runs another installer's command, and applies the rules as that tool allows."""

from __future__ import annotations

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Sequence

from unstated.base.console import Console, stop_if_warned
from unstated.base.errors import InputError, UnstatedError
from unstated.base.processes import run_attached
from unstated.base.settings import load_settings
from unstated.executor.actions import pending
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.recording import Recording, recording
from unstated.facts.machine.project import Project, is_set
from unstated.installers.command_lines import ToolCommand
from unstated.installers.conda.mamba import MAMBAS, Mamba
from unstated.installers.known_commands import UV_PIP_INSTALL, folder_of, install_in
from unstated.installers.project.locating import prefix_of
from unstated.installers.project.turns import turn_in
from unstated.installers.project_tools import TOOLS, tool_of
from unstated.installers.protocol import ToolResolver
from unstated.installers.session import Session
from unstated.installers.uv.command import UvPip, environment_of
from unstated.planner.actions import Build, RunStep
from unstated.repair.run import fix_everything
from unstated.repair.verdict import Unfinished
from unstated.rulebook import Rulebook
from unstated.workflows.fix.project import in_project
from unstated.workflows.tool_install import run_with_rules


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
    book = Rulebook(settings)
    for problem in book.problems:
        console.warn(f"{problem} (the file's rules are not applied)")
    if command.tool in MAMBAS:
        return _with_rules(Mamba(words, command, book), words, book, console)
    if command.verb == UV_PIP_INSTALL:
        return _with_uv_pip(command, words, book, console)
    try:
        project = TOOLS[command.tool].project_in(command)
    except InputError:  # the tool says what is wrong with its file
        project = None
    if not project:
        return run_attached(words, stdout=1).status
    with ExitStack() as stack:
        prefix = prefix_of(project)
        entry = Recording()
        with suppress(InputError):  # the tool has yet to make the environment
            if prefix:
                entry = stack.enter_context(recording(Environment.at(prefix), "exec", _typed(words)))
        status = _in_a_project(command, words, project, book, console)
        entry.ending = "failed" if status else "done"
        return status


def _with_rules(tool: ToolResolver | None, words: Sequence[str], book: Rulebook, console: Console) -> int:
    status = run_with_rules(tool, book, console, command=_typed(words)) if tool else None
    return run_attached(words, stdout=1).status if status is None else status


def _typed(words: Sequence[str]) -> list[str]:
    """Return the whole command, as the history is to show it."""
    return ["unstated", "exec", "--", Path(words[0]).name, *words[1:]]


def _with_uv_pip(command: ToolCommand, words: Sequence[str], book: Rulebook, console: Console) -> int:
    """Run a `uv pip install` with the rules, from uv's working folder, where its paths and settings are read."""
    reads_input = any(each.value in ("-", "/dev/stdin") for each in command.arguments)
    if reads_input:
        console.warn("no rules are applied, since what uv reads from its input can be read only once")
    if reads_input or command.has("--no-deps", "--require-hashes", "--check") or is_set("UV_REQUIRE_HASHES"):
        return run_attached(words, stdout=1).status
    os.chdir(folder_of(command))
    os.environ.pop("UV_WORKING_DIR", None)
    command = command.without("--directory")
    environment = environment_of(command)
    return _with_rules(UvPip(command, environment, book, console) if environment else None, command.argv, book, console)


def _in_a_project(
    command: ToolCommand, words: Sequence[str], project: Project, book: Rulebook, console: Console
) -> int:
    """Run a uv, Poetry or pixi command, and then fix the project's environments.

    The fixes also go into the project's file, unless the user has frozen that file.
    """
    tool = tool_of(project)
    with turn_in(project, book.settings.cache_dir, console):
        status = run_attached(words, stdout=1).status
        if status and not tool.hand_over_build(command, console):
            return status
    environments = tool.environments_after(command)
    if not environments and not status:
        console.warn(f"no rules are applied, since the environment of {project.manifest} was not found")
    for environment in environments:
        session = Session(environment, book, console._replace(edits=True))
        entry = recording(environment, "exec", _typed(words), is_creation=True)
        try:
            with entry, in_project(session, is_behind=bool(status)):
                fix_everything(session)
        except Unfinished as error:
            console.warn(str(error))
        except UnstatedError as error:  # where the tool has done its part, only a build or a step fails the install
            if status or pending(session, Build) or pending(session, RunStep):
                raise
            console.warn(str(error))
    stop_if_warned(book.settings.strict, "the packages are installed")
    return 0 if environments else status
