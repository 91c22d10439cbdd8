"""This module says which installed packages a change may move, and how far."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple, Sequence

from unstated.checks.snapshot import Snapshot
from unstated.facts.index.files import applicable
from unstated.model.specs import Spec
from unstated.model.versions import intersect, parse_version, within
from unstated.planner.actions import Require


class UpgradePolicy(NamedTuple):
    """An upgrade policy lists the installed packages that may change, and the user's pins, which must hold."""

    movable: frozenset[str]
    pins: Sequence[Spec] = ()

    def allows(self, spec: Spec, snapshot: Snapshot) -> bool:
        """Return whether the policy allows the version change that a spec may require.

        Besides the `movable` packages, a dependency that is too old may be upgraded, whoever installed it, since pip
        and conda do the same. That excludes Python, and packages that were installed from a URL.
        """
        package = snapshot.owners.packages.get(spec.name)
        if not package or spec.name in self.movable:
            return True
        is_upgrade = within(spec.versions, f">{parse_version(package.version).public}")
        return (
            is_upgrade
            and spec.name != "python"
            and bool(snapshot.owners.dependents[spec.name])
            and not snapshot.owners.is_from_a_url(package)
        )

    def plus(self, names: Iterable[str]) -> UpgradePolicy:
        """Return the policy with more packages allowed to move."""
        return self._replace(movable=self.movable.union(names))

    def range_of(self, name: str, snapshot: Snapshot) -> str:
        """Return the versions of a package that are allowed by the pins and by the dependents that may not change."""
        return intersect(*(spec.versions for spec in self.limits(snapshot) if spec.name == name))

    def limits(self, snapshot: Snapshot) -> Iterator[Spec]:
        """Yield the user's pins, and the version ranges required by the packages that may not change version.

        Such a range comes from the package's metadata or from a rule.
        """
        facts = snapshot.facts
        owners = snapshot.owners
        yield from (pin for pin in self.pins if pin.versions)
        for action in snapshot.plan.of(Require):
            rule, package = action.match
            if action.met and action.spec.versions and not rule.soft and package.name not in self.movable:
                yield action.spec
        for package in owners.packages.values():
            if package.name not in self.movable:
                declared = applicable(owners.declared(package), facts.platform, facts.python)
                yield from (spec for spec in declared if spec.versions and facts.has(spec))
