"""This module provides our check in `conda doctor`, and what `conda doctor --fix` does about it."""

from __future__ import annotations

from typing import Any, Callable

from conda.base.context import context

from unstated import api
from unstated.base.console import show_messages
from unstated.base.settings import load_settings
from unstated.commands.reporting import print_text, reporting_errors


def check(prefix: str, verbose: bool) -> None:
    """Print what `unstated doctor` would print for an environment."""
    if not load_settings().off:
        print_text(f"Unstated requirements:\n{api.doctor(prefix, verbose=verbose).text}\n\n")


def fix(prefix: str, arguments: Any, confirm: Callable[[str], None]) -> int:
    """Run `unstated fix` on an environment that has faults, and return the exit status.

    `confirm` asks the user, and raises if the user declines.
    """
    if load_settings().off or api.doctor(prefix).ok:
        return 0
    confirm("Fix what is possible of these unstated requirements?")
    show_messages(verbose=context.verbosity > 0)

    def run() -> int:
        api.fix(prefix, yes=True)
        return 0

    return reporting_errors(run, resumable=True)
