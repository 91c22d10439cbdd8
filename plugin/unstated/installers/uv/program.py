"""This module finds the uv program, asks it for a Python, and has it create a virtual environment."""

from __future__ import annotations

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Iterator, Sequence

from unstated.base.processes import query
from unstated.facts.machine.project import UV, find_program
from unstated.model.versions import contains

if TYPE_CHECKING:
    from unstated.installers.runner import Runner

_VERSIONS = ">=0.9.25"  # the first that can exempt one package from the date


def find_uv(runner: Runner) -> str:
    """Return the path of a uv that is new enough: the user's, or else a private copy, installed on first need.

    The private copy is kept in the cache, so that no environment is burdened with it.
    """
    private = runner.settings.cache_dir / UV
    for program in filter(None, [find_program(UV), shutil.which(UV, path=private / "bin")]):
        if contains(_VERSIONS, _version_of(program)):
            return program
    runner.console.say(f"going to install uv into {private}")
    _install(private, runner)
    return str(shutil.which(UV, path=private / "bin"))


def standalone_uv(uv: str, runner: Runner) -> Path:
    """Return a uv that can be copied to another machine. If `uv` is a launcher script, that is the private copy."""
    with open(uv, "rb") as file:
        if file.read(2) != b"#!":
            return Path(uv)
    private = runner.settings.cache_dir / UV
    if not shutil.which(UV, path=private / "bin"):
        _install(private, runner)
    return Path(str(shutil.which(UV, path=private / "bin")))


@contextmanager
def using_uv(uv: str) -> Iterator[None]:
    """Set $UV for a while, so that the uv backend also finds a private copy of uv."""
    before = os.environ.get("UV")
    os.environ["UV"] = uv
    try:
        yield
    finally:
        del os.environ["UV"]
        if before:
            os.environ["UV"] = before


def find_python(uv: str, arguments: Sequence[str]) -> Path | None:
    """Return the Python that `uv python find` chooses with these arguments, outside any project."""
    found = query(uv, "python", "find", "--no-project", *arguments)
    return Path(found.stdout.strip()) if found else None


def python_of_machine(uv: str, version: str) -> Path | None:
    """Return the machine's CPython of a version, or None if it has none.

    uv gives up at a shim of pyenv's or asdf's that is not switched on, so each program of that name is then tried.
    """
    options = ["--system", "--no-python-downloads"]
    found = find_python(uv, [*options, f"cpython@{version}"])
    if found:
        return found
    programs = (shutil.which(f"python{version}", path=folder) for folder in dict.fromkeys(os.get_exec_path()))
    return next(filter(None, (find_python(uv, [*options, program]) for program in programs if program)), None)


def create_venv(uv: str, python: Path, prefix: Path) -> None:
    """Create a virtual environment with no packages, based on a given Python."""
    from unstated.installers.uv_errors import read_failure

    made = query(uv, "venv", "--no-project", "--no-config", "--allow-existing", "--python", python, prefix)
    if not made:
        raise read_failure(made.stderr, message=f"could not make {prefix}: {made.stderr.strip()[-500:]}")


def _install(private: Path, runner: Runner) -> None:
    from unstated.installers.pip.backend import install_program  # slow to import, and `exec` waits for this module

    install_program(UV, _VERSIONS, private, runner.variables)


def _version_of(uv: str) -> str:
    words = query(uv, "--version").stdout.split()
    return words[1] if len(words) > 1 else "0"
