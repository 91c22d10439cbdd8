"""This module is the uv backend, for an environment that uv has made and that has no pip, or that `setup` has made.

Builds and trials take our own pip, which follows a rule's recipe more closely, unless the Python is too old for it.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping, Sequence

import tomlkit

from unstated.base.state import SetupFiles
from unstated.base.storage import read_text, scratch_folder
from unstated.facts.index.files import File
from unstated.facts.machine.project import UV, find_program
from unstated.installers.declared.precedence import index_ranks
from unstated.installers.hints import uv_command
from unstated.installers.pip.backend import Pip
from unstated.installers.policy import UpgradePolicy
from unstated.installers.project_tools.uv import STRATEGY
from unstated.installers.protocol import SourceBuild
from unstated.installers.pythons import base_python
from unstated.installers.session import Session
from unstated.installers.uv.answers import planned_pins
from unstated.installers.uv.program import create_venv, find_uv, python_of_machine
from unstated.installers.uv.resolver import editable_arguments, logged_failure
from unstated.installers.uv.settings import UvSettings, index_variables, uv_settings
from unstated.installers.uv_errors import read_failure
from unstated.model.specs import Spec
from unstated.model.versions import contains


class Uv(Pip):
    """Uv is the backend that creates virtual environments with uv, and installs Python packages into them."""

    name = UV

    @classmethod
    def owns(cls, session: Session) -> bool:
        environment = session.environment
        if not environment.python and not environment.owns_prefix:  # uv creates each new virtual environment
            return True
        is_setups = SetupFiles(environment.prefix).stamp.exists()  # its pip is for the user
        has_pip = "pip" in session.snapshot.facts.packages and not is_setups
        return environment.is_made_by_uv and not has_pip and bool(find_program(UV))

    def create(self, python: str) -> None:
        uv = find_uv(self._session.runner)
        of_machine = python_of_machine(uv, python)
        create_venv(uv, base_python(self._session.runner, python, of_machine), self._session.environment.prefix)

    def command(self, specs: Sequence[Spec]) -> str:
        return uv_command(self._session, specs)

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
            done = self._uv(["install", *options, *build.source], log, {**self._index_variables(), **build.variables})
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
        is_editable: bool = True,
    ) -> None:
        with scratch_folder() as scratch:
            arguments = [
                "install",
                *editable_arguments(
                    folder, scratch, build_constraints, is_isolated=is_isolated, is_editable=is_editable
                ),
            ]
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
                raise read_failure(read_text(log))
        return [Spec(pin.name, f"=={pin.version}") for pin in planned_pins(read_text(log)).values() if not pin.location]

    def _install_wheels(self, paths: Sequence[str]) -> None:
        session = self._session
        log = session.runner.log(UV)
        options = ["--no-config", "--no-cache", "--no-deps", "--no-index", "--reinstall"]
        argv = [str(find_program(UV)), "pip", "install", *options, "--python", str(session.environment.python), *paths]
        variables = {"UV_CONSTRAINT": os.devnull, "UV_OVERRIDE": os.devnull, "UV_REQUIRE_HASHES": "0"}
        if not session.runner.run(argv, log, {**variables, "UV_LINK_MODE": "copy"}):
            raise logged_failure(session.runner, "uv could not put the earlier wheels back", log)

    @property
    def _runs_our_pip(self) -> bool:
        return contains(">=3.10", self._session.snapshot.facts.python or "")

    def _try(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        if self._runs_our_pip:
            return super()._try(arguments, variables)
        with scratch_folder() as folder:
            own = [word for word in arguments if word not in ("--prefer-binary", "--ignore-installed")]
            if not self._uv(["install", *own], folder / "log"):
                raise read_failure(read_text(folder / "log"))
        return None

    def _pip_to_run(self) -> str:
        return "UNSTATED_PIP" if self._runs_our_pip and "UNSTATED_PIP" not in os.environ else super()._pip_to_run()

    def _change(self, arguments: Sequence[str], action: str, variables: Mapping[str, str]) -> None:
        log = self._session.runner.log(UV)
        done = self._uv([word for word in arguments if word != "-y"], log)
        self._session.refresh()
        if not done:
            raise logged_failure(self._session.runner, f"uv could not {action}", log)

    @property
    def _root(self) -> Path:
        project = self._session.environment.project
        return project.root if project else Path.cwd()

    @property
    def _settings(self) -> UvSettings:
        return uv_settings(self._session.index, self._root, self._session.book.settings.cache_dir)

    def _index_variables(self) -> dict[str, str]:
        """Return the session's indexes, and the `index-strategy` to search them with, as uv's environment variables."""
        strategy = self._session.pip_settings.get(STRATEGY)
        if not strategy and index_ranks(self._session):
            strategy = "first-index"
        return index_variables(self._session.index, strategy)

    def _uv(self, arguments: Sequence[str], log: Path, variables: Mapping[str, str] | None = None) -> bool:
        """Run `uv pip` in the environment, and return whether it succeeded. A uv with no index set is given pip's."""
        session = self._session
        settings = self._settings
        indexes = self._index_variables() if session.pip_settings or not session.index_settings else {}
        argv = [str(find_program(UV)), "pip", *arguments, "--python", str(session.environment.python)]
        if arguments[0] == "install":
            argv += settings.arguments
            if indexes.get("UV_NO_INDEX"):
                argv.append("--no-index")
        merged = {**settings.variables, **indexes, **(variables or {})}
        return bool(session.runner.run(argv, log, merged, cwd=self._root))
