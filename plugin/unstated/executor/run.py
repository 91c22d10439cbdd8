"""This is the one executor. It decides whether any action may be left to do, and has those done under the lock.

Most installs leave none, so the code that does them is imported only then.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping

from unstated.facts.machine.host import can_run
from unstated.facts.machine.journal import has_journal
from unstated.installers.session import Session
from unstated.planner import wording
from unstated.planner.plan import has_work


def execute(session: Session, deferred: Mapping[str, dict[str, Any]] | None = None) -> None:
    """Carry out every pending action. `deferred` holds the builds that an installer has left to us, by package."""
    plan = session.snapshot.plan
    if session.scope.is_whole:
        from unstated.planner.cuda.stack import cuda_notes

        session.console.tell(map(wording.note, session.snapshot.skipped_files))
        session.console.tell(cuda_notes(plan.facts, session.book, plan.facts.packages))
    if not (deferred or _may_have_work(session)):
        return
    if not can_run(plan.facts.platform) and not deferred:  # a pip that has left us builds has run here
        session.console.warn(f"this environment is for {plan.facts.platform}; finish it there with `unstated fix`")
    elif session.dry_run or deferred or session.environment.is_writable or rehearse(session):
        from unstated.executor.actions import carry_out
        from unstated.executor.lock import locked

        with locked(session):
            carry_out(session, deferred or {})


def _may_have_work(session: Session) -> bool:
    """Return whether any action may be pending, without running a check or taking the lock."""
    plan, scope = session.snapshot.plan, session.scope
    if scope.is_whole:
        from unstated.executor.actions import pending
        from unstated.planner.actions import Refuse, Require, RestoreFiles

        if plan.has(RestoreFiles, Refuse) or plan.given_up or pending(session, Require):
            return True
    touched = plan.facts.packages if scope.is_whole else scope.changed
    return has_journal(session.environment) or has_work(plan, touched, session.book)


def rehearse(session: Session) -> list[str]:
    """Return what `execute` would announce, and write nothing."""
    rehearsal = replace(session, dry_run=True, console=session.console._replace(quiet=True))
    execute(rehearsal)
    return rehearsal.announced
