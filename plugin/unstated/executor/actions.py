"""This module tells which actions are still to do, and does them kind by kind."""

from __future__ import annotations

from typing import Any, Callable, Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.executor import builds, shared_files, shims, steps
from unstated.executor.packages import install_packages, supply_needs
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
from unstated.planner.plan import has_steps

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


def carry_out(session: Session, deferred: Mapping[str, dict[str, Any]]) -> None:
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
