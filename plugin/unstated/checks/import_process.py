"""This module starts one child process of the import check, metadata/shims/confined.py, and reads how its tries end."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from unstated.base.console import Console
from unstated.base.processes import Ended, end_of, run_logged
from unstated.base.storage import METADATA, read_text
from unstated.checks.tracebacks import last_error

SCRIPT = METADATA / "shims" / "confined.py"
_NEXT = re.compile(r"\nunstated tries import number (\d+)\n")  # the script prints this before each try
_LAST_LINE_OF_A_LOG = re.compile(r"(exit status -?\d+|stopped after .*)\n$")


class Probe(NamedTuple):
    """A probe is one thing to try: importing a module and taking a name from it, or else compiling a source file."""

    module: str
    name: str = ""
    source: str = ""


class Ending(Enum):
    """An ending says how a probe has ended. The child process itself reports the members from PASSED to OFFLINE."""

    PASSED = "passed"
    RAISED = "raised"
    EXITED = "exited"  # the module has ended Python, with status 0
    GAVE_UP = "gave up"  # the module has called `sys.exit` with an error
    WANTS_ARGUMENTS = "wants arguments"  # the module reads the command line, and has found it empty
    OFFLINE = "offline"  # the module has raised after it tried to reach another host, which may be our doing
    CRASHED = "crashed"
    HUNG = "hung"
    OUT_OF_TIME = "out of time"  # the time for all the probes ran out before this one had ended
    NO_PYTHON = "no python"  # the environment's Python could not start


class Footprint(NamedTuple):
    """A footprint lists all that the imports of one process have looked for or loaded."""

    modules: Sequence[str]  # the top-level names, found or not
    projects: Sequence[str]  # the names whose metadata was asked for
    has_searched: bool  # whether they have listed the installed packages, or started a process that may have
    sources: Sequence[str]  # the files of the modules, less the standard library's and those loaded at Python's start
    libraries: Sequence[str] | None  # the files that are mapped into the process, where the system tells
    data: Sequence[str]  # the files that Python code has opened, wherever they are


class Result(NamedTuple):
    """A result says how one probe has ended."""

    ending: Ending
    error: str = ""  # the exception, or a sentence on what became of the process
    absent: str = ""  # the module that is not there, if that is the cause
    trace: str = ""  # the exception with its causes and their frames, but no source lines
    output: str = ""  # what was printed during the probe, with the whole traceback
    signal: int = 0  # the signal that has crashed the process
    is_excused: bool = False  # it lacked only arguments, settings, a display, a driver or a network

    @property
    def was_tried(self) -> bool:
        """Return whether the probe had its turn, so that its ending says something about the module."""
        return self.ending not in (Ending.OUT_OF_TIME, Ending.NO_PYTHON)


class _Stage(Enum):
    """A stage says how far the child process has got with a probe."""

    MODULE = "module"
    NAME = "name"
    ENDED = "ended"


class ImportProcess:
    """An import process tries probes in a scratch folder, `home`, until it has tried them all or has died."""

    def __init__(
        self, python: Sequence[str], variables: Mapping[str, str], home: Path, seconds_each: float, *, is_traced: bool
    ) -> None:
        self._is_traced = is_traced
        self._command = [*python, str(SCRIPT), "--probes"]
        self._variables = variables
        self._home = home
        self._seconds_each = seconds_each

    def settle(self, probes: Mapping[int, Probe], seconds: float) -> dict[int, Result]:
        """Run the process for at most the given seconds, and return the results of at least one probe, by number."""
        if seconds <= 0:
            return dict.fromkeys(probes, _out_of_time(""))
        ended = self._run(probes, seconds)
        at_start, outputs = self._outputs()
        results: dict[int, Result] = {}
        unfinished: dict[int, _Stage] = {}
        for number, (stage, result) in self._read_results().items():
            if stage is _Stage.ENDED:
                results[number] = result._replace(output=outputs.get(number, ""))
            else:
                unfinished[number] = stage
        rest = {number: probe for number, probe in probes.items() if number not in results}
        if ended.stopped:
            return {**results, **{number: _out_of_time(outputs.get(number, "")) for number in rest}}
        if not results and not unfinished:
            error = f"not tried, since Python can't start: {last_error(at_start)}"
            return dict.fromkeys(probes, Result(Ending.NO_PYTHON, error, output=at_start))
        for number, stage in unfinished.items():
            probe = probes[number]
            output = outputs.get(number, at_start)  # a long output has pushed its first line out of reach
            if stage is _Stage.NAME:
                results[number] = self._death(f"from {probe.module} import {probe.name}", ended, output)
                continue
            alike = [other for other in rest if f"{rest[other].module}.".startswith(f"{probe.module}.")]
            results.update(dict.fromkeys(alike, self._death(f"import {probe.module}", ended, output)))
        return results

    def footprint(self) -> Footprint | None:
        """Return the footprint that the process has left, if it was asked for one and has tried every probe."""
        with suppress(ValueError, TypeError):
            return Footprint(**json.loads(read_text(self._home / "footprint.json")))
        return None

    def _run(self, probes: Mapping[int, Probe], seconds: float) -> Ended:
        request = {"probes": [[number, *probe] for number, probe in probes.items()], "seconds": self._seconds_each}
        (self._home / "probes.json").write_text(json.dumps({**request, "is_traced": self._is_traced}))
        return run_logged(self._command, self._variables, self._home / "log", Console(quiet=True), seconds, self._home)

    def _read_results(self) -> dict[int, tuple[_Stage, Result]]:
        """Return what the process has last said of each probe that it has begun."""
        found = {}
        for line in read_text(self._home / "results.txt").splitlines():
            with suppress(ValueError):  # a kill may have cut the last line
                row = json.loads(line)
                result = Result(Ending(row["ending"]), row["error"], row["absent"], row["trace"])
                found[row["number"]] = _Stage(row["stage"]), result
        return found

    def _outputs(self) -> tuple[str, dict[int, str]]:
        """Return what was printed before the first probe, and during each probe, without the log's own lines."""
        _command, _, log = end_of(self._home / "log").partition("\n")
        at_start, *parts = _NEXT.split(_LAST_LINE_OF_A_LOG.sub("", log.replace("\r\n", "\n")))
        return at_start, dict(zip(map(int, parts[::2]), parts[1::2]))

    def _death(self, statement: str, ended: Ended, output: str) -> Result:
        """Return the result of the statement during which the process has ended."""
        if read_text(self._home / "hang.txt"):
            error = f"`{statement}` hangs, and was stopped after {self._seconds_each:g} s"
            return Result(Ending.HUNG, error, output=output)
        signal = max(0, -ended.status)
        error = f"`{statement}` crashes Python with signal {signal}" if signal else f"`{statement}` ends Python"
        if last_error(output):
            error += f": {last_error(output)}"
        return Result(Ending.CRASHED if ended.status else Ending.EXITED, error, output=output, signal=signal)


def _out_of_time(output: str) -> Result:
    return Result(Ending.OUT_OF_TIME, "not tried, since the import check was stopped", output=output)
