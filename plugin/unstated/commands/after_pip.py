"""This module is the process to which a hooked pip hands over once it has installed or removed packages."""

from __future__ import annotations

import atexit
import gc
import json
import os
import select
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from unstated.base.collector import collecting_rarely
from unstated.base.console import Console, show_messages, stop_if_warned
from unstated.base.errors import UnstatedError
from unstated.base.settings import HANDOFF, load_settings
from unstated.checks.change import Change, is_worth_a_look
from unstated.commands.reporting import reporting_errors
from unstated.installers.session import Session
from unstated.model.scope import Scope
from unstated.pip_hook.handoff import Handoff
from unstated.repair.after_install import finish_install
from unstated.repair.selection import rehearse
from unstated.rulebook import Rulebook


@collecting_rarely()
def after_pip(pipe: BinaryIO | None) -> int:
    """Finish the install that a hooked pip has handed over, and return the exit status for pip.

    With a `pipe`, pip is still installing, and will say there when it has ended.
    A bug of ours fails the install only if it leaves a package unbuilt, or under UNSTATED_STRICT.
    """
    handoff = Handoff.from_json(os.environ.pop(HANDOFF))
    show_messages(verbose=handoff.verbose)
    session = Session(
        handoff.environment,
        Rulebook(load_settings()),
        Console(quiet=handoff.quiet),
        Scope.of_install(handoff.changed, pins=handoff.change.pins, no_deps=handoff.no_deps, excused=handoff.excused),
        pip_settings=handoff.pip_settings,
    )
    if pipe and not _stand_by(session, handoff.change, pipe):
        return 0
    try:
        finish_install(session, handoff.change, handoff.mark, handoff.deferred)
    except (UnstatedError, OSError):
        raise
    except Exception as error:
        session.console.fault(f"could not finish (to retry: {session.runner.retry})", error)
        return int(bool(handoff.deferred) or session.book.settings.strict)
    stop_if_warned(session.book.settings.strict, "the packages are installed")
    return 0


def _stand_by(session: Session, change: Change, pipe: BinaryIO) -> bool:
    """Read the wheels that pip names until it has installed them, and return whether it has succeeded.

    pip's second line holds its environment variables. If it fails or is interrupted, it sends none. Either way
    it then closes the pipe, which `select` sees.
    """
    with pipe, suppress(KeyboardInterrupt, ValueError):  # the latter for a line that is cut off
        wheels = [*map(Path, json.loads(pipe.readline()))]
        if is_worth_a_look(session.environment, session.book, change):
            rehearse(session, change, wheels, should_stop=lambda: bool(select.select([pipe], [], [], 0)[0]))
        os.environ.update(json.loads(pipe.readline()))
        session.refresh()
        return True
    return False


if __name__ == "__main__":
    show_messages()
    atexit.register(gc.freeze)  # a last search for cycles would only keep pip waiting
    from_pip = open(int(sys.argv[1]), "rb") if sys.argv[1:] else None  # noqa: SIM115
    sys.exit(reporting_errors(partial(after_pip, from_pip), resumable=True))
