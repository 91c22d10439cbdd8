"""The journal lists what unstated has done in an environment, and what is pending. See docs/files.md for its format."""

from __future__ import annotations

from typing import Any, Literal, Mapping

from unstated.base.console import json_without_secrets
from unstated.facts.machine.environment import Environment

SECTIONS = ("steps", "builds", "shims", "system")
State = Literal["owed", "started", "failed", "done"]  # only a build is owed, and only a step is marked as failed


def state_of(entry: Mapping[str, Any]) -> State | None:
    """Return how far the step or build of a journal entry has got, or None if the entry is empty."""
    state: State | None = entry.get("state")
    return state


def has_journal(environment: Environment) -> bool:
    """Return whether we have made anything in the environment that may have to be removed or made again."""
    return environment.state_files.journal.exists()


class Journal:
    """A journal has a table each for the steps, builds, shims and side prefixes (`system`) of one environment.

    An entry names its `package` and `version`, and lasts as long as that version is installed. An entry in `system`
    names a conda package, and lasts as long as any of its `users`.
    """

    def __init__(self, environment: Environment) -> None:
        self._document = environment.state_files.journal
        self.path = self._document.path
        self.damaged = False
        self._tables: dict[str, dict[str, dict[str, Any]]] = {name: {} for name in SECTIONS}
        try:
            self._tables = self._read()
        except FileNotFoundError:
            pass
        except (ValueError, KeyError, TypeError, AttributeError):
            self.damaged = True
        self.steps = self._tables["steps"]
        self.builds = self._tables["builds"]
        self.shims = self._tables["shims"]
        self.system = self._tables["system"]

    def _read(self) -> dict[str, dict[str, dict[str, Any]]]:
        fields = self._document.load()
        if fields["format"] == 1:
            fields.setdefault("system", {})
        tables = {name: fields[name] for name in SECTIONS}
        if not all(entry["package"] and entry["version"] for table in tables.values() for entry in table.values()):
            raise ValueError("an entry names no package or no version")
        return tables

    def save(self) -> None:
        """Write the journal in the current format, or delete its file if every table is empty."""
        if any(self._tables.values()):
            self._document.write(**json_without_secrets(self._tables))
        else:
            self._document.delete()
