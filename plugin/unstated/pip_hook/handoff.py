"""Hands an environment to reconcile, which runs in the tool's own Python."""

from __future__ import annotations

import json
import os
import subprocess
from typing import Any, Iterable, Mapping

from unstated.console import Console
from unstated.machine.environment import Environment
from unstated.reconcile.work import HANDOFF
from unstated.settings import tool_command
from unstated.storage import PACKAGE

# They describe the pip that is running, and would mislead the ones that reconcile starts.
_THIS_PIP = ("PIP_BUILD_TRACKER", "PIP_PYTHON", "_PIP_RUNNING_IN_SUBPROCESS", "UNSTATED_PIP")


def hand_off(
    environment: Environment,
    console: Console,
    changed: Iterable[str],
    deferred: Mapping[str, Any],
    pip_settings: Mapping[str, str],
) -> int:
    if not (PACKAGE / "__init__.py").exists():  # this command has just uninstalled us
        return 0
    request = {
        "environment": environment.describe(),
        "quiet": console.quiet,
        "changed": sorted(changed),
        "deferred": deferred,
        "pip_settings": pip_settings,
    }
    variables = {name: value for name, value in os.environ.items() if name not in _THIS_PIP}
    # Its stdout is our stderr, for the sake of `--report -`.
    with subprocess.Popen(tool_command("unstated.commands.after_pip"), env={**variables, HANDOFF: json.dumps(request)}, stdout=2) as process:
        try:
            return min(abs(process.wait()), 1)
        except KeyboardInterrupt:
            process.wait()  # it got the same signal, and is stopping what it started
            raise
