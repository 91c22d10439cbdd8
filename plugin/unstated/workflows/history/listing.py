"""This module runs one `unstated history`."""

from __future__ import annotations

from unstated.base.errors import InputError
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.glance import has_history
from unstated.facts.machine.history.reading import History
from unstated.workflows.history.planning import entry_of
from unstated.workflows.history.results import HistoryResult
from unstated.workflows.history.wording import install_lines, report_of
from unstated.workflows.target import Target


def environment_of(target: Target) -> Environment:
    """Return the environment that the user means. Raise InputError if it is of a kind that has no history."""
    environment = target.environment()
    if not has_history(environment):
        raise InputError("no history is kept for a folder of pip's --target or --prefix")
    return environment


def show_history(target: Target, number: int | None) -> HistoryResult:
    """Return every install into an environment in brief, or the one with this number in full."""
    environment = environment_of(target)
    history = History(environment)
    entries = [*history.newest_first()][::-1] if number is None else [entry_of(history, number, environment)]
    installs = [*map(report_of, entries)]
    lines = [line for install in installs for line in install_lines(install, in_full=number is not None)]
    if number is None:
        damaged = sorted({*history.numbers} - {install.number for install in installs})
        lines += [f"The record of install {each} is damaged." for each in damaged]
    if not lines:
        lines.append(f"No install into {environment.prefix} is known yet. From now on, each change is recorded.")
    if history.is_busy:
        lines.append("Another command is changing the environment now.")
    elif environment.state_files.rolling_back.exists():
        lines.append("A rollback was interrupted; `unstated rollback` finishes it.")
    return HistoryResult(str(environment.prefix), installs, "\n".join(lines))
