"""Where results and errors become output."""

from __future__ import annotations

import json
import os
import sys
from typing import Callable

from unstated.console import Console, without_passwords
from unstated.errors import UnstatedError


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def reporting_errors(run: Callable[[], int], *, as_json: bool = False, resumable: bool = False) -> int:
    try:
        return run()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UnstatedError, OSError) as error:
        if as_json:
            print_json({"error": str(error)})
        Console().error(str(error))
        return getattr(error, "exit_code", 1)
    except KeyboardInterrupt:
        Console().error("interrupted" + "; `unstated fix` takes up what was left" * resumable)
        return 130
    except Exception as error:
        if as_json:
            print_json({"error": f"internal error: {without_passwords(repr(error))}"})
        Console().fault("stopped", error)
        return 1
