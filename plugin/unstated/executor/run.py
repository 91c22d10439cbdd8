"""The one executor: which actions are still to do, and the order in which they are done."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Mapping

from unstated.base.errors import UnstatedError
from unstated.executor import builds, shared_files, shims, steps
from unstated.executor.lock import locked
from unstated.executor.packages import install_packages, supply_needs
from unstated.facts.machine.host import can_run
from unstated.facts.machine.journal import has_journal
from unstated.installers import side_prefixes
from unstated.installers.session import Session
from unstated.planner import wording
from unstated.planner.actions import Action, Build, Offer, Refuse, Require, RestoreFiles, RunStep, Supply, WriteShim
from unstated.planner.plan import has_steps, has_work
from unstated.planner.stack import cuda_notes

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
    """The actions of a kind that are not in place, with the builds that an install has left owing."""
    return [
        action
        for action in [*session.snapshot.plan.actions, *builds.owed(session)]
        if isinstance(action, kind)
        if not any(isinstance(action, each) and is_done(session, action) for each, is_done in _IS_DONE.items())
    ]


def execute(session: Session, deferred: Mapping[str, dict[str, Any]] | None = None) -> None:
    """Does all that is pending. `deferred` holds the source builds that pip has left to us, as journal entries."""
    plan, scope = session.snapshot.plan, session.scope
    if scope.is_whole:
        session.console.tell(map(wording.note, session.snapshot.skipped_files))
        session.console.tell(cuda_notes(plan.facts, session.book, plan.facts.packages))
    is_amiss = scope.is_whole and (plan.has(RestoreFiles, Refuse) or plan.given_up or pending(session, Require))
    touched = plan.facts.packages if scope.is_whole else scope.changed
    if not (deferred or is_amiss or has_journal(session.environment) or has_work(plan, touched, session.book)):
        return
    if not can_run(plan.facts.platform) and not deferred:  # a pip that has left us builds has run here
        session.console.warn(f"this environment is for {plan.facts.platform}; finish it there with `unstated fix`")
    elif session.dry_run or deferred or session.environment.is_writable or rehearse(session):
        with locked(session):
            _carry_out(session, deferred or {})


def rehearse(session: Session) -> list[str]:
    """What `execute` would announce. Nothing is written."""
    rehearsal = replace(session, dry_run=True, console=session.console._replace(quiet=True))
    execute(rehearsal)
    return rehearsal.announced


def _carry_out(session: Session, deferred: Mapping[str, dict[str, Any]]) -> None:
    """An install changes the plan, so each kind of action is taken from the plan as it is by then."""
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
    unmet = [
        each for each in session.snapshot.plan.unmet if session.scope.concerns(each.match.package.name, each.spec.name)
    ]
    unmet = [each for each in unmet if each.match.rule.id not in session.scope.excused and not session.dry_run]
    left = [wording.shortfall(action, session.book) for action in unmet]
    clashes = [f"{wording.clash(each)}\n{wording.way_out_of(each)}" for each in pending(session, Refuse)]
    if session.scope.is_whole and left + clashes:
        raise UnstatedError("\n".join(left + clashes))
    for message in left:
        session.console.warn(f"{message}. To fix that: {session.runner.retry}")


def _install(session: Session) -> None:
    """An install's own solve has kept the rules. What is left is the libraries that its files turned out to need."""
    for ecosystem in session.snapshot.facts.ecosystems:
        due = [
            action
            for action in pending(session, Require)
            if action.ecosystem is ecosystem and (action.required or not action.match.rule.soft)
            if session.scope.is_whole or (action.match.package.sonames and action.match.rule.derived)
        ]
        owners = session.snapshot.owners
        local = {name for name, package in owners.packages.items() if due and owners.is_from_a_url(package)}
        install_packages(session, [action for action in due if action.spec.name not in local])


def _supply(session: Session) -> None:
    """An install fails for want of a need only if a step would. The user may install the others later."""
    due = [action for action in pending(session, Supply) if session.scope.concerns(action.match.package.name)]
    optional = [action for action in due if action.match.rule.partial]
    hard = [action for action in due if not action.match.rule.soft and action not in optional]
    for_steps = [action for action in hard if session.scope.is_whole or has_steps(action.match.package, session.book)]
    supply_needs(session, for_steps)
    others = [action for action in due if action not in for_steps + optional]
    for actions, tell in ((others, session.console.warn), (optional, session.console.say)):
        try:
            supply_needs(session, actions)
        except UnstatedError as error:
            tell(str(error))
