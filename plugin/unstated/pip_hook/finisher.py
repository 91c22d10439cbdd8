"""This module starts the process that finishes an install, where it can while pip is still unpacking the wheels."""

from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Mapping, Sequence

from unstated.base.console import is_verbose, without_secrets
from unstated.base.processes import Standby, run_attached
from unstated.base.settings import HANDOFF, tool_command, tool_python
from unstated.base.storage import PACKAGE, scratch_folder
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import job_count
from unstated.pip_hook.handoff import Handoff

# They describe the pip that is running, and would mislead the ones that we start.
_THIS_PIP = ("PIP_BUILD_TRACKER", "PIP_PYTHON", "_PIP_RUNNING_IN_SUBPROCESS", "UNSTATED_PIP")
_MODULE = "unstated.commands.after_pip"


class Finisher:
    """A finisher takes one handoff to commands/after_pip.py."""

    def __init__(self, handoff: Handoff) -> None:
        self._handoff = handoff._replace(verbose=is_verbose())
        self._standby: Standby | None = None

    def start_early(self, wheels: Sequence[str], cleanup: ExitStack, *, replaces: bool) -> None:
        """Have the process load its code and read the wheels while pip installs them, until `cleanup` is closed.

        It must not if pip `replaces` packages in the place that it loads its code from.
        """
        has_a_core = os.name == "posix" and job_count() > 1
        if self._standby or not has_a_core or (replaces and _is_our_home(self._handoff.environment)):
            return
        variables = {**_variables(), HANDOFF: self._handoff.as_json()}
        self._standby = cleanup.enter_context(Standby(tool_command(_MODULE), variables))
        self._standby.send([os.path.abspath(wheel) for wheel in wheels])

    def finish(self) -> int:
        """Have the process finish the install, wait for it, and return the exit status for pip."""
        if self._standby and self._standby.send(_variables()):  # the history's record has set one by now
            return 0 if self._standby.wait() else 1
        if not (PACKAGE / "__init__.py").exists():  # this command has just uninstalled us
            return 0
        with scratch_folder() as folder:
            deferred = {name: _put_aside(entry, folder) for name, entry in self._handoff.deferred.items()}
            variables = {**_variables(), HANDOFF: self._handoff._replace(deferred=deferred).as_json()}
            return 0 if run_attached(tool_command(_MODULE), variables) else 1


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _THIS_PIP}


def _is_our_home(environment: Environment) -> bool:
    """Return whether an environment holds unstated, or the Python that it runs in."""
    return PACKAGE.parent in environment.sites or environment.prefix in Path(tool_python()).parents


def _put_aside(entry: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
    """Move a failed build's output from its entry into a file, since the output is too long for a variable.

    The rest of the entry may hold a password, so it stays off the disk.
    """
    if "failure" not in entry:
        return entry
    path = folder / entry["package"]
    path.write_bytes(without_secrets(entry["failure"]).encode(errors="replace"))
    return {**entry, "failure": str(path)}
