"""This module manages a project's environment folder. Runs take turns, and each completes or restores the folder."""

from __future__ import annotations

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple

from unstated.base.console import Console
from unstated.base.errors import InputError, UnstatedError
from unstated.base.state import SETUP_STAMP, SetupFiles
from unstated.base.storage import digest
from unstated.executor.lock import turn_at
from unstated.workflows.setup.inventory import Inventory
from unstated.workflows.setup.user_content import SetupRecord, UserContent


class Stamp(NamedTuple):
    """A stamp is the record that `setup` writes into a finished environment. docs/files.md gives the fields."""

    inputs: str
    result: Mapping[str, Any]
    made: SetupRecord
    lock: str = ""  # a digest of the lock as that run left it
    installed: Any = ()  # the checks of the install, as JSON


class Prefix:
    """A prefix is the folder of a project's environment. If the user has `named` a symlink, `path` is its target."""

    def __init__(self, named: Path) -> None:
        self.named = named
        self.path = Path(os.path.realpath(named)) if named.is_symlink() else named
        self._files = SetupFiles(self.path)

    @contextmanager
    def turn(self, project: Path, cache_dir: Path, console: Console) -> Iterator[None]:
        """Wait for any other `setup` of this project or this prefix, and recover from a run that was killed."""
        locks = cache_dir / "setup"
        of_project = locks / digest([0, os.path.realpath(project)])
        of_prefix = locks / digest([1, os.path.realpath(self.path)])
        holder = "another `unstated setup`"
        with turn_at(of_project, console, holder), turn_at(of_prefix, console, holder):
            try:
                self._files.finish_swap()
                yield
            except OSError as error:
                raise UnstatedError(f"{error.filename or self.path}: {error.strerror or error}") from error

    def stamp(self) -> Stamp | None:
        """Return the stamp of the environment, or None if there is no whole environment in the folder.

        Raise InputError if the folder holds something that `setup` did not make.
        """
        path = self.path
        fields = self._files.stamp.read()
        if not self._files.stamp.exists() and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{self.named} exists, and setup did not make it. Name another place with -p")
        try:
            if "result" not in fields:
                return None
            if "made" in fields:
                made = SetupRecord(**fields["made"])
                return Stamp(fields["inputs"], fields["result"], made, fields["lock"], fields["installed"])
            versions = {each["name"]: each["version"] for each in fields["result"]["packages"]}
            return Stamp("", fields["result"], SetupRecord(versions, None, self._files.stamp.path.stat().st_mtime))
        except (KeyError, TypeError):
            return None

    def write_stamp(self, stamp: Stamp) -> None:
        """Write the stamp, which marks the environment as whole."""
        self._files.stamp.write(
            inputs=stamp.inputs,
            result=stamp.result,
            made=stamp.made.as_json(),
            lock=stamp.lock,
            installed=stamp.installed,
        )

    @contextmanager
    def replaced(self) -> Iterator[UserContent | None]:
        """Move the existing environment aside, and restore it if the block fails.

        Yield what the user had put into that environment, or None if there was no environment.
        """
        made = self._made_so_far()
        was_there = self.path.exists()
        if made:
            self.path.rename(self._files.earlier)
        try:
            self._files.stamp.write()
            yield UserContent(Inventory(self._files.earlier), made) if made else None
        except BaseException:
            shutil.rmtree(self.path, ignore_errors=True)
            if made:
                self._files.earlier.rename(self.path)
            elif was_there:
                self.path.mkdir(exist_ok=True)
            raise
        shutil.rmtree(self._files.earlier, ignore_errors=True)

    def _made_so_far(self) -> SetupRecord | None:
        """Return what `setup` has put into the existing environment, or None if there is no environment.

        After a killed run, or with a damaged stamp, there is no record. Everything except the conda packages is then
        treated as possibly the user's.
        """
        stamp = self.stamp()
        if stamp or not self._files.stamp.exists():
            return stamp.made if stamp else None
        inventory = Inventory(self.path)
        condas = {each.name: each.version for each in inventory.packages.values() if each.from_conda}
        return SetupRecord(condas, None, float("inf"))


def empty(prefix: Path) -> None:
    """Delete what an earlier attempt of this run has made in the prefix, except the stamp and a parked one."""
    for path in prefix.iterdir():
        if path.name == SETUP_STAMP or path == SetupFiles(prefix).parked:
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
