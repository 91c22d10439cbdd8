"""Puts inferred rules through the planner and the executor, within what the user lets us move."""

from __future__ import annotations

from typing import Iterable, Sequence

from unstated.checks.change import Change
from unstated.executor.packages import install_packages, supply_needs
from unstated.executor.shims import write_shims
from unstated.installers import installers_of
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.specs import Spec, canonical
from unstated.planner.actions import Match, Require, Supply
from unstated.planner.plan import requirements_of


def policy_after(change: Change, session: Session) -> UpgradePolicy:
    """What the install has brought in or changed may move."""
    arrived = filter(None, map(session.snapshot.owners.packages.get, change.arrived))
    return UpgradePolicy(_replaceable(arrived, session), [*map(Spec.parse, change.pins), *_earlier_pins(session)])


def policy_on_request(session: Session, allowed: Sequence[str] = ()) -> UpgradePolicy:
    """Lets all move that the user has not named, within the session's pins.

    pip keeps no record of pins, so any name counts as one. `allowed` lifts those of earlier commands only.
    """
    owners, names = (
        session.snapshot.owners,
        {key for name in allowed for key in (canonical(name), *session.book.names.keys(name))},
    )
    free = [package for package in owners.packages.values() if package.name in names or not owners.is_named(package)]
    project = session.environment.project
    if project and session.edits_project and not project.frozen_by:  # its file has the pins
        free = list(owners.packages.values())
    earlier = [pin for pin in _earlier_pins(session) if pin.name not in names]
    return UpgradePolicy(_replaceable(free, session), [*map(Spec.parse, session.scope.pins), *earlier])


def _replaceable(packages: Iterable[Package], session: Session) -> frozenset[str]:
    """Python stays, and so does whatever came from a folder or an address, since no index could give it back."""
    return frozenset(p.name for p in packages if p.name != "python" and not session.snapshot.owners.is_from_a_url(p))


def _earlier_pins(session: Session) -> list[Spec]:
    return [pin for installer in installers_of(session).values() for pin in installer.pins()]


def unmet(match: Match, session: Session) -> list[Require]:
    """The packages that the rule lacks."""
    match = match._replace(rule=match.rule._replace(needs=()))
    return [action for action in requirements_of(match, session.snapshot.facts, session.book) if not action.met]


def command_for(match: Match, session: Session) -> str:
    """What a user would type to keep the rule."""
    return " && ".join(installers_of(session)[each.ecosystem].command([each.spec]) for each in unmet(match, session))


def carry_out(session: Session, matches: Sequence[Match], policy: UpgradePolicy) -> None:
    """Raises UnstatedError. The rules are in force afterwards."""
    install_packages(session, [action for match in matches for action in unmet(match, session)], policy)
    session.book.assume(match.rule for match in matches)
    session.refresh()
    needs = [Supply(match, need) for match in matches for need in match.rule.needs]
    if needs:
        supply_needs(session, needs, despite_the_host=True)  # its copy, if it has one, has been found wanting
        write_shims(session)
