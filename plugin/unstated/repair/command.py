"""`unstated fix -- COMMAND`: search in an overlay, apply what passes, and check it for real."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple, Sequence

from unstated.base.errors import InputError, UnstatedError
from unstated.base.storage import read_text, scratch_folder
from unstated.checks.change import is_inspectable
from unstated.checks.symptoms import explanation
from unstated.checks.tracebacks import last_error
from unstated.executor import history
from unstated.executor.lock import locked
from unstated.executor.run import execute, rehearse
from unstated.executor.shared_files import restore
from unstated.installers import wheel_installer
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.facts import THE_COMMAND, WHEEL, Package
from unstated.model.rules import Proof, Rule
from unstated.model.specs import Spec
from unstated.model.versions import NEWEST, minor
from unstated.planner.actions import Match, RestoreFiles
from unstated.repair.bisection import bound_at
from unstated.repair.catalog import Catalog
from unstated.repair.changes import carry_out, command_for, policy_on_request
from unstated.repair.overlay import Edit, Flaky, Outcome, Overlay
from unstated.repair.search import Search
from unstated.repair.suspects import Suspects
from unstated.rulebook.learned import inferred_rule


class Result(NamedTuple):
    """How many changes a search has tried, and the rules that it has found."""

    tries: int = 0
    rules: Sequence[Rule] = ()


def fix_command(session: Session, command: Sequence[str], seconds: float, allowed: Sequence[str]) -> Result:
    """Raises UnstatedError, with the environment as it was, if nothing makes it pass."""
    if not is_inspectable(session.environment, session.book):
        raise InputError(f"{session.environment.prefix} has no Python that runs on this machine")
    with scratch_folder() as folder, locked(session):
        history.recover(session)
        overlay = Overlay(session, command, folder)
        install = re.match(r"(python[\d.]* -m )?pip[\d.]* install ", " ".join([Path(command[0]).stem, *command[1:]]))
        with history.recorded(session):
            if install:  # it changes the environment, so there is nothing to lay over it
                wheel_installer(session).install_as_typed(command[len(install[0].split()) :])
                return Result()
            try:
                failure = overlay.first_run(seconds)
                if not failure.passed and not session.dry_run and _rules_have_work(session):
                    overlay.control()
                    execute(session)
                    failure = overlay.first_run(seconds)
                if failure.passed:
                    return Result()
                session.console.say(f"the command fails: {last_error(failure.output)}")
                tries, matches = search_and_apply(
                    session, overlay, failure, policy_on_request(session, allowed), seconds
                )
            except Flaky as error:
                session.console.warn(str(error))
                return Result()
        return Result(tries, [_with_proof(m, session, command) for m in matches if m.package.name != THE_COMMAND])


def search_and_apply(
    session: Session, overlay: Overlay, failure: Outcome, policy: UpgradePolicy, seconds: float, most: int = 60
) -> tuple[int, list[Match]]:
    """Returns the number of tries, and the rules that are now kept. Raises UnstatedError if there are none."""
    session.console.say(f"searching for up to {seconds:.0f} s; each try runs it again, and changes no package")
    catalog = Catalog(session)
    suspects = Suspects(session, overlay, catalog, policy, failure)
    search = Search(session, overlay, suspects, seconds, most)
    edits = search.find(failure)
    if not edits:
        raise UnstatedError(_no_luck(session, search, suspects, failure))
    again = [edit for edit in edits if _is_reinstall(edit, session)]
    matches = _matches([edit for edit in edits if edit not in again], session, catalog)
    named = [edit.name for edit in edits if edit not in again and not suspects.is_allowed(edit)]
    if named:
        raise UnstatedError(
            f"nothing was changed. It passes with {', '.join(map(str, edits))}, "
            f"but you asked for {' and '.join(named)} by name.\n"
            f"Run this again with {' '.join(f'--allow {name}' for name in named)}, or type: "
            + " && ".join(command_for(match, session) for match in matches)
        )
    _apply(session, overlay, matches, again, suspects.policy.plus(edit.name for edit in edits))
    return search.tries, matches


def _rules_have_work(session: Session) -> bool:
    try:
        return bool(rehearse(session))
    except UnstatedError:
        return False


def _is_reinstall(edit: Edit, session: Session) -> bool:
    return edit.release is not None and edit.release.version == session.snapshot.facts.packages[edit.name].version


def _matches(edits: Sequence[Edit], session: Session, catalog: Catalog) -> list[Match]:
    """One rule for each package that is to blame."""
    packages = session.snapshot.facts.packages
    origins = {package.origin for package in packages.values()}
    nobody = Package(THE_COMMAND, NEWEST, origins.pop() if len(origins) == 1 else WHEEL)
    groups: dict[Package, list[Edit]] = {}
    for edit in edits:
        groups.setdefault(edit.blamed or nobody, []).append(edit)

    def bound(edit: Edit, version: str) -> Spec:
        package = packages[edit.name]
        return edit.bound or Spec(
            edit.name, bound_at(version, package.version, [each.version for each in catalog.releases(package)])
        )

    matches = []
    for package, group in groups.items():
        faults = [f"with {packages[edit.name]}" if edit.release else f"without {edit.name}" for edit in group]
        rule = inferred_rule(
            package,
            "-".join(edit.name for edit in group),
            f"Fails {' and '.join(faults)}.",
            error=group[0].error.partition(" (/")[0],
            constrains=tuple(bound(edit, edit.release.version) for edit in group if edit.release),
            requires=tuple(edit.spec for edit in group if edit.spec),
            needs=tuple(edit.need for edit in group if edit.need),
        )
        matches.append(Match(rule, package))
    return matches


def _apply(
    session: Session, overlay: Overlay, matches: Sequence[Match], again: Sequence[Edit], policy: UpgradePolicy
) -> None:
    before, ids = session.snapshot.owners.packages, [match.rule.id for match in matches]
    try:
        carry_out(session, matches, policy)
        for edit in again:
            others = tuple(package for package in before.values() if package.name != edit.name)
            restore(session, RestoreFiles(Match.unruled(before[edit.name]), (), others))
        outcome = None if session.dry_run else overlay.run_for_real()
        if outcome and not outcome.passed:
            raise UnstatedError(f"the change passed in the overlay, but once installed: {last_error(outcome.output)}")
    except UnstatedError as error:
        session.refresh()
        history.restore(session, history.differences(before, session), ids)
        raise UnstatedError(f"{error}\nThe environment is as it was.") from None
    if not session.dry_run:
        for match in matches:
            if match.package.name != THE_COMMAND:
                session.book.remember(match.rule, session.environment.state, everywhere=False)


def _no_luck(session: Session, search: Search, suspects: Suspects, failure: Outcome) -> str:
    lines = [f"nothing was changed: no change was found under which it passes ({search.tries} tried). It ends:"]
    lines += [f"  | {line[:300]}" for line in failure.output.strip().splitlines()[-6:]]
    lines += [explanation(cause, session.book) for cause in suspects.causes[:1]]
    if suspects.unreachable:
        lines.append(f"Other releases could not be tried: {suspects.unreachable}")
    if search.is_out_of_time or failure.was_stopped:
        lines.append("The time ran out; --budget SECONDS gives it more.")
    return "\n".join(lines)


def _with_proof(match: Match, session: Session, command: Sequence[str]) -> Rule:
    """The proof installs what the user has named, and runs the command."""
    owners, package = session.snapshot.owners, match.package
    bounded = {spec.name for spec in (*match.rule.constrains, *match.rule.requires)}
    named = [p for p in owners.packages.values() if owners.is_named(p) and p.name not in ("python", "pip", *bounded)]
    alike = [p for p in {p.name: p for p in (package, *named)}.values() if p.ecosystem is package.ecosystem]
    installer = "-in-".join(dict.fromkeys([package.ecosystem.name, session.snapshot.facts.ecosystems[0].name]))
    is_python = Path(command[0]).name.startswith("python")
    if is_python and len(command) == 3 and command[1] == "-c":
        check = command[2]
    elif is_python and len(command) == 2 and command[1].endswith(".py"):
        check = read_text(Path(command[1]))
    else:
        program = (
            "sys.executable"
            if is_python
            else f"shutil.which({command[0]!r}, path=sysconfig.get_path('scripts')) or {command[0]!r}"
        )
        check = f"import shutil, subprocess, sys, sysconfig; subprocess.check_call([{program}, *{list(command[1:])!r}])"
    install = tuple(f"{p.conda_name or p.name}=={p.version}" for p in alike)
    proof = Proof(install, check, minor(session.snapshot.facts.python or ""), installer)
    return match.rule._replace(id=match.rule.id.partition("-")[2], proof=proof)
