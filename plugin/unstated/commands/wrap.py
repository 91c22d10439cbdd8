"""This module is the command line's side of `unstated exec`. It is apart from calls.py, which imports the API."""

from __future__ import annotations

from argparse import Namespace

from unstated.base.console import Console
from unstated.workflows.exec.run import run_command


def run(arguments: Namespace) -> int:
    """Run `unstated exec`, and return the exit status of the command that it wraps."""
    return run_command(arguments.command, Console(yes=arguments.yes))
