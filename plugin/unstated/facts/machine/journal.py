"""What we have made in an environment, and what is still owed. docs/files.md gives the format."""

from __future__ import annotations

import json
from typing import Any

from unstated.base.console import json_without_secrets
from unstated.base.errors import UnstatedError
from unstated.base.storage import write_atomically
from unstated.facts.machine.environment import Environment

FORMAT = 2  # written only where there is a side prefix, which a release that knows format 1 would lose
SECTIONS = ("steps", "builds", "shims", "system")


def has_journal(environment: Environment) -> bool:
    """Whether we have made anything here that may have to go, or be made again."""
    return (environment.state / "journal.json").exists()


class Journal:
    """Each entry names its `package` and `version`, and lasts as long as those are installed.

    One in `system` names a conda package, and lasts as long as any of its `users`.
    """

    def __init__(self, environment: Environment) -> None:
        self.path = environment.state / "journal.json"
        self.damaged = False
        self._document: dict[str, Any] = {}
        try:
            self._document = self._read()
        except FileNotFoundError:
            pass
        except (ValueError, KeyError, TypeError, AttributeError):
            self.damaged = True
        self.steps, self.builds, self.shims, self.system = (self._section(name) for name in SECTIONS)

    def _read(self) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.path.read_bytes())
        if document["format"] > FORMAT:
            raise UnstatedError(f"{self.path} was written by a newer unstated; update this one")
        tables = [document[name] for name in SECTIONS[: 3 if document["format"] == 1 else None]]
        if not all(entry["package"] and entry["version"] for table in tables for entry in table.values()):
            raise ValueError
        return document

    def _section(self, name: str) -> dict[str, dict[str, Any]]:
        section: dict[str, dict[str, Any]] = self._document.setdefault(name, {})
        return section

    def save(self) -> None:
        if self.steps or self.builds or self.shims or self.system:
            tables = {name: table for name, table in self._document.items() if name != "system" or table}
            document = json_without_secrets({**tables, "format": FORMAT if self.system else 1})
            write_atomically(self.path, json.dumps(document, indent=1))
        else:
            self.path.unlink(missing_ok=True)
