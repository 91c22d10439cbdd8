"""A plan's actions, as `unstated plan` shows them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterator

from unstated.model.facts import Facts
from unstated.model.rule_json import as_json
from unstated.model.rules import Shim
from unstated.model.specs import Need
from unstated.model.versions import NEWEST
from unstated.planner import wording
from unstated.planner.actions import Action, Build, Constrain, Install, Match, Offer, RunStep, Supply, WriteShim
from unstated.planner.plan import Plan
from unstated.rulebook import Rulebook
from unstated.rulebook.details import build_lines, offer_line, shim_line, step_lines
from unstated.workflows.plan.request import Planned
from unstated.workflows.results import PlannedPackage, PlanResult


def present(*plans: Planned) -> PlanResult:
    """Each rule that has a say in the request, with its actions. An environment file has a plan for each installer."""
    first, *more = map(_one, plans)
    for other in more:
        lists = {name: getattr(first, name) + getattr(other, name) for name in ("packages", "rules", "notes")}
        first = replace(first, **lists, text=f"{first.text}\n\nThen pip. {other.text}", ok=first.ok and other.ok)
    return first


def _one(planned: Planned) -> PlanResult:
    _, resolved, plan, notes, book, overruled, *_ = planned
    facts, gpu = plan.facts, plan.facts.gpu()
    packages = [resolved.packages[name] for name in sorted(resolved.arriving)]
    driver = f"a driver for CUDA {gpu.cuda}" if gpu else "no NVIDIA driver"
    cards = gpu.cards if gpu else facts.amd_cards()
    driver += f", and the {'GPUs' if cards[1:] else 'GPU'} {', '.join(cards)}" if cards else ""
    text = [f"For Python {facts.python} on {facts.platform}, with {driver}:"]
    text.append(f"Installs {', '.join(map(str, packages)) or 'nothing'}.")
    rules = []
    for match in (match for match in plan.matches if match.package.name in resolved.packages):
        actions = [action for action in plan.actions if action.match is match]
        lines = list(_lines([action for action in actions if action not in plan.given_up], plan, book))
        is_at_work = bool(lines) or any(build.match is match for build in plan.source_builds)
        if is_at_work or any(action in plan.given_up for action in actions):
            rules.append({**as_json(match.rule), "needs": list(_needs(match, plan, book))})
        if is_at_work:  # one that is given up has its note
            text += ["", f"{match.package}: {match.rule.why} [{match.rule.id}]"]
            text += [f"  {label + ':':12}{line}" for label, line in lines]
    text += ["", *(f"Note: {note}" for note in notes)] if notes else []
    text += [] if rules else ["No rule applies."]
    shown = [PlannedPackage(p.name, None if NEWEST in p.version else p.version, p.origin) for p in packages]
    return PlanResult(
        facts.platform, facts.python, gpu.cuda if gpu else None, shown, rules, notes, "\n".join(text), not overruled
    )


def _lines(actions: list[Action], plan: Plan, book: Rulebook) -> Iterator[tuple[str, str]]:
    for kind, label in ((Install, "adds"), (Constrain, "keeps")):
        specs = [wording.spelled(action, book) for action in actions if isinstance(action, kind)]
        yield from [(label, ", ".join(specs))] if specs else []
    for action in actions:
        if isinstance(action, Supply):
            ways = "; ".join(
                f"{manager}: {name}" for manager, name in _providers(action.need, plan.facts, book).items()
            )
            yield (
                "needs",
                f"{action.need}{', which this machine has' if plan.facts.host_has(action.need) else ''} ({ways})",
            )
        elif isinstance(action, Build) and action in plan.source_builds:
            yield from build_lines(action.settings)
        elif isinstance(action, RunStep):
            yield from step_lines(action.step)
        elif isinstance(action, WriteShim) and isinstance(action.shim, Shim):
            yield shim_line(action.shim)
        elif isinstance(action, Offer):
            yield offer_line(action.download)


def _needs(match: Match, plan: Plan, book: Rulebook) -> Iterator[dict[str, Any]]:
    for need in dict.fromkeys([*match.rule.needs, *(each.need for each in plan.of(Supply) if each.match is match)]):
        yield {"name": str(need), "on_host": plan.facts.host_has(need), "providers": _providers(need, plan.facts, book)}


def _providers(need: Need, facts: Facts, book: Rulebook) -> dict[str, str]:
    provider = book.provider(need)
    names = {"conda": provider.conda_package(facts.platform), "pip": provider.wheel, **provider.system}
    return {manager: name for manager, name in names.items() if name}
