"""This module presents a plan's actions as `unstated plan` shows them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterator

from unstated.model.details import Detail
from unstated.model.facts import Facts
from unstated.model.rule_json import as_json
from unstated.model.versions import NEWEST
from unstated.planner.actions import Action, Match, Require, Supply
from unstated.planner.plan import Plan
from unstated.rulebook import Rulebook
from unstated.workflows.plan.request import Planned
from unstated.workflows.results import PlannedPackage, PlanResult


def present(*plans: Planned) -> PlanResult:
    """Return the result that lists each rule that affects the request, and that rule's actions.

    An environment file has one plan for each installer.
    """
    first, *more = map(_one, plans)
    for other in more:
        lists = {name: getattr(first, name) + getattr(other, name) for name in ("packages", "rules", "notes")}
        first = replace(first, **lists, text=f"{first.text}\n\nThen pip. {other.text}", ok=first.ok and other.ok)
    return first


def _one(planned: Planned) -> PlanResult:
    """Return the result for one installer's plan."""
    plan = planned.plan
    resolved = planned.resolved
    book = planned.book
    facts = plan.facts
    gpu = plan.facts.gpu()
    packages = [resolved.packages[name] for name in sorted(resolved.arriving)]
    text = [
        f"For Python {facts.python} on {facts.platform}, with {_hardware(facts)}:",
        f"Installs {', '.join(map(str, packages)) or 'nothing'}.",
    ]
    rules = []
    for match in plan.matches:
        if match.package.name not in resolved.packages:
            continue
        actions = [action for action in plan.actions if action.match is match]
        kept = [action for action in actions if action not in plan.given_up]
        details = _details(kept, facts, book)
        is_at_work = bool(details) or any(build.match is match for build in plan.source_builds)
        if is_at_work or kept != actions:
            rules.append({**as_json(match.rule), "needs": list(_needs(match, plan, book))})
        if is_at_work:  # a rule that is given up has its note
            text += ["", f"{match.package}: {match.rule.why} [{match.rule.id}]"]
            text += [f"  {detail.label + ':':12}{detail.text}" for detail in details]
    if planned.notes:
        text += ["", *(f"Note: {note}" for note in planned.notes)]
    if not rules:
        text.append("No rule applies.")
    shown = [PlannedPackage(p.name, None if NEWEST in p.version else p.version, p.origin) for p in packages]
    cuda = gpu.cuda if gpu else None
    return PlanResult(
        facts.platform, facts.python, cuda, shown, rules, planned.notes, "\n".join(text), not planned.overruled
    )


def _hardware(facts: Facts) -> str:
    gpu = facts.gpu()
    driver = f"a driver for CUDA {gpu.cuda}" if gpu else "no NVIDIA driver"
    cards = gpu.cards if gpu else facts.amd_cards()
    if not cards:
        return driver
    return f"{driver}, and the {'GPUs' if len(cards) > 1 else 'GPU'} {', '.join(cards)}"


def _details(actions: list[Action], facts: Facts, book: Rulebook) -> list[Detail]:
    """Return the lines for one rule's actions. The packages that it adds share a line, as do those that it keeps."""
    specs: dict[str, list[str]] = {}
    others: list[Detail] = []
    for action in actions:
        for detail in action.details(facts, book):
            if isinstance(action, Require):
                specs.setdefault(detail.label, []).append(detail.text)
            else:
                others.append(detail)
    return [*(Detail(label, ", ".join(texts)) for label, texts in specs.items()), *others]


def _needs(match: Match, plan: Plan, book: Rulebook) -> Iterator[dict[str, Any]]:
    supplied = [action.need for action in plan.of(Supply) if action.match is match]
    for need in dict.fromkeys([*match.rule.needs, *supplied]):
        providers = book.provider(need).packages(plan.facts.platform)
        yield {"name": str(need), "on_host": plan.facts.host_has(need), "providers": providers}
