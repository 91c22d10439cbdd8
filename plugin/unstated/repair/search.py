"""Searches for the smallest change under which a command passes."""

from __future__ import annotations

import heapq
import itertools
import time
from typing import Callable, Iterator, Sequence

from unstated.base.errors import UnstatedError
from unstated.checks.tracebacks import last_error, signature
from unstated.installers.protocol import Release
from unstated.installers.session import Session
from unstated.model.versions import parse_version
from unstated.repair.bisection import narrow
from unstated.repair.overlay import Edit, Outcome, Overlay
from unstated.repair.suspects import Suspects

_MOST_EDITS = 12
Proposals = Callable[[Outcome], Iterator["tuple[float, list[Edit]]"]]


class Search:
    """Best first. An edit that changes the error may have fixed one fault of several, so it is built upon."""

    def __init__(self, session: Session, overlay: Overlay, suspects: Suspects, seconds: float, most: int) -> None:
        """`most` limits the tries before one passes."""
        self._most = most
        self._session, self._overlay, self._suspects = session, overlay, suspects
        self._deadline = time.monotonic() + seconds
        self._order = itertools.count()
        # A cost, and edits; then either nothing, to try those, or a way to propose more against their outcome.
        self._queue: list[tuple[float, int, list[Edit], tuple[Proposals, Outcome] | None]] = []
        self._failure = Outcome(False, "")
        self.tries = 0

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def find(self, failure: Outcome) -> list[Edit] | None:
        self._failure, seen = failure, {signature(failure.output)}
        self._build_upon(0, [], failure)
        while self._queue and self.tries < self._most and not self.is_out_of_time:
            cost, _, edits, proposing = heapq.heappop(self._queue)
            if proposing:
                for more, added in proposing[0](proposing[1]):
                    merged = list({edit.name: edit for edit in (*edits, *added)}.values())
                    if len(merged) <= _MOST_EDITS:
                        heapq.heappush(self._queue, (cost + more, next(self._order), merged, None))
            elif not self._overlay.has_run(edits):
                outcome = self._try(edits)
                if outcome and outcome.passed:
                    self._overlay.control()
                    return self._loosened(self._fewest(edits))
                if outcome and signature(outcome.output) not in seen:
                    seen.add(signature(outcome.output))
                    self._build_upon(cost + 0.4, edits, outcome)
        return None

    def _build_upon(self, cost: float, edits: list[Edit], outcome: Outcome) -> None:
        """The suspects take the index's time to rank, so that waits until the error's own hints have been tried."""
        for delay, propose in ((0, self._suspects.from_the_error), (0.9, self._suspects.from_the_suspects)):
            heapq.heappush(self._queue, (cost + delay, next(self._order), edits, (propose, outcome)))

    def _try(self, edits: Sequence[Edit]) -> Outcome | None:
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
            outcome, result = None, f"can't be had: {str(error).splitlines()[0][:100]}"
        self._session.console.say(f"  try {self.tries} ({left:.0f} s left), {', '.join(map(str, edits))}: {result}")
        return outcome

    def _passes(self, edits: Sequence[Edit]) -> bool:
        outcome = self._try(edits)
        return outcome is not None and outcome.passed

    def _fewest(self, edits: list[Edit]) -> list[Edit]:
        for edit in list(edits):
            rest = [other for other in edits if other is not edit]
            if rest and self._passes(rest):
                edits = rest
        guessed = not all(edit.bound or not edit.release for edit in edits)
        for spec in self._overlay.dragged_along(edits) if guessed else ():  # one of these may be what really helps
            alone = self._suspects.edit_to(spec, self._failure)
            if alone and self._passes([alone]):
                return [alone]
        return edits

    def _loosened(self, edits: list[Edit]) -> list[Edit]:
        """Each release as near to the installed one as still passes."""
        for index, edit in enumerate(edits):
            package = self._session.snapshot.facts.packages.get(edit.name)
            if not edit.release or edit.bound or not package or edit.release.version == package.version:
                continue
            good, installed = parse_version(edit.release.version), parse_version(package.version)
            low, high = sorted((good, installed))
            between = [r for r in self._suspects.candidates(package) if low < parse_version(r.version) < high]
            line = {r.version: r for r in [*(between if good > installed else between[::-1]), edit.release]}

            def works(version: str, index: int = index, line: dict[str, Release] = line) -> bool:
                return self._passes([*edits[:index], edits[index]._replace(release=line[version]), *edits[index + 1 :]])

            edits[index] = edit._replace(release=line[narrow(list(line), -1, len(line) - 1, works)])
        return edits
