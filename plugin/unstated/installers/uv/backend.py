"""The uv backend, for an environment that uv has made and that has no pip.

Builds and trials take our own pip, which follows a rule's recipe more closely, unless the Python is too old for it.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Mapping, Sequence

import tomlkit

from unstated.base.console import command_line
from unstated.base.errors import UnstatedError
from unstated.base.storage import read_text, scratch_folder
from unstated.checks.tracebacks import last_error
from unstated.facts.index.files import File
from unstated.facts.machine.project import UV, find_program
from unstated.installers.pip import Pip
from unstated.installers.policy import UpgradePolicy
from unstated.installers.protocol import SourceBuild
from unstated.installers.pythons import base_python
from unstated.installers.session import Session
from unstated.installers.uv.program import create_venv, find_python, find_uv
from unstated.installers.uv.resolver import editable_arguments, logged_failure
from unstated.installers.uv.settings import UvSettings, index_variables, uv_settings
from unstated.model.specs import Spec, canonical
from unstated.model.versions import contains


class Uv(Pip):
    """A WheelInstaller."""

    name = UV

    @classmethod
    def owns(cls, session: Session) -> bool:
        environment = session.environment
        if not environment.python and not environment.owns_prefix:  # uv creates each new virtual environment
            return True
        return environment.is_made_by_uv and "pip" not in session.snapshot.facts.packages and bool(find_program(UV))

    def create(self, python: str) -> None:
        uv = find_uv(self._session)
        of_machine = find_python(uv, ["--system", "--no-python-downloads", f"cpython@{python}"])
        create_venv(uv, base_python(self._session, python, of_machine), self._session.environment.prefix)

    def command(self, specs: Sequence[Spec]) -> str:
        return command_line([UV, "pip", "install", "--python", self._session.environment.python, *specs])

    def build(self, build: SourceBuild, log: Path) -> bool:
        if self._runs_our_pip:
            return super().build(build, log)
        requires = [*build.requires, *build.stand_ins.values()]
        with scratch_folder() as folder:
            table = {**self._settings.table, "extra-build-dependencies": {build.name: requires}}
            (folder / "uv.toml").write_text(tomlkit.dumps(table), encoding="utf-8")
            options = [
                "--no-deps",
                "--reinstall",
                "--no-cache",
                f"--no-binary={build.name}",
                f"--config-file={folder / 'uv.toml'}",
            ]
            done = self._uv(
                ["install", *options, *build.source], log, {**index_variables(self._session.index), **build.variables}
            )
        self._session.refresh()
        return done

    def install_editable(
        self,
        folder: Path,
        log: Path,
        *,
        is_isolated: bool,
        variables: Mapping[str, str],
        build_constraints: Sequence[str],
    ) -> None:
        with scratch_folder() as scratch:
            arguments = ["install", *editable_arguments(folder, scratch, build_constraints, is_isolated=is_isolated)]
            done = self._uv(arguments, log, variables)
        self._session.refresh()
        if not done:
            raise logged_failure(self._session.runner, f"uv could not install {folder}", log)

    def install_file(self, file: File, log: Path) -> bool:
        done = self._uv(["install", "--no-deps", "--reinstall", file.url], log)
        self._session.refresh()
        return done

    def resolve(self, specs: Sequence[Spec], policy: UpgradePolicy, folder: Path) -> list[Spec]:
        if self._runs_our_pip:
            return super().resolve(specs, policy, folder)
        with self._request(specs, policy, is_trial=True) as arguments:
            (log := folder / "uv.log").write_bytes(b"")
            if not self._uv(["install", "--dry-run", *arguments], log):
                raise UnstatedError(last_error(read_text(log)))
        return [
            Spec(canonical(name), versions)
            for name, versions in re.findall(r"(?m)^ \+ ([\w.-]+)(==\S+)", read_text(log))
        ]

    @property
    def _runs_our_pip(self) -> bool:
        return contains(">=3.10", self._session.snapshot.facts.python or "")

    def _try(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        if self._runs_our_pip:
            return super()._try(arguments, variables)
        with scratch_folder() as folder:
            own = [word for word in arguments if word not in ("--prefer-binary", "--ignore-installed")]
            if not self._uv(["install", *own], folder / "log"):
                raise UnstatedError(last_error(read_text(folder / "log")))
        return None

    def _change(self, arguments: Sequence[str], action: str, variables: Mapping[str, str]) -> None:
        log = self._session.runner.log(UV)
        done = self._uv([word for word in arguments if word != "-y"], log)
        self._session.refresh()
        if not done:
            raise self._session.runner.failure(f"uv could not {action}", log)

    @property
    def _root(self) -> Path:
        project = self._session.environment.project
        return project.root if project else Path.cwd()

    @property
    def _settings(self) -> UvSettings:
        return uv_settings(self._session.index, self._root, self._session.book.settings.cache_dir)

    def _uv(self, arguments: Sequence[str], log: Path, variables: Mapping[str, str] | None = None) -> bool:
        """Where uv has no index of its own set, it is given pip's."""
        session, settings = self._session, self._settings
        indexes = index_variables(session.index) if session.pip_settings or not session.index_settings else {}
        argv = [str(find_program(UV)), "pip", *arguments, "--python", str(session.environment.python)]
        if arguments[0] == "install":
            argv += [*settings.arguments, *(["--no-index"] if indexes.get("UV_NO_INDEX") else [])]
        return bool(
            session.runner.run(argv, log, {**settings.variables, **indexes, **(variables or {})}, cwd=self._root)
        )
