"""This module turns a command's results and errors into output."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from typing import Callable, Mapping

from unstated.base.console import Console, json_without_secrets, without_secrets
from unstated.base.errors import UnstatedError


def print_result(arguments: Namespace, fields: Mapping[str, object], text: str) -> None:
    """Print a command's result: `fields` as JSON under --json, and otherwise `text`."""
    if arguments.json:
        _print_json(fields)
    elif text:
        print_text(text)


def print_text(text: str) -> None:
    """Print a report on stdout, without its secrets."""
    print(without_secrets(text), end="" if text.endswith("\n") else "\n", flush=True)


def print_patch(patch: str) -> None:
    """Print a patch on stdout byte for byte, except that its secrets are removed with a warning."""
    shown = without_secrets(patch)
    sys.stdout.buffer.write(shown.encode(errors="surrogateescape"))
    if shown != patch:
        Console().warn("secrets are left out of this diff, so it may not apply as a patch; --fix makes the edits")


def _print_json(fields: Mapping[str, object]) -> None:
    print(json.dumps(json_without_secrets(fields), indent=2))


def reporting_errors(
    run: Callable[[], int], *, as_json: bool = False, resumable: bool = False, is_undo: bool = False
) -> int:
    """Call `run` and return its exit status, turning any error or interruption into a message and a status.

    If the work is `resumable`, the message after Ctrl-C names the command that takes it up.
    """
    try:
        return run()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UnstatedError, OSError) as error:
        if as_json:
            _print_json({"error": str(error)})
        Console().error(str(error))
        return getattr(error, "exit_code", 1)
    except KeyboardInterrupt:
        again = "unstated fix --undo" if is_undo else "unstated fix"
        Console().error(f"interrupted; `{again}` takes up what was left" if resumable else "interrupted")
        return 130
    except Exception as error:
        if as_json:
            _print_json({"error": f"internal error: {error!r}"})
        Console().fault("stopped", error)
        return 1
