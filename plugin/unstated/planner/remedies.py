"""What to type for needs that we can't install."""

from __future__ import annotations

from typing import Mapping, Sequence

from unstated.model.specs import Need
from unstated.planner.knowledge import Knowledge
from unstated.planner.plan import Match
from unstated.planner.wording import lifting


def missing_needs(missing: Sequence[tuple[Match, Need]], managers: Mapping[str, str], book: Knowledge) -> str:
    """`managers` maps each package manager to suggest to its install command."""
    lines = [
        f"{match.package} needs {need}, which this machine lacks. {match.rule.why} [{match.rule.id}]"
        for match, need in missing
    ]
    providers = [book.provider(need) for _, need in missing]
    for manager, command in managers.items():
        names = dict.fromkeys(provider.system[manager] for provider in providers if manager in provider.system)
        if names:
            lines.append(f"Type: {command} {' '.join(names)}")
    if not all(match.rule.soft for match, _ in missing):
        lines.append(f"Install that and try again, {lifting(match for match, _ in missing)}")
    return "\n".join(lines)
