"""An overlay runs the user's command with other packages laid over the environment, which stays untouched."""

from __future__ import annotations

import json
import os
import shutil
import time
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from unstated.base.console import command_line
from unstated.base.errors import InputError, UnstatedError
from unstated.base.processes import end_of, run_logged
from unstated.base.storage import METADATA, digest, read_text
from unstated.checks.tracebacks import root_failure
from unstated.facts.index.files import applicable
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import declared_requirements, distributions
from unstated.installers import installers_of, side_prefixes, wheel_installer
from unstated.installers.declared.precedence import with_serving_indexes
from unstated.installers.policy import UpgradePolicy
from unstated.installers.protocol import Installer, Release, Staged
from unstated.installers.session import Session
from unstated.model.ecosystems import CONDA_CHANNELS, PYPI, Ecosystem
from unstated.model.specs import Need, Spec, canonical, name_in
from unstated.model.versions import minor
from unstated.repair.edits import Edit, key_of


class Outcome(NamedTuple):
    """An outcome says whether one run of the user's command has passed, and what it has printed and imported."""

    passed: bool
    output: str
    imported: Sequence[str] = ()  # the files of the modules that the command had loaded at its end
    was_stopped: bool = False
    sites: Sequence[Path] = ()  # the real and staged site-packages folders, in the order of the run's path
    laid: Mapping[str, str] = {}  # the version of each staged package
    missed: Sequence[tuple[str, str]] = ()  # each module that was sought in vain and the file that sought it, in order
    code: str = ""  # what the command gives to `python -c`


class Flaky(UnstatedError):
    """This error says that a command which had failed has now passed with nothing changed."""


class Overlay:
    """An overlay tries edits by staging packages in a scratch folder, and putting that on the command's paths."""

    def __init__(
        self,
        session: Session,
        command: Sequence[str],
        folder: Path,
        confined: tuple[dict[str, str], Path] | None = None,
    ) -> None:
        """Prepare to run a command. `confined` gives variables and a working folder in place of the user's."""
        self._session = session
        self._command = command
        self._folder = folder
        self._confined = confined
        self._staged: dict[str, Staged] = {}
        self._outcomes: dict[str, Outcome] = {}
        self._dragged: dict[str, list[Spec]] = {}
        self._patience: float | None = None
        self.runs = 0
        (folder / "start").mkdir()
        shutil.copy(METADATA / "shims" / "overlay.py", folder / "start" / "sitecustomize.py")
        if not shutil.which(command[0], path=session.runner.variables["PATH"]):
            raise InputError(f"there is no command called {command[0]} in {session.environment.prefix} or on PATH")
        flags = [word for word in command[1:2] if word[:1] == "-" and word[1:2] != "-"]
        if "python" in Path(command[0]).name and any(set(flag) & set("IES") for flag in flags):
            raise InputError(f"{flags[0]} keeps Python from seeing the packages that are tried; leave it out")

    def first_run(self, seconds: float) -> Outcome:
        """Run the command with no edits, and set the time limit of later runs by how long it takes."""
        start = time.monotonic()
        outcome = self._run([], [], [], seconds)
        self._patience = max(60, 10 * (time.monotonic() - start))
        return outcome

    def run(self, edits: Sequence[Edit], policy: UpgradePolicy) -> Outcome:
        """Run the command with some edits, unless that has been done. Raise UnstatedError if they can't be staged."""
        key = key_of(edits)
        if key not in self._outcomes:
            prefixes = [self._stage(edit.need)[1].site for edit in edits if edit.need]
            before, behind = self._packages([edit for edit in edits if not edit.need], policy)
            self._outcomes[key] = self._run(before, behind, prefixes, self._patience)._replace(
                laid=self._laid(before, edits, behind)
            )
        return self._outcomes[key]

    def site_of(self, edit: Edit) -> Path:
        """Return the folder that holds an edit's release. Raise UnstatedError if that can't be staged."""
        assert edit.release
        return self._stage(edit.release)[1].site

    def dragged_along(self, edits: Sequence[Edit]) -> list[Spec]:
        """Return the other packages that had to change along with these edits, to satisfy declared requirements."""
        return self._dragged.get(key_of(edits), [])

    def control(self) -> None:
        """Run the command in the unchanged environment again, and raise Flaky if it now passes."""
        if self.run_for_real().passed:
            raise Flaky(
                "nothing was changed: the command failed once and has now passed as it is, so no package is to blame"
            )

    def run_for_real(self) -> Outcome:
        """Run the command in the environment as it is, with nothing laid over it."""
        return self._run([], [], [], 3 * (self._patience or 60))

    def _laid(self, before: Sequence[Path], edits: Sequence[Edit], behind: Sequence[Path]) -> dict[str, str]:
        """Return the version of each package that the staged folders add to the environment, or replace in it."""
        environment = self._session.environment
        laid = {}
        for name, (version, _) in distributions(environment._replace(sites=tuple(behind))).items():
            if name not in self._session.snapshot.facts.packages:
                laid[name] = version
        for name, (version, _) in distributions(environment._replace(sites=tuple(before))).items():
            laid[name] = version
        return {**laid, **{edit.name: edit.release.version for edit in edits if edit.release}}

    def _run(
        self, before: Sequence[Path], behind: Sequence[Path], prefixes: Sequence[Path], seconds: float | None
    ) -> Outcome:
        session = self._session
        log = self._folder / "run.log"
        imported = self._folder / "imported"
        missed = self._folder / "missed"
        for path in (log, imported, missed):
            path.write_bytes(b"")
        trial = {
            "python": minor(session.snapshot.facts.python or ""),
            "imported": imported,
            "missed": missed,
            "before": before,
            "behind": behind,
        }
        variables, cwd = self._confined or (session.runner.variables, Path.cwd())
        variables = {**variables, "UNSTATED_TRIAL": json.dumps(trial, default=str)}
        for name, first, last in (
            ("PYTHONPATH", [self._folder / "start", *before], [os.environ.get("PYTHONPATH")]),
            ("PATH", [], [folder for prefix in prefixes for folder in Environment.bare(prefix).programs]),
            ("LD_LIBRARY_PATH", [], [prefix / "lib" for prefix in prefixes]),
        ):
            entries = [str(entry) for entry in (*first, variables.get(name), *last) if entry]
            if entries:
                variables[name] = os.pathsep.join(entries)
        self.runs += 1
        ended = run_logged(self._command, variables, log, session.console, seconds, cwd)
        lines = (line.partition("\t") for line in read_text(missed).splitlines())
        return Outcome(
            passed=bool(ended),
            output=root_failure(end_of(log).removeprefix(f"$ {command_line(self._command)}\n")),
            imported=read_text(imported).splitlines(),
            was_stopped=ended.stopped,
            sites=[*before, *session.environment.sites, *behind],
            missed=[(module, file) for module, _, file in lines],
            code=next((code for flag, code in zip(self._command, self._command[1:]) if flag == "-c"), ""),
        )

    def _packages(self, edits: Sequence[Edit], policy: UpgradePolicy) -> tuple[list[Path], list[Path]]:
        """Stage the edits' packages, and return the folders that go before the environment's and those behind it."""
        wheels = wheel_installer(self._session)
        before: list[Path] = []
        behind: list[Path] = []
        specs = []  # those that the index has given
        for edit in edits:
            spec = edit.spec or Spec(edit.name, f"=={edit.release and edit.release.version}")
            ecosystem, staged = self._stage(edit.release or spec, edit.only_from)
            if staged.is_alone or spec.name in self._session.snapshot.facts.packages:
                before.append(staged.site)
            else:
                behind.append(staged.site)
            if ecosystem is wheels.ecosystem:
                specs.append(spec)
        if specs and not self._is_consistent(before):
            dragged = [spec for spec in wheels.resolve(specs, policy, self._folder) if spec not in specs]
            before = [*(self._stage(spec)[1].site for spec in dragged), *before]
            self._dragged[key_of(edits)] = dragged
        return before, behind

    def _stage(self, wanted: Spec | Release | Need, only_from: Ecosystem | None = None) -> tuple[Ecosystem, Staged]:
        """Stage a package or a need with the first installer that has it.

        A package is taken from the index if possible, since that is quickest.
        """
        installers = list(installers_of(self._session).values())
        if isinstance(wanted, Release):
            only_from = wanted.ecosystem
        if only_from:
            installers = [each for each in installers if each.ecosystem is only_from]
        elif isinstance(wanted, Spec):
            installers.reverse()
        failures: list[UnstatedError] = []
        for installer in installers:
            key = digest([installer.ecosystem.name, repr(wanted)])
            try:
                if key not in self._staged:
                    self._staged[key] = self._for(wanted, installer).stage(wanted, self._folder / key)
                return installer.ecosystem, self._staged[key]
            except UnstatedError as error:
                failures.append(error)
        if not isinstance(wanted, Need):
            raise failures[-1]
        key = digest(repr(wanted))
        if key not in self._staged:
            self._staged[key] = side_prefixes(self._session).stage(wanted, self._folder / key)
        return CONDA_CHANNELS, self._staged[key]

    def _for(self, wanted: Spec | Release | Need, installer: Installer) -> Installer:
        """Return the installer to stage a package with, limited to the indexes that the environment's tool would use.

        This matters because the overlay runs the staged package's code.
        """
        if isinstance(wanted, Need) or installer.ecosystem is not PYPI:
            return installer
        home = with_serving_indexes(
            self._session, wanted.name if isinstance(wanted, Spec) else canonical(wanted.file.name)
        )
        return installer if home is self._session else wheel_installer(home)

    def _is_consistent(self, folders: Sequence[Path]) -> bool:
        """Return whether the staged packages and the installed ones meet each other's declared requirements."""
        environment, facts = self._session.environment, self._session.snapshot.facts
        laid = distributions(environment._replace(sites=tuple(folders)))
        everything = {**distributions(environment), **laid}
        for name, (_, folder) in everything.items():
            lines = [line for line in declared_requirements(folder) if name in laid or name_in(line) in laid]
            for spec in applicable(lines, facts.platform, facts.python):
                if spec.name not in everything or not spec.contains(everything[spec.name][0]):
                    return False
        return True
