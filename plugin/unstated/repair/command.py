"""This repair makes a command pass.

It tries changes in an overlay, installs one that worked there, and makes sure of it in the real environment.
"""

from __future__ import annotations

import math
import re
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from unstated.base import budget
from unstated.base.console import command_line
from unstated.base.errors import InputError, UnstatedError
from unstated.base.storage import scratch_folder
from unstated.checks.change import is_inspectable
from unstated.checks.native_failures import lacks_behind
from unstated.checks.symptoms import explanation
from unstated.checks.tracebacks import last_error
from unstated.executor import history
from unstated.executor.lock import locked
from unstated.executor.run import execute, rehearse
from unstated.installers import wheel_installer
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.findings import Finding
from unstated.model.history import HistoryEntry
from unstated.model.rules import Rule
from unstated.planner.actions import Match, RestoreFiles
from unstated.repair.blame import Blame, blames_for
from unstated.repair.catalog import Catalog
from unstated.repair.changes import entries_of, policy_on_request, unrecorded
from unstated.repair.dlls import lines_on, supply_dlls
from unstated.repair.edits import Edit
from unstated.repair.latitude import Latitude
from unstated.repair.loop import Cure, Repair
from unstated.repair.overlay import Flaky, Outcome, Overlay
from unstated.repair.proofs import with_proof
from unstated.repair.recent import way_back
from unstated.repair.scene import Scene
from unstated.repair.search import Search

_PIP_INSTALL = re.compile(r"(python[\d.]* -m )?pip[\d.]* install ")
_MOST_TRIES = 60
_MOST_OBSTACLES = 3
_USUAL_BUDGET = 600  # seconds
_MORE_TIME = "--budget SECONDS gives it more"


class Result(NamedTuple):
    """A result says how many changes a search has tried, how often it has run the command, and which rules it found."""

    tries: int = 0
    runs: int = 0
    rules: Sequence[Rule] = ()


def fix_command(session: Session, command: Sequence[str], seconds: float | None, allowed: Sequence[str]) -> Result:
    """Change the environment so that the user's command passes. Raise UnstatedError if no change makes it pass.

    With no `seconds`, the search has its usual budget, and a build that a rule or the command asks for has no limit.
    """
    if not is_inspectable(session.environment, session.book):
        raise InputError(f"{session.environment.prefix} has no Python that runs on this machine")
    with scratch_folder() as folder, locked(session):
        history.recover(session)
        overlay = Overlay(session, command, folder)
        install = _PIP_INSTALL.match(" ".join([Path(command[0]).stem, *command[1:]]))
        with history.recorded(session):
            if install:  # this command changes the environment itself, so an overlay would show nothing
                with _within(seconds):
                    wheel_installer(session).install_as_typed(command[len(install[0].split()) :])
                return Result(runs=1)
            try:
                with _within(seconds):
                    outcome = _run_under_the_rules(session, overlay, seconds or _USUAL_BUDGET)
                    if not outcome.passed and supply_dlls(session, outcome.output, policy_on_request(session, allowed)):
                        outcome = overlay.first_run(seconds or _USUAL_BUDGET)
                    left = budget.left() if seconds else _USUAL_BUDGET
                if outcome.passed:
                    return Result(runs=overlay.runs)
                session.console.say(f"the command fails: {last_error(outcome.output)}")
                repair = CommandRepair(session, policy_on_request(session, allowed), overlay, left)
                rules = repair.make_pass(outcome)
            except Flaky as error:
                session.console.warn(str(error))
                return Result(runs=overlay.runs)
        return Result(repair.tries, overlay.runs, [with_proof(match, session.snapshot, command) for match in rules])


@contextmanager
def _within(seconds: float | None) -> Iterator[None]:
    """Run a block under a budget, if one is given, and raise UnstatedError if that runs out."""
    try:
        with budget.limit(seconds or math.inf) as own:
            yield
    except budget.OutOfTime as cut:
        if cut.budget is not own:
            raise
        raise UnstatedError(f"{cut}; {_MORE_TIME}") from None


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
        self._before = session.snapshot.facts.packages
        self._failure = Outcome(passed=False, output="")
        self._edits: list[Edit] = []
        self._passed: Scene | None = None
        self._blames: list[Blame] = []
        self.tries = 0

    def make_pass(self, failure: Outcome) -> list[Match]:
        """Cure a failed run of the command, and return the packages' rules. Raise UnstatedError if nothing cures it."""
        self._failure = failure
        self.run([Finding("command-fails", last_error(failure.output), error=failure.output)])
        return [Match(each.shown, each.match.package) for each in self._blames if not each.is_the_users]

    def cures_for(self, findings: Sequence[Finding]) -> list[Cure]:
        """Search in the overlay for a change under which the command passes. Raise UnstatedError if there is none."""
        session = self.session
        session.console.say(
            f"searching for up to {self._seconds:.0f} s; each try runs it again, and changes no package"
        )
        scene = Scene(session.snapshot, self._failure)
        latitude = Latitude(session.snapshot, Catalog(session), self.policy)
        entries = []
        if session.scope.is_whole:  # a repair within an install must not take that install back
            entries = entries_of(session)
            used = {package.name for package in scene.imported}
            near = used.union(*(scene.owners.dependents[name] for name in used)) - self.policy.movable
            latitude.free_the_unpinned([package for package in unrecorded(session) if package.name in near])
        search = Search(session, self._overlay, latitude, entries, self._most_tries)
        self._edits = search.find(scene, self._seconds)
        self.tries = search.tries
        if not self._edits:
            raise UnstatedError(self._no_luck(search, scene, latitude, entries))
        self._passed = Scene(session.snapshot, self._overlay.run(self._edits, latitude.policy))
        reinstalls = [edit for edit in self._edits if self._is_reinstall(edit)]
        changes = [edit for edit in self._edits if edit not in reinstalls]
        self._blames = blames_for(changes, self._passed.outcome.laid, session.snapshot, latitude.catalog)
        self.policy = latitude.policy.plus(edit.name for edit in self._edits)
        matches = [blame.match for blame in self._blames]
        return [Cure(matches, findings, [self._reinstall_of(edit.name) for edit in reinstalls])]

    def look_again(self, cures: Sequence[Cure]) -> list[Finding]:
        """Run the command in the changed environment, and raise UnstatedError if it still fails.

        A search that has needed a control run skips this one, if the very files that have passed are now installed.
        """
        is_controlled = not all(edit.is_explained for edit in self._edits)
        if is_controlled and self._is_installed_as_tried():
            return []
        outcome = self._overlay.run_for_real()
        if not outcome.passed:
            raise UnstatedError(f"the change passed in the overlay, but once installed: {last_error(outcome.output)}")
        return []

    def give_up(self, cure: Cure, error: UnstatedError) -> None:
        """Raise the error of the failed change, since the search has no other to offer."""
        raise UnstatedError(f"{error}\nThe environment is as it was.") from None

    def keep(self, matches: Sequence[Match]) -> None:
        """Store the packages' rules for this environment only. Of a fault in the user's own code, only tell."""
        session = self.session
        for blame in self._blames:
            if not blame.is_the_users:
                session.book.remember(blame.shown, session.environment.state, everywhere=False)
                continue
            wanted = command_line([*map(str, blame.match.rule.requires), *map(str, blame.match.rule.constrains)])
            if wanted and session.scope.is_whole:
                session.console.say(
                    f"the command needs {wanted} here. No rule holds that, so list it in your requirements"
                )

    def _is_installed_as_tried(self) -> bool:
        """Return whether the environment now holds the same files that the passing run has loaded, and no others."""
        passed = self._passed
        assert passed
        now = self.session.snapshot.facts.packages
        laid = passed.outcome.laid
        expected = {**{name: package.version for name, package in self._before.items()}, **laid}
        if expected != {name: package.version for name, package in now.items()} or not passed.outcome.imported:
            return False
        if any(edit.need or self._is_reinstall(edit) for edit in self._edits):
            return False
        files = {edit.name: edit.release.file for edit in self._edits if edit.release}
        for package in (now[name] for name in laid):
            file = files.get(package.name)
            if package.conda_name:
                is_same = file and file.filename.startswith(f"{package.conda_name}-{package.version}-{package.build}.")
            else:
                is_same = not file or file.is_wheel
            if not is_same:
                return False
        sites = self.session.environment.sites
        loaded = passed.loaded_files([passed.packages[name] for name in laid if name in self._before])
        return not any(site in Path(file).parents for file in loaded for site in sites)  # the old release's leftovers

    def _is_reinstall(self, edit: Edit) -> bool:
        return edit.release is not None and edit.release.version == self._before[edit.name].version

    def _reinstall_of(self, name: str) -> RestoreFiles:
        packages = self.session.snapshot.owners.packages
        others = tuple(package for package in packages.values() if package.name != name)
        return RestoreFiles(Match.unruled(packages[name]), (), others)

    def _no_luck(self, search: Search, scene: Scene, latitude: Latitude, entries: Sequence[HistoryEntry]) -> str:
        """Word a search that has found nothing: the error, how far it got, and what stood in its way."""
        lines = [f"nothing was changed: no change was found under which it passes ({search.tries} tried). It ends:"]
        lines += [f"  | {line[:300]}" for line in self._failure.output.strip().splitlines()[-6:]]
        if search.furthest:
            edits, scene = search.furthest
            lines.append(f"With {', '.join(map(str, edits))} it gets further, and then fails: {scene.error}")
        if scene.causes:
            lines.append(explanation(scene.causes[0], self.session.book))
        lines += lines_on(lacks_behind(scene.outcome.output, self.session.snapshot.survey()))
        lines += list(latitude.obstacles.values())[:_MOST_OBSTACLES]
        if latitude.unreachable:
            lines.append(f"Other releases could not be tried: {latitude.unreachable}")
        if search.is_out_of_time or self._failure.was_stopped:
            lines.append(f"The time ran out; {_MORE_TIME}.")
        if entries and not scene.is_a_slip:
            lines += way_back(entries[-1], self.session.environment.address)
        return "\n".join(lines)
