"""This module runs trial solves, which install nothing, and remembers their results and the unreachable channels."""

from __future__ import annotations

import os
import time
from typing import Sequence

from unstated.base.console import Console
from unstated.base.settings import Settings
from unstated.facts.machine.environment import Environment
from unstated.installers.rattler.channels import Location, connection, public_addresses
from unstated.installers.rattler.driver import Rattler, Request
from unstated.installers.rattler.messages import Cause, ChannelOutage, Failure, Solution
from unstated.installers.rattler.recent import RecentSolutions
from unstated.installers.runner import Runner

_DAY = 86400  # seconds
_OFFLINE = Cause("the run is offline, and it is not in the cache")


class _PlainRunner(Runner):
    """This runner activates no environment, since a trial installs into none."""

    @property
    def variables(self) -> dict[str, str]:
        return dict(os.environ)


class Trials:
    """This class runs trial solves, and does not ask a channel again once that channel has failed.

    Where no channel answers, the cached repodata is used. `gone` has the cause for each channel that is out of reach,
    by its address without credentials.
    """

    def __init__(self, settings: Settings, *, is_offline: bool, reuses_solutions: bool) -> None:
        """Prepare for trial solves.

        With `reuses_solutions`, a solution from public channels is cached and used again for a few minutes.
        """
        self.gone: dict[str, Cause] = {}
        self.is_from_cache = is_offline or connection().offline
        self._has_cache = (settings.cache_dir / "conda" / "repodata").is_dir()
        self._rattler = Rattler(_PlainRunner(Environment.current(), settings, Console(), {}, dry_run=True))
        self._answers: dict[str, Solution | Failure] = {}
        self._reached: set[str] = set()  # the channels whose repodata this run has brought up to date
        self._recent = RecentSolutions(settings.cache_dir / "conda" / "solutions") if reuses_solutions else None
        self._priority = connection().priority

    def close(self) -> None:
        """End the worker that does the solves."""
        self._rattler.close()

    def answer(self, request: Request, deadline: float) -> Solution | Failure | None:
        """Return the result of a request's trial solve, or None if some of its channels prove unreachable.

        Raise TimeoutError at the deadline, which is on the monotonic clock.
        """
        request = request._replace(priority=request.priority or self._priority)
        key = repr(request)
        if key not in self._answers:
            recent = self._recent if all(map(_is_on_a_public_server, request.channels or ())) else None
            answer = (recent and recent.load(request)) or self._ask(request, deadline, recent)
            if answer is None:
                return None
            self._answers[key] = answer
        return self._answers[key]

    def _ask(self, request: Request, deadline: float, recent: RecentSolutions | None) -> Solution | Failure | None:
        remote = [each for each in request.channels or () if not each.clean.startswith("file:")]
        if remote and self.is_from_cache and not self._has_cache:
            self.gone.update((each.clean, _OFFLINE) for each in remote)
            return None
        try:
            answer = self._run(request, deadline)
        except ChannelOutage as outage:
            self._note(outage, remote)
            return None
        if not self.is_from_cache:
            self._reached.update(each.clean for each in remote if each.address == each.clean)
            if recent and isinstance(answer, Solution):
                recent.save(request, answer)
        return answer

    def _run(self, request: Request, deadline: float) -> Solution | Failure:
        assert request.trial
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        trial = request.trial._replace(is_offline=self.is_from_cache)
        return self._rattler.try_out(request._replace(trial=trial), min(seconds, _DAY))

    def _note(self, outage: ChannelOutage, remote: Sequence[Location]) -> None:
        is_network_down = bool(remote) and all(each.clean in outage.causes for each in remote)
        if self.is_from_cache:
            self.gone.update((clean, _OFFLINE) for clean in outage.causes)
        elif is_network_down and self._has_cache and not self._reached and not outage.has_answered:
            self.is_from_cache = True
        else:
            self.gone.update(outage.causes)


def _is_on_a_public_server(channel: Location) -> bool:
    return channel.address == channel.clean and channel.clean.startswith(tuple(public_addresses()))
