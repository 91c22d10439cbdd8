"""The environment, the machine and the rules that a command works with."""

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
from unstated.facts.machine.project import Project, current_project, project_of
from unstated.rulebook import Rulebook

PathLike = Union[str, "os.PathLike[str]"]


class Machine(NamedTuple):
    """What the user has said of the machine that a plan is for."""

    platform: str | None = None
    python_version: str | None = None
    cuda: str | None = None
    gpu: str | None = None

    def checked(self) -> Machine:
        for flag, value, pattern, expected in (
            ("platform", self.platform, r"(linux|osx|win)-\w+", "a conda subdir such as linux-64, osx-arm64 or win-64"),
            ("python-version", self.python_version, r"3\.\d+(\.\d+)?", "a version such as 3.11"),
            ("cuda", self.cuda, *CUDA_FORMAT),
            ("gpu", self.gpu, *GPU_FORMAT),
        ):
            if value and not re.fullmatch(pattern, value):
                raise InputError(f"--{flag} is {value!r}; expected {expected}")
        return self

    def over(self, settings: Settings) -> Settings:
        """The flags go before the settings. A GPU that is named by either flag is not taken away by a setting."""
        cuda = None if settings.cuda == "none" and self.gpu else settings.cuda
        gpu = None if settings.gpu == "none" and self.cuda else settings.gpu
        return settings._replace(cuda=self.checked().cuda or cuda, gpu=self.gpu or gpu)


class Target(NamedTuple):
    """How the user has named an environment. With nothing set, it is the active one, else the project's .venv."""

    prefix: PathLike | None = None
    name: str | None = None
    python: PathLike | None = None
    user: bool = False
    target: PathLike | None = None

    def environment(self, *, quiet: bool = False, made: Project | None = None) -> Environment:
        """Unless `quiet`, it says so if that is the tool's own for want of any other."""
        if self.name and (self.prefix or self.python):
            raise InputError("name the environment once: with -n, -p or --python")
        scheme = ["--user"] if self.user else ["--target", os.path.abspath(self.target)] if self.target else []
        ours = _environment_of(made) if made else None  # just now, so it has no lock to be known by
        if ours:
            return ours._replace(project=made)
        if self.python:
            python = Path(shutil.which(os.fspath(self.python)) or self.python).absolute()
            scheme = scheme or (["--prefix", os.path.abspath(self.prefix)] if self.prefix else [])
            found = Environment.at(python) if python.is_dir() else Environment.of_python(python)
        elif self.prefix:
            found = Environment.at(Path(os.path.abspath(os.path.expanduser(self.prefix))))
        elif self.name:
            from unstated.installers.conda.cli import named_prefix  # with all the backends, which lint can do without

            found = Environment.at(named_prefix(self.name))
        else:
            project = current_project()
            active = Environment.active(in_project=bool(project)) or (_environment_of(project) if project else None)
            if not quiet and project and self.unmade_project():
                raise InputError(
                    f"{project.manifest} has no environment yet; `unstated fix` has {project.tool} make one"
                )
            active = active or Environment.active()
            found = active or Environment.current()
            if not active:
                Console(quiet).say(
                    f"no environment is named or active, so this is about the one that unstated runs in, {found.prefix}"
                )
        if scheme and found.python:
            return Environment.of_python(found.python, scheme)
        return found._replace(project=project_of(found.prefix))

    def unmade_project(self) -> Project | None:
        """The one around the working folder, if that is what is meant and it has no environment yet."""
        project = current_project() if not any(self) else None
        is_unmade = project and project.program and not _environment_of(project)
        return project if is_unmade and not Environment.active(in_project=True) else None


def _environment_of(project: Project) -> Environment | None:
    prefix = project.prefix()
    is_made = prefix and any((prefix / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    return Environment.at(prefix) if prefix and is_made else None


def sound_rulebook(settings: Settings | None = None) -> Rulebook:
    """Raises InputError if a rule file is wrong."""
    book = Rulebook(settings or load_settings())
    if book.problems:
        raise InputError("\n".join(map(str, book.problems)))
    return book
