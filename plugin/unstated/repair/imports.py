"""This module repairs a package's failed import as it would a failed command, or else says what to type."""

from __future__ import annotations

import re

from unstated.base.console import command_line
from unstated.base.errors import UnstatedError
from unstated.base.storage import scratch_folder
from unstated.checks.faults import MISSING_LIBRARY
from unstated.checks.imports import ImportCheck
from unstated.checks.native_failures import lacks_behind
from unstated.checks.symptoms import cure_of, diagnose, is_fix, remedy
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.findings import Finding
from unstated.repair.command import CommandRepair
from unstated.repair.dlls import lines_on, supply_dlls
from unstated.repair.overlay import Overlay

# An install must not turn into a long search.
_SECONDS = 120
_TRIES = 8
_OF_A_DLL = re.compile(r"DLL load failed|or one of its dependencies|WinError 12[67]")


def fix_import(session: Session, failure: Finding, policy: UpgradePolicy) -> bool:
    """Search for a change under which a failed import works, and return whether one was made.

    Each try is confined in the same way as the import check.
    """
    check = ImportCheck(session.environment, session.book, session.runner.variables)
    session.console.say(f"{failure.package}: {failure.message}")
    supply_dlls(session, failure.error, policy)
    with scratch_folder() as folder:
        home = folder / "home"
        home.mkdir()
        overlay = Overlay(session, check.command(failure.entry.split(", ")), folder, (check.variables(home), home))
        try:
            outcome = overlay.first_run(_SECONDS)
            if not outcome.passed:
                CommandRepair(session, policy, overlay, _SECONDS, _TRIES).make_pass(outcome)
        except UnstatedError:
            return False
    return True


def advice_on(failure: Finding, session: Session) -> str:
    """Return a message with a failed import's error, its known cause, and the next command to type."""
    return "\n  ".join([f"{failure.package}: {failure.message} ({failure.place})", *next_steps(failure, session)])


def next_steps(failure: Finding, session: Session) -> list[str]:
    """Return the lines that tell the user what to type against a failed import."""
    causes = diagnose(failure.error, session.book, session.snapshot.facts, building=False)[:1]
    known = [line for cause in causes if cause.advice or is_fix(cure_of(cause)) for line in remedy(cause, session.book)]
    return [
        *(_missing_dlls(failure, session) if _OF_A_DLL.search(failure.error) else ()),
        *known,
        f"To search for a fix: {session.runner.retry} -- {command_line(['python', '-c', f'import {failure.entry}'])}",
    ]


def _missing_dlls(failure: Finding, session: Session) -> list[str]:
    """Return the lines that name the DLLs behind a failure, and those in doubt, since Windows' own error names none."""
    survey = session.snapshot.survey()
    survey.findings([failure.package.name])
    doubts = [each for each in survey.doubts() if each.code == MISSING_LIBRARY]
    return lines_on([*lacks_behind(failure.error, survey), *doubts])
