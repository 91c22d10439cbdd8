"""Runs one proof's install and check in an environment that is made for it, and then removed."""

from __future__ import annotations

import os
import re
import shutil
import sys
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from filelock import FileLock

from unstated.base.console import Console
from unstated.base.errors import UnstatedError
from unstated.base.processes import run_logged
from unstated.base.settings import Settings, as_variables
from unstated.base.storage import read_text
from unstated.facts.index.client import Index
from unstated.facts.machine.environment import Environment
from unstated.installers.conda.cli import conda_command
from unstated.installers.uv.settings import index_variables
from unstated.model.rules import Proof, Rule
from unstated.model.specs import canonical
from unstated.model.versions import minor
from unstated.pip_hook import switch

OWN_PYTHON = minor(sys.version.split()[0])


class Run(NamedTuple):
    """How far one proof got: whether its install succeeded, and whether its check then passed."""

    installed: bool
    passed: bool
    output: str  # of the last command
    versions: Mapping[str, str] = {}
    imports: bool = False  # whether the rule's package can be imported

    @property
    def last_line(self) -> str:
        """Without folders and addresses, since it goes on record."""
        lines = [line.strip() for line in self.output.splitlines() if line.strip()]
        lines = [line for line in lines if not line.startswith("exit status")]
        errors = [line for line in lines if re.search(r"error|exception", line, re.I)]
        line = "".join((errors or lines)[-1:])
        return re.sub(r"(?<![^\s('\"`])(\w+:)?[/\\][^\s'\"`]*[/\\]", "", line)[:200] or "nothing was printed"


class Sandbox:
    """Gives each run of a proof a new venv or conda environment, and removes it afterwards.

    With `uv`, that stands in for pip, under `unstated exec`.
    """

    def __init__(self, settings: Settings, console: Console, scratch: Path, index: Index, uv: str) -> None:
        self._scratch, self._index = scratch, index
        self._settings, self._console, self._uv = settings, console._replace(quiet=True), uv
        self._folder = settings.cache_dir / "proofs"

    def run(self, rule: Rule, proof: Proof, log: Path, seconds: float | None, *, is_in_force: bool) -> Run:
        """Inference is off, so that only written rules fix the install."""
        settings = self._settings._replace(
            off=False,
            infer=False,
            strict=proof.refused and is_in_force,
            steps="auto",
            skip=self._settings.skip | {"" if is_in_force else rule.id, *proof.skip},
        )
        variables = {**os.environ, **as_variables(settings), "CONDA_REGISTER_ENVS": "false", **proof.env}
        variables.update(index_variables(self._index) if self._uv else {})
        variables.setdefault("PIP_NO_COMPILE", "0")  # to pip, this means "do not compile"
        log.parent.mkdir(parents=True, exist_ok=True)

        def failure(argv: Sequence[str]) -> str:
            start = log.stat().st_size if log.exists() else 0
            if run_logged(argv, variables, log, self._console, seconds):
                return ""
            return log.read_bytes()[start:].decode(errors="replace").partition("\n")[2] or "\n"

        prefix = self._scratch / "env"
        try:
            python = self._python_in(prefix, is_conda=proof.installer != "pip")
            commands = [*self._installs(proof, prefix, python, log)]
            if rule.download and is_in_force:
                commands.append([python if word == "python" else word for word in rule.download.run])
            output = next(filter(None, map(failure, commands)), "")
            if output:
                return Run(False, False, output)
            found = {canonical(each.metadata["Name"]): each for each in distributions(path=[*map(str, _sites(prefix))])}
            # uv links the same files into every run, so that they are compiled once.
            variables.update({"PYTHONPYCACHEPREFIX": str(self._scratch / "bytecode")} if self._uv else {})
            output = failure([python, "-c", proof.check])
            modules = _modules(found[rule.package], proof) if rule.package in found else ""
            is_asked = bool(output) and proof == rule.proof and not is_in_force
            imports = not is_asked or not failure([python, "-c", f"import {modules}"])
            return Run(True, not output, output, {name: each.version for name, each in found.items()}, imports)
        finally:
            shutil.rmtree(prefix, ignore_errors=True)

    def _installs(self, proof: Proof, prefix: Path, python: str, log: Path) -> list[list[str]]:
        version = proof.python or OWN_PYTHON
        requests = [list(specs) for specs in (proof.before, proof.install) if specs]
        if proof.installer == "conda":
            create = self._conda("create", prefix, [f"python={version}", *requests[0]])
            return [create, *(self._conda("install", prefix, specs) for specs in requests[1:])]
        pips = [[python, "-m", "pip", "install", *specs] for specs in requests]
        if proof.installer == "pip-in-conda":
            return [self._conda("create", prefix, [f"python={version}", "pip"]), *pips]
        shutil.copytree(self._empty_venv(version, log), prefix, symlinks=True)
        if self._uv and not any(word.startswith("-") for specs in requests for word in specs):
            install = [sys.executable, "-m", "unstated", "exec", "--yes", "--", self._uv, "pip", "install"]
            return [[*install, f"--python={python}", *specs] for specs in requests]
        switch.enable(Environment.at(prefix))
        return pips

    def _empty_venv(self, version: str, log: Path) -> Path:
        """Made once for each Python, since that takes longer than many a proof."""
        venv, base = self._folder / f"venv-{version}", self._folder / f"python-{version}"
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / f"{version}.lock"):
            if not (read_text(venv / "complete") and Path(self._python_in(venv, is_conda=False)).exists()):
                python = sys.executable if version == OWN_PYTHON else self._python_in(base, is_conda=True)
                commands = [] if version == OWN_PYTHON else [self._conda("create", base, [f"python={version}"])]
                for folder in (venv, base):
                    shutil.rmtree(folder, ignore_errors=True)
                variables: Mapping[str, str] = {**os.environ, "UNSTATED_OFF": "1", "CONDA_REGISTER_ENVS": "false"}
                for argv in [*commands, [python, "-m", "venv", str(venv)]]:
                    if not run_logged(argv, variables, log, self._console):
                        raise UnstatedError(f"could not make an environment with Python {version}. See {log}")
                (venv / "complete").write_text(version)
        return venv

    @staticmethod
    def _python_in(prefix: Path, *, is_conda: bool) -> str:
        if os.name == "nt":
            return str(prefix / ("python.exe" if is_conda else "Scripts/python.exe"))
        return str(prefix / "bin" / "python")

    @staticmethod
    def _conda(command: str, prefix: Path, specs: Sequence[str]) -> list[str]:
        conda = conda_command()
        if not conda:
            raise UnstatedError(f"found no conda to install {' '.join(specs)} with")
        return [*conda, command, "-y", "-p", str(prefix), *specs]


def _sites(prefix: Path) -> list[Path]:
    return [*prefix.glob("lib/python3*/site-packages"), *prefix.glob("Lib/site-packages")]


def _modules(distribution: Distribution, proof: Proof) -> str:
    """Its top-level modules: those that the check names, if it names any."""
    files = (file for file in distribution.files or () if file.suffix in (".py", ".so", ".pyd"))
    tops = {top for file in files for top in [file.parts[0].partition(".")[0]] if top.isidentifier()}
    return ", ".join(sorted(tops.intersection(re.findall(r"\w+", proof.check)) or tops))
