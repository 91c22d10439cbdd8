"""A plan's actions, sorted into what any format may have to say."""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple, Sequence

from unstated.facts.index.client import Index
from unstated.model.ecosystems import CONDA_CHANNELS, PYPI, Ecosystem
from unstated.model.specs import Spec
from unstated.model.versions import intersect
from unstated.planner.actions import InFile, Require, Supply
from unstated.planner.plan import Plan, suppliers
from unstated.planner.search import Requirement
from unstated.rulebook import Rulebook


class ExportPlan(NamedTuple):
    """`detours` keep packages away from releases whose rules can't be kept."""

    plan: Plan
    book: Rulebook
    asked: Sequence[Spec]
    detours: Sequence[Spec]
    pages: Mapping[str, str]  # the vendor's page of each package that comes from one
    client: Index | None
    constraints: Sequence[Spec] = ()  # the user's own

    @property
    def find_links(self) -> list[str]:
        """A page serves one package, unlike an index. It helps only where a pin can name the build."""
        return [page for name, page in self.pages.items() if not self._has_twin(name)]

    def _has_twin(self, name: str) -> bool:
        return self.book.cuda.knows(name) and "+" not in self.plan.facts.packages[name].version

    def requirements(self, ecosystem: Ecosystem, *, with_needs: bool = False) -> list[tuple[Requirement, str]]:
        """One for each package of that installer's, with its reasons. The user's own have none."""
        packages = self.plan.facts.packages
        found = [(Requirement(spec), "") for spec in self.asked if spec.name != "python"]
        found += [(Requirement(spec, False), "") for spec in self.constraints if spec.name in packages]
        for action in self.plan.of(Require):
            if (action.spec.name in packages) if action.met else not action.match.rule.soft:
                found.append((Requirement(action.spec, action.required), action.match.reason()))
        said = {requirement.spec[:2] for requirement, _ in found}
        for spec in (spec for spec in self.detours if spec.name in packages and spec[:2] not in said):
            found.append((Requirement(spec, False), "to steer clear of releases that can't work here"))
        found = [pair for pair in found if self._source_of(pair[0].spec) is ecosystem]
        for supply in self.plan.of(Supply) if with_needs else ():
            found += [(Requirement(spec), supply.match.reason()) for spec in self.suppliers(supply, ecosystem)]
        groups: dict[str, list[tuple[Requirement, str]]] = {}
        for pair in found:
            groups.setdefault(pair[0].spec.name, []).append(pair)
        return [*map(_merged, groups.values())]

    def _source_of(self, spec: Spec) -> Ecosystem:
        """Other tools can't repack a wheel, so they must take it from the index."""
        package = self.plan.facts.packages.get(spec.name)
        return self.plan.facts.ecosystems[0] if not package else PYPI if package.is_wheel else CONDA_CHANNELS

    def suppliers(self, action: Supply, ecosystem: Ecosystem) -> list[Spec]:
        """A conda file is for any machine, so what this one has does not count. An isolated build sees no wheel."""
        if not ecosystem.solves_needs:
            return [] if action.for_build else suppliers([action.need], ecosystem, self.plan.facts, self.book)
        return suppliers([action.need], ecosystem, self.plan.facts._replace(host_has=lambda need: False), self.book)

    def beyond_any_format(self) -> Iterator[str]:
        """What `unstated fix` does after the install, and what it only offers."""
        for action in self.plan.actions:
            if action.in_file in (InFile.NEVER, InFile.NOT_DONE):
                yield action.explain()
        for package in self.plan.facts.packages.values():
            if package.name in self.pages and self._has_twin(package.name):
                variant = package.variant or package.build
                yield f"take the {variant} build of {package} from its vendor index, {self.pages[package.name]}"


def _merged(group: list[tuple[Requirement, str]]) -> tuple[Requirement, str]:
    specs = [requirement.spec for requirement, _ in group]
    versions, build = intersect(*dict.fromkeys(spec.versions for spec in specs)), max(spec.build for spec in specs)
    required, reasons = any(each.required for each, _ in group), dict.fromkeys(reason for _, reason in group if reason)
    return Requirement(specs[0]._replace(versions=versions, build=build), required), " ".join(
        "; ".join(reasons).split()
    )
