"""This module says which packages a repair may move, and which packages an inferred rule still lacks."""

from __future__ import annotations

from typing import Iterable, Sequence

from unstated.checks.change import Change
from unstated.checks.snapshot import Snapshot
from unstated.installers import installers_of
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.specs import Spec, canonical
from unstated.planner.actions import Match, Require
from unstated.planner.plan import requirements_of


def policy_after(change: Change, session: Session) -> UpgradePolicy:
    """Return the policy for a repair after an install: only the packages that the install has brought may change."""
    arrived = filter(None, map(session.snapshot.owners.packages.get, change.arrived))
    pins = [*map(Spec.parse, change.pins), *_earlier_pins(session)]
    return UpgradePolicy(_replaceable(arrived, session.snapshot), pins)


def policy_on_request(session: Session, allowed: Sequence[str] = ()) -> UpgradePolicy:
    """Return the policy for `fix`, which may change every package that the user has not asked for by name.

    pip does not record the version ranges that the user typed, so every requested package is treated as pinned. The
    packages in `allowed` may change anyway, and the pins of earlier commands on them are ignored. The pins in
    `session.scope` always hold.
    """
    owners = session.snapshot.owners
    names = {key for name in allowed for key in (canonical(name), *session.book.names.keys(name))}
    free = [package for package in owners.packages.values() if package.name in names or not owners.is_named(package)]
    project = session.environment.project
    if project and session.edits_project and not project.frozen_by:  # the project's file has the pins
        free = list(owners.packages.values())
    earlier = [pin for pin in _earlier_pins(session) if pin.name not in names]
    return UpgradePolicy(_replaceable(free, session.snapshot), [*map(Spec.parse, session.scope.pins), *earlier])


def _replaceable(packages: Iterable[Package], snapshot: Snapshot) -> frozenset[str]:
    """Return the names of these packages, except Python and any installed from a folder or a URL.

    No index could restore such a package once it had been replaced.
    """
    owners = snapshot.owners
    return frozenset(each.name for each in packages if each.name != "python" and not owners.is_from_a_url(each))


def _earlier_pins(session: Session) -> list[Spec]:
    return [pin for installer in installers_of(session).values() for pin in installer.pins()]


def unmet(match: Match, snapshot: Snapshot) -> list[Require]:
    """Return the planner's actions for the packages and bounds that a rule asks for and the environment lacks."""
    without_needs = match._replace(rule=match.rule._replace(needs=()))
    return [action for action in requirements_of(without_needs, snapshot.facts, snapshot.book) if not action.met]


def command_for(match: Match, session: Session) -> str:
    """Return the install command that a user would type to meet a rule."""
    installers = installers_of(session)
    return " && ".join(installers[each.ecosystem].command([each.spec]) for each in unmet(match, session.snapshot))
