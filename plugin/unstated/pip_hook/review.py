"""This module refuses an install whose builds or steps lack a need, after pip's resolve and before any change."""

from __future__ import annotations

import sys

from unstated.base.console import can_ask, command_line
from unstated.base.errors import UnstatedError
from unstated.facts.machine.environment import Environment, fix_command
from unstated.facts.machine.host import package_managers
from unstated.model.facts import Facts
from unstated.model.rules import Rule
from unstated.model.specs import Need
from unstated.planner.actions import Supply
from unstated.planner.effects import can_install, side_supplier
from unstated.planner.plan import Plan, has_steps
from unstated.planner.wording import missing_needs
from unstated.rulebook import Rulebook


def refuse_missing_needs(plan: Plan, arriving: frozenset[str], environment: Environment, book: Rulebook) -> None:
    """Raise UnstatedError if an arriving package's build or step needs a program or library that we can't get.

    A need that matters only when the package is used is no error, since the user may install it before then.
    """
    new = [action for action in plan.of(Supply) if action.match.package.name in arriving and not action.match.rule.soft]
    new = [action for action in new if action.for_build or has_steps(action.match.package, book)]
    missing = [action for action in new if not _obtainable(action.need, plan.facts, book)]
    if missing:
        is_on_offer = all(side_supplier(action.need, plan.facts, book) for action in missing)
        ours = fix_command(environment, "--yes") + f" -- {command_line(['pip', *sys.argv[1:]])}" if is_on_offer else ""
        raise UnstatedError(f"nothing was changed: {missing_needs(missing, package_managers(), book, ours)}")


def is_obtainable_for(rule: Rule, facts: Facts, book: Rulebook) -> bool:
    """Return whether the rule has settings for a source build, and all that the build needs can be had."""
    return rule.build is not None and all(_obtainable(need, facts, book) for need in rule.build.needs)


def _obtainable(need: Need, facts: Facts, book: Rulebook) -> bool:
    may_consent = book.settings.system == "auto" or can_ask()
    return (
        can_install(need, facts, book) or facts.host_has(need) or bool(may_consent and side_supplier(need, facts, book))
    )
