"""This module makes again the side prefixes that an environment had when its wheelhouse was saved."""

from __future__ import annotations

from typing import Sequence

from unstated.installers import side_prefixes
from unstated.installers.session import Session
from unstated.model.facts import THE_PROJECT, Package
from unstated.model.specs import Need
from unstated.model.versions import NEWEST
from unstated.planner.actions import Match, Supply
from unstated.rulebook.learned import inferred_rule


def supply_saved(session: Session, names: Sequence[str]) -> None:
    """Meet each named need with a side prefix, even if the host meets it.

    No rule would ask for these here: a saved wheel is not built again, yet it links to what its build was given.
    """
    if not names:
        return
    project = Package(THE_PROJECT, NEWEST)
    rule = inferred_rule(project, "wheelhouse", "The wheelhouse was saved with it.", needs=tuple(map(Need, names)))
    side_prefixes(session).supply([Supply(Match(rule, project), need) for need in rule.needs])
