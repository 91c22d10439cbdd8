"""This module works out from an environment's history what a rollback has to change."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Mapping, Sequence

from unstated.base.errors import InputError, UnstatedError
from unstated.executor.rollback import Rollback, interrupted, is_placed
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.ownership import follows_python, paths_of
from unstated.facts.machine.history.reading import History
from unstated.model.history import HistoryEntry, Installed, PackageChange, net_changes
from unstated.model.specs import name_in

_OURS = ("conda-unstated", "conda:conda-unstated")


def entry_of(history: History, number: int, environment: Environment) -> HistoryEntry:
    """Return the entry that the user has named. Raise InputError if there is none, UnstatedError if it is damaged."""
    if number not in history.numbers:
        known = f"{history.numbers[0]} to {history.last}" if history.numbers else "none"
        raise InputError(f"the history of {environment.prefix} has no install {number}; it has {known}")
    entry = history.entry(number)
    if not entry:
        raise UnstatedError(f"the record of install {number} is damaged")
    return entry


def last_install(history: History, environment: Environment) -> int:
    """Return the number of the last entry that has changed anything. A rollback that took several runs counts once."""
    found = None
    for number in reversed(history.numbers):
        entry = entry_of(history, number, environment)
        if found and (not found.continues or found.continues not in (entry.id, entry.continues)):
            break
        if found or entry.has_effect or entry.continues:
            found = entry
    if not found:
        raise UnstatedError(f"the history of {environment.prefix} has no install to take back")
    return found.number


def plan_rollback(environment: Environment, history: History, number: int) -> Rollback:
    """Return what brings back the state before an entry. Raise UnstatedError if no rollback can."""
    if entry_of(history, number, environment).is_creation:
        raise UnstatedError(f"install {number} made the environment, so there is no earlier state to return to")
    lost = [each for each in range(number, history.last + 1) if not history.entry(each)]
    if lost:
        raise UnstatedError(f"the record of install {lost[-1]} is damaged, so the state before it is not known")
    entries = [entry_of(history, each, environment) for each in range(number, history.last + 1)]
    present = history.packages
    changes = [PackageChange(present.get(each.package.key), each.before) for each in net_changes(entries)]
    changes = [change for change in changes if any(change)]
    pythons = [entry.pythons for entry in entries if entry.pythons]
    has_other_python = bool(pythons) and pythons[0][0] != pythons[-1][1]
    _refuse_the_impossible(environment, number, changes, former_python=pythons[0][0] if has_other_python else "")
    again = _bystanders(environment, present, changes, has_other_python=has_other_python)
    unfinished = None if is_placed(environment) else interrupted(environment)
    doubtful = {each.package.key for each in (unfinished.changes if unfinished else ())}  # they may be half written
    doubtful -= {each.package.key for each in changes} | {package.key for package in again}
    changes += [PackageChange(package, package) for package in (*again, *filter(None, map(present.get, doubtful)))]
    if has_other_python:  # the present Python can't build for the earlier one
        changes = [change._replace(after=change.after and _built_later(change.after)) for change in changes]
    files: dict[str, str | None] = {}
    for entry in reversed(entries):
        files.update((name, texts[0]) for name, texts in entry.files.items())
    lifted = sorted({rule_id for entry in entries if entry.actor == "fix" for rule_id in entry.fixed})
    changes.sort(key=lambda change: change.package.key)
    return Rollback(number, changes, files, lifted, [entry.id for entry in entries if entry.id])


def specs_before(history: History, rollback: Rollback) -> list[str]:
    """Return how the user had asked for the packages that a rollback puts back, so that a pin holds again."""
    unknown = {change.name for change in rollback.changes if change.after and change.after.requested}
    specs: list[str] = []
    for entry in history.newest_first():
        names = {*map(name_in, entry.requested)}
        if entry.number >= rollback.number:
            unknown |= names
            continue
        specs += [spec for spec in entry.requested if name_in(spec) in unknown]
        unknown -= names
        unknown -= {each.name for each in entry.changes if entry.actor == "outside" or each.movement == "went"}
    return sorted(specs)


def _refuse_the_impossible(
    environment: Environment, number: int, changes: Sequence[PackageChange], *, former_python: str
) -> None:
    """Raise UnstatedError if no rollback can make the changes. `former_python` is empty if Python's version stays."""
    python = next((change for change in changes if change.package.key == "conda:python"), None)
    was_condas = any(change.after and change.after.is_conda for change in changes)
    loses_python = bool(python and not python.after and any(c.after and not c.after.is_conda for c in changes))
    if (former_python and not python) or loses_python or (was_condas and not environment.is_conda):
        advice = f"\nTo set its project up on the former Python: unstated setup --python-version {former_python}"
        raise UnstatedError(
            f"since install {number} the environment has been made anew on another Python, which a rollback can't undo"
            + (advice if former_python else "")
        )
    is_ours = environment.prefix.resolve() == Path(sys.prefix).resolve()
    if is_ours and any(change.package.key in _OURS for change in changes):
        raise UnstatedError("that would replace the unstated that is running; use one from another environment")


def _bystanders(
    environment: Environment,
    present: Mapping[str, Installed],
    changes: Sequence[PackageChange],
    *,
    has_other_python: bool,
) -> list[Installed]:
    """Return the unchanged packages that must be installed again.

    They share files with a package that goes, or they have to follow Python into another site-packages.
    """
    leaving = [each.before for each in changes if each.before and (not each.after or each.after.is_overwritten)]
    lost = {path for package in leaving for path in paths_of(environment, package) if path.suffix != ".pyc"}
    changed = {change.package.key for change in changes}
    return [
        package
        for key, package in present.items()
        if key not in changed
        if (has_other_python and follows_python(environment, package))
        or (lost and not package.is_overwritten and not lost.isdisjoint(paths_of(environment, package)))
    ]


def _built_later(package: Installed) -> Installed:
    """Leave to the executor a package that was compiled on this machine."""
    is_compiled = not package.is_conda and not package.source.endswith(".whl") and "-linux_" in package.build
    return package._replace(is_built_by_us=True) if is_compiled else package
