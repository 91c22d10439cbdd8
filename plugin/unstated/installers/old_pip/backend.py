"""This module is the backend for a conda environment whose Python is too old for uv or for the hook."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.base.storage import scratch_folder, write_atomically
from unstated.facts.machine.host import is_offline
from unstated.installers.old_pip.command import WITHOUT_ISOLATION, run_pip
from unstated.installers.pip.backend import Pip
from unstated.installers.policy import UpgradePolicy
from unstated.installers.protocol import SourceBuild
from unstated.installers.rattler.driver import Rattler, Request, write_history
from unstated.installers.session import Session
from unstated.model.specs import Spec
from unstated.model.versions import contains

SEEDS = ("pip", "setuptools", "wheel")  # conda's packages without which an old Python installs nothing
_ACTIVATE = """\
# unstated has written this for a machine with no conda. Use it with `source`.
_PATH_BEFORE_ACTIVATION="$PATH"
deactivate () {{ PATH="$_PATH_BEFORE_ACTIVATION"; unset -f deactivate; hash -r; }}
export PATH={folder}:"$PATH"
hash -r
"""


def write_activate(prefix: Path) -> None:
    """Give a conda environment the `activate` script that a virtual environment has."""
    if os.name == "posix":
        write_atomically(prefix / "bin" / "activate", _ACTIVATE.format(folder=shlex.quote(str(prefix / "bin"))))


class OldPip(Pip):
    """OldPip runs an environment's own pip with no hook. Only the caller applies the rules."""

    @classmethod
    def owns(cls, session: Session) -> bool:
        environment = session.environment
        is_too_old = bool(environment.python_version) and contains("<3.7", environment.python_version or "")
        return is_too_old and environment.is_conda and "pip" in session.snapshot.facts.packages

    def create(self, python: str) -> None:
        """Create a conda environment, since Python 2 has no virtual environments of its own."""
        runner = self._session.runner
        if runner.settings.system == "never" or is_offline():
            raise UnstatedError(f"Python {python} can only come from conda-forge, whose packages may not be fetched")
        runner.console.say(f"going to take Python {python} from conda-forge")
        prefix = runner.environment.prefix
        specs = [f"python {python}.*", *SEEDS]
        Rattler(runner).create(prefix, Request(specs))
        write_history(prefix, specs)
        write_activate(prefix)

    def build(self, build: SourceBuild, log: Path) -> bool:
        """Build in the environment itself, as pip then did, with the rules' build requirements on the path."""
        variables = {**build.variables, **(WITHOUT_ISOLATION if build.stand_ins else {})}
        with scratch_folder() as folder:
            if build.requires:
                if not self._run(["install", "--target", str(folder), *build.requires], log, {}):
                    return False
                variables["PYTHONPATH"] = str(folder)
            options = ["--no-deps", "--force-reinstall", "--no-cache-dir", "--verbose", "--no-binary", build.name]
            return self._run_here(["install", *options, *build.source], log, variables)

    def resolve(self, specs: Sequence[Spec], policy: UpgradePolicy, folder: Path) -> list[Spec]:
        raise UnstatedError("this Python's pip can't tell what an install would bring")

    def _run(
        self,
        arguments: Sequence[str],
        log: Path,
        variables: Mapping[str, str],
        seconds: float | None = None,
        cwd: Path | None = None,
    ) -> bool:
        return run_pip(self._session.runner, arguments, log, variables, seconds, cwd)
