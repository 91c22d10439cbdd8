"""This module searches for the smallest change of packages under which a command passes."""

from __future__ import annotations

import heapq
import itertools
import time
from functools import partial
from typing import Callable, Iterator, NamedTuple, Sequence

from unstated.base.console import Console
from unstated.base.errors import UnstatedError
from unstated.checks.snapshot import Snapshot
from unstated.checks.tracebacks import last_error, signature
from unstated.model.bisection import first_working
from unstated.model.versions import parse_version
from unstated.repair.overlay import Edit, Outcome, Overlay
from unstated.repair.suspects import Proposal, Suspects

_MOST_EDITS = 12
# These costs are measured in tries, as those of the proposals are.
_COST_OF_BUILDING_UPON = 0.4  # on edits that have changed the error without curing it
_COST_OF_RANKING = 0.9  # of the suspects, which asks the index and so waits for the error's own hints


class _Step(NamedTuple):
    """A step is an item in the search's queue: edits to try, or a call of `propose` for edits to add to them."""

    cost: float
    order: int
    edits: list[Edit]
    propose: Callable[[], Iterator[Proposal]] | None = None


class Search:
    """The search tries the cheapest edits first.

    Edits that change the error may have cured one fault of several, so it adds more edits to those.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        console: Console,
        overlay: Overlay,
        suspects: Suspects,
        seconds: float,
        most_tries: int,
    ) -> None:
        self._snapshot = snapshot
        self._console = console
        self._overlay = overlay
        self._suspects = suspects
        self._most_tries = most_tries  # until one passes; the tries that then shrink the change do not count
        self._deadline = time.monotonic() + seconds
        self._order = itertools.count()
        self._queue: list[_Step] = []
        self._failure = Outcome(passed=False, output="")
        self.tries = 0

    @property
    def is_out_of_time(self) -> bool:
        """Return whether the search has used up its budget."""
        return time.monotonic() >= self._deadline

    def find(self, failure: Outcome) -> list[Edit] | None:
        """Return the fewest and smallest edits under which the command passes, or None if none were found."""
        self._failure = failure
        seen = {signature(failure.output)}
        self._build_upon(0, [], failure)
        while self._queue and self.tries < self._most_tries and not self.is_out_of_time:
            step = heapq.heappop(self._queue)
            if step.propose:
                for proposal in step.propose():
                    self._queue_with(step, proposal)
            elif not self._overlay.has_run(step.edits):
                outcome = self._try(step.edits)
                if outcome and outcome.passed:
                    self._overlay.control()
                    return self._loosened(self._fewest(step.edits))
                if outcome and signature(outcome.output) not in seen:
                    seen.add(signature(outcome.output))
                    self._build_upon(step.cost + _COST_OF_BUILDING_UPON, step.edits, outcome)
        return None

    def _queue_with(self, step: _Step, proposal: Proposal) -> None:
        edits = list({edit.name: edit for edit in (*step.edits, *proposal.edits)}.values())
        if len(edits) <= _MOST_EDITS:
            heapq.heappush(self._queue, _Step(step.cost + proposal.cost, next(self._order), edits))

    def _build_upon(self, cost: float, edits: list[Edit], outcome: Outcome) -> None:
        """Queue two steps that propose more edits after a failed try: from its error, and from the suspect packages."""
        from_the_error = partial(self._suspects.from_the_error, outcome)
        from_the_suspects = partial(self._suspects.from_the_suspects, outcome)
        heapq.heappush(self._queue, _Step(cost, next(self._order), edits, from_the_error))
        heapq.heappush(self._queue, _Step(cost + _COST_OF_RANKING, next(self._order), edits, from_the_suspects))

    def _try(self, edits: Sequence[Edit]) -> Outcome | None:
        """Run the command with some edits, and say how that went. Return None if they can't be tried."""
        left = self._deadline - time.monotonic()
        if self._overlay.has_run(edits):
            return self._overlay.run(edits, self._suspects.policy, left)
        if left <= 0:
            return None
        self.tries += 1
        try:
            outcome = self._overlay.run(edits, self._suspects.policy, left)
            result = "passes" if outcome.passed else f"fails: {last_error(outcome.output)[:100]}"
        except UnstatedError as error:
            outcome = None
            result = f"can't be had: {str(error).splitlines()[0][:100]}"
        self._console.say(f"  try {self.tries} ({left:.0f} s left), {', '.join(map(str, edits))}: {result}")
        return outcome

    def _passes(self, edits: Sequence[Edit]) -> bool:
        outcome = self._try(edits)
        return outcome is not None and outcome.passed

    def _fewest(self, edits: list[Edit]) -> list[Edit]:
        """Drop each edit without which the command still passes."""
        for edit in list(edits):
            rest = [other for other in edits if other is not edit]
            if rest and self._passes(rest):
                edits = rest
        if all(edit.bound or not edit.release for edit in edits):  # no release among them is a guess
            return edits
        for spec in self._overlay.dragged_along(edits):  # one of these may be what really helps
            alone = self._suspects.edit_to(spec, self._failure)
            if alone and self._passes([alone]):
                return [alone]
        return edits

    def _loosened(self, edits: list[Edit]) -> list[Edit]:
        """Replace each edit's release by the one nearest to the installed release under which the command passes."""
        for index in range(len(edits)):
            edits[index] = self._nearest_passing(edits, index)
        return edits

    def _nearest_passing(self, edits: Sequence[Edit], index: int) -> Edit:
        edit = edits[index]
        package = self._snapshot.facts.packages.get(edit.name)
        if not edit.release or edit.bound or not package or edit.release.version == package.version:
            return edit
        passing = parse_version(edit.release.version)
        installed = parse_version(package.version)
        low, high = sorted((passing, installed))
        between = [each for each in self._suspects.candidates(package) if low < parse_version(each.version) < high]
        if passing < installed:
            between.reverse()
        releases = {each.version: each for each in [*between, edit.release]}

        def works(version: str) -> bool:
            return self._passes([*edits[:index], edit._replace(release=releases[version]), *edits[index + 1 :]])

        return edit._replace(release=releases[first_working(list(releases), works)])
