"""This package is the `unstated` command, which is also `conda unstated`. It parses arguments and prints results."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Sequence

from unstated.base.collector import collecting_rarely
from unstated.base.console import remember_secrets, show_messages
from unstated.commands.parser import make_parser
from unstated.commands.reporting import reporting_errors


def main(argv: Sequence[str] | None = None, prog: str = "unstated") -> int:
    """Run one command, and return its exit status."""
    # A pipe on Windows is seldom UTF-8, and the C locale may be ASCII.
    if isinstance(sys.stdout, io.TextIOWrapper) and (sys.stdout.errors == "strict" or sys.stdout.encoding != "utf-8"):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    remember_secrets(words)
    # argparse would take the first word of setup's command for its folder.
    cut = words.index("--") if words[:1] == ["setup"] and "--" in words else None
    arguments = make_parser(prog).parse_args(words[:cut])
    if cut:
        arguments.command = words[cut + 1 :]
    show_messages(verbose=arguments.verbose)
    module, _, function = arguments.run.partition(":")

    @collecting_rarely()
    def run() -> int:
        return int(getattr(import_module(f"unstated.commands.{module}"), function)(arguments))

    atexit.register(gc.freeze)  # a last search for cycles would only delay the exit

    is_fix = function == "fix"
    return reporting_errors(
        run, as_json=arguments.json, resumable=is_fix or function == "rollback", is_undo=is_fix and arguments.undo
    )
