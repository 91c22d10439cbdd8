"""This module runs a command of uv, Poetry or pixi in a project for `unstated exec`, and then fixes the project."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from typing import Sequence

from unstated.base.console import Console, stop_if_warned
from unstated.base.errors import InputError, UnstatedError
from unstated.base.processes import run_attached
from unstated.executor.actions import pending
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.recording import Recording, recording
from unstated.facts.machine.project import Project
from unstated.installers.command_lines import ToolCommand
from unstated.installers.project.locating import prefix_of
from unstated.installers.project.turns import turn_in
from unstated.installers.project_tools import TOOLS, tool_of
from unstated.installers.session import Session
from unstated.planner.actions import Build, RunStep
from unstated.repair.run import fix_everything
from unstated.repair.verdict import Unfinished
from unstated.rulebook import Rulebook
from unstated.workflows.fix.project import in_project


def run_in_project(
    command: ToolCommand, words: Sequence[str], typed: Sequence[str], book: Rulebook, console: Console
) -> int:
    """Run a command, and return its exit status. `typed` is the whole command, as the history is to show it."""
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
                entry = stack.enter_context(recording(Environment.at(prefix), "exec", typed))
        status = _in_a_project(command, words, typed, project, book, console)
        entry.ending = "failed" if status else "done"
        return status


def _in_a_project(
    command: ToolCommand, words: Sequence[str], typed: Sequence[str], project: Project, book: Rulebook, console: Console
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
        entry = recording(environment, "exec", typed, is_creation=True)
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
