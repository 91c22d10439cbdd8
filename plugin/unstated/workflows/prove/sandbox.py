"""This module runs a proof's install and check in an environment that is made for it, and then removed."""

from __future__ import annotations

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Callable, Mapping, NamedTuple, Sequence

from filelock import FileLock

from unstated.base.console import Console
from unstated.base.errors import UnstatedError
from unstated.base.processes import Ended, run_logged
from unstated.base.settings import as_variables
from unstated.base.storage import read_text
from unstated.checks.imports import Import, ImportCheck
from unstated.facts.index.client import Index
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions, packages_of
from unstated.facts.machine.installed_files import import_names
from unstated.installers.conda.cli import CondaCli
from unstated.installers.pip.backend import Pip
from unstated.installers.session import Session
from unstated.installers.uv.settings import index_variables
from unstated.model.rules import Proof, Rule
from unstated.model.versions import minor
from unstated.pip_hook import switch
from unstated.rulebook import Rulebook

OWN_PYTHON = minor(sys.version.split()[0])


class Run(NamedTuple):
    """A run records how far one proof got: whether its install succeeded, and whether its check then passed."""

    installed: bool
    passed: bool
    output: str  # the output of the last command
    versions: Mapping[str, str] = {}
    imports: bool = False  # whether the rule's package can be imported

    @property
    def last_line(self) -> str:
        """Return the output's last error line, without folders and URLs, since the line is saved as evidence."""
        lines = [line.strip() for line in self.output.splitlines() if line.strip()]
        lines = [line for line in lines if not line.startswith("exit status")]
        errors = [line for line in lines if re.search(r"error|exception", line, re.I)]
        line = "".join((errors or lines)[-1:])
        return re.sub(r"(?<![^\s('\"`])(\w+:)?[/\\][^\s'\"`]*[/\\]", "", line)[:200] or "nothing was printed"


class Sandbox:
    """A sandbox gives each run of a proof a new venv or conda environment, and removes it afterwards.

    The installs are the commands that a user would type, so that they go through the hook or the plugin. With `uv`,
    that program stands in for pip, under `unstated exec`.
    """

    def __init__(self, book: Rulebook, console: Console, scratch: Path, index: Index, uv: str) -> None:
        self._book = book
        self._console = console._replace(quiet=True)
        self._scratch = scratch
        self._index = index
        self._uv = uv

    def run(self, rule: Rule, proof: Proof, log: Path, seconds: float | None, *, is_in_force: bool) -> Run:
        """Run a proof's install and check, with its rule on or off. Inference is off, so only written rules apply."""
        variables = self._variables(rule, proof, is_in_force=is_in_force)
        log.parent.mkdir(parents=True, exist_ok=True)
        output = ""

        def start(argv: Sequence[str]) -> Ended:
            nonlocal output
            offset = log.stat().st_size if log.exists() else 0
            ended = run_logged(argv, variables, log, self._console, seconds)
            output = "" if ended else log.read_bytes()[offset:].decode(errors="replace").partition("\n")[2]
            return ended

        prefix = self._scratch / "env"
        try:
            if not self._install(proof, prefix, start):
                return Run(False, False, output)
            environment = Environment.at(prefix)
            python = str(environment.python)
            if rule.download and is_in_force:
                download = [python if word == "python" else word for word in rule.download.run]
                if not start(download):
                    return Run(False, False, output)
            versions = {name: version for name, (version, _) in distributions(environment).items()}
            if self._uv:  # uv links the same files into every run, so that they need compiling only once
                variables["PYTHONPYCACHEPREFIX"] = str(self._scratch / "bytecode")
            passed = bool(start([python, "-c", proof.check]))
            is_asked = not passed and proof == rule.proof and not is_in_force
            imports = not is_asked or self._can_import(rule.package, proof, environment, variables)
            return Run(True, passed, output, versions, imports)
        finally:
            shutil.rmtree(prefix, ignore_errors=True)

    def _variables(self, rule: Rule, proof: Proof, *, is_in_force: bool) -> dict[str, str]:
        """Return the environment variables for a proof's commands. They switch the rule off unless `is_in_force`."""
        skipped = {*self._book.settings.skip, *proof.skip}
        if not is_in_force:
            skipped.add(rule.id)
        settings = self._book.settings._replace(
            off=False, infer=False, strict=proof.refused and is_in_force, steps="auto", skip=frozenset(skipped)
        )
        variables = {**os.environ, **as_variables(settings), "CONDA_REGISTER_ENVS": "false", **proof.env}
        if self._uv:
            variables.update(index_variables(self._index))
        variables.setdefault("PIP_NO_COMPILE", "0")  # to pip, this means "do not compile"
        return variables

    def _install(self, proof: Proof, prefix: Path, start: Callable[[Sequence[str]], Ended]) -> bool:
        """Create the proof's environment and run its installs with `start`. Return whether they all succeeded."""
        version = proof.python or OWN_PYTHON
        requests = [list(specs) for specs in (proof.before, proof.install) if specs]
        if proof.installer == "pip":
            self._copy_empty_venv(version, prefix)
        else:
            conda = CondaCli.find()
            if not conda:
                raise UnstatedError(f"found no conda to install python={version} with")
            first = requests.pop(0) if proof.installer == "conda" else ["pip"]
            if not conda.create(prefix, [f"python={version}", *first], start):
                return False
            if proof.installer == "conda":
                return all(conda.install(prefix, specs, start) for specs in requests)
        environment = Environment.at(prefix)
        has_options = any(word.startswith("-") for specs in requests for word in specs)
        if proof.installer == "pip" and self._uv and not has_options:
            typed = [sys.executable, "-m", "unstated", "exec", "--yes", "--", self._uv, "pip", "install"]
            return all(start([*typed, f"--python={environment.python}", *specs]) for specs in requests)
        if proof.installer == "pip":  # in a conda environment, the plugin has enabled the hook
            switch.enable(environment)
        return all(start([str(environment.python), "-m", "pip", "install", *specs]) for specs in requests)

    def _copy_empty_venv(self, version: str, prefix: Path) -> None:
        """Copy a venv that holds only pip. The original is made once for each Python, since making a venv is slow."""
        folder = self._book.settings.cache_dir / "proofs"
        venv = Environment.bare(folder / f"venv-{version}")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{version}.lock"):
            has_python = any((venv.prefix / path).exists() for path in ("bin/python", "Scripts/python.exe"))
            if not (has_python and read_text(venv.prefix / "complete")):
                shutil.rmtree(venv.prefix, ignore_errors=True)
                Pip(Session(venv, self._book, self._console)).create(version)
                (venv.prefix / "complete").write_text(version)
        base = venv.state_files.python  # a fetched Python stays where it is, and the copy links to it

        def is_base(parent: str, names: list[str]) -> list[str]:
            return [name for name in names if Path(parent, name) == base]

        shutil.copytree(venv.prefix, prefix, symlinks=True, ignore=is_base)

    def _can_import(self, name: str, proof: Proof, environment: Environment, variables: Mapping[str, str]) -> bool:
        """Return whether a package's top-level modules import: those that the proof's check names, if it names any."""
        package = packages_of(environment, self._book).get(name)
        if not package:
            return False
        modules = import_names(environment, package)
        named = [module for module in modules if module in re.findall(r"\w+", proof.check)]
        check = ImportCheck(environment, self._book, variables)
        return bool(modules) and not check.failures([Import(package, named or modules)])
