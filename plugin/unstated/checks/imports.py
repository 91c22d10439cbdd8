"""The import check runs a package's own code, confined, to see whether its import works.

It serves installed packages here, and the imports of the user's project through checks/project/uses.py.
"""

from __future__ import annotations

import os
import re
import site
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Mapping, NamedTuple, Sequence

from unstated.base.storage import scratch_folder
from unstated.checks.import_process import SCRIPT, Ending, Footprint, ImportProcess, Probe, Result
from unstated.checks.passes import Passes
from unstated.checks.tracebacks import frames, last_error
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import job_count
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.source import Place
from unstated.rulebook import Rulebook

IMPORT_FAILS = "import-fails"
SECONDS = 60
_OFFLINE = re.compile(r"has no network|Network is unreachable|failure in name resolution")
_HARMLESS = re.compile(
    r"PATH|LANG|LC_\w+|TZ|USER(NAME)?|LOGNAME|(DY)?LD_\w+|GLIBC_TUNABLES|PYTHONPATH|(CUDA|ROCM|JAVA|R)_(HOME|PATH)"
    r"|CUDA_VISIBLE_DEVICES|(OPENBLAS|OMP|MKL|KMP)_\w+|PROTOCOL_BUFFERS_\w+|SYSTEMROOT|WINDIR|COMSPEC|PATHEXT"
    r"|UNSTATED_CUDA|CONDA_OVERRIDE_CUDA"  # the shims read these
)
_OF_TOOLS = ("PIP_", "UNSTATED_", "CONDA_")
_SCRATCH = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TMPDIR", "TEMP", "TMP")
# A package may be a command whose module runs as it is imported.
_SOUND_IN_A_PACKAGE = (Ending.PASSED, Ending.EXITED, Ending.WANTS_ARGUMENTS)


class Import(NamedTuple):
    """An import is the list of one package's modules that are to be imported in one process."""

    package: Package
    modules: Sequence[str]


class ImportCheck:
    """The import check imports modules in an environment's Python, with no network and a scratch home folder.

    `variables` are those of the activated environment. Only the harmless ones, and those that activation has set, are
    passed on.
    """

    def __init__(self, environment: Environment, book: Rulebook, variables: Mapping[str, str]) -> None:
        self._environment = environment
        self._book = book
        prefix = str(environment.prefix)
        self._variables = {
            name: value
            for name, value in variables.items()
            if _HARMLESS.fullmatch(name)
            or (prefix in value and "@" not in value.replace(prefix, "") and not name.startswith(_OF_TOOLS))
        }
        self._withheld = set(variables).difference(self._variables, _SCRATCH)

    def command(self, modules: Sequence[str]) -> list[str]:
        """Return a command that imports the modules with no network, and exits with a traceback if an import fails."""
        return [str(self._environment.python), "-B", str(SCRIPT), *modules]

    def variables(self, home: Path) -> dict[str, str]:
        """Return the variables that an import is run with, given a scratch folder that stands in for the home."""
        variables = {**self._variables, **dict.fromkeys(_SCRATCH, str(home))}
        if "CONDA_PREFIX" in self._withheld:
            variables["CONDA_PREFIX"] = str(self._environment.prefix)
        return {**variables, "PYTHONUSERBASE": site.getuserbase(), "MPLBACKEND": "Agg"}

    def run(
        self, probes: Sequence[Probe], seconds_each: float, seconds_in_all: float, *, is_own_environment: bool = False
    ) -> list[Result]:
        """Try the probes in order, and return a result for each.

        After an import that ends or hangs Python, the rest are tried in a new process. An environment that we have
        made must work without the user's PYTHONPATH, and keeps the bytecode, which speeds up the user's first run.
        """
        return self._run(probes, seconds_each, seconds_in_all, is_own_environment=is_own_environment)[0]

    def _run(
        self, probes: Sequence[Probe], seconds_each: float, seconds_in_all: float, *, is_own_environment: bool
    ) -> tuple[list[Result], Footprint | None]:
        """Return the results, and their footprint if one process has tried every probe in a user's environment."""
        footprints = []
        python = [str(self._environment.python)]
        if not is_own_environment:
            python.append("-B")
        deadline = time.monotonic() + seconds_in_all
        results: dict[int, Result] = {}
        while left := {number: probe for number, probe in enumerate(probes) if number not in results}:
            with scratch_folder() as home:
                variables = self.variables(home)
                if is_own_environment:
                    variables.pop("PYTHONPATH", None)
                process = ImportProcess(python, variables, home, seconds_each, is_traced=not is_own_environment)
                for number, result in process.settle(left, deadline - time.monotonic()).items():
                    results[number] = result._replace(is_excused=self._excuses(left[number], result, home))
                footprints.append(process.footprint())
        return [results[number] for number in range(len(probes))], footprints[0] if len(footprints) == 1 else None

    def _excuses(self, probe: Probe, result: Result, home: Path) -> bool:
        """Return whether an import lacked only arguments, settings, a display, a driver or what we withhold."""
        if result.ending in (Ending.WANTS_ARGUMENTS, Ending.OFFLINE):
            return True
        if result.ending is Ending.PASSED or not result.was_tried or result.absent or probe.source:
            return False
        # An exception tells its own cause. A module that exits or crashes can only have printed the cause.
        evidence = result.trace if result.ending is Ending.RAISED else f"{result.trace}\n{result.output}"
        return (
            str(home) in result.error
            or not self._withheld.isdisjoint(re.findall(r"\w{4,}", result.error))
            or bool(_OFFLINE.search(evidence))
            or any(re.search(pattern, evidence) for pattern in self._book.assumptions.needs_setting_up)
        )

    def failures(self, imports: Sequence[Import], seconds: float = SECONDS, stamp: object = None) -> list[Finding]:
        """Return a finding for each package whose modules do not import within the given seconds.

        An import that has passed is not run again while what it has looked at, and `stamp`, are the same.
        """
        with ThreadPoolExecutor(job_count()) as pool:
            return list(filter(None, pool.map(self.trier(seconds, stamp), imports)))

    def trier(self, seconds: float, stamp: object) -> Callable[[Import], Finding | None]:
        """Return the function that gives one package's part of `failures`. Any thread may call it."""
        passes = Passes(self._environment, self._book, stamp)

        def failure_of(job: Import) -> Finding | None:
            if not job.modules or passes.has(job.modules):
                return None
            results, footprint = self._run([*map(Probe, job.modules)], seconds, seconds, is_own_environment=False)
            failed = next((result for result in results if result.ending not in _SOUND_IN_A_PACKAGE), None)
            if failed:
                return self._finding(job, failed, seconds)
            passes.add(job.modules, footprint)
            return None

        return failure_of

    def _finding(self, job: Import, result: Result, seconds: float) -> Finding:
        output = result.output or result.trace
        is_stopped = result.ending in (Ending.HUNG, Ending.OUT_OF_TIME)
        if is_stopped:
            outcome = f"was stopped after {seconds:.0f} s"
        elif result.signal:
            outcome = f"fails: it crashes with signal {result.signal}"
        else:
            outcome = f"fails: {last_error(output) or result.error}"
        place = Place.at(self._environment.site)
        for file, line in frames(output):
            if not file.startswith("<") and os.path.basename(file) != SCRIPT.name:
                place = Place.at(file, line)
        modules = ", ".join(job.modules)
        return Finding(
            IMPORT_FAILS,
            f"`import {modules}` {outcome}",
            place=place,
            package=job.package,
            error="" if is_stopped else output or result.error,
            sure=not (is_stopped or result.is_excused),
            reached_from=(job.package.name,),
            entry=modules,
        )


def is_excused(failure: Finding) -> bool:
    """Return whether an import was tried and lacked only what the check withholds, such as a network or a display."""
    return not failure.sure and bool(failure.error)
