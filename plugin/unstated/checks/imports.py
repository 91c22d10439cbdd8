"""The import check: the one place where a package's own code is run to see whether it works."""

from __future__ import annotations

import os
import re
import site
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from unstated.base.console import Console
from unstated.base.processes import end_of, run_logged
from unstated.base.storage import METADATA, digest, scratch_folder, write_if_possible
from unstated.checks.stamps import contents_of, host_stamp
from unstated.checks.tracebacks import frames, last_error
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import job_count
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.source import Place
from unstated.rulebook import Rulebook

IMPORT_FAILS = "import-fails"
SECONDS = 60
_WITH_NETWORK = 75  # see confined.py
_HARMLESS = re.compile(
    r"PATH|LANG|LC_\w+|TZ|USER(NAME)?|LOGNAME|(DY)?LD_\w+|GLIBC_TUNABLES|PYTHONPATH|(CUDA|ROCM|JAVA|R)_(HOME|PATH)"
    r"|CUDA_VISIBLE_DEVICES|(OPENBLAS|OMP|MKL|KMP)_\w+|PROTOCOL_BUFFERS_\w+|SYSTEMROOT|WINDIR|COMSPEC|PATHEXT"
    r"|UNSTATED_CUDA|CONDA_OVERRIDE_CUDA"  # the shims read these
)
_OF_TOOLS = ("PIP_", "UNSTATED_", "CONDA_")
_SCRATCH = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TMPDIR", "TEMP", "TMP")


class Import(NamedTuple):
    """Some modules of one package, to be imported in one process."""

    package: Package
    modules: Sequence[str]


class ImportCheck:
    """`variables` are those of the activated environment. Only the harmless ones, and activation's, are passed on."""

    def __init__(self, environment: Environment, book: Rulebook, variables: Mapping[str, str]) -> None:
        self._environment, self._book = environment, book
        prefix = str(environment.prefix)
        self._variables = {
            name: value
            for name, value in variables.items()
            if _HARMLESS.fullmatch(name)
            or (prefix in value and "@" not in value.replace(prefix, "") and not name.startswith(_OF_TOOLS))
        }
        self._withheld = set(variables).difference(self._variables, _SCRATCH)

    def command(self, modules: Sequence[str]) -> list[str]:
        return [str(self._environment.python), "-B", str(METADATA / "shims" / "confined.py"), *modules]

    def variables(self, home: Path) -> dict[str, str]:
        """`home` is a scratch folder."""
        conda = {"CONDA_PREFIX": str(self._environment.prefix)} if "CONDA_PREFIX" in self._withheld else {}
        return {**self._variables, **conda, **dict.fromkeys(_SCRATCH, str(home)), "PYTHONUSERBASE": site.getuserbase()}

    def excuses(self, error: str, output: str, home: Path) -> bool:
        """Tells whether an import lacked only its settings, a display, a driver, or what the confinement withholds."""
        return (
            str(home) in error
            or not self._withheld.isdisjoint(re.findall(r"\w{4,}", error))
            or any(re.search(each, output) for each in self._book.assumptions.needs_setting_up)
        )

    def failures(self, imports: Sequence[Import], seconds: float = SECONDS, stamp: object = None) -> list[Finding]:
        """One that has passed is not run again while the same is installed, and `stamp` is the same."""
        key = [contents_of(self._environment), host_stamp(self._book), stamp]
        marks = [self._book.settings.cache_dir / "imports" / digest([key, each.modules]) for each in imports]
        due = [(each, mark) for each, mark in zip(imports, marks) if each.modules and not mark.exists()]
        with ThreadPoolExecutor(job_count()) as pool:
            return list(filter(None, pool.map(lambda job: self._run(job[0], job[1], seconds), due)))

    def _run(self, job: Import, mark: Path, seconds: float) -> Finding | None:
        with scratch_folder() as folder:
            (home := folder / "home").mkdir()
            ended = run_logged(
                self.command(job.modules), self.variables(home), folder / "log", Console(quiet=True), seconds, home
            )
            output = end_of(folder / "log").partition("\n")[2]
        if ended:
            write_if_possible(mark, "")
            return None
        error = f"it crashes with signal {-ended.status}" if ended.status < 0 else last_error(output)
        places = [
            place for place in frames(output) if place[0][0] != "<" and os.path.basename(place[0]) != "confined.py"
        ]
        outcome = f"was stopped after {seconds:.0f} s" if ended.stopped else f"fails: {error}"
        return Finding(
            IMPORT_FAILS,
            f"`import {', '.join(job.modules)}` {outcome}",
            place=Place.at(*places[-1]) if places else Place.at(self._environment.site),
            package=job.package,
            error="" if ended.stopped else output or error,
            sure=not (ended.stopped or ended.status == _WITH_NETWORK or self.excuses(error, output, home)),
            reached_from=(job.package.name,),
            entry=", ".join(job.modules),
        )
