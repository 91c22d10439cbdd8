"""Solves a job as conda would have on its day: by the order of the channels, and with each package's tie to one."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timezone
from typing import Any, Mapping, Sequence

import rattler
from rattler.exceptions import SolverError

from unstated.installers.side.messages import Job, Line, Outage
from unstated.installers.side.sources import Channel, Files, View

_ONE_BY_ONE = 8  # lines, at most, that are tried singly once they have failed together


class Solver:
    """Solves one job. `files` are the records of the single files that it names, by clean address."""

    def __init__(self, job: Job, channels: Sequence[Channel], files: Mapping[str, Any]) -> None:
        self._job, self._channels, self._files = job, channels, files
        self._cutoff = datetime.combine(date.fromisoformat(job.day), time.max, timezone.utc) if job.day else None
        self._virtual = rattler.VirtualPackage.detect()
        self._ties = {line.name: line.channels for line in job.lines if line.channels or line.file}
        self._patterns = [line for line in job.lines if line.pattern]
        self._any_day: set[tuple[str, str]] = set()  # a channel and a package, for which the day does not count
        self._private_holders: dict[str, set[str]] = {}  # by package, the channels that have it and may be private
        self.loosened: list[Line] = []

    async def solve(self) -> list[Any]:
        """Keeps to as many lines as it can. Raises Outage or SolverError."""
        soft: list[Line] = []
        for line in self._job.lines:
            is_offered = await self._is_offered(line) if line.looser is not None or line.names_one_build else True
            if line.looser is not None:
                (soft if is_offered else self.loosened).append(line)
        try:
            return await self._solve_in_order()
        except SolverError:
            if not soft:
                raise
        self.loosened += soft
        records = await self._solve_in_order()
        for line in soft if 1 < len(soft) <= _ONE_BY_ONE else ():
            self.loosened.remove(line)
            try:
                records = await self._solve_in_order()
            except SolverError:
                self.loosened.append(line)
        return records

    def held(self) -> dict[str, tuple[str, ...]]:
        """Ties each loosened line to the private channels that have its package, since a namesake would now fit."""
        names = (line.name for line in self.loosened if line.name in self._private_holders)
        return {name: tuple(sorted(self._private_holders[name])) for name in names}

    def is_late(self, record: Any) -> bool:
        """Tells whether the record is from after the day. One with no timestamp is taken for an old one."""
        return bool(self._cutoff and (stamp := record.timestamp) and stamp > self._cutoff)

    def channel_of(self, record: Any) -> Channel | None:
        """Finds the channel of a record of the solution. A single file has none."""
        return next((channel for channel in self._channels if channel.holds(record)), None)

    async def _is_offered(self, line: Line) -> bool:
        spec, is_offered = rattler.MatchSpec(line.spec), False
        for channel in self._channels:
            records = await channel.records(line.name)
            if records and channel.clean in self._job.private and line.name not in self._ties:
                self._private_holders.setdefault(line.name, set()).add(channel.clean)
            matching = [record for record in records if spec.matches(record)]
            if matching and line.names_one_build:
                self._any_day.add((channel.clean, line.name))
            is_offered |= bool(self._offers(channel, line.name, matching))
        return is_offered

    def _offers(self, channel: Channel, name: str, records: list[Any]) -> list[Any]:
        if channel.clean not in self._ties.get(name, [channel.clean]):
            return []
        if name in self._private_holders and channel.clean not in self.held().get(name, [channel.clean]):
            return []
        for line in (line for line in self._patterns if line.name == name):
            records = [record for record in records if re.match(line.pattern, str(record.version))]
        if self._cutoff and (channel.clean, name) not in self._any_day:
            records = [record for record in records if not self.is_late(record)]
        return records

    async def _offers_in_turn(self, channel: Channel, name: str, records: list[Any]) -> list[Any]:
        """Enforces a strict order, in which py-rattler would pass over a channel whose versions do not fit a line."""
        for earlier in self._channels[: self._channels.index(channel)] if self._job.priority == "strict" else ():
            if self._offers(earlier, name, await earlier.records(name)):
                return []
        return self._offers(channel, name, records)

    async def _solve_in_order(self) -> list[Any]:
        """Solves again while the day has let a later channel's package stand in for a private channel's."""
        while True:
            records = await self._solve_once()
            hidden = {pair for record in records for pair in await self._hidden_behind(record)} - self._any_day
            if not hidden:
                return records
            self._any_day |= hidden

    async def _hidden_behind(self, record: Any) -> list[tuple[str, str]]:
        name, found = record.name.normalized, []
        for channel in self._channels[:-1] if self._cutoff and name not in self._ties else ():
            if channel.holds(record):
                break
            if channel.clean in self._job.private and any(map(self.is_late, await channel.records(name))):
                found.append((channel.clean, name))
        return found

    async def _solve_once(self) -> list[Any]:
        specs = [line.looser if line in self.loosened else line.spec for line in self._job.lines]
        try:
            records: list[Any] = await rattler.solve(
                [
                    Files(list(self._files.values())),
                    *(View(channel, self._offers_in_turn) for channel in self._channels),
                ],
                [rattler.MatchSpec(spec) for spec in specs if spec],
                constraints=[rattler.MatchSpec(spec) for spec in self._job.constraints],
                virtual_packages=self._virtual,
                channel_priority=rattler.ChannelPriority[self._job.priority.title()],
            )
        finally:
            self.raise_outage()
        return records

    def raise_outage(self) -> None:
        """Raises Outage if a channel has failed, since its packages would otherwise pass for absent."""
        if causes := {channel.clean: channel.failure for channel in self._channels if channel.failure}:
            raise Outage("", causes)
