"""This module starts the process that finishes an install, where it can while pip is still at work."""

from __future__ import annotations

import os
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
    """A finisher takes one handoff to commands/after_pip.py. It must be closed, in case that has started in vain."""

    def __init__(self) -> None:
        self._standby: Standby | None = None

    def start(self) -> None:
        """Have the process load its code on another core, if there is one."""
        if not self._standby and os.name == "posix" and job_count() > 1:
            self._standby = Standby(tool_command(_MODULE), _variables())

    def read_ahead(self, handoff: Handoff | None, wheels: Sequence[str], *, replaces: bool) -> None:
        """Have the process read the wheels that pip is about to install, or end it if it has none to read.

        It must not run while pip `replaces` packages in the place that it loads its code from.
        """
        if not handoff or not wheels or (replaces and _is_our_home(handoff.environment)):
            self.close()
            return
        self.start()
        if self._standby:
            self._standby.send([handoff._replace(verbose=is_verbose()).as_json(), [*map(os.path.abspath, wheels)]])

    def finish(self, handoff: Handoff) -> int:
        """Have the process finish the install, wait for it, and return the exit status for pip."""
        standby = self._standby
        if standby and standby.has_work and standby.send(_variables()):  # the history's record has set one by now
            return 0 if standby.wait() else 1
        if not (PACKAGE / "__init__.py").exists():  # this command has just uninstalled us
            return 0
        with scratch_folder() as folder:
            deferred = {name: _put_aside(entry, folder) for name, entry in handoff.deferred.items()}
            variables = {**_variables(), HANDOFF: handoff._replace(deferred=deferred, verbose=is_verbose()).as_json()}
            return 0 if run_attached(tool_command(_MODULE), variables) else 1

    def close(self) -> None:
        """End the process that was started early, if there is one."""
        if self._standby:
            self._standby.close()
        self._standby = None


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
