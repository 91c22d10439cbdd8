"""Marks work that has begun, so that a later run can take it up after a kill or a full disk."""

from __future__ import annotations

import json
import os
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Iterator, Mapping

from unstated.base.console import json_without_secrets
from unstated.base.storage import read_json, write_atomically
from unstated.facts.machine.environment import Environment

if sys.platform != "win32":
    import fcntl

FORMAT = 1


class Marker:
    """A file that stands while some work is unfinished. docs/files.md gives the fields of each."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def arriving(cls, environment: Environment) -> Marker:
        """An install's packages have yet to be checked."""
        return cls(environment.state / "arriving.json")

    @classmethod
    def fixing(cls, environment: Environment) -> Marker:
        """A fix is changing the environment, and is not yet on record for --undo."""
        return cls(environment.state / "fixing.json")

    @classmethod
    def writing(cls, site: Path) -> Marker:
        """pip is writing files."""
        return cls(site / "_unstated_pip.installing")

    def set(self, **fields: object) -> None:
        write_atomically(self.path, _document(fields))

    def read(self) -> dict[str, Any]:
        return read_json(self.path)

    def clear(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    @contextmanager
    def held(self, **fields: object) -> Iterator[None]:
        """For work done without the environment's lock: this tells a run that goes on from one that has died."""
        with ExitStack() as stack:
            is_set = False
            with suppress(OSError):
                file = stack.enter_context(self.path.open("ab", buffering=0))
                if is_set := _lock(file):
                    file.truncate(0)
                    file.write(_document(fields).encode())
            yield
            if is_set:
                self.clear()

    @contextmanager
    def abandoned(self) -> Iterator[bool]:
        """Whether it was `held` by a run that has died. If so, nobody else takes it up meanwhile."""
        with ExitStack() as stack:
            is_ours = False
            with suppress(OSError):
                is_ours = _lock(stack.enter_context(self.path.open("rb")))
            yield is_ours


def _document(fields: Mapping[str, object]) -> str:
    return json.dumps(json_without_secrets({"format": FORMAT, **fields}))


def _lock(file: IO[bytes]) -> bool:
    """Where there is no flock, no such marker is kept."""
    try:
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    except BlockingIOError:
        return False
    except OSError:
        pass
    file.close()
    os.unlink(file.name)
    return False
