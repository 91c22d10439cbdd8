"""Owns the place of a project's environment: one run at a time, and it ends whole or as it was."""

from __future__ import annotations

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple

from unstated.base.errors import InputError, UnstatedError
from unstated.base.storage import digest
from unstated.executor.lock import turn_at
from unstated.facts.machine.unfinished import Marker
from unstated.installers.session import Session
from unstated.workflows.setup.belongings import Belongings, Made
from unstated.workflows.setup.holdings import STAMP, Holdings

FORMAT = 2


class Stamp(NamedTuple):
    """A run that has made the environment whole leaves this in it. docs/files.md gives the fields."""

    inputs: str
    result: Mapping[str, Any]
    made: Made
    lock: str = ""  # a digest of the lock as that run left it
    installed: Any = ()  # the checks of the install, as JSON


class Prefix:
    """`path` is the folder itself, where the user has named a link to it."""

    def __init__(self, named: Path) -> None:
        self.named, self.path = named, Path(os.path.realpath(named)) if named.is_symlink() else named
        self._aside = self.path.with_name(f".{self.path.name}.unstated-earlier")
        self._marker = Marker(self.path / STAMP)

    @contextmanager
    def turn(self, project: Path, session: Session) -> Iterator[None]:
        """Waits for any other run on this project or this prefix, and then undoes what a killed one has left."""
        locks = session.book.settings.cache_dir / "setup"
        first, second = (locks / digest([n, os.path.realpath(each)]) for n, each in enumerate((project, self.path)))
        holder = "another `unstated setup`"
        with turn_at(first, session, holder), turn_at(second, session, holder):
            try:
                self._recover()
                yield
            except OSError as error:
                raise UnstatedError(f"{error.filename or self.path}: {error.strerror or error}") from error

    def stamp(self) -> Stamp | None:
        """Returns None if there is no whole environment. Raises InputError if the place is not ours to use."""
        path, fields = self.path, self._marker.read()
        if not self._marker.path.exists() and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{self.named} exists, and setup did not make it. Name another place with -p")
        if fields.get("format", 1) not in (1, FORMAT):
            raise InputError(f"a later release of unstated has made {self.named}. Upgrade, or name another with -p")
        try:
            if "result" not in fields:
                return None
            if "made" in fields:
                made = Made(**fields["made"])
                return Stamp(fields["inputs"], fields["result"], made, fields["lock"], fields["installed"])
            versions = {each["name"]: each["version"] for each in fields["result"]["packages"]}
            return Stamp("", fields["result"], Made(versions, None, self._marker.path.stat().st_mtime))
        except (KeyError, TypeError):
            return None

    def seal(self, stamp: Stamp) -> None:
        """Marks the environment as whole."""
        self._marker.set(
            format=FORMAT,
            inputs=stamp.inputs,
            result=stamp.result,
            made=stamp.made.as_json(),
            lock=stamp.lock,
            installed=stamp.installed,
        )

    @contextmanager
    def replaced(self) -> Iterator[Belongings | None]:
        """Empties the place. An earlier environment waits beside it meanwhile, and comes back after a failure."""
        made, was_there = self._made_so_far(), self.path.exists()
        if made:
            self.path.rename(self._aside)
        try:
            self._marker.set(format=FORMAT)
            yield Belongings(Holdings(self._aside), made) if made else None
        except BaseException:
            shutil.rmtree(self.path, ignore_errors=True)
            if made:
                self._aside.rename(self.path)
            elif was_there:
                self.path.mkdir(exist_ok=True)
            raise
        shutil.rmtree(self._aside, ignore_errors=True)

    def _made_so_far(self) -> Made | None:
        """With no record, after a kill or in a damaged stamp, whatever the prefix holds may be the user's."""
        stamp = self.stamp()
        if stamp or not self._marker.path.exists():
            return stamp.made if stamp else None
        holdings = Holdings(self.path)
        condas = {each.name: each.version for each in holdings.packages.values() if each.from_conda}
        return Made(condas, None, float("inf"))

    def _recover(self) -> None:
        """The new environment is sealed before the earlier one is deleted, so its stamp tells which of them counts."""
        if not self._aside.exists():
            return
        if "result" in self._marker.read():
            shutil.rmtree(self._aside)
        elif self._marker.path.exists() or not self.path.exists() or not any(self.path.iterdir()):
            shutil.rmtree(self.path, ignore_errors=True)
            self._aside.rename(self.path)


def empty(prefix: Path) -> None:
    """Deletes what an earlier attempt of this run has made."""
    for path in (path for path in prefix.iterdir() if path.name != STAMP):
        (shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink)(path)
