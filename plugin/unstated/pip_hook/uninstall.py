"""This module cleans up after `pip uninstall`.

It removes what we made for the uninstalled packages, and restores the files that they shared with other packages.
"""

from __future__ import annotations

from typing import Callable

from unstated.base.console import Console
from unstated.base.storage import METADATA
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions, facts_of
from unstated.facts.machine.journal import has_journal
from unstated.pip_hook.finisher import Finisher
from unstated.pip_hook.handoff import Handoff
from unstated.planner.plan import has_work, make_plan
from unstated.rulebook import Rulebook


def after_uninstall(book: Rulebook, console: Console) -> Callable[[], int]:
    """Note what is installed before pip removes anything, and return the clean-up to call afterwards.

    The clean-up returns the exit status for pip.
    """
    places = {place.site: place for place in (Environment.current(["--user"]), Environment.current())}
    before = distributions(Environment.current())

    def finish() -> int:
        if not METADATA.exists():  # this command has uninstalled unstated itself
            return 0
        status = 0
        for site, environment in places.items():
            gone = [name for name, (_, folder) in before.items() if folder.parent == site and not folder.exists()]
            if gone and _needs_cleaning(environment, gone, book):
                status |= Finisher().finish(Handoff(environment, gone, console.quiet))
        return status

    return finish


def _needs_cleaning(environment: Environment, gone: list[str], book: Rulebook) -> bool:
    """Return whether we may have made something for the removed packages, or a rule applies now that they are gone."""
    return has_journal(environment) or has_work(make_plan(facts_of(environment, book), book), gone, book)
