"""This module repairs what the checks find, after an install and under `unstated fix`."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import Callable, Iterator, NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.checks.change import Change, end, is_inspectable
from unstated.executor import history
from unstated.executor.actions import pending
from unstated.executor.lock import locked
from unstated.executor.run import execute
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.checks import Check, Outcome
from unstated.model.findings import Finding
from unstated.planner import wording
from unstated.planner.actions import RunStep, Supply
from unstated.repair.changes import policy_after, policy_on_request
from unstated.repair.findings import FindingsRepair
from unstated.repair.imports import advice_on, fix_import
from unstated.repair.looking import (
    Imports,
    Look,
    import_failures,
    imports_of,
    involved,
    look_at,
    sure_ones,
    with_arrivals,
)
from unstated.repair.selection import Research
from unstated.repair.verdict import conclude, import_checks, rule_checks


class _Left(NamedTuple):
    """These are the faults that a repair has left."""

    messages: list[str]  # for the findings
    imports: list[Finding]  # the failed imports
    has_lost_index: bool  # whether an index did not answer, so that a later run may do better


def repair_install(session: Session, change: Change, look: Look, to_import: Sequence[str]) -> None:
    """Repair an install's findings and failed imports, and warn of those that remain.

    The repair follows `policy_after`, so it may change the packages that the install has brought.
    """
    before = session.snapshot.facts.packages

    def policy() -> UpgradePolicy:
        return policy_after(with_arrivals(change, before, session.snapshot), session)

    try:
        with locked(session), history.recorded(session):
            left = _repair(session, look, lambda: to_import, policy, may_change=change.may_fix)
    except UnstatedError as error:  # the disk has got in the way, so the next install takes this one up
        session.console.warn(str(error))
        return
    for message in left.messages:
        session.console.warn(message)
    if not left.has_lost_index:
        end(session.environment)
    _report(session, left.imports)


def _repair(
    session: Session,
    look: Look,
    to_import: Callable[[], Sequence[str]],
    policy: Callable[[], UpgradePolicy],
    *,
    may_change: bool = True,
) -> _Left:
    """Repair the findings of the checks that read files, and then each failing import that they do not explain.

    `to_import` and `policy` are called again for the imports, since the first part may have added packages.
    """
    repair = FindingsRepair(session, policy(), look, partial(import_failures, session), may_change=may_change)
    findings = repair.run(look(session.snapshot.survey()))
    explained = {name for each in findings if each.sure or session.dry_run for name in each.reached_from}
    for_imports = policy()
    failures = []
    for name in (name for name in to_import() if name not in explained):
        for failure in import_failures(session, session.snapshot.survey(), [name]):
            may_search = may_change and not _lacks_by_rule(failure, session)
            if not (may_search and fix_import(session, failure, for_imports)):
                failures.append(failure)
    unexplained = [failure for failure in failures if not _lacks_a_need(failure, session)]
    return _Left(repair.messages(findings), unexplained, repair.has_lost_index)


def _report(session: Session, failures: Sequence[Finding]) -> None:
    """Warn of the imports that still fail after an install.

    Raise UnstatedError only if a package in a failed import has a rule left unmet because of the user's pin, since the
    failure then shows that the rule was needed.
    """
    pinned = []
    for failure in failures:
        causes = [
            each
            for each in session.snapshot.plan.unmet
            if each.match.package.name in involved(failure, session.snapshot)
        ]
        if any(each.match.rule.id in session.scope.excused for each in causes):
            lines = [f"{failure.package} is installed as you pinned it, and {failure.message}"]
            lines += [f"  {each.shortfall(session.book)}" for each in causes]
            pinned.append("\n".join([*lines, f"Change that pin, {wording.lifting(each.match for each in causes)}"]))
        elif not causes:
            session.console.warn(advice_on(failure, session))
    if pinned:
        raise UnstatedError("\n".join(pinned))


def fix_everything(session: Session, allowed: Sequence[str] = ()) -> list[Check]:
    """Carry out the rules and repair every package, and return the checks that show the environment fixed.

    Raise UnstatedError if they do not. `allowed` names packages that may move though the user has asked for them.
    """
    # Even to look takes the lock: another run may be halfway through a change.
    with locked(session) if session.environment.is_writable else nullcontext():
        history.recover(session)
        if not session.dry_run and session.book.declined:
            session.environment.state_files.declined.unlink(missing_ok=True)
        session.book.reconsider()
        session.refresh()
        research = Research(session, None)
        with history.recorded(session):
            execute(session)
            may_look = is_inspectable(session.environment, session.book)
            left, imports = _infer_everything(research, allowed) if may_look else ([], {})
        if left:
            raise UnstatedError("\n".join(left))
        if session.dry_run and session.announced:
            return []
        checks = [*rule_checks(session), *import_checks(imports), *_left_unchecked(session)]
        checks += [Check("the failures in use", Outcome.NOT_RUN, gap, is_required=False) for gap in research.gaps[:1]]
    conclude(session, checks)
    return checks


def _left_unchecked(session: Session) -> Iterator[Check]:
    """Yield a NOT_RUN result for the import check, if a setting or the platform has prevented that check."""
    settings = session.book.settings
    if not session.environment.python:
        return
    if not settings.infer:
        cause = "UNSTATED_INFER=0 leaves only the rules"
    elif not is_inspectable(session.environment, session.book):
        cause = f"a Python for {session.snapshot.facts.platform} does not run here"
    else:
        cause = "" if settings.verify else "UNSTATED_VERIFY=0 forbids them"
    if cause:
        yield Check("the imports", Outcome.NOT_RUN, cause, is_required=False)


def _infer_everything(research: Research, allowed: Sequence[str]) -> tuple[list[str], Imports]:
    """Check and repair every package. Return a message for each fault that is left, and the result of each import."""
    session = research.session
    look = partial(look_at, session, research=research)

    def wanted() -> list[str]:
        return session.snapshot.owners.wanted()

    survey = session.snapshot.survey()
    if not look(survey):
        imports = imports_of(session, survey, wanted())
        if not sure_ones(imports):
            return [], imports
    with locked(session):
        left = _repair(session, look, wanted, partial(policy_on_request, session, allowed))
    advice = [advice_on(failure, session) for failure in left.imports if not _lacks_by_rule(failure, session)]
    if left.messages or advice:
        return [*left.messages, *advice], {}
    # The repair of one import may have broken another, which had passed by then.
    return [], imports_of(session, session.snapshot.survey(), wanted())


def _lacks_by_rule(failure: Finding, session: Session) -> bool:
    """Return whether a package in a failed import lacks anything that a rule asks for."""
    names = involved(failure, session.snapshot)
    lacks_a_package = any(each.match.package.name in names for each in session.snapshot.plan.unmet)
    return lacks_a_package or _lacks_a_need(failure, session)


def _lacks_a_need(failure: Finding, session: Session) -> bool:
    """Return whether a package in a failed import has a pending step, or lacks a program or library it needs.

    Those are reported separately, so the failed import needs no warning of its own.
    """
    names = involved(failure, session.snapshot)
    return any(each.match.package.name in names for kind in (Supply, RunStep) for each in pending(session, kind))
