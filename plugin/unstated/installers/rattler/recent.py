"""This module keeps a trial's solution for a few minutes, so that a repeated run need not solve again."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Sequence

from unstated import __version__
from unstated.base.storage import digest, write_if_possible
from unstated.facts.index.files import File
from unstated.installers.conda_records import Record
from unstated.installers.rattler.driver import Request
from unstated.installers.rattler.messages import Solution

_FORMAT = 1
_LIFE = 600  # seconds, which is less than a public channel takes to publish an upload


class RecentSolutions:
    """Recent solutions lie in a folder of the cache. One that is old or corrupt is as good as absent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, request: Request) -> Solution | None:
        """Return the solution that a request has had in the last minutes, or None."""
        path = self._path(request)
        with suppress(OSError, ValueError, TypeError, LookupError):
            if _is_fresh(path):
                records, loosened, absent = json.loads(path.read_bytes())
                lines = request.lines
                left_out = {lines[number]: _records(offered) for number, offered in absent}
                return Solution(_records(records), 0, [lines[number] for number in loosened], {}, [], [], left_out)
        return None

    def save(self, request: Request, solution: Solution) -> None:
        """Keep a request's solution, and delete those that have become old."""
        with suppress(OSError):
            for path in self._folder.glob("*.json"):
                if not _is_fresh(path):
                    path.unlink()
        number_of = {line: number for number, line in enumerate(request.lines)}
        absent = [(number_of[line], offered) for line, offered in solution.absent.items()]
        fields = solution.records, [number_of[line] for line in solution.loosened], absent
        write_if_possible(self._path(request), json.dumps(fields))

    def _path(self, request: Request) -> Path:
        return self._folder / f"{digest([_FORMAT, __version__, repr(request)])}.json"


def _is_fresh(path: Path) -> bool:
    return 0 <= time.time() - path.stat().st_mtime < _LIFE


def _records(rows: Sequence[Any]) -> list[Record]:
    return [Record(name, version, build, File(*file), tuple(depends)) for name, version, build, file, depends in rows]
