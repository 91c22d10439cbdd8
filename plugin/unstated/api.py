"""These functions run unstated from Python.

They print nothing, log to the `unstated` logger, and raise only UnstatedError.
Arguments are named for the commands' flags. An environment is named by `prefix`, `name` or `python`; the default is the
active one. Each function imports its own parts, so that `lint` does not wait for the installers.
"""

from __future__ import annotations

import datetime
import os
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from unstated.base.collector import collecting_rarely
from unstated.base.console import Console
from unstated.base.errors import InputError, UnstatedError
from unstated.model.versions import minor
from unstated.workflows.history.results import ChangeReport, HistoryResult, InstallReport, PackageReport, RollbackResult
from unstated.workflows.results import (
    DoctorResult,
    FindingReport,
    FixResult,
    LintResult,
    PlannedPackage,
    PlanResult,
    SetupResult,
)
from unstated.workflows.target import Machine, PathLike, Target, sound_rulebook

__all__ = ["DoctorResult", "FindingReport", "FixResult", "InputError", "LintResult", "PlanResult", "PlannedPackage"]
__all__ += ["SetupResult", "UnstatedError", "doctor", "fix", "lint", "plan", "setup"]
__all__ += ["ChangeReport", "HistoryResult", "InstallReport", "PackageReport", "RollbackResult", "history", "rollback"]


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnstatedError(str(error)) from error


@_own_errors()
def plan(
    specs: str | Iterable[str] = (),
    *,
    requirement: Iterable[PathLike] = (),
    installer: str = "pip",
    offline: bool = False,
    platform: str | None = None,
    python_version: str | None = None,
    cuda: str | None = None,
    gpu: str | None = None,
    prefix: PathLike | None = None,
    name: str | None = None,
    python: PathLike | None = None,
    user: bool = False,
    target: PathLike | None = None,
) -> PlanResult:
    """Return what installing some specs and files would bring, with the rules in force.

    The plan is for a new environment, unless one is named.
    """
    from unstated.workflows.plan import run

    listed = [specs] if isinstance(specs, str) else list(specs)
    machine = Machine(platform, python_version, cuda, gpu)
    where = Target(prefix, name, python, user, target)
    return run.plan(listed, [*map(Path, requirement)], installer, machine, where, offline=offline)


@_own_errors()
def doctor(
    prefix: PathLike | None = None,
    *,
    name: str | None = None,
    python: PathLike | None = None,
    user: bool = False,
    target: PathLike | None = None,
    probe: bool = False,
    timeout: float = 60,
    verbose: bool = False,
    report: bool = False,
    progress: bool = False,
) -> DoctorResult:
    """Return what is wrong with an environment. This changes nothing, but runs the import check.

    With `report`, the result's `text` is a bug report in Markdown. With `progress`, a terminal on stderr is shown
    how far the work has got.
    """
    from unstated.installers.session import Session
    from unstated.workflows.doctor.examination import examine, result_of

    _check_seconds("timeout", timeout)
    session = Session(
        Target(prefix, name, python, user, target).environment(), sound_rulebook(), Console(), dry_run=True
    )
    findings = examine(session, timeout, probe=probe, shows_progress=progress)
    result = result_of(findings, session.environment.prefix, with_notes=verbose)
    if not report:
        return result
    from unstated.workflows.doctor.report import bug_report

    text = bug_report(session, result)
    return replace(result, text=text, report=text)


@_own_errors()
def history(
    prefix: PathLike | None = None,
    *,
    number: int | None = None,
    name: str | None = None,
    python: PathLike | None = None,
    user: bool = False,
    target: PathLike | None = None,
) -> HistoryResult:
    """Return the installs into an environment, the oldest first, or only the one with this number."""
    from unstated.workflows.history.listing import show_history

    return show_history(Target(_path(prefix), name, python, user, target), number)


@_own_errors()
def rollback(
    prefix: PathLike | None = None,
    *,
    number: int | None = None,
    name: str | None = None,
    python: PathLike | None = None,
    user: bool = False,
    target: PathLike | None = None,
    dry_run: bool = False,
    yes: bool = False,
    interactive: bool = False,
) -> RollbackResult:
    """Return an environment to its state before the install with this number, or else before the last.

    This prompts on the terminal only if `interactive`. Otherwise it needs `yes=True` only in conda's base environment.
    """
    from unstated.workflows.history.rollback import roll_back

    console = Console(yes=yes, may_ask=interactive)
    return roll_back(Target(_path(prefix), name, python, user, target), number, console, dry_run=dry_run)


@_own_errors()
def fix(
    prefix: PathLike | None = None,
    *,
    name: str | None = None,
    python: PathLike | None = None,
    user: bool = False,
    target: PathLike | None = None,
    command: Sequence[str] = (),
    undo: bool = False,
    allow: Sequence[str] = (),
    budget: float | None = None,
    dry_run: bool = False,
    yes: bool = False,
    interactive: bool = False,
) -> FixResult:
    """Repair an environment, or search for a change under which `command` passes, or undo the last fix.

    This prompts on the terminal only if `interactive`. Otherwise it goes ahead without asking, but needs `yes=True` to
    change conda's base environment or a project's file, or to make a side prefix.
    """
    from unstated.workflows.fix import run

    if undo and command:
        raise InputError("--undo takes no command")
    if budget is not None:
        _check_seconds("budget", budget)
    options = run.Options(_words_of(command), undo, allow, budget, dry_run)
    return run.fix(Target(prefix, name, python, user, target), options, Console(yes=yes, may_ask=interactive))


@_own_errors()
@collecting_rarely()
def lint(
    paths: PathLike | Iterable[PathLike] = ".",
    *,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    fix: bool = False,
    unsafe_fixes: bool = False,
    diff: bool = False,
    solve: bool = False,
    offline: bool = False,
    exclude_newer: str | None = None,
    allow_host: str | Sequence[str] = (),
    timeout: float = 300,
    format: str = "full",
    sarif_file: PathLike | None = None,
    platform: str | Sequence[str] | None = None,
    python_version: str | None = None,
    cuda: str | None = None,
    gpu: str | None = None,
) -> LintResult:
    """Return what will break in some files and folders. `fix` edits them, and `diff` only works the edits out."""
    from unstated.workflows.lint.installs.network import Network, Reach
    from unstated.workflows.lint.linter import Linter
    from unstated.workflows.lint.run import day_of, lint_paths, selectors

    _check_seconds("timeout", timeout)
    if solve and offline:
        raise InputError("--solve needs the network, so it does not go with --offline")
    book = sound_rulebook()
    platforms = [platform] if isinstance(platform, str) else list(dict.fromkeys(platform or ()))
    machines = [Machine(each, python_version, cuda, gpu or book.settings.gpu).checked() for each in platforms or [""]]
    given = [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)
    chosen = selectors(select, book), selectors(ignore, book)
    reach = Reach.of(offline=offline, solve=solve)
    with Network(book, reach, [allow_host] if isinstance(allow_host, str) else allow_host) as network:
        linter = Linter(book, network, machines, day_of(exclude_newer), *chosen, timeout)
        return lint_paths(
            linter, given, format, fix=fix or diff, unsafe=unsafe_fixes, write=not diff, sarif_file=sarif_file
        )


@_own_errors()
def setup(
    folder: PathLike = ".",
    *,
    prefix: PathLike | None = None,
    file: PathLike | None = None,
    python_version: str | None = None,
    date: str | None = None,
    command: Sequence[str] = (),
    newest: bool = False,
    dockerfile: bool = False,
    tests: bool = True,
    check: bool = False,
    kernel: bool = False,
    wheelhouse: PathLike | None = None,
    budget: float = 900,
    dry_run: bool = False,
    yes: bool = False,
    interactive: bool = False,
) -> SetupResult:
    """Make an environment that runs the project in `folder`, and write a lock beside the project's files.

    By default the environment is the folder's `.venv`. With `check`, only verify the lock. A `wheelhouse` is saved if
    its folder is new, and is otherwise the only source of the install.
    """
    from unstated.workflows.setup.choices import SearchOptions
    from unstated.workflows.setup.run import Options, set_up

    _check_seconds("budget", budget)
    words = _words_of(command)
    python = Machine(python_version=python_version).checked().python_version
    try:
        day = date and datetime.date.fromisoformat(date).isoformat()
    except ValueError:
        raise InputError(f"--date is {date!r}; expected a day such as 2021-06-30") from None
    root = Path(os.path.abspath(os.path.expanduser(folder)))
    place = Path(os.path.abspath(os.path.expanduser(prefix))) if prefix else root / ".venv"
    chosen = None
    if file:
        chosen = Path(file).absolute() if os.path.exists(file) else root / file
    wanted = SearchOptions(python and minor(python), day, words, budget)
    writing = {"--newest": newest, "--dockerfile": dockerfile, "--kernel": kernel, "a command": words}
    if check and (given := [name for name, is_given in writing.items() if is_given]):
        raise InputError(f"--check changes nothing and runs nothing, so it does not go with {given[0]}")
    saved = None if wheelhouse is None else Path(os.path.abspath(os.path.expanduser(wheelhouse)))
    if saved and saved.resolve().is_relative_to(place.resolve()):
        raise InputError(f"the wheelhouse {saved} can't lie in the environment, which setup may replace")
    options = Options(chosen, newest, dockerfile, dry_run, tests, check, kernel, saved)
    console = Console(yes=yes, may_ask=interactive)
    return set_up(root, place, wanted, options, sound_rulebook(), console)


def _path(prefix: PathLike | None) -> PathLike | None:
    if prefix is not None and not isinstance(prefix, (str, os.PathLike)):
        raise InputError(f"the first argument is the environment's folder; name an install with number={prefix!r}")
    return prefix


def _words_of(command: Sequence[str]) -> list[str]:
    if isinstance(command, str):
        raise InputError("the command is a list of words, such as ['python', 'train.py']")
    return [*map(str, command)]


def _check_seconds(flag: str, seconds: float) -> None:
    if not seconds > 0:
        raise InputError(f"--{flag} is {seconds:g}; expected a number of seconds above 0")
