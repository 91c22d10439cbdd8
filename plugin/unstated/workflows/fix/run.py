"""This module runs one `unstated fix`."""

from __future__ import annotations

from contextlib import nullcontext
from typing import NamedTuple, Sequence

from unstated.base.console import Console
from unstated.base.settings import load_settings
from unstated.executor import history
from unstated.facts.machine.history.recording import recording
from unstated.installers.session import Session
from unstated.model.checks import Check
from unstated.model.rule_json import as_json
from unstated.repair.command import Result, fix_command
from unstated.repair.run import fix_everything
from unstated.rulebook.learned import as_toml
from unstated.workflows.fix.project import in_project, make_environment
from unstated.workflows.results import FixResult
from unstated.workflows.target import Target, sound_rulebook


class Options(NamedTuple):
    """These are the flags of `unstated fix`, other than those that name the environment."""

    command: Sequence[str]
    undo: bool
    allow: Sequence[str]
    budget: float | None
    dry_run: bool


def fix(target: Target, options: Options, console: Console) -> FixResult:
    """Run `unstated fix`: undo the last fix, make the user's command pass, or else repair all that the checks find."""
    settings = load_settings()
    must_infer = bool(options.command) or options.undo
    book = sound_rulebook(settings._replace(off=False, infer=settings.infer or must_infer))
    unmade = None if options.dry_run or options.undo else target.unmade_project()
    if unmade:
        make_environment(unmade, console)
    environment = target.environment(made=unmade)
    with nullcontext() if options.dry_run else recording(environment, "fix", _typed(options)):
        session = Session(environment, book, console, dry_run=options.dry_run, is_undo=options.undo)
        result = _fix(session, options)
    if options.undo:
        history.end_undo(session)
    return result


def _typed(options: Options) -> list[str]:
    """Return the command, as the history is to show it."""
    flags = ["--undo"] if options.undo else [f"--allow={name}" for name in options.allow]
    return ["unstated", "fix", *flags, *(["--", *options.command] if options.command else [])]


def _fix(session: Session, options: Options) -> FixResult:
    found = Result()
    checks: list[Check] = []
    if options.undo:
        history.undo(session)
    else:
        with in_project(session):
            if options.command:
                found = fix_command(session, options.command, options.budget, options.allow)
            else:
                checks = fix_everything(session, options.allow)
    return FixResult(
        prefix=str(session.environment.prefix),
        dry_run=options.dry_run,
        actions=session.announced,
        tries=found.tries,
        runs=found.runs,
        rules=[*map(as_json, found.rules)],
        rule_files="\n".join(f"# {rule.package}.toml\n{as_toml(rule)}" for rule in found.rules),
        checks=checks,
    )
