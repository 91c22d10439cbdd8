"""This module solves a job as conda would have on the job's cutoff date.

It keeps the channels' order, and takes a package only from the channel that its line names, if any.
"""

from __future__ import annotations

import re
from datetime import date, datetime, time, timezone
from typing import Any, Mapping, Sequence

import rattler
from rattler.exceptions import SolverError

from unstated.installers.rattler.messages import ChannelOutage, Job, Line, Trial
from unstated.installers.rattler.sources import Channel, Files, View

_ONE_BY_ONE = 8  # lines, at most, that are tried singly once they have failed together
# A trial is for a machine whose system is new enough for every package.
_SYSTEMS = {
    "linux": {"__unix": "0", "__linux": "6.12", "__glibc": "2.41"},
    "osx": {"__unix": "0", "__osx": "26.0"},
    "win": {"__win": "10.0.26100"},
}


class Solver:
    """A Solver solves one job.

    `files` has the records of the single package files that the job names, by clean address.
    """

    def __init__(self, job: Job, channels: Sequence[Channel], files: Mapping[str, Any]) -> None:
        self._job = job
        self._channels = channels
        self._files = files
        self._cutoff = datetime.combine(date.fromisoformat(job.day), time.max, timezone.utc) if job.day else None
        self._virtual = _virtual_packages(job.trial) if job.trial else rattler.VirtualPackage.detect()
        self._ties = {line.name: line.channels for line in job.lines if line.channels or line.file}
        self._patterns = [line for line in job.lines if line.pattern]
        self._any_day: set[tuple[str, str]] = set()  # a channel and a package, for which the day does not count
        self._private_holders: dict[str, set[str]] = {}  # by package, the channels that have it and may be private
        self.loosened: list[Line] = []
        self.absent: list[Line] = []

    async def solve(self) -> list[Any]:
        """Return the records of a solution that loosens as few lines as possible.

        Raise ChannelOutage if a channel can't be read, and SolverError if there is no solution.
        """
        soft: list[Line] = []
        for line in self._job.lines:
            if self._job.trial and not await self._is_offered(line) and not await self._may_give_way(line):
                self.absent.append(line)
            elif line.looser is None:
                if line.names_one_build:
                    await self._is_offered(line)  # which exempts that build from the day
            elif await self._is_offered(line):
                soft.append(line)
            else:
                self.loosened.append(line)
        try:
            return await self._solve_in_order()
        except SolverError:
            if not soft:
                raise
        self.loosened += soft
        records = await self._solve_in_order()
        if not 1 < len(soft) <= _ONE_BY_ONE:
            return records
        for line in soft:
            self.loosened.remove(line)
            try:
                records = await self._solve_in_order()
            except SolverError:
                self.loosened.append(line)
        return records

    async def unoffered(self) -> list[Line]:
        """Return the lines that no record fits, also if they give way. No solve is needed to tell that they fail."""
        elsewhere = {"", *(line.name for line in self._job.lines if line.file or line.name.startswith("__"))}
        lines = [line for line in self._job.lines if line.name not in elsewhere and line.looser != ""]
        found = [line for line in lines if not await self._is_offered(line) and not await self._may_give_way(line)]
        self.raise_outage()
        return found

    async def offered(self, name: str) -> list[Any]:
        """Return the records of a package that the solver would be shown."""
        found = []
        for channel in self._channels:
            found += await self._offers_in_turn(channel, name, await channel.records(name))
        self.raise_outage()
        return found

    async def _may_give_way(self, line: Line) -> bool:
        return bool(line.looser and await self._is_offered(line._replace(spec=line.looser, names_one_build=False)))

    def held(self) -> dict[str, tuple[str, ...]]:
        """Return, for each loosened line, the private channels that have its package.

        The package must come from one of those, since a public package of the same name would fit the looser spec.
        """
        names = (line.name for line in self.loosened if line.name in self._private_holders)
        return {name: tuple(sorted(self._private_holders[name])) for name in names}

    def is_late(self, record: Any) -> bool:
        """Return whether a record is newer than the job's cutoff date. A record with no timestamp counts as old."""
        return bool(self._cutoff and (stamp := record.timestamp) and stamp > self._cutoff)

    def channel_of(self, record: Any) -> Channel | None:
        """Return the channel that a record of the solution is from, or None for the record of a single file."""
        return next((channel for channel in self._channels if channel.holds(record)), None)

    def folder_of(self, record: Any) -> str:
        """Return the clean address of the folder of a channel in which a record's file lies."""
        channel = self._channels[0] if len(self._channels) == 1 else self.channel_of(record)
        return f"{channel.clean if channel else ''}/{record.url.rsplit('/', 2)[1]}"

    async def _is_offered(self, line: Line) -> bool:
        """Return whether any channel offers a record that fits a line.

        On the way, note the private channels that have the package, and exempt a line that names one build from the
        cutoff date.
        """
        spec = rattler.MatchSpec(line.spec)
        is_offered = False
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
        """Return those of a channel's records for a package that the solver may choose from.

        They are filtered by the channel and the version pattern that the package's line names, and by the cutoff date.
        """
        if channel.clean not in self._ties.get(name, [channel.clean]):
            return []
        if name in self._private_holders and channel.clean not in self.held().get(name, [channel.clean]):
            return []
        for line in self._patterns:
            if line.name == name:
                records = [record for record in records if re.match(line.pattern, str(record.version))]
        if self._cutoff and (channel.clean, name) not in self._any_day:
            records = [record for record in records if not self.is_late(record)]
        return records

    async def _offers_in_turn(self, channel: Channel, name: str, records: list[Any]) -> list[Any]:
        """Return the records that a channel offers, or none if the order is strict and an earlier channel offers any.

        py-rattler itself would pass over an earlier channel whose versions do not fit a line.
        """
        if self._job.priority == "strict":
            for earlier in self._channels[: self._channels.index(channel)]:
                if self._offers(earlier, name, await earlier.records(name)):
                    return []
        return self._offers(channel, name, records)

    async def _solve_in_order(self) -> list[Any]:
        """Solve, without letting the cutoff date replace a private channel's package by one from a later channel.

        If the date has hidden such a package, exempt the package from the date, and solve again.
        """
        while True:
            records = await self._solve_once()
            hidden = {pair for record in records for pair in await self._hidden_behind(record)} - self._any_day
            if not hidden:
                return records
            self._any_day |= hidden

    async def _hidden_behind(self, record: Any) -> list[tuple[str, str]]:
        """Return each earlier private channel that has this record's package only after the cutoff date.

        Each channel is paired with the package's name.
        """
        name = record.name.normalized
        if not self._cutoff or name in self._ties:
            return []
        found = []
        for channel in self._channels[:-1]:
            if channel.holds(record):
                break
            if channel.clean in self._job.private and any(map(self.is_late, await channel.records(name))):
                found.append((channel.clean, name))
        return found

    async def _solve_once(self) -> list[Any]:
        trial = self._job.trial
        lines = [line for line in self._job.lines if line not in self.absent]
        specs = [line.looser if line in self.loosened else line.spec for line in lines]
        try:
            records: list[Any] = await rattler.solve(
                [
                    Files(list(self._files.values())),
                    *(View(channel, self._offers_in_turn) for channel in self._channels),
                ],
                [rattler.MatchSpec(spec) for spec in specs if spec],
                constraints=[rattler.MatchSpec(spec) for spec in self._job.constraints],
                platforms=[trial.platform, "noarch"] if trial else None,
                add_pip_as_python_dependency=bool(trial and trial.adds_pip and await self.offered("pip")),
                virtual_packages=self._virtual,
                channel_priority=rattler.ChannelPriority[self._job.priority.title()],
            )
        finally:
            self.raise_outage()
        return records

    def raise_outage(self) -> None:
        """Raise ChannelOutage if a channel has failed, since its packages would otherwise pass for absent."""
        if causes := {channel.clean: channel.failure for channel in self._channels if channel.failure}:
            raise ChannelOutage(causes)


def _virtual_packages(trial: Trial) -> list[Any]:
    """Return the virtual packages of the machine that a trial is for."""
    system, _, machine = trial.platform.partition("-")
    described = [(name, version, "0") for name, version in _SYSTEMS[system].items()]
    described.append(("__archspec", "1", {"64": "x86_64", "32": "x86"}.get(machine, machine)))
    if trial.cuda and system != "osx":
        described.append(("__cuda", trial.cuda, "0"))
    return [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build)
        for name, version, build in described
    ]
