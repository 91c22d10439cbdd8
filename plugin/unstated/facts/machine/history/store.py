"""This module reads and writes the files of a history: one for each entry, and one for the state after the last.

An entry is written before the state, and each in one step, so a kill between the two loses nothing.
"""

from __future__ import annotations

import os
from contextlib import ExitStack, contextmanager, suppress
from typing import Iterator, Mapping, NamedTuple, Sequence

from unstated.base.state import HistoryFiles, wait_for_lock
from unstated.base.storage import stamp_of
from unstated.facts.machine.history.running import Running
from unstated.model.history import HistoryEntry, Installed, with_changes

KEPT = 1000  # entries; each new one beyond that deletes the oldest
_DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError)
_KINDS = {"number": int, "python": str, "revisions": int, "revision_header": str, "history_size": int}


class State(NamedTuple):
    """A state is what an environment held at the last look."""

    number: int = 0  # of the last entry
    packages: Mapping[str, Installed] = {}
    files: Mapping[str, str] = {}  # the text of our rule files
    python: str = ""  # its minor version
    revisions: int = 0  # how many conda's history had
    revision_header: str = ""  # that of the last of them, which tells this history from a clone's
    history_size: int = 0  # of conda's history, in bytes
    glance: str = ""  # the digest of the glance from which all of this state has come, if there is one


class Store:
    """A store is the folder of one environment's history. Its methods raise NewerFormatError for a later format."""

    def __init__(self, files: HistoryFiles) -> None:
        self.files = files
        self._read: tuple[object, State | None] = (None, None)  # a command looks twice, mostly at the same file

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Keep other processes out of the history during the block, and yield whether it can be written."""
        with ExitStack() as stack:
            try:
                self.files.folder.mkdir(parents=True, exist_ok=True)
                wait_for_lock(stack.enter_context(self.files.lock.open("ab")))
                is_writable = True
            except OSError:
                is_writable = False
            yield is_writable

    def numbers(self) -> list[int]:
        """Return the numbers of the entries that have a file, in order."""
        stems = (name.partition(".")[0] for name in self._names() if name.endswith(".json"))
        return sorted(int(stem) for stem in stems if stem.isascii() and stem.isdigit())

    def entry(self, number: int) -> HistoryEntry | None:
        """Return an entry, or None if its file is absent or damaged."""
        try:
            return HistoryEntry.from_json({**self.files.entry(number).load(), "number": number})
        except _DAMAGE:
            return None

    def running(self) -> list[Running]:
        """Return the commands that have begun and have no entry yet, the oldest first."""
        with suppress(OSError):
            return [Running(self.files.running / name) for name in sorted(os.listdir(self.files.running))]
        return []

    def state(self) -> State | None:
        """Return the state after the last entry, or None if its file is absent or damaged."""
        stamp = stamp_of(self.files.state.path)
        if stamp != self._read[0]:
            self._read = (stamp, self._load())
        state = self._read[1]
        while state and self.files.entry(state.number + 1).exists():  # a kill has come between the two writes
            entry = self.entry(state.number + 1)
            state = after(state, entry) if entry else state._replace(number=state.number + 1, glance="")
        return state

    def _load(self) -> State | None:
        try:
            fields = self.files.state.load()
            state = State(**{name: fields[name] for name in State._fields if name in fields})
            if not all(isinstance(getattr(state, name), kind) for name, kind in _KINDS.items()):
                return None
            packages = {package.key: package for package in map(Installed.from_json, fields["packages"])}
            files = {name: text for name, text in state.files.items() if isinstance(text, str)}
            return state._replace(number=fields["number"], packages=packages, files=files)
        except _DAMAGE:
            return None

    def save(self, entries: Sequence[HistoryEntry], state: State) -> None:
        """Write some new entries, and then the state after them."""
        for entry in entries[-KEPT:]:
            self.files.entry(entry.number).write(**entry.as_json())
            if entry.number > KEPT:
                self.files.entry(entry.number - KEPT).path.unlink(missing_ok=True)
        packages = [package.as_json() for package in state.packages.values()]
        self._read = (None, None)
        self.files.state.write(**{**state._asdict(), "packages": packages})

    def _names(self) -> list[str]:
        with suppress(OSError):
            return os.listdir(self.files.folder)
        return []


def after(state: State, entry: HistoryEntry) -> State:
    """Return a state as an entry has left it."""
    texts = {**state.files, **{name: pair[1] for name, pair in entry.files.items()}}
    state = state._replace(
        number=entry.number,
        glance="",
        packages=with_changes(state.packages, entry.changes),
        files={name: text for name, text in texts.items() if text},
        python=entry.pythons[1] if entry.pythons else state.python,
    )
    return state._replace(revisions=entry.revisions[-1] + 1, revision_header="") if entry.revisions else state
