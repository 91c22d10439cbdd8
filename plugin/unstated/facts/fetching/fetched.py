"""This module holds what the distributions that are read from an index or a channel have in common."""

from __future__ import annotations

import json
from contextlib import contextmanager
from typing import Any, BinaryIO, Callable, Iterator

from unstated.base.storage import digest
from unstated.facts.distributions.base import Distribution
from unstated.facts.index.errors import Unreachable
from unstated.facts.index.remote import RemoteFile
from unstated.facts.index.store import load, save
from unstated.model.facts import Package

Report = Callable[[Package, str], None]  # it is told why a part of a package could not be read


class Fetched(Distribution):
    """A fetched distribution keeps what is learned of its files in the cache, and reports each read that fails."""

    def __init__(self, package: Package, remote: RemoteFile, report: Report) -> None:
        super().__init__(package)
        self._remote = remote
        self._report = report
        self._failures = 0
        self._requirements: list[str] | None = None

    def prepare(self) -> None:
        """Fetch what any survey of the distribution would read. Raise Unreachable."""

    def place(self, path: str) -> str:
        return f"{self.package.conda_name or self.name}-{self.version}/{path}"

    @property
    def requirements(self) -> list[str]:
        if self._requirements is None:
            failures = self._failures
            found = super().requirements
            if failures != self._failures:
                return found
            self._requirements = found
        return list(self._requirements)

    def remembered(self, path: str, question: str, answer: Callable[[BinaryIO], Any]) -> Any:
        entry = self._remote.folder / f"answer-{digest([path, question])}"
        kept = load(entry)
        if kept is None:
            failures = self._failures
            with self._open_for_an_answer(path) as file:
                kept = json.loads(json.dumps([answer(file)]))  # so that a first run gets what a later one does
            if failures == self._failures:  # `answer` may have taken an outage for a damaged file
                save(entry, kept)
        return kept[0]

    def _open_for_an_answer(self, path: str) -> BinaryIO:
        return self.open(path)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Report a failure to fetch during the block, and raise it as the OSError that a file's readers expect."""
        self._remote.keep_time()
        try:
            yield
        except (Unreachable, OSError) as error:
            if isinstance(error, FileNotFoundError) and not error.errno:  # the package has no such file
                raise
            self._failures += 1
            self._report(self.package, str(error))
            raise OSError(str(error)) from None


def is_source(path: str) -> bool:
    """Return whether a file is Python code, or is metadata that says what a package installs and requires."""
    folder, _, name = path.rpartition("/")
    is_metadata = folder.endswith((".dist-info", ".egg-info")) and not name.startswith(("LICEN", "COPYING", "SOURCES"))
    return is_metadata or name.endswith((".py", ".pyi", ".pth", ".egg-info"))
