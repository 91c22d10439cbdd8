"""After `pip uninstall`: what we made for the package goes too, and files that it shared come back."""

from __future__ import annotations

from typing import Callable

from unstated.base.console import Console
from unstated.base.storage import METADATA
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions, facts_of
from unstated.facts.machine.journal import has_journal
from unstated.pip_hook.handoff import Handoff, hand_off
from unstated.planner.plan import has_work, make_plan
from unstated.rulebook import Rulebook


def after_uninstall(book: Rulebook, console: Console) -> Callable[[], int]:
    """Call it before pip removes anything. It returns the clean-up to run after, which gives an exit status."""
    places = {place.site: place for place in (Environment.current(["--user"]), Environment.current())}
    before = distributions(Environment.current())

    def finish() -> int:
        status = 0
        for site, environment in places.items() if METADATA.exists() else ():  # unless it was us that went
            gone = [name for name, (_, folder) in before.items() if folder.parent == site and not folder.exists()]
            if gone and (
                has_journal(environment) or has_work(make_plan(facts_of(environment, book), book), gone, book)
            ):
                status |= hand_off(Handoff(environment, gone, console.quiet))
        return status

    return finish
