"""This module keeps uv's answer to a resolve as of a past date, so that the same request need not be resolved again."""

from __future__ import annotations

import json
import re
import time
from contextlib import suppress
from datetime import date, timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

from unstated.base.processes import Ended
from unstated.base.storage import digest, read_text, stamp_of, write_if_possible
from unstated.facts.index.client import local_path
from unstated.facts.index.repositories import Repositories
from unstated.facts.manifests.origins import is_public

_FORMAT = 1
_LIFE = 24 * 60 * 60  # seconds. What the public index had on a past date changes only if a release is withdrawn.
_MOST_FILES = 2000  # of a local index, beyond which resolving is quicker than looking for a change
_POINTS_ELSEWHERE = re.compile(r"(?m)^\s*[-.]|^[^#\n]*[@/\\]")  # a line with an option, a path or an address


class RecentAnswer:
    """A recent answer is the place in the cache of one resolve's answer. An old or corrupt one counts as absent."""

    def __init__(self, folder: Path, inputs: object) -> None:
        text = json.dumps(inputs, sort_keys=True, default=str)  # a TOML file may hold dates
        self._path = folder / f"{digest([_FORMAT, text])}.json"

    def load(self) -> Ended | None:
        """Return what uv has answered within the last day, or None."""
        with suppress(OSError, ValueError, TypeError):
            if _is_fresh(self._path):
                status, stdout, stderr = json.loads(self._path.read_bytes())
                return Ended(status, stdout, stderr)
        return None

    def save(self, ended: Ended) -> None:
        """Keep an answer, and delete those that have become old."""
        with suppress(OSError):
            for path in self._path.parent.glob("*.json"):
                if not _is_fresh(path):
                    path.unlink()
        write_if_possible(self._path, json.dumps([ended.status, ended.stdout, ended.stderr]))


def settled_sources(
    repositories: Repositories, lines: Iterable[str], arguments: Sequence[str], table: Mapping[str, Any]
) -> list[object] | None:
    """Describe the local files that a resolve reads, or return None if its answer could change while they stay alike.

    An answer is settled if it is as of a past date, and all comes from the public index or from local folders.
    `arguments` and `table` are uv's flags and settings.
    """
    cutoff = str(table.get("exclude-newer", ""))
    is_past = re.match(r"\d{4}-\d\d-\d\d", cutoff) and cutoff < (date.today() - timedelta(days=1)).isoformat()
    if not is_past or repositories.ties or table.get("no-cache") or _POINTS_ELSEWHERE.search("\n".join(lines)):
        return None
    addresses = [*(each.address for each in repositories.shared), *table.get("find-links", ())]
    if not any(map(is_public, addresses)):
        return None
    described: list[object] = [addresses]
    for folder in (local_path(address) for address in addresses if not is_public(address)):
        if not folder or folder.is_file():
            return None
        files = sorted(islice(chain(folder.glob("*"), folder.glob("*/*")), _MOST_FILES))
        if len(files) == _MOST_FILES:
            return None
        described.append([(str(path), stamp_of(path)) for path in files])
    for flag, _, value in (word.partition("=") for word in arguments):
        if flag in ("--constraint", "--override", "--build-constraint"):
            file = local_path(value)
            if not file or _POINTS_ELSEWHERE.search(read_text(file)):
                return None
            described.append(read_text(file))
    return described


def _is_fresh(path: Path) -> bool:
    return 0 <= time.time() - path.stat().st_mtime < _LIFE
