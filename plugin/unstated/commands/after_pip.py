"""This module is the process to which a hooked pip hands over once it has installed or removed packages."""

from __future__ import annotations

import os
import sys

from unstated.base.console import Console, show_messages, stop_if_warned
from unstated.base.errors import UnstatedError
from unstated.base.settings import HANDOFF, load_settings
from unstated.commands.reporting import reporting_errors
from unstated.installers.session import Session
from unstated.model.scope import Scope
from unstated.pip_hook.handoff import Handoff
from unstated.repair.run import finish_install
from unstated.rulebook import Rulebook


def after_pip() -> int:
    """Finish the install that a hooked pip has handed over, and return the exit status for pip.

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
    sys.exit(reporting_errors(after_pip, resumable=True))
