"""This module runs a command's trial solves, which install nothing.

It remembers their answers, and the channels that are out of reach.
"""

from __future__ import annotations

import os
import time
from typing import Sequence

from unstated.base.console import Console
from unstated.base.settings import Settings
from unstated.facts.machine.environment import Environment
from unstated.installers.rattler.channels import Location, connection
from unstated.installers.rattler.driver import Rattler, Request
from unstated.installers.rattler.messages import Cause, ChannelOutage, Failure, Solution
from unstated.installers.runner import Runner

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

    def __init__(self, settings: Settings, *, is_offline: bool) -> None:
        self.gone: dict[str, Cause] = {}
        self.is_from_cache = is_offline or connection().offline
        self._has_cache = (settings.cache_dir / "conda" / "repodata").is_dir()
        self._rattler = Rattler(_PlainRunner(Environment.current(), settings, Console(), {}, dry_run=True))
        self._answers: dict[str, Solution | Failure] = {}
        self._has_reached_any = False

    def answer(self, request: Request, deadline: float) -> Solution | Failure | None:
        """Return the answer to a request with a trial, or None if some of its channels turn out to be gone.

        Raise TimeoutError at the deadline, which is on the monotonic clock.
        """
        assert request.trial and request.channels
        key = repr(request)
        if key in self._answers:
            return self._answers[key]
        remote = [each for each in request.channels if not each.clean.startswith("file:")]
        if remote and self.is_from_cache and not self._has_cache:
            self.gone.update((each.clean, _OFFLINE) for each in remote)
            return None
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        trial = request.trial._replace(is_offline=self.is_from_cache)
        try:
            self._answers[key] = self._rattler.try_out(request._replace(trial=trial), min(seconds, 86400))
        except ChannelOutage as outage:
            self._note(outage, remote)
            return None
        self._has_reached_any |= bool(remote)
        return self._answers[key]

    def _note(self, outage: ChannelOutage, remote: Sequence[Location]) -> None:
        is_network_down = bool(remote) and all(each.clean in outage.causes for each in remote)
        if self.is_from_cache:
            self.gone.update((clean, _OFFLINE) for clean in outage.causes)
        elif is_network_down and self._has_cache and not self._has_reached_any and not outage.has_answered:
            self.is_from_cache = True
        else:
            self.gone.update(outage.causes)
