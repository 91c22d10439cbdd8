"""This module finds the environment, the machine and the rules that a command is to work with."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple, Union

from unstated.base.console import Console
from unstated.base.errors import InputError
from unstated.base.settings import CUDA_FORMAT, GPU_FORMAT, Settings, load_settings
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import Project, current_project
from unstated.rulebook import Rulebook

PathLike = Union[str, "os.PathLike[str]"]


class Machine(NamedTuple):
    """A machine holds what the user's flags say of the platform, the Python and the GPU that a plan is for."""

    platform: str | None = None
    python_version: str | None = None
    cuda: str | None = None
    gpu: str | None = None

    def checked(self) -> Machine:
        """Return the machine, or raise InputError if one of its flags is malformed."""
        for flag, value, pattern, expected in (
            ("platform", self.platform, r"(linux|osx|win)-\w+", "a conda subdir such as linux-64, osx-arm64 or win-64"),
            ("python-version", self.python_version, r"(3\.\d+|2\.7)(\.\d+)?", "a version such as 3.11"),
            ("cuda", self.cuda, *CUDA_FORMAT),
            ("gpu", self.gpu, *GPU_FORMAT),
        ):
            if value and not re.fullmatch(pattern, value):
                raise InputError(f"--{flag} is {value!r}; expected {expected}")
        return self

    def over(self, settings: Settings) -> Settings:
        """Return the settings with the GPU flags applied. Either flag also cancels a `none` in the other's setting."""
        cuda = None if settings.cuda == "none" and self.gpu else settings.cuda
        gpu = None if settings.gpu == "none" and self.cuda else settings.gpu
        return settings._replace(cuda=self.checked().cuda or cuda, gpu=self.gpu or gpu)


class Target(NamedTuple):
    """A target is the user's way of naming an environment.

    With nothing set, it means the active environment, or else that of the project around the working folder.
    """

    prefix: PathLike | None = None
    name: str | None = None
    python: PathLike | None = None
    user: bool = False
    target: PathLike | None = None

    def environment(self, *, quiet: bool = False, made: Project | None = None) -> Environment:
        """Find the environment. `made` is a project whose environment has only just been made.

        If no other environment is found, use the one that unstated runs in, and tell the user so unless `quiet`.
        """
        # These come with all the backends, which lint can do without.
        from unstated.installers.conda.cli import named_prefix
        from unstated.installers.project.locating import project_of

        if self.name and (self.prefix or self.python):
            raise InputError("name the environment once: with -n, -p or --python")
        just_made = _environment_of(made) if made else None  # it has no lock yet, by which its project would be found
        if just_made:
            return just_made._replace(project=made)
        if self.python:
            python = Path(shutil.which(os.fspath(self.python)) or self.python).absolute()
            found = Environment.at(python) if python.is_dir() else Environment.of_python(python)
        elif self.prefix:
            found = Environment.at(Path(os.path.abspath(os.path.expanduser(self.prefix))))
        elif self.name:
            found = Environment.at(named_prefix(self.name))
        else:
            found = self._unnamed(quiet=quiet)
        scheme = self._scheme()
        if scheme and found.python:
            return Environment.of_python(found.python, scheme)
        return found._replace(project=project_of(found.prefix))

    def _scheme(self) -> list[str]:
        """Return pip's options for a place to install other than the Python's own site-packages."""
        if self.user:
            return ["--user"]
        if self.target:
            return ["--target", os.path.abspath(self.target)]
        if self.python and self.prefix:
            return ["--prefix", os.path.abspath(self.prefix)]
        return []

    def _unnamed(self, *, quiet: bool) -> Environment:
        """Return the active environment, or else the project's, or else the one that unstated runs in."""
        project = current_project()
        if not quiet and project and self.unmade_project():
            raise InputError(f"{project.manifest} has no environment yet; `unstated fix` has {project.tool} make one")
        found = Environment.active(in_project=bool(project))
        if not found and project:
            found = _environment_of(project)
        found = found or Environment.active()
        if found:
            return found
        own = Environment.current()
        Console(quiet).say(
            f"no environment is named or active, so this is about the one that unstated runs in, {own.prefix}"
        )
        return own

    def unmade_project(self) -> Project | None:
        """Return the project around the working folder, if it has no environment and none is named or active."""
        project = current_project() if not any(self) else None
        is_unmade = project and project.program and not _environment_of(project)
        return project if is_unmade and not Environment.active(in_project=True) else None


def _environment_of(project: Project) -> Environment | None:
    from unstated.installers.project.locating import prefix_of

    prefix = prefix_of(project)
    is_made = prefix and any((prefix / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    return Environment.at(prefix) if prefix and is_made else None


def sound_rulebook(settings: Settings | None = None) -> Rulebook:
    """Load the rules, and raise InputError if a rule file is wrong."""
    book = Rulebook(settings or load_settings())
    if book.problems:
        raise InputError("\n".join(map(str, book.problems)))
    return book
