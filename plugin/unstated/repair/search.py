"""This module searches for the smallest change of packages under which a command passes."""

from __future__ import annotations

import heapq
import itertools
from typing import Iterator, NamedTuple, Sequence

from unstated.base import budget
from unstated.base.errors import UnstatedError
from unstated.checks.tracebacks import last_error, signature
from unstated.installers.session import Session
from unstated.model.bisection import first_working
from unstated.model.history import HistoryEntry
from unstated.model.versions import intersect, parse_version, within
from unstated.repair import added, asked, reading, recent, suspects
from unstated.repair.companions import with_companions
from unstated.repair.edits import Edit, Grounds, Lead, key_of
from unstated.repair.latitude import Latitude
from unstated.repair.overlay import Outcome, Overlay
from unstated.repair.scene import Scene

_MOST_DRAGGED = 3  # packages that came along with a guess, and are then tried alone
_MOST_DOUBTED = 2  # further tries on top of a guess that has changed the error, before other guesses get a turn


class _Branch(NamedTuple):
    """A branch is the edits that have led to one error, with the leads against that error that are still to try."""

    rank: int  # the lowest goes next
    order: int
    edits: list[Edit]
    leads: Iterator[Lead]


class _Trial(NamedTuple):
    """A trial is some edits with their companions, and the run under them, or None if they could not be staged."""

    edits: list[Edit]
    outcome: Outcome | None


class Search:
    """The search follows the leads against an error, the strongest first.

    Edits that change the error may have cured one fault of several, so it goes on with the new error's leads.
    """

    def __init__(
        self, session: Session, overlay: Overlay, latitude: Latitude, history: Sequence[HistoryEntry], most_tries: int
    ) -> None:
        self._session = session
        self._overlay = overlay
        self._latitude = latitude
        self._history = history
        self._most_tries = most_tries  # until one passes; the tries that then shrink the change do not count
        self._order = itertools.count()
        self._tried: dict[str, _Trial] = {}
        self.tries = 0
        self.is_out_of_time = False
        self.passing: list[Edit] = []  # the least edits so far under which the command has passed
        self.furthest: tuple[list[Edit], Scene] | None = None  # edits that have surely cured an error, and the next one

    def find(self, scene: Scene, seconds: float) -> list[Edit]:
        """Return the fewest and smallest edits under which the command passes, or none if none were found.

        If the time runs out while a passing change is being shrunk, that change stands. Raise Flaky if the command
        passes in a control run with no edits.
        """
        is_controlled = False
        try:
            with budget.limit(seconds) as own:
                self.passing = self._first_passing(scene)
                if self.passing and not all(edit.is_explained for edit in self.passing):
                    self._overlay.control()
                    is_controlled = True
                    self._shrink(scene)
        except budget.OutOfTime as cut:
            if cut.budget is not own:
                raise
            self._session.console.say(f"  {cut}")
            self.is_out_of_time = True
            if not is_controlled:
                return []
        return self._tried[key_of(self.passing)].edits if self.passing else []

    def _leads(self, scene: Scene, edits: Sequence[Edit] = ()) -> Iterator[Lead]:
        """Yield the leads against one failure, in the order of their evidence. Each is worked out in its turn.

        `edits` are those under which the run has failed.
        """
        latitude = self._latitude
        held_before = set(latitude.obstacles)
        yield from asked.from_the_tables(scene, latitude)
        if scene.is_a_slip:
            return
        yield from asked.from_a_demand(scene, latitude)
        yield from asked.from_shared_files(scene, latitude)
        if held_before == set(latitude.obstacles):
            yield from reading.for_missing_names(scene, latitude)
            yield from asked.from_the_message(scene, latitude)
        held = sorted(set(latitude.obstacles) - held_before)
        if held:  # the cause is known, so no other package is a suspect
            yield from suspects.around_a_held_package(held[0], scene, latitude)
            return
        yield from added.as_it_last_was(edits, scene, self._history)
        yield from recent.from_the_history(self._history, scene, latitude)
        yield from asked.from_what_was_sought(scene)
        if suspects.may_be_a_version(scene):
            yield from added.of_an_earlier_series(edits, scene)
            yield from reading.for_a_new_message(scene, latitude)
            yield from suspects.from_the_traceback(scene, latitude)

    def _first_passing(self, scene: Scene) -> list[Edit]:
        seen = {signature(scene.outcome.output)}
        queue = [_Branch(0, next(self._order), [], self._leads(scene))]
        while queue and self.tries < self._most_tries:
            budget.check("the search")
            branch = heapq.heappop(queue)
            lead = next(branch.leads, None)
            if not lead:
                continue
            edits = _joined(branch.edits, lead.edits)
            if key_of(edits) in self._tried:
                heapq.heappush(queue, branch)
                continue
            heapq.heappush(queue, branch._replace(rank=branch.rank + 1))
            outcome = self._try(edits, lead.why)
            if outcome and outcome.passed:
                return edits
            if outcome and not outcome.was_stopped and signature(outcome.output) not in seen:
                seen.add(signature(outcome.output))
                following = Scene(scene.snapshot, outcome)
                rank = branch.rank + 1 - _MOST_DOUBTED
                if all(edit.is_explained for edit in edits):
                    self.furthest = edits, following
                    rank = branch.rank - self._most_tries  # no try without these edits can pass
                heapq.heappush(queue, _Branch(rank, next(self._order), edits, self._leads(following, edits)))
        return []

    def _try(self, edits: Sequence[Edit], why: str) -> Outcome | None:
        """Run the command with some edits, and say how that went. Return None if they can't be tried."""
        key = key_of(edits)
        if key in self._tried:
            return self._tried[key].outcome
        self.tries += 1
        left = budget.left()
        try:
            edits = with_companions(edits, self._session.snapshot, self._overlay, self._latitude)
            outcome = self._overlay.run(edits, self._latitude.policy)
            result = "passes" if outcome.passed else f"fails: {last_error(outcome.output)[:100]}"
        except UnstatedError as error:
            outcome = None
            result = f"can't be had: {str(error).splitlines()[0][:100]}"
        self._tried[key] = _Trial(list(edits), outcome)
        self._session.console.say(
            f"  try {self.tries} ({why}; {left:.0f} s left), {', '.join(map(str, edits))}: {result}"
        )
        return outcome

    def _passes(self, edits: list[Edit], why: str) -> bool:
        """Return whether the command passes under some edits, and if so keep those as the best so far."""
        outcome = self._try(edits, why) if edits else None
        if outcome and outcome.passed:
            self.passing = edits
        return outcome is not None and outcome.passed

    def _shrink(self, scene: Scene) -> None:
        """Reduce the passing edits to the fewest, and bring each guessed release near to the installed one."""
        self.passing = self._fewest([], self.passing)
        if any(edit.release and not edit.bound and not edit.is_explained for edit in self.passing):
            self._try_the_dragged(scene)
        for index in range(len(self.passing)):
            self._loosen(index)

    def _fewest(self, kept: list[Edit], doubtful: list[Edit]) -> list[Edit]:
        """Return the doubtful edits without which the command fails, by halving. It passes with all of both lists."""
        if len(doubtful) == 1:
            return [] if self._passes(kept, "fewer changes") else doubtful
        first, second = doubtful[: len(doubtful) // 2], doubtful[len(doubtful) // 2 :]
        for half in (first, second):
            if self._passes([*kept, *half], "fewer changes"):
                return self._fewest(kept, half)
        first = self._fewest([*kept, *second], first)
        return [*first, *self._fewest([*kept, *first], second)]

    def _try_the_dragged(self, scene: Scene) -> None:
        """Try alone the packages that had to move along with the passing edits, since one may be what really helps."""
        dragged = self._overlay.dragged_along(self._tried[key_of(self.passing)].edits)
        moved = [spec for spec in dragged if spec.name in scene.packages]
        for spec in [spec for spec in moved if scene.packages[spec.name] in scene.imported][:_MOST_DRAGGED]:
            for release in self._latitude.candidates(scene.packages[spec.name]):
                alone = Edit(spec.name, Grounds.SUSPECTED, release)
                if spec.contains(release.version) and self._passes([scene.blaming(alone)], "it had moved along"):
                    return

    def _loosen(self, index: int) -> None:
        """Replace a guessed release by the one nearest to the installed release under which the command passes."""
        edits = self.passing
        edit = edits[index]
        if not edit.release or edit.bound or edit.grounds is not Grounds.SUSPECTED:
            return
        package = self._session.snapshot.facts.packages[edit.name]
        passing = parse_version(edit.release.version)
        installed = parse_version(package.version)
        if passing == installed:
            return
        low, high = sorted((passing, installed))
        between = [each for each in self._latitude.candidates(package) if low < parse_version(each.version) < high]
        if passing < installed:
            between.reverse()
        releases = {each.version: each for each in [*between, edit.release]}

        def works(version: str) -> bool:
            nearer = [*edits[:index], edit._replace(release=releases[version]), *edits[index + 1 :]]
            return self._passes(nearer, "a nearer release")

        first_working(list(releases), works)


def _joined(earlier: Sequence[Edit], later: Sequence[Edit]) -> list[Edit]:
    """Return two lists of edits as one. A later edit of a package replaces the earlier one, and keeps its bound too."""
    edits = {edit.name: edit for edit in earlier}
    for edit in later:
        old = edits[edit.name].bound if edit.name in edits else None
        is_within = old and edit.release and old.contains(edit.release.version)
        if old and is_within and edit.bound and not within(edit.bound.versions, old.versions):
            edit = edit._replace(bound=old._replace(versions=intersect(old.versions, edit.bound.versions)))
        edits[edit.name] = edit
    return list(edits.values())
