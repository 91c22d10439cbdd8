"""The runner starts commands in an environment, keeps their logs, and words their failures."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Mapping, Sequence

from unstated.base.console import Console, can_ask
from unstated.base.errors import UnstatedError
from unstated.base.processes import Ended, ends_in_failure, run_logged, tail_of
from unstated.base.settings import Settings, as_variables
from unstated.base.storage import write_atomically
from unstated.facts.machine.activation import activated
from unstated.facts.machine.environment import Environment, fix_command

_FAILED_LOGS = 10  # of each name
_BEFORE_THE_TAIL = " The log ends:"
_BEFORE_THE_RETRY = "\nTo retry:"


class Runner:
    """A runner gives each command the variables of the activated environment. In a dry run it writes no log."""

    def __init__(
        self,
        environment: Environment,
        settings: Settings,
        console: Console,
        index_settings: Mapping[str, str],
        *,
        dry_run: bool,
        is_undo: bool = False,
    ) -> None:
        self.environment = environment
        self.settings = settings
        self.console = console
        self.index_settings = index_settings
        self.dry_run = dry_run
        self._is_undo = is_undo

    @cached_property
    def variables(self) -> dict[str, str]:
        """Return the environment variables that a command gets, which include our settings and the indexes."""
        variables = {**activated(self.environment), **as_variables(self.settings._replace(strict=False))}
        if self.console.yes and self.settings.system == "ask":
            variables["UNSTATED_SYSTEM"] = "auto"
        variables.update(self.index_settings)
        if self.dry_run:
            variables["PYTHONDONTWRITEBYTECODE"] = "1"
        return variables

    @property
    def retry(self) -> str:
        """Return the `unstated fix` command that the user can type after a failure."""
        if self._is_undo:  # an undo goes ahead where nobody can be asked
            return fix_command(self.environment, "--undo")
        options = [] if can_ask() else ["--yes"]
        return fix_command(self.environment, *options)

    def log(self, name: str) -> Path:
        """Return an empty log file. An earlier log of this name that ended in a failure is kept under failed/."""
        if self.dry_run:
            return Path(os.devnull)
        path = self.environment.state_files.logs / f"{name}.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # on a full disk, the room is better spent on the next try
            if ends_in_failure(path):
                self._keep_failed(path, name)
        path.write_bytes(b"")
        return path

    def run(
        self,
        argv: Sequence[str],
        log: Path,
        variables: Mapping[str, str] | None = None,
        seconds: float | None = None,
        cwd: Path | None = None,
    ) -> Ended:
        """Run a command, append its output to the log, and return how it ended."""
        merged = {**self.variables, **(variables or {})}
        return run_logged(argv, merged, log, self.console, seconds, cwd, self.settings.patience)

    def failure(self, what: str, log: Path) -> UnstatedError:
        """Return an error that shows what failed, the end of its log, and the command that retries it."""
        return UnstatedError(f"{_with_tail(what, log)}{_BEFORE_THE_RETRY} {self.retry}")

    def tell_failure(self, what: str, log: Path, name: str = "") -> None:
        """Print a failure that is about to be retried, and copy its log so that the retry does not overwrite it."""
        if not self.dry_run:
            self.console.say(_with_tail(what, self._keep_failed(log, name or log.stem)))

    def _keep_failed(self, log: Path, name: str) -> Path:
        """Copy a failed command's log to the next numbered file in `failed/NAME`, and return the copy's path.

        If the latest copy has the same content, that copy is returned instead.
        """
        folder = self.environment.state_files.logs / "failed" / name
        content = log.read_bytes()
        last = max((int(path.stem) for path in folder.glob("*.log") if path.stem.isdigit()), default=0)
        if last and (folder / f"{last}.log").read_bytes() == content:
            return folder / f"{last}.log"
        write_atomically(folder / f"{last + 1}.log", content)
        (folder / f"{last + 1 - _FAILED_LOGS}.log").unlink(missing_ok=True)
        return folder / f"{last + 1}.log"


def headline(error: object) -> str:
    """Return the first line of an error's message, without the words that introduce the end of a log."""
    return str(error).partition("\n")[0].removesuffix(_BEFORE_THE_TAIL)


def without_retry(error: UnstatedError) -> str:
    """Return an error's message without the advice to run `unstated fix`, for a caller where that would not help."""
    return str(error).partition(_BEFORE_THE_RETRY)[0]


def _with_tail(what: str, log: Path) -> str:
    tail = "".join(f"  | {line[:300]}\n" for line in tail_of(log))
    return f"{what}.{_BEFORE_THE_TAIL}\n{tail}Full log: {log}"
