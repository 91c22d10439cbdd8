"""This module keeps the file of a command that is changing an environment, and that has no entry yet.

The command holds a lock on the file, so an unlocked one tells of a kill. Each line is a JSON object: the first says
what the command is, and the others are notes, which its child processes may add too.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Mapping

from unstated.base.console import json_without_secrets
from unstated.base.settings import RECORDING
from unstated.base.state import HISTORY_FORMAT, check_format, try_lock
from unstated.base.storage import read_text
from unstated.facts.machine.environment import Environment

_ORIGIN = {"url": str, "sha256": str, "listed_at": str, "is_built_by_us": bool}


class Running:
    """This class reads and writes the file of one command that is under way, or that was killed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.stem

    @classmethod
    def around(cls, environment: Environment) -> Running | None:
        """Return the command that this process is a part of, if that command is being recorded in the environment."""
        path = _announced().get(os.path.realpath(environment.prefix))
        return cls(Path(path)) if path and os.path.exists(path) else None

    def start(self, fields: Mapping[str, object]) -> IO[bytes]:
        """Write the first line, and return the open file, which is locked until it is closed."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        file = self.path.open("ab")
        try:
            try_lock(file)
            self.note(format=HISTORY_FORMAT, **fields)
        except BaseException:
            file.close()
            raise
        return file

    def announce(self, prefix: Path) -> None:
        """Tell this process and its children that their changes to a prefix belong to this command."""
        os.environ[RECORDING] = json.dumps({**_announced(), os.path.realpath(prefix): str(self.path)})

    def withdraw(self) -> None:
        """Take back what `announce` has said."""
        others = {prefix: path for prefix, path in _announced().items() if path != str(self.path)}
        os.environ.pop(RECORDING, None)
        if others:
            os.environ[RECORDING] = json.dumps(others)

    def note(self, **fields: object) -> None:
        """Add a line. It begins with a line break, so that a line that a kill has cut short spoils no other."""
        with self.path.open("ab", buffering=0) as file:
            file.write(f"\n{json.dumps(json_without_secrets(fields))}".encode())

    def is_alive(self) -> bool:
        """Return whether the command still runs."""
        with suppress(OSError), self.path.open("rb") as file:
            return not try_lock(file)
        return False

    def read(self) -> dict[str, Any]:
        """Return the fields of all lines together. `origins` is one table, and `fixed` is one list."""
        fields: dict[str, Any] = {}
        origins: dict[str, dict[str, Any]] = {}
        fixed: list[str] = []
        for line in read_text(self.path).splitlines():
            with suppress(ValueError, TypeError, AttributeError):
                noted = dict(json.loads(line))
                check_format(self.path, noted.get("format", 1), HISTORY_FORMAT)
                for key, origin in noted.get("origins", {}).items():
                    origins[key] = {name: kind(origin[name]) for name, kind in _ORIGIN.items() if name in origin}
                fixed += map(str, noted.get("fixed", ()))
                fields.update(noted)
        return {**fields, "origins": origins, "fixed": list(dict.fromkeys(fixed))}


def _announced() -> dict[str, str]:
    try:
        return dict(json.loads(os.environ.get(RECORDING, "{}")))
    except (ValueError, TypeError):
        return {}
