"""Tells cheaply whether reconcile has anything to look at. The pip hook imports this, and nothing else from here."""

from __future__ import annotations

from unstated.machine.environment import Environment
from unstated.planner.plan import Plan

NESTED = "UNSTATED_LOCK_HELD"  # set for our own children: the lock that their parent holds
PYPI_CHANNEL = "unstated-pypi"  # the folder of repacked wheels, in the cache
HANDOFF = "UNSTATED_HANDOFF"  # what a hooked pip tells the reconcile that it starts
BUILD_RECIPE = "UNSTATED_BUILD_RECIPE"  # set for the pip that builds one package for us


def has_work(environment: Environment, plan: Plan) -> bool:
    rules = (match.rule for match in plan.matches)
    return (
        (environment.state / "journal.json").exists()
        or any(rule.steps or rule.shims or rule.needs or rule.covers for rule in rules)
        or bool(plan.builds() or plan.unmet or any(package.sonames for package in plan.facts.packages.values()))
    )
