"""This is the one executor. It decides which actions are still to do, and does them in order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.executor import builds, shared_files, shims, steps
from unstated.executor.lock import locked
from unstated.executor.packages import install_packages, supply_needs
from unstated.facts.machine.host import can_run
from unstated.facts.machine.journal import has_journal
from unstated.installers import side_prefixes
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.planner import wording
from unstated.planner.actions import (
    Action,
    Build,
    Match,
    Offer,
    Refuse,
    Require,
    RestoreFiles,
    RunStep,
    Supply,
    WriteShim,
)
from unstated.planner.cuda.stack import cuda_notes
from unstated.planner.plan import has_steps, has_work

_IS_DONE: dict[type[Action], Callable[[Session, Any], bool]] = {
    Require: lambda session, action: action.met and session.is_locked(action),
    Supply: lambda session, action: action.for_build or session.snapshot.needs.met(action.need),
    Build: builds.is_built,
    WriteShim: shims.is_written,
    RunStep: steps.is_done,
    RestoreFiles: shared_files.is_whole,
    Refuse: lambda session, action: False,
    Offer: lambda session, action: True,
}


def pending(session: Session, kind: type[Action] = Action) -> list[Any]:
    """Return the actions of one kind that are not yet in place, with the builds that an install has left undone."""
    return [
        action
        for action in [*session.snapshot.plan.actions, *builds.owed(session)]
        if isinstance(action, kind)
        if not any(isinstance(action, each) and is_done(session, action) for each, is_done in _IS_DONE.items())
    ]


def execute(session: Session, deferred: Mapping[str, dict[str, Any]] | None = None) -> None:
    """Carry out every pending action. `deferred` holds the builds that an installer has left to us, by package."""
    plan = session.snapshot.plan
    if session.scope.is_whole:
        session.console.tell(map(wording.note, session.snapshot.skipped_files))
        session.console.tell(cuda_notes(plan.facts, session.book, plan.facts.packages))
    if not (deferred or _may_have_work(session)):
        return
    if not can_run(plan.facts.platform) and not deferred:  # a pip that has left us builds has run here
        session.console.warn(f"this environment is for {plan.facts.platform}; finish it there with `unstated fix`")
    elif session.dry_run or deferred or session.environment.is_writable or rehearse(session):
        with locked(session):
            _carry_out(session, deferred or {})


def _may_have_work(session: Session) -> bool:
    """Return whether any action may be pending, without running a check or taking the lock."""
    plan, scope = session.snapshot.plan, session.scope
    if scope.is_whole and (plan.has(RestoreFiles, Refuse) or plan.given_up or pending(session, Require)):
        return True
    touched = plan.facts.packages if scope.is_whole else scope.changed
    return has_journal(session.environment) or has_work(plan, touched, session.book)


def enforce(session: Session, matches: Sequence[Match], actions: Sequence[Action], policy: UpgradePolicy) -> None:
    """Apply inferred rules and carry out their actions, changing installed packages only as the policy allows."""
    install_packages(session, [action for action in actions if isinstance(action, Require)], policy)
    session.book.assume(match.rule for match in matches)
    session.refresh()
    needs = [Supply(match, need) for match in matches for need in match.rule.needs]
    if needs:
        supply_needs(session, needs, despite_the_host=True)  # the host's copy, if it has one, has been found wanting
        shims.write_shims(session)
    for action in actions:
        if isinstance(action, RestoreFiles):
            shared_files.restore(session, action)


def rehearse(session: Session) -> list[str]:
    """Return what `execute` would announce, and write nothing."""
    rehearsal = replace(session, dry_run=True, console=session.console._replace(quiet=True))
    execute(rehearsal)
    return rehearsal.announced


def _carry_out(session: Session, deferred: Mapping[str, dict[str, Any]]) -> None:
    """Do the pending actions, kind by kind. An install changes the plan, so each kind is taken from the latest one."""
    if session.snapshot.journal.damaged:
        session.console.warn(f"{session.snapshot.journal.path} is damaged; checking everything again")
    steps.forget_gone(session)
    side_prefixes(session).count_users(session.snapshot.plan.of(Supply))
    side_prefixes(session).prune()
    if session.scope.is_whole:
        _install(session)
    for action in pending(session, RestoreFiles):
        shared_files.restore(session, action)
    builds.run_builds(session, deferred)
    if not session.scope.no_deps:
        if not session.scope.is_whole or not session.dry_run:  # a build may have brought more
            _install(session)
        _supply(session)
    shims.write_shims(session)
    steps.run_steps(session)
    _report_what_is_left(session)


def _report_what_is_left(session: Session) -> None:
    """Report the rules' requirements that are still unmet: raise UnstatedError under `fix`, or else warn."""
    scope = session.scope
    shortfalls = [
        action.shortfall(session.book)
        for action in session.snapshot.plan.unmet
        if scope.concerns(action.match.package.name, action.spec.name)
        if action.match.rule.id not in scope.excused and not session.dry_run
    ]
    clashes = [f"{each.shortfall(session.book)}\n{wording.way_out_of(each)}" for each in pending(session, Refuse)]
    if scope.is_whole and (shortfalls or clashes):
        raise UnstatedError("\n".join([*shortfalls, *clashes]))
    for message in shortfalls:
        session.console.warn(f"{message}. To fix that: {session.runner.retry}")


def _install(session: Session) -> None:
    """Install the packages that the rules require, but replace none that came from a folder or a URL.

    After a pip or conda install, the solve has already satisfied the rules. Only the packages that provide shared
    libraries which the new files link to are then installed.
    """
    for ecosystem in session.snapshot.facts.ecosystems:
        due = [
            action
            for action in pending(session, Require)
            if action.ecosystem is ecosystem and (action.required or not action.match.rule.soft)
            if session.scope.is_whole or (action.match.package.sonames and action.match.rule.derived)
        ]
        if due:
            owners = session.snapshot.owners
            local = {name for name, package in owners.packages.items() if owners.is_from_a_url(package)}
            install_packages(session, [action for action in due if action.spec.name not in local])


def _supply(session: Session) -> None:
    """Supply the programs and libraries that the rules need.

    After a pip or conda install, a need that can't be met is an error only if the package has steps to run. Otherwise
    it is only reported, since the user may install the program or library later.
    """
    required: list[Supply] = []
    advised: list[Supply] = []
    optional: list[Supply] = []
    for action in pending(session, Supply):
        rule, package = action.match
        if not session.scope.concerns(package.name):
            continue
        if rule.partial:
            optional.append(action)
        elif not rule.soft and (session.scope.is_whole or has_steps(package, session.book)):
            required.append(action)
        else:
            advised.append(action)
    supply_needs(session, required)
    for actions, tell in ((advised, session.console.warn), (optional, session.console.say)):
        try:
            supply_needs(session, actions)
        except UnstatedError as error:
            tell(str(error))
