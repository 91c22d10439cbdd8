"""This module spells a rule as conda records that any solver understands.

A guard is a package with one version that means "the rule applies, and is kept", and lower versions that each mean "the
rule does not apply". The solver must take one of them, prefers the first, and backtracks as it would for real metadata.
"""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple, Sequence

from unstated.base.storage import digest
from unstated.model.facts import Facts
from unstated.model.specs import Spec
from unstated.model.versions import complement, repodata_spec
from unstated.planner.actions import Match, Require
from unstated.planner.knowledge import Knowledge
from unstated.planner.plan import escapes

# The one spec that is requested. The guards lie a level below it, so that the user's own specs are decided first.
UMBRELLA = "unstated-rules"
KEPT = "2"


class Guard(NamedTuple):
    """A guard is one matched rule and its requirements, as a package that only the conda solver sees."""

    match: Match
    actions: Sequence[Require]
    facts: Facts
    forced: bool = False  # with no way around the rule
    family: str = UMBRELLA

    @property
    def name(self) -> str:
        """Return the guard's package name, which differs for each rule and each set of requirements."""
        rule = self.match.rule
        specs = [action.spec for action in self.actions]  # derived rules share an id
        return f"{self.family}-{digest([rule.id, rule.versions, rule.when.present, specs])}"

    def records(self, book: Knowledge) -> list[dict[str, Any]]:
        """Return the guard's repodata records: one that enforces the rule, and one for each way to avoid the rule."""

        def spell(specs: Iterable[Spec]) -> list[str]:
            return [self.spell(spec, book) for spec in specs]

        rule = self.match.rule
        depends = spell(action.spec for action in self.actions if action.required)
        constrains = spell(action.spec for action in self.actions if not action.required)
        ways_around: list[Spec] = []
        if self.match.package.conda_name:  # conda can't change a package of pip's
            python = [Spec("python", rule.when.python)] if rule.when.python else []
            depends += spell([Spec(rule.package, rule.versions), *python])
            if not (self.forced or rule.soft):
                other_pythons = [Spec("python", other) for other in complement(rule.when.python)]
                ways_around = list(filter(self._is_in_the_solve, [*escapes(self.match), *other_pythons]))
        return [
            record(self.name, KEPT, depends=depends, constrains=constrains),
            *(record(self.name, "1", number, constrains=spell([spec])) for number, spec in enumerate(ways_around)),
        ]

    def _is_in_the_solve(self, spec: Spec) -> bool:
        package = self.facts.packages.get(spec.name)
        return not package or package.ecosystem is self.match.package.ecosystem

    def spell(self, spec: Spec, book: Knowledge) -> str:
        """Return a spec as conda's repodata writes it, under the name that its package is installed by."""
        package = self.match.package if spec.name == self.match.package.name else self.facts.packages.get(spec.name)
        name = package.conda_name if package and package.conda_name else book.names.conda(spec)
        return repodata_spec(name, spec.versions, spec.build)


def record(name: str, version: str, number: int = 0, **fields: Any) -> dict[str, Any]:
    """Return a minimal repodata record. `number` is its build string, which tells the records of one version apart."""
    return {
        "name": name,
        "version": version,
        "build": str(number),
        "build_number": 0,
        "depends": [],
        "size": 0,
        **fields,
    }


def guard_records(guards: Sequence[Guard], book: Knowledge, name: str = UMBRELLA) -> list[dict[str, Any]]:
    """Return the record of the umbrella package, which depends on every guard, and then the guards' own records."""
    umbrella = record(name, "1", depends=[guard.name for guard in guards])
    return [umbrella, *(entry for guard in guards for entry in guard.records(book))]
