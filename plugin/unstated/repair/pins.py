"""This module tells from an environment's history how the user has asked for each of pip's packages.

pip itself marks a package as requested, and keeps no record of a version that was typed with the name.
"""

from __future__ import annotations

from typing import NamedTuple, Sequence

from unstated.checks.owners import Owners
from unstated.model.history import HistoryEntry
from unstated.model.specs import Spec
from unstated.model.versions import clauses, intersect


class Typed(NamedTuple):
    """This is the spec with which the user last asked for a package. A name with no version is no pin."""

    spec: Spec
    # Whether a package that depends on it has come since. pip would have upgraded it then, had that one stated a bound.
    is_overtaken: bool = False


def typed_specs(entries: Sequence[HistoryEntry], owners: Owners) -> dict[str, Typed]:
    """Return how each installed package was last asked for, as far as a history, oldest entry first, tells.

    A record ends where the package has left its range, or has been changed by a tool that ran without us.
    """
    found: dict[str, Typed] = {}
    for entry in entries:
        for change in entry.changes:
            if entry.actor == "outside" or change.movement == "went":
                found.pop(change.name, None)
        arrived = {change.name for change in entry.changes if change.after and entry.actor != "fix"}
        for name, typed in found.items():
            if not arrived.isdisjoint(owners.dependents.get(name, ())):
                found[name] = typed._replace(is_overtaken=True)
        specs = [Spec.parse(text) for text in entry.requested]
        for name in {spec.name for spec in specs}:
            ranges = dict.fromkeys(spec.versions for spec in specs if spec.name == name)
            found[name] = Typed(Spec(name, intersect(*ranges)))
    versions = {name: package.version for name, package in owners.packages.items() if not package.conda_name}
    return {name: typed for name, typed in found.items() if name in versions and typed.spec.contains(versions[name])}


def is_exact(pin: Spec) -> bool:
    """Return whether a pin admits one release only. conda's `name=1.5.3` does, although it ends in a wildcard."""
    equalities = [version for operator, version in clauses(pin.versions) if operator == "=="]
    return any(not version.endswith("*") or version.count(".") > 2 for version in equalities)
