"""This module gives the entries of an environment's history, with any change that was made without us."""

from __future__ import annotations

from contextlib import nullcontext, suppress
from typing import Iterator, Mapping

from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.glance import has_history, history_files
from unstated.facts.machine.history.look import Look
from unstated.facts.machine.history.store import Store
from unstated.model.history import HistoryEntry, Installed


class History:
    """A history holds the entries of one environment. Making one takes a look at the environment.

    What the look finds is saved, unless `may_write` is false or the environment is read-only. While a command is being
    recorded, its own changes are in no entry yet. Raise NewerFormatError if a later release has written the history.
    """

    def __init__(self, environment: Environment, *, may_write: bool = True) -> None:
        self._store = Store(history_files(environment))
        may_write = may_write and has_history(environment)
        with self._store.locked() if may_write else nullcontext(False) as is_writable:
            look = Look(environment, self._store)
            look.catch_up()
            self.is_busy = any(each.is_alive() for each in self._store.running())  # a command is under way
            if is_writable:
                with suppress(OSError):
                    look.save()
        self._found = {entry.number: entry for entry in look.entries}
        self.numbers = sorted({*self._store.numbers(), *self._found})
        self.packages: Mapping[str, Installed] = look.state.packages  # after the last entry, by key
        self.last = look.state.number  # 0 if there has been no entry

    def entry(self, number: int) -> HistoryEntry | None:
        """Return an entry, or None if there is none of that number or its file is damaged."""
        return self._found.get(number) or self._store.entry(number)

    def newest_first(self) -> Iterator[HistoryEntry]:
        """Yield the entries that can be read, the newest first. Each file is read only when its turn comes."""
        return filter(None, map(self.entry, reversed(self.numbers)))
