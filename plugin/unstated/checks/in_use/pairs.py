"""This module groups evidence by the pair of packages that it is about, and makes one finding of each group."""

from __future__ import annotations

from typing import Iterable, Sequence

from unstated.base.console import some_of
from unstated.checks.in_use.evidence import (
    FAILS_IN_USE,
    KINDS,
    LATER_BOUND,
    OF_AN_ABSENT_PACKAGE,
    OUTSIDE_EXTRA,
    Evidence,
)
from unstated.checks.in_use.reach import Nearness
from unstated.checks.in_use.tabled import PYTHON
from unstated.checks.judge import REMOVED_STDLIB
from unstated.model.facts import Package
from unstated.model.findings import NOTE, Finding, Severity
from unstated.model.rules import Rule
from unstated.model.source import Place
from unstated.model.specs import Spec
from unstated.model.versions import intersect, overlap, within
from unstated.rulebook import Rulebook
from unstated.rulebook.learned import inferred_rule


def by_pair(found: Iterable[Evidence]) -> list[list[Evidence]]:
    """Return the evidence against each pair of packages. Each group, and the list, begins with the strongest."""
    pairs: dict[tuple[str, str], list[Evidence]] = {}
    for each in sorted(found, key=lambda each: (-each.nearness, KINDS.index(each.kind))):
        pairs.setdefault((each.package, each.provider), []).append(each)
    return list(pairs.values())


def finding_of(group: Sequence[Evidence], package: Package, severity: Severity, book: Rulebook) -> Finding:
    """Return the finding for the evidence against one pair of packages, the strongest of which comes first."""
    first = group[0]
    finding = Finding(
        first.kind,
        f"{package} {first.what}{_corroboration(group)}",
        severity,
        Place.at(first.file, first.line),
        package,
        sure=severity != NOTE,
        symbol=first.name,
    )
    if first.provider == PYTHON:
        row = book.modules.row(first.name)
        backport = f", or add `{row.package}`" if row and row.removed and row.package else ""
        advice = f"take a newer {package.name} or Python{_bound(group)}{backport}"
        return finding._replace(code=REMOVED_STDLIB, advice=advice)
    spec = Spec(first.provider, _bound(group))
    if first.kind in OF_AN_ABSENT_PACKAGE:
        return finding._replace(rule=inferred_rule(package, spec.name, f"Imports {spec.name}.", requires=(spec,)))
    return finding._replace(rule=rule_for(package, spec, first.what))


def rule_for(package: Package, bound: Spec, what: str) -> Rule | None:
    """Return the rule that gives a package a bound on another package, or None for a bound on Python itself."""
    if bound.name == PYTHON:
        return None
    return inferred_rule(package, bound.name, f"{what[0].upper()}{what[1:]}.", constrains=(bound,))


def _corroboration(group: Sequence[Evidence]) -> str:
    """Return the words that add the rest of the evidence to the first piece."""
    first, *rest = group
    others = (each for each in rest if each.kind == FAILS_IN_USE and each.name != first.name)
    names = list(dict.fromkeys(each.full_name or each.name for each in others))
    words = f"; the same goes for {some_of(names)}" if names else ""
    stated = [each for each in rest if each.kind in (OUTSIDE_EXTRA, LATER_BOUND)]
    return f"{words}; it {stated[0].what}" if stated else words


def _bound(group: Sequence[Evidence]) -> str:
    """Return the bound from the first piece of evidence, narrowed by those of other failures that are as likely."""
    first, *rest = group
    bound = first.bound
    for each in rest:
        if each.nearness >= min(first.nearness, Nearness.PUBLIC) and overlap(bound, each.bound):
            if within(each.bound, bound):
                bound = each.bound
            elif not within(bound, each.bound):
                bound = intersect(bound, each.bound)
    return bound
