"""This module runs one `unstated rollback`."""

from __future__ import annotations

from unstated.base.console import Console, command_line
from unstated.base.errors import UnstatedError
from unstated.base.settings import load_settings, tool_python
from unstated.executor import rollback as executor
from unstated.executor.lock import locked
from unstated.executor.rollback import Rollback
from unstated.facts.index.client import local_path
from unstated.facts.machine.environment import Environment, is_conda_base
from unstated.facts.machine.history.glance import rule_files_of
from unstated.facts.machine.history.reading import History
from unstated.facts.machine.history.recording import recording
from unstated.installers.session import Session
from unstated.pip_hook import switch
from unstated.workflows.history.listing import environment_of
from unstated.workflows.history.planning import last_install, plan_rollback, specs_before
from unstated.workflows.history.results import RollbackResult
from unstated.workflows.history.wording import change_lines, change_report
from unstated.workflows.target import Target, sound_rulebook


def roll_back(target: Target, number: int | None, console: Console, *, dry_run: bool) -> RollbackResult:
    """Return an environment to its state before an install: the one with this number, or else the last."""
    environment = environment_of(target)
    session = Session(environment, sound_rulebook(load_settings()._replace(off=False)), console, dry_run=dry_run)
    with locked(session):
        environment.state_files.check_formats()
        history = History(environment, may_write=not dry_run)
        if history.is_busy:
            raise UnstatedError(f"another command is changing {environment.prefix}; try again when it has ended")
        unfinished = _unfinished(environment, history, number)
        number = unfinished.number if unfinished else last_install(history, environment) if number is None else number
        plan = unfinished or plan_rollback(environment, history, number)
        is_needed = bool(unfinished) or _changes_anything(environment, plan)
        if is_needed:
            _show(session, plan, history)
        if is_needed and not dry_run:
            _ask(session, number)
            _carry_out(session, plan, history, is_resumed=bool(unfinished))
    state = f"as it was before install {number}"
    if not is_needed:
        text = f"{environment.prefix} is already {state}."
    elif dry_run:
        text = "Nothing was changed, and no file was asked for."
    else:
        text = f"Rolled back: {environment.prefix} is {state}."
    return RollbackResult(str(environment.prefix), number, dry_run, [*map(change_report, plan.changes)], text)


def _unfinished(environment: Environment, history: History, number: int | None) -> Rollback | None:
    """Return the interrupted rollback that this command is to finish, unless the user has asked for another."""
    rollback = executor.interrupted(environment)
    last = next(history.newest_first(), None)
    if not rollback or (executor.is_placed(environment) and last and last.actor != "rollback"):
        return None
    return rollback if number in (None, rollback.number) else None


def _changes_anything(environment: Environment, plan: Rollback) -> bool:
    present = rule_files_of(environment)
    has_other_rules = any(present.get(name) != text for name, text in plan.files.items())
    return bool(plan.changes or plan.lifted or has_other_rules or executor.interrupted(environment))


def _show(session: Session, plan: Rollback, history: History) -> None:
    entry = history.entry(plan.number)
    command = f" ({command_line(entry.command)})" if entry and entry.command else ""
    lines = [*change_lines([*map(change_report, plan.changes)], in_full=False)]
    lines += [f"    lift {rule_id}" for rule_id in plan.lifted]
    listed = "".join(f"\n{line}" for line in lines) or " only our rule files change"
    session.begin(f"return to before install {plan.number}{command}:{listed}")
    for package in filter(None, (change.before for change in plan.changes)):
        path = local_path(package.source) if package.direct else None
        if path and not path.exists():
            session.console.warn(f"{package} came from {path}, which is gone, so this may be its last copy")
    project = session.environment.project
    if project and plan.changes:
        session.console.warn(f"{project.lock.name} stays as it is, so {project.tool} may undo this at its next sync")
    elif plan.changes and any(each.actor == "setup" for each in history.newest_first() if each.id in plan.entries):
        session.console.warn(
            "the project's files and lock stay as they are, so the next `unstated setup` may undo this"
        )


def _ask(session: Session, number: int) -> None:
    """Raise UnstatedError unless the user agrees. A call of the API counts as that, except in conda's base."""
    console, environment = session.console, session.environment
    if not console.confirm("Go ahead?", unattended=not console.may_ask and not is_conda_base(environment.prefix)):
        again = [tool_python(), "-m", "unstated", "rollback", number, "--yes", *environment.address]
        raise UnstatedError(f"nothing was changed. To go ahead: {command_line(again)}")


def _carry_out(session: Session, plan: Rollback, history: History, *, is_resumed: bool) -> None:
    """Do the rollback as one entry of the history. Its marker goes last, so that no rerun takes the rollback back."""
    try:
        with recording(session.environment, "rollback", ["unstated", "rollback", str(plan.number)]) as entry:
            entry.requested = specs_before(history, plan)
            if is_resumed:
                executor.resume(session)
            else:
                executor.roll_back(session, plan)
            if session.environment.is_conda and switch.leave_old_sites(session.environment):
                switch.enable(session.environment)
    except UnstatedError:
        executor.clean_up(session.environment)
        raise
    executor.clean_up(session.environment)
