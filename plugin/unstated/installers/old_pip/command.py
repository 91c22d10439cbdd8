"""This module runs the plain pip of an old Python's environment, which may be any release from 9 to 21."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping, Sequence

from unstated.installers.runner import Runner

_QUIET = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_PYTHON_VERSION_WARNING": "1", "PYTHONNOUSERSITE": "1"}
# A pip that lacks an option ignores its variable. pip reads this one as the value of `build_isolation`.
WITHOUT_ISOLATION = {"PIP_NO_BUILD_ISOLATION": "0"}


def run_pip(
    runner: Runner,
    arguments: Sequence[str],
    log: Path,
    variables: Mapping[str, str],
    seconds: float | None = None,
    cwd: Path | None = None,
) -> bool:
    """Run the environment's own pip, and return whether it succeeded."""
    argv = [str(runner.environment.python), "-m", "pip", *arguments]
    return bool(runner.run(argv, log, {**_QUIET, **variables}, seconds, cwd))
