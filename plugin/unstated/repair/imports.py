"""An import that has failed: searched for a fix like any command, or else explained."""

from __future__ import annotations

from unstated.base.console import command_line
from unstated.base.errors import UnstatedError
from unstated.base.storage import scratch_folder
from unstated.checks.imports import ImportCheck
from unstated.checks.symptoms import cure_of, diagnose, is_fix, remedy
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.findings import Finding
from unstated.repair.command import search_and_apply
from unstated.repair.overlay import Overlay

_SECONDS, _TRIES = 120, 8  # an install must not turn into a long search


def fix_import(session: Session, failure: Finding, policy: UpgradePolicy) -> bool:
    """Whether it has worked. Each try is confined as the check is."""
    check = ImportCheck(session.environment, session.book, session.runner.variables)
    session.console.say(f"{failure.package}: {failure.message}")
    with scratch_folder() as folder:
        (home := folder / "home").mkdir()
        overlay = Overlay(session, check.command(failure.entry.split(", ")), folder, (check.variables(home), home))
        try:
            outcome = overlay.first_run(_SECONDS)
            if not outcome.passed:
                search_and_apply(session, overlay, outcome, policy, _SECONDS, _TRIES)
        except UnstatedError:
            return False
    return True


def advice_on(failure: Finding, session: Session) -> str:
    """The error, what is known of it, and the next command."""
    return "\n  ".join([f"{failure.package}: {failure.message} ({failure.place})", *next_steps(failure, session)])


def next_steps(failure: Finding, session: Session) -> list[str]:
    """What to type."""
    causes = diagnose(failure.error, session.book, session.snapshot.facts, building=False)[:1]
    known = [line for cause in causes if cause.advice or is_fix(cure_of(cause)) for line in remedy(cause, session.book)]
    return [
        *known,
        f"To search for a fix: {session.runner.retry} -- {command_line(['python', '-c', f'import {failure.entry}'])}",
    ]
