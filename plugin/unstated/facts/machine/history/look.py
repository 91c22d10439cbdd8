"""A look compares an environment with its last known state, and makes entries of the differences."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any, Collection, Mapping, Sequence

from unstated.base.console import json_without_secrets, without_secrets
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.contents import Origins, origin_key, packages_in
from unstated.facts.machine.history.glance import Glance, as_a_whole, with_pins
from unstated.facts.machine.history.revisions import Revision, requested_specs, revisions_of
from unstated.facts.machine.history.running import Running
from unstated.facts.machine.history.store import State, Store, after
from unstated.model.history import Ending, HistoryEntry, Installed, PackageChange, differences, with_changes


def timestamp(seconds: float) -> str:
    """Return a time in the form that entries have."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class Look:
    """One look finds the entries that a history lacks, and `save` writes them. The caller holds the store's lock."""

    def __init__(self, environment: Environment, store: Store) -> None:
        self._environment = as_a_whole(environment)
        self._store = store
        self._stored = store.state()
        self._has_looked = False
        self._closed: list[Running] = []
        self._texts: list[str] = []  # of conda's history, if that has been read
        self.state = self._stored or State()
        self.entries: list[HistoryEntry] = []

    def catch_up(self) -> None:
        """Account for what has changed while no command of ours ran, or under one that was killed.

        While a command runs, the changes may be its own, so they are left for it to record.
        """
        running = self._store.running()
        if any(each.is_alive() for each in running):
            return
        for killed in reversed(running):
            self.close(killed, "interrupted")
        if self._has_looked:
            return
        now, revisions = self._now({})
        if not self._stored:
            self.state = self._first_state(now, revisions)
            revisions = revisions if not self.state.number else []
        self._add_revisions(revisions, now)
        changes = differences(self.state.packages, now.packages) if self._stored or not self.entries else []
        if changes:
            stamps = [change.after.stamp / 1e9 for change in changes if change.after and change.after.stamp]
            self._add(HistoryEntry(0, timestamp(max(stamps, default=time.time())), "outside", (), changes), now)
        self.state = now._replace(number=self.state.number)

    def close(self, running: Running, ending: Ending) -> None:
        """Make the entry of a command, with all that has changed but what another running command is installing."""
        fields = running.read()
        self._closed.append(running)
        last = self._last() if ending == "interrupted" else None  # a kill may have come just after its entry
        if (last and last.id == running.id) or not (self._stored or fields.get("is_creation")):
            return
        now, revisions = self._now(fields["origins"])
        others = [each.read() for each in self._store.running() if each.id != running.id and each.is_alive()]
        theirs = {key for other in others for key in other["origins"]}.difference(fields["origins"])
        now = self._leaving(now, {key.partition(" ")[0] for key in theirs})
        if fields.get("actor") == "pip" and any(other.get("actor") == "conda" for other in others):
            condas = {key for key in (*now.packages, *self.state.packages) if key.startswith("conda:")}
            now = self.state._replace(packages=self._leaving(now, condas).packages, files=now.files, glance="")
            revisions = ()
        changes = differences(self.state.packages, now.packages)
        changes += self._reinstalls(now, fields["origins"])
        names = {*self.state.files, *now.files}
        pairs = {name: [self.state.files.get(name), now.files.get(name)] for name in sorted(names)}
        files = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
        if changes or files or fields["fixed"]:
            described: dict[str, Any] = {"time": timestamp(time.time()), "actor": "outside", "command": ()}
            described.update((name, fields[name]) for name in HistoryEntry._fields if name in fields)
            entry = HistoryEntry(0, changes=changes, ending=ending, id=running.id, files=files, **described)
            self._add(entry._replace(revisions=[each.number for each in revisions]), now)
        elif ending == "done" and (last := self._last()):
            self._add_pins(last, fields.get("requested", ()))
        self.state = now._replace(number=self.state.number)

    def save(self) -> None:
        """Write what the look has found, and delete the files of the commands that now have their entries."""
        if self._has_looked and (self.entries or self.state != self._stored):
            self._store.save(self.entries, self.state)
        for running in self._closed:
            with suppress(OSError):
                running.path.unlink()

    def _last(self) -> HistoryEntry | None:
        return self.entries[-1] if self.entries else self._store.entry(self.state.number)

    def _add(self, entry: HistoryEntry, now: State | None = None) -> None:
        entry = entry._replace(number=self.state.number + 1)
        if now and self.state.python and now.python != self.state.python:
            entry = entry._replace(pythons=[self.state.python, now.python])
        self.entries.append(entry)
        self.state = after(self.state, entry)

    def _add_pins(self, last: HistoryEntry, specs: Sequence[str]) -> None:
        """Add to the last entry the versions that a command has asked for and has found installed already."""
        requested = with_pins(last.requested, specs)
        if {*requested} != {*last.requested}:
            self.entries[-1:] = [last._replace(requested=requested)]

    def _now(self, origins: Origins) -> tuple[State, Sequence[Revision]]:
        """Return the environment's state, and the revisions that conda's history has gained since the known state."""
        self._has_looked = True
        known = self.state
        glance = Glance(self._environment)
        if glance.digest == known.glance:
            return known, ()
        packages = packages_in(glance, known.packages, origins)
        now = known._replace(packages=packages, files=glance.files, python=glance.python, glance=glance.digest)
        size = glance.history_size
        if not size or (size == known.history_size and packages == known.packages):
            return now, ()
        preamble, revisions = revisions_of(glance.prefix)
        self._texts = [preamble, *(each.text for each in revisions)]
        header = revisions[-1].header if revisions else ""
        now = now._replace(
            packages=_with_specs(packages, requested_specs(self._texts)),
            revisions=len(revisions),
            revision_header=header,
            history_size=size,
        )
        seen = revisions[: known.revisions]
        is_continued = len(seen) == known.revisions and (not seen or known.revision_header in ("", seen[-1].header))
        return now, revisions[known.revisions :] if is_continued else ()

    def _first_state(self, now: State, revisions: Sequence[Revision]) -> State:
        """Return the state to start from where none is stored: as the entries say, or else as things are."""
        numbers = self._store.numbers()
        if not numbers and revisions and revisions[0].packages()[1]:
            pips = {key: package for key, package in now.packages.items() if not package.is_conda}
            return State(packages=pips, files=now.files)
        state = now
        for entry in filter(None, map(self._store.entry, numbers)):
            state = state._replace(packages=with_changes(state.packages, entry.changes))
        return state._replace(number=max(numbers, default=0))

    def _add_revisions(self, revisions: Sequence[Revision], now: State) -> None:
        """Add an entry for each of conda's transactions that ran without us."""
        specs = requested_specs(self._texts[: revisions[0].number + 1]) if revisions else {}
        for revision in revisions:
            specs.update(requested_specs([revision.text]))
            unlinked, linked = revision.packages()
            gone = {package.key for package in unlinked}
            packages = {key: package for key, package in self.state.packages.items() if key not in gone}
            for package in linked:
                present = now.packages.get(package.key)
                if present and (present.version, present.build) == (package.version, package.build):
                    package = present._replace(is_overwritten=False)
                packages.update(_with_specs({package.key: package}, specs))
            changes = differences(self.state.packages, packages)
            if changes:
                command = json_without_secrets(revision.command)
                is_creation = not self.state.number and not self._stored and not revision.number
                entry = HistoryEntry(0, timestamp(revision.seconds), "outside", command, changes)
                self._add(entry._replace(revisions=[revision.number], is_creation=is_creation))
        self.state = self.state._replace(python=now.python) if self.entries else self.state

    def _leaving(self, now: State, names: Collection[str]) -> State:
        """Return the present state, but with some packages as they were known, so that they make no change yet."""
        if not names:
            return now
        packages = {key: package for key, package in now.packages.items() if key not in names}
        packages.update((key, package) for key, package in self.state.packages.items() if key in names)
        return now._replace(packages=packages, glance="")

    def _reinstalls(self, now: State, origins: Origins) -> list[PackageChange]:
        """Return a change for each package that an installer has written again with the same files."""
        known = self.state.packages
        pairs = ((known.get(key), package) for key, package in now.packages.items())
        return [
            PackageChange(old, new)
            for old, new in pairs
            if old and old.stamp != new.stamp and old.is_same(new) and origin_key(new.name, new.version) in origins
        ]


def _with_specs(packages: Mapping[str, Installed], specs: Mapping[str, str]) -> dict[str, Installed]:
    """Return the packages, with the spec of each conda package that the user has asked for."""
    result = dict(packages)
    for key, package in packages.items():
        spec = specs.get(package.name, "")
        if package.is_conda and spec != package.spec:
            result[key] = package._replace(spec=without_secrets(spec), requested=bool(spec))
    return result
