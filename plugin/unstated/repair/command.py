"""This repair makes a command pass.

It tries changes in an overlay, installs one that worked there, and runs the command in the real environment.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple, Sequence

from unstated.base.errors import InputError, UnstatedError
from unstated.base.storage import scratch_folder
from unstated.checks.change import is_inspectable
from unstated.checks.symptoms import explanation
from unstated.checks.tracebacks import last_error
from unstated.executor import history
from unstated.executor.lock import locked
from unstated.executor.run import execute, rehearse
from unstated.installers import wheel_installer
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.bisection import bound_at
from unstated.model.facts import THE_COMMAND, WHEEL, Package
from unstated.model.findings import Finding
from unstated.model.rules import Rule
from unstated.model.specs import Spec
from unstated.model.versions import NEWEST
from unstated.planner.actions import Match, RestoreFiles
from unstated.repair.catalog import Catalog
from unstated.repair.changes import command_for, policy_on_request
from unstated.repair.loop import Cure, Repair
from unstated.repair.overlay import Edit, Flaky, Outcome, Overlay
from unstated.repair.proofs import with_proof
from unstated.repair.search import Search
from unstated.repair.suspects import Suspects
from unstated.rulebook.learned import inferred_rule

_PIP_INSTALL = re.compile(r"(python[\d.]* -m )?pip[\d.]* install ")
_MOST_TRIES = 60


class Result(NamedTuple):
    """A result says how many changes a search has tried, and which rules it has found."""

    tries: int = 0
    rules: Sequence[Rule] = ()


def fix_command(session: Session, command: Sequence[str], seconds: float, allowed: Sequence[str]) -> Result:
    """Change the environment so that the user's command passes.

    Raise UnstatedError, with the environment as it was, if no change makes it pass.
    """
    if not is_inspectable(session.environment, session.book):
        raise InputError(f"{session.environment.prefix} has no Python that runs on this machine")
    with scratch_folder() as folder, locked(session):
        history.recover(session)
        overlay = Overlay(session, command, folder)
        install = _PIP_INSTALL.match(" ".join([Path(command[0]).stem, *command[1:]]))
        with history.recorded(session):
            if install:  # this command changes the environment itself, so an overlay would show nothing
                wheel_installer(session).install_as_typed(command[len(install[0].split()) :])
                return Result()
            try:
                outcome = _run_under_the_rules(session, overlay, seconds)
                if outcome.passed:
                    return Result()
                session.console.say(f"the command fails: {last_error(outcome.output)}")
                repair = CommandRepair(session, policy_on_request(session, allowed), overlay, seconds)
                matches = repair.make_pass(outcome)
            except Flaky as error:
                session.console.warn(str(error))
                return Result()
        blaming = [match for match in matches if match.package.name != THE_COMMAND]
        return Result(repair.tries, [with_proof(match, session.snapshot, command) for match in blaming])


def _run_under_the_rules(session: Session, overlay: Overlay, seconds: float) -> Outcome:
    """Run the command. If it fails while a written rule has pending actions, do those and run the command again."""
    outcome = overlay.first_run(seconds)
    if outcome.passed or session.dry_run:
        return outcome
    try:
        has_work = bool(rehearse(session))
    except UnstatedError:
        has_work = False
    if not has_work:
        return outcome
    overlay.control()
    execute(session)
    return overlay.first_run(seconds)


class CommandRepair(Repair):
    """This repair has one finding, a command's failure, and searches for the smallest change that cures it."""

    def __init__(
        self, session: Session, policy: UpgradePolicy, overlay: Overlay, seconds: float, most_tries: int = _MOST_TRIES
    ) -> None:
        super().__init__(session, policy)
        self._overlay = overlay
        self._seconds = seconds
        self._most_tries = most_tries
        self._catalog = Catalog(session)
        self._failure = Outcome(passed=False, output="")
        self._matches: list[Match] = []
        self.tries = 0

    def make_pass(self, failure: Outcome) -> list[Match]:
        """Cure a failed run of the command, and return the rules that did. Raise UnstatedError if none does."""
        self._failure = failure
        self.run([Finding("command-fails", last_error(failure.output), error=failure.output)])
        return self._matches

    def cures_for(self, findings: Sequence[Finding]) -> list[Cure]:
        """Search in the overlay for a change under which the command passes. Raise UnstatedError if there is none."""
        session = self.session
        session.console.say(
            f"searching for up to {self._seconds:.0f} s; each try runs it again, and changes no package"
        )
        suspects = Suspects(session.snapshot, self._overlay, self._catalog, self.policy, self._failure)
        search = Search(session.snapshot, session.console, self._overlay, suspects, self._seconds, self._most_tries)
        edits = search.find(self._failure)
        self.tries = search.tries
        if not edits:
            raise UnstatedError(self._no_luck(search, suspects))
        reinstalls = [edit for edit in edits if self._is_reinstall(edit)]
        changes = [edit for edit in edits if edit not in reinstalls]
        self._matches = self._rules_for(changes)
        named = [edit.name for edit in changes if not suspects.is_allowed(edit)]
        if named:
            raise UnstatedError(
                f"nothing was changed. It passes with {', '.join(map(str, edits))}, "
                f"but you asked for {' and '.join(named)} by name.\n"
                f"Run this again with {' '.join(f'--allow {name}' for name in named)}, or type: "
                + " && ".join(command_for(match, session) for match in self._matches)
            )
        self.policy = suspects.policy.plus(edit.name for edit in edits)
        return [Cure(self._matches, findings, [self._reinstall_of(edit.name) for edit in reinstalls])]

    def look_again(self, cures: Sequence[Cure]) -> list[Finding]:
        """Run the command in the changed environment, and raise UnstatedError if it still fails."""
        outcome = self._overlay.run_for_real()
        if not outcome.passed:
            raise UnstatedError(f"the change passed in the overlay, but once installed: {last_error(outcome.output)}")
        return []

    def give_up(self, cure: Cure, error: UnstatedError) -> None:
        """Raise the error of the failed change, since the search has no other to offer."""
        raise UnstatedError(f"{error}\nThe environment is as it was.") from None

    def keep(self, matches: Sequence[Match]) -> None:
        """Store the rules for this environment only, except those that belong to the command and not to a package."""
        for rule, package in matches:
            if package.name != THE_COMMAND:
                self.session.book.remember(rule, self.session.environment.state, everywhere=False)

    def _is_reinstall(self, edit: Edit) -> bool:
        packages = self.session.snapshot.facts.packages
        return edit.release is not None and edit.release.version == packages[edit.name].version

    def _reinstall_of(self, name: str) -> RestoreFiles:
        packages = self.session.snapshot.owners.packages
        others = tuple(package for package in packages.values() if package.name != name)
        return RestoreFiles(Match.unruled(packages[name]), (), others)

    def _rules_for(self, edits: Sequence[Edit]) -> list[Match]:
        """Turn the edits that have passed into one inferred rule for each package that is to blame."""
        packages = self.session.snapshot.facts.packages
        origins = {package.origin for package in packages.values()}
        the_command = Package(THE_COMMAND, NEWEST, origins.pop() if len(origins) == 1 else WHEEL)
        groups: dict[Package, list[Edit]] = {}
        for edit in edits:
            groups.setdefault(edit.blamed or the_command, []).append(edit)
        matches = []
        for package, group in groups.items():
            faults = [f"with {packages[edit.name]}" if edit.release else f"without {edit.name}" for edit in group]
            rule = inferred_rule(
                package,
                "-".join(edit.name for edit in group),
                f"Fails {' and '.join(faults)}.",
                error=group[0].error.partition(" (/")[0],
                constrains=tuple(self._bound_of(edit, edit.release.version) for edit in group if edit.release),
                requires=tuple(edit.spec for edit in group if edit.spec),
                needs=tuple(edit.need for edit in group if edit.need),
            )
            matches.append(Match(rule, package))
        return matches

    def _bound_of(self, edit: Edit, working: str) -> Spec:
        if edit.bound:
            return edit.bound
        package = self.session.snapshot.facts.packages[edit.name]
        every = [release.version for release in self._catalog.releases(package)]
        return Spec(edit.name, bound_at(working, package.version, every))

    def _no_luck(self, search: Search, suspects: Suspects) -> str:
        lines = [f"nothing was changed: no change was found under which it passes ({search.tries} tried). It ends:"]
        lines += [f"  | {line[:300]}" for line in self._failure.output.strip().splitlines()[-6:]]
        if suspects.causes:
            lines.append(explanation(suspects.causes[0], self.session.book))
        if suspects.unreachable:
            lines.append(f"Other releases could not be tried: {suspects.unreachable}")
        if search.is_out_of_time or self._failure.was_stopped:
            lines.append("The time ran out; --budget SECONDS gives it more.")
        return "\n".join(lines)
