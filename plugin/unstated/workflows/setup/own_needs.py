"""This module meets the needs that the rules know of a package which is installed from the project's own tree."""

from __future__ import annotations

from typing import Collection

from unstated.base.errors import UnstatedError
from unstated.executor.actions import pending
from unstated.executor.packages import supply_needs
from unstated.executor.shims import write_shims
from unstated.installers.runner import without_retry
from unstated.installers.session import Session
from unstated.planner.actions import Supply


def supply_own_needs(session: Session, names: Collection[str]) -> list[str]:
    """Supply the programs and libraries of the named packages, and return a note if any can't be had."""
    due = [action for action in pending(session, Supply) if action.match.package.name in names]
    if not due:
        return []
    try:
        supply_needs(session, due)
    except UnstatedError as error:
        return [" ".join(without_retry(error).split())]
    finally:
        session.refresh()
        write_shims(session)
    return []
