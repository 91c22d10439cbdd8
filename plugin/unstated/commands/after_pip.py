"""This module is the process to which a hooked pip hands over once it has installed or removed packages."""

from __future__ import annotations

import atexit
import gc
import json
import os
import signal
import sys
from functools import partial
from pathlib import Path
from select import select

from unstated.base.collector import collecting_rarely
from unstated.base.console import Console, show_messages, stop_if_warned
from unstated.base.errors import UnstatedError
from unstated.base.settings import HANDOFF, load_settings
from unstated.checks.change import is_worth_a_look
from unstated.checks.registry import checkers
from unstated.commands.reporting import reporting_errors
from unstated.installers.session import Session
from unstated.model.scope import Scope
from unstated.pip_hook.handoff import Handoff
from unstated.repair.after_install import finish_install
from unstated.repair.selection import rehearse
from unstated.rulebook import Rulebook


def after_pip() -> int:
    """Finish the install that a hooked pip has handed over, and return the exit status for pip."""
    handoff = Handoff.from_json(os.environ.pop(HANDOFF))
    return _finish(_session_for(handoff), handoff)


def beside_pip(descriptor: int) -> int:
    """Do the same for a pip that is still at work, and read its wheels while it installs them.

    pip sends two lines: the handoff with the wheels, and at its end its environment variables. If it fails or is
    interrupted, it sends less. Either way it then closes the pipe, which `select` sees.
    """
    with open(descriptor, "rb") as pipe:
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
            checkers()
            text, wheels = json.loads(pipe.readline())
            handoff = Handoff.from_json(text)
            session = _session_for(handoff)
            if is_worth_a_look(session.environment, session.book, handoff.change):
                rehearse(session, handoff.change, [*map(Path, wheels)], lambda: any(select([pipe], [], [], 0)))
            os.environ.update(json.loads(pipe.readline()))
        except (KeyboardInterrupt, json.JSONDecodeError):
            return 1
    session.refresh()
    return _finish(session, handoff)


def _session_for(handoff: Handoff) -> Session:
    show_messages(verbose=handoff.verbose)
    return Session(
        handoff.environment,
        Rulebook(load_settings()),
        Console(quiet=handoff.quiet),
        Scope.of_install(handoff.changed, pins=handoff.change.pins, no_deps=handoff.no_deps, excused=handoff.excused),
        pip_settings=handoff.pip_settings,
    )


def _finish(session: Session, handoff: Handoff) -> int:
    """Finish the install. A bug of ours fails it only if it leaves a package unbuilt, or under UNSTATED_STRICT."""
    try:
        finish_install(session, handoff.change, handoff.mark, handoff.deferred)
    except (UnstatedError, OSError):
        raise
    except Exception as error:
        session.console.fault(f"could not finish (to retry: {session.runner.retry})", error)
        return int(bool(handoff.deferred) or session.book.settings.strict)
    stop_if_warned(session.book.settings.strict, "the packages are installed")
    return 0


if __name__ == "__main__":
    show_messages()
    atexit.register(gc.freeze)  # a last search for cycles would only keep pip waiting
    with collecting_rarely():
        sys.exit(reporting_errors(partial(beside_pip, int(sys.argv[1])) if sys.argv[1:] else after_pip, resumable=True))
