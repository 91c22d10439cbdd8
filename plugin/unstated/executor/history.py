"""This module records the fixes in an environment, takes the last fix back, and recovers from interrupted runs.

docs/files.md gives the formats.
"""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Iterator, Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.base.storage import digest, read_text, write_atomically
from unstated.executor import rollback, steps
from unstated.executor.lock import locked
from unstated.executor.shims import write_shims
from unstated.facts.machine.history.recording import note_fix
from unstated.installers import installers_of, side_prefixes
from unstated.installers.project.revisions import Revisions
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.planner.actions import Require, Supply
from unstated.rulebook.learned import delete_rule


@contextmanager
def recorded(session: Session) -> Iterator[None]:
    """Record all that the block changes as one fix, even if the run fails or is killed.

    The caller must hold the environment's lock.
    """
    if session.dry_run or not session.environment.is_writable or session.is_recording:
        yield
        return
    recover(session)
    session.is_recording = True
    session.environment.state_files.fixing.write(**_state(session))
    try:
        yield
    except UnstatedError:
        _close(session)
        raise
    finally:
        session.is_recording = False
    _close(session)


def recover(session: Session) -> None:
    """Finish or roll back what interrupted runs have left, in the order that `unstated.base.state` explains."""
    if session.is_recording:  # whatever is unfinished is this run's own work
        return
    session.environment.state_files.check_formats()
    rollback.resume(session)
    if not session.dry_run:
        rollback.clean_up(session.environment)
    for installer in installers_of(session).values():  # conda's transaction, and then pip's write
        installer.recover()
    _take_back_unfinished_revision(session)
    if session.dry_run:
        return
    _close(session, is_late=True)
    if _is_undoing(session):
        session.begin("finish an undo that was interrupted")
        _take_back(session)
        _write(session, _read(session)[:-1])


def _take_back_unfinished_revision(session: Session) -> None:
    """Take back an edit to the project's file that the project's tool has not finished installing."""
    project = session.environment.project
    depth = Revisions(session.environment.state).unfinished
    if not project or depth is None or not session.edits_project:
        return
    if session.begin(f"take back a change to {project.manifest} that was interrupted"):
        from unstated.installers.project.reviser import Reviser  # tomlkit is slow to import

        Reviser(session, project).take_back(depth, quietly=True)


def _is_undoing(session: Session) -> bool:
    """Return whether an undo of the last fix has begun and not ended."""
    fixes = _read(session)
    return bool(fixes and fixes[-1].get("undoing"))


def _state(session: Session) -> dict[str, Any]:
    """Return the state that is compared before and after a fix.

    It holds the installed packages, those that the user has named, the unmet rules, and digests of each rule's steps,
    shims, side prefixes and stored rule file.
    """
    owners, journal = session.snapshot.owners, session.snapshot.journal
    rules: dict[str, list[object]] = {}
    for action in session.snapshot.plan.actions:
        if isinstance(action, (Require, Supply)) and not action.match.rule.inferred:
            is_met = (
                action.met and session.is_locked(action)
                if isinstance(action, Require)
                else session.snapshot.needs.met(action.need)
            )
            rules.setdefault(action.match.rule.id, []).append(is_met)
    made: list[tuple[str, object]] = [
        *((name.rpartition(".")[0], entry) for name, entry in journal.steps.items()),
        *journal.shims.items(),
        *((rule_id, key) for key, entry in journal.system.items() for rule_id, _ in entry["users"] if rule_id),
    ]
    made += [(path.stem, read_text(path)) for path in session.environment.state_files.rules.glob("*.toml")]
    return {
        "packages": {name: _described(package) for name, package in owners.packages.items()},
        "named": [name for name, package in owners.packages.items() if owners.is_named(package)],
        "broken": [rule_id for rule_id, met in rules.items() if not all(met)],
        "made": sorted({(rule_id, digest(entry)) for rule_id, entry in made}),
    }


def _close(session: Session, *, is_late: bool = False) -> None:
    """Add the fix in progress to the history, if it has changed anything, and remove the `fixing` marker file.

    `is_late` means that the run was killed, so the user may have installed more since. Packages that are newly marked
    as requested by name are then taken to be the user's, and are left out of the fix.
    """
    marker = session.environment.state_files.fixing
    before = marker.read()
    if before.keys() >= {"packages", "named", "broken", "made"}:
        session.refresh()
        now = _state(session)
        theirs = set(now["named"]).difference(before["named"]) if is_late else set()
        states = {
            name: (before["packages"].get(name), now["packages"].get(name))
            for name in {*before["packages"], *now["packages"]} - theirs
        }
        packages = {name: {"before": old, "after": new} for name, (old, new) in states.items() if old != new}
        rules = [rule_id for rule_id in before["broken"] if rule_id not in now["broken"]]
        rules += [rule_id for rule_id, made in now["made"] if [rule_id, made] not in before["made"]]
        fixes = _read(session)
        known = {name for fix in fixes for name in fix.get("revisions", ())}
        revisions = [row["id"] for row in Revisions(session.environment.state).rows if row["id"] not in known]
        if packages or rules or revisions:
            fix: dict[str, Any] = {"rules": list(dict.fromkeys(rules)), "packages": packages, "revisions": revisions}
            fix["entry"] = "" if is_late else note_fix(session.environment, rules)
            _write(session, [*fixes, {**fix, "named": sorted(packages.keys() & before["named"])}])
    marker.clear()


def undo(session: Session) -> None:
    """Undo the last fix. Later installs do not repair the same faults again, until the next `unstated fix`.

    The caller must then call `end_undo`.
    """
    with locked(session):
        is_resumed = _is_undoing(session) and not session.dry_run
        recover(session)
        if is_resumed:
            return
        fixes = _read(session)
        if not fixes:
            raise UnstatedError(f"there is no fix to take back in {session.environment.prefix}")
        now = session.snapshot.owners.packages
        earlier = _earlier(session, fixes[-1])
        actions = [f"put back {old}" if old else f"remove {now[name]}" for name, old in earlier.items()]
        actions += [f"lift {rule_id}" for rule_id in fixes[-1]["rules"]]
        project = session.environment.project
        if project and fixes[-1].get("revisions"):
            actions.append(f"restore {project.manifest}")
        if session.begin(", ".join(actions) or "forget the last fix"):
            if not session.console.confirm("Go ahead?", unattended=True):
                raise UnstatedError("nothing was changed")
            fixes[-1]["packages"] = {name: fixes[-1]["packages"][name] for name in earlier}
            _write(session, [*fixes[:-1], {**fixes[-1], "undoing": True}])
            _take_back(session)


def end_undo(session: Session) -> None:
    """Forget the fix that was undone. As a command's last write, this keeps a repeat from undoing a further fix."""
    with locked(session):
        if _is_undoing(session) and not session.dry_run:
            _write(session, _read(session)[:-1])


def _earlier(session: Session, fix: Mapping[str, Any]) -> dict[str, Package | None]:
    """Return the release to put back for each package of a fix, or None for a package that is to be removed.

    A package that has changed since the fix is left out. An interrupted undo may have left a package absent.
    """
    earlier: dict[str, Package | None] = {}
    for name, states in sorted(fix["packages"].items()):
        now = _described(session.snapshot.owners.packages.get(name))
        if now == states["after"] or (fix.get("undoing") and not now and states["before"]):
            earlier[name] = states["before"] and Package(
                name, requested=name in fix.get("named", ()), **states["before"]
            )
        elif now != states["before"]:
            session.console.warn(f"{name} has been changed since that fix, and is left as it is")
    return earlier


def _take_back(session: Session) -> None:
    """Take back the last recorded fix. Each step can be repeated, so an interrupted undo just runs this again."""
    fixes = _read(session)
    files = session.environment.state_files
    rule_ids = fixes[-1]["rules"]
    write_atomically(files.declined, "\n".join(sorted(session.book.declined.union(rule_ids))))
    for rule_id in rule_ids:
        for folder in (files.rules, session.book.learned_folder):
            delete_rule(rule_id, folder)
    session.book.enter(session.environment.state)
    project = session.environment.project
    rows = Revisions(session.environment.state).rows
    depths = [depth for depth, row in enumerate(rows) if row["id"] in fixes[-1].get("revisions", ())]
    if project and depths:
        from unstated.installers.project.reviser import Reviser

        Reviser(session, project).take_back(depths[0])
    restore(session, _earlier(session, fixes[-1]), rule_ids)
    steps.forget_gone(session, rule_ids)


def differences(before: Mapping[str, Package], session: Session) -> dict[str, Package | None]:
    """Return the earlier release of each package that has changed since `before`, or None for a new package."""
    now = session.snapshot.owners.packages
    return {
        name: before.get(name) for name in {*before, *now} if _described(before.get(name)) != _described(now.get(name))
    }


def restore(session: Session, earlier: Mapping[str, Package | None], rule_ids: Sequence[str]) -> None:
    """Put back the packages that `differences` has returned, and switch the given rules off."""
    for rule_id in rule_ids:
        session.book.retract(rule_id)
    now = session.snapshot.facts.packages
    added = [
        now[name] for name, old in earlier.items() if name in now and not (old and old.ecosystem is now[name].ecosystem)
    ]
    for ecosystem, installer in reversed(installers_of(session).items()):
        for undo_with, packages in ((installer.remove, added), (installer.put_back, filter(None, earlier.values()))):
            own = [package for package in packages if package.ecosystem is ecosystem]
            if own:
                undo_with(own)
    session.refresh()
    side_prefixes(session).prune(without=rule_ids)
    write_shims(session, without=rule_ids)


def _described(package: Package | None) -> dict[str, str] | None:
    if not package:
        return None
    conda = {"origin": package.origin, "build": package.build, "conda_name": package.conda_name}
    return {"version": package.version, **(conda if package.conda_name else {})}


def _read(session: Session) -> list[dict[str, Any]]:
    """Return the recorded fixes, oldest first. Warn and return none if their file is damaged."""
    document = session.environment.state_files.fixes
    try:
        rows = document.load()["mends"]
        return [{**fix, "rules": list(fix["rules"]), "packages": dict(fix["packages"])} for fix in rows]
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError):
        session.console.warn(f"{document.path} is damaged; earlier fixes can't be taken back")
        return []


def _write(session: Session, fixes: list[dict[str, Any]]) -> None:
    session.environment.state_files.fixes.write(mends=fixes)
