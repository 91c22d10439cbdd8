"""This module says which packages a repair may move, and which packages an inferred rule still lacks."""

from __future__ import annotations

from typing import Iterable, Sequence

from unstated.checks.change import Change
from unstated.checks.snapshot import Snapshot
from unstated.facts.machine.history.reading import History
from unstated.installers import installers_of
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.history import HistoryEntry
from unstated.model.specs import Spec, canonical
from unstated.planner.actions import Match, Require
from unstated.planner.effects import requirements_of
from unstated.repair.pins import Typed, is_exact, typed_specs


def policy_after(change: Change, session: Session) -> UpgradePolicy:
    """Return the policy for a repair after an install: only the packages that the install has brought may change."""
    arrived = filter(None, map(session.snapshot.owners.packages.get, change.arrived))
    pins = [*map(Spec.parse, change.pins), *_earlier_pins(session)]
    return UpgradePolicy(_replaceable(arrived, session.snapshot), pins)


def policy_on_request(session: Session, allowed: Sequence[str] = ()) -> UpgradePolicy:
    """Return the policy for `fix`, which may change every package within the range that the user has typed for it.

    A package that the user has named is held if no record says with which range. The packages in `allowed` may change
    anyway, and the pins of earlier commands on them are ignored. The pins in `session.scope` always hold.
    """
    owners = session.snapshot.owners
    names = {key for name in allowed for key in (canonical(name), *session.book.names.keys(name))}
    typed = _typed(session)
    pins = [each.spec for each in typed if each.spec.versions and not each.is_overtaken and each.spec.name not in names]
    held = {package.name for package in unrecorded(session)}
    held.update(each.spec.name for each in typed if is_exact(each.spec) or (each.is_overtaken and each.spec.versions))
    project = session.environment.project
    if project and session.edits_project and not project.frozen_by:  # the project's file has the pins
        held.clear()
    elif project:
        held.update(name for name, package in owners.packages.items() if owners.is_named(package))
    free = [package for name, package in owners.packages.items() if name in names or name not in held]
    return UpgradePolicy(_replaceable(free, session.snapshot), [*map(Spec.parse, session.scope.pins), *pins])


def unrecorded(session: Session) -> list[Package]:
    """Return the packages that the user has named, where no record says whether with a version.

    In a project there are none, since its file says so.
    """
    owners = session.snapshot.owners
    if session.environment.project:
        return []
    recorded = {each.spec.name for each in _typed(session)}
    return [package for name, package in owners.packages.items() if owners.is_named(package) and name not in recorded]


def _typed(session: Session) -> list[Typed]:
    """Return how the user has asked for each package, by the installers' own records and by the history."""
    typed = [Typed(pin) for pin in _earlier_pins(session)]
    if not session.environment.project:
        typed += typed_specs(entries_of(session), session.snapshot.owners).values()
    return typed


def entries_of(session: Session) -> list[HistoryEntry]:
    """Return the entries of the environment's history, the oldest first, and write nothing."""
    return list(History(session.environment, may_write=False).newest_first())[::-1]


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
