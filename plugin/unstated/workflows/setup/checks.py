"""Tries the project's imports, and the names that it takes from them. None of its own code is run."""

from __future__ import annotations

import json
import re
import time
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from unstated.base.console import Console
from unstated.base.processes import Ended, end_of, run_logged
from unstated.base.storage import METADATA, read_text, scratch_folder
from unstated.checks.imports import ImportCheck
from unstated.checks.project.branches import PYTHONS
from unstated.checks.project.code import Use
from unstated.checks.tracebacks import last_error
from unstated.installers.session import Session
from unstated.model.checks import Outcome
from unstated.model.versions import minor

_SECONDS_EACH = 180  # the first import of a large package also compiles it
_SECONDS_IN_ALL = 900
_NEXT = "unstated tries the next import"  # see project_uses.py
_CONFINED = re.compile(r"has no network|Network is unreachable|failure in name resolution|wants a command line")


class Failure(NamedTuple):
    """A use has not passed: it has failed, or could not be tried."""

    use: Use
    error: str
    absent: str  # the module that is not there, if that is the cause
    outcome: Outcome = Outcome.FAILED
    is_excused: bool = (
        False  # it lacks only a display, a network, settings or arguments, and does not stand against success
    )

    def __str__(self) -> str:
        return f"{self.use.place}: {self.error}"


class _Stage(str, Enum):
    """The child process has got this far with a use."""

    MODULE = "module"
    NAME = "name"
    ENDED = "ended"


class _Row(NamedTuple):
    """The child process has last said this of a use."""

    stage: _Stage
    error: str
    absent: str
    trace: str


def failing_uses(
    uses: Sequence[Use], session: Session, seconds_each: float = _SECONDS_EACH, seconds_in_all: float = _SECONDS_IN_ALL
) -> list[Failure]:
    """Returns the uses that have not passed, in the order given. They are confined as the import check is.

    After an import that ends or hangs Python, the rest are tried in a new process. The main code's come first, so that
    an example can neither use up their time nor disturb them. A use for another Python is left out, and so is a
    fallback that is not needed.
    """
    check = ImportCheck(session.environment, session.book, session.runner.variables)
    python = minor(session.environment.python_version or "")
    due = [use for use in uses if python in use.pythons or python not in PYTHONS]
    preferred = [use._replace(module=module, name=name) for use in due for module, name in use.unless]
    tried = [*preferred, *due]
    left = dict(sorted(enumerate(tried), key=lambda each: not each[1].is_main))
    found: dict[int, Failure | None] = {}
    deadline = time.monotonic() + seconds_in_all
    while left:
        with scratch_folder() as home:
            found.update(_Process(check, home, seconds_each).settle(left, deadline - time.monotonic()))
        left = {number: use for number, use in left.items() if number not in found}
    passed = {tried[number][:2] for number, failure in found.items() if not failure}
    failures = (found[number] for number in range(len(preferred), len(tried)))
    return [failure for failure in failures if failure and passed.isdisjoint(failure.use.unless)]


class _Process:
    """One child process tries uses until it has tried them all or has died. `home` is its scratch folder."""

    def __init__(self, check: ImportCheck, home: Path, seconds_each: float) -> None:
        self._check, self._home, self._seconds_each = check, home, seconds_each

    def settle(self, uses: Mapping[int, Use], seconds: float) -> dict[int, Failure | None]:
        """Returns how at least one of the uses has ended, with None for one that has passed."""
        ended = self._run(uses, seconds) if seconds > 0 else Ended(1, stopped=True)
        rows = self._rows()
        found = {
            number: self._failure(uses[number], row.error, row.absent, row.trace) if row.error else None
            for number, row in rows.items()
            if row.stage is _Stage.ENDED
        }
        rest = {number: use for number, use in uses.items() if number not in found}
        if ended.stopped or not rows:
            why = "the import check was stopped" if ended.stopped else f"Python can't start: {self._last_words()}"
            found.update({n: Failure(use, f"not tried, since {why}", "", Outcome.NOT_RUN) for n, use in rest.items()})
            return found
        for number in rows.keys() & rest.keys():
            module, is_the_import = uses[number].module, rows[number].stage is _Stage.MODULE
            subject = f"import {module}" if is_the_import else f"from {module} import {uses[number].name}"
            failure = self._failure(uses[number], f"`{subject}` {self._death(ended)}", "", self._output())
            alike = [n for n, use in rest.items() if is_the_import and f"{use.module}.".startswith(f"{module}.")]
            found.update({each: failure._replace(use=uses[each]) for each in (number, *alike)})
        return found

    def _run(self, uses: Mapping[int, Use], seconds: float) -> Ended:
        home, listed = self._home, [[number, use.module, use.name, use.source] for number, use in uses.items()]
        (home / "uses.json").write_text(json.dumps({"uses": listed, "seconds": self._seconds_each}))
        variables = {**self._check.variables(home), "PYTHONPATH": str(METADATA / "shims"), "MPLBACKEND": "Agg"}
        command = [word for word in self._check.command(["project_uses"]) if word != "-B"]  # the user's run profits too
        return run_logged(command, variables, home / "log", Console(quiet=True), seconds, home)

    def _rows(self) -> dict[int, _Row]:
        rows = {}
        for line in read_text(self._home / "results.txt").splitlines():
            with suppress(ValueError):  # a kill may have cut the last line
                number, stage, *rest = json.loads(line)
                rows[number] = _Row(_Stage(stage), *rest)
        return rows

    def _failure(self, use: Use, error: str, absent: str, trace: str) -> Failure:
        is_withheld = bool(_CONFINED.search(trace)) or self._check.excuses(error, trace, self._home)
        is_excused = is_withheld and not absent and not use.source
        lines = [line.strip() for line in error.splitlines() if line.strip()]
        headline = " ".join(lines[: 2 if lines[0].endswith(":") else 1])[:200]
        return Failure(use, headline, absent, Outcome.NOT_RUN if is_excused else Outcome.FAILED, is_excused)

    def _death(self, ended: Ended) -> str:
        if read_text(self._home / "hang.txt"):
            return f"hangs, and was stopped after {self._seconds_each:g} s"
        how = f"crashes Python with signal {-ended.status}" if ended.status < 0 else "ends Python"
        return f"{how}: {self._last_words()}".removesuffix(": ")

    def _output(self) -> str:
        """Returns what was printed since the last use began, without the lines that `run_logged` adds."""
        output = end_of(self._home / "log").partition("\n")[2].rpartition(_NEXT)[2]
        return re.sub(r"exit status -?\d+\n$", "", output)

    def _last_words(self) -> str:
        return last_error(self._output())
