"""This module sorts a plan's actions into the lists that every export format draws on."""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple, Sequence

from unstated.facts.index.client import Index
from unstated.model.ecosystems import CONDA_CHANNELS, PYPI, Ecosystem
from unstated.model.specs import Spec
from unstated.model.versions import intersect
from unstated.planner.actions import InFile, Require, Supply
from unstated.planner.effects import suppliers
from unstated.planner.plan import Plan
from unstated.planner.search import Requirement
from unstated.rulebook import Rulebook


class ExportPlan(NamedTuple):
    """An export plan is a plan together with the request that it was made for.

    Its `detours` keep packages away from releases whose rules can't be kept.
    """

    plan: Plan
    book: Rulebook
    asked: Sequence[Spec]
    detours: Sequence[Spec]
    pages: Mapping[str, str]  # the vendor's page of each package that comes from one
    client: Index | None
    constraints: Sequence[Spec] = ()  # the user's own

    @property
    def find_links(self) -> list[str]:
        """Return the vendors' find-links pages that an exported file should name.

        Unlike an index, such a page serves a single package. A page is omitted if its build has no local version, since
        no pin could then select that build.
        """
        return [page for name, page in self.pages.items() if not self._is_unlabelled(name)]

    def _is_unlabelled(self, name: str) -> bool:
        """Return whether a vendor's build has no local version, so that no pin can tell it from the main index's."""
        return self.book.cuda.knows(name) and "+" not in self.plan.facts.packages[name].version

    def requirements(self, ecosystem: Ecosystem, *, with_needs: bool = False) -> list[tuple[Requirement, str]]:
        """Return one requirement for each package of an ecosystem, with the rules' reasons.

        The user's own have no reason.
        """
        packages = self.plan.facts.packages
        found = [(Requirement(spec), "") for spec in self.asked if spec.name != "python"]
        found += [(Requirement(spec, False), "") for spec in self.constraints if spec.name in packages]
        for action in self.plan.of(Require):
            is_in_force = action.spec.name in packages if action.met else not action.match.rule.soft
            if is_in_force:
                found.append((Requirement(action.spec, action.required), action.match.reason()))
        said = {(requirement.spec.name, requirement.spec.versions) for requirement, _ in found}
        for spec in self.detours:
            if spec.name in packages and (spec.name, spec.versions) not in said:
                found.append((Requirement(spec, False), "to steer clear of releases that can't work here"))
        found = [(wanted, reason) for wanted, reason in found if self._source_of(wanted.spec) is ecosystem]
        if with_needs:
            for supply in self.plan.of(Supply):
                found += [(Requirement(spec), supply.match.reason()) for spec in self.suppliers(supply, ecosystem)]
        groups: dict[str, list[tuple[Requirement, str]]] = {}
        for wanted, reason in found:
            groups.setdefault(wanted.spec.name, []).append((wanted, reason))
        return [*map(_merged, groups.values())]

    def _source_of(self, spec: Spec) -> Ecosystem:
        """Return the ecosystem that another tool must take a package from.

        Other tools can't repack a wheel, so they take it from the index.
        """
        package = self.plan.facts.packages.get(spec.name)
        if not package:
            return self.plan.facts.ecosystems[0]
        return PYPI if package.is_wheel else CONDA_CHANNELS

    def suppliers(self, action: Supply, ecosystem: Ecosystem) -> list[Spec]:
        """Return an ecosystem's packages that meet a need.

        A conda file is meant for any machine, so what this machine already has is ignored. For pip, a build's need gets
        no package, since an isolated build can't see installed wheels.
        """
        if not ecosystem.solves_needs:
            return [] if action.for_build else suppliers([action.need], ecosystem, self.plan.facts, self.book)
        return suppliers([action.need], ecosystem, self.plan.facts._replace(host_has=lambda need: False), self.book)

    def beyond_any_format(self) -> Iterator[str]:
        """Yield each thing that no exported file can do, as words that complete "It can't ...".

        These are the things that `unstated fix` does after the install, or only offers.
        """
        for action in self.plan.actions:
            if action.in_file in (InFile.NEVER, InFile.NOT_DONE):
                yield action.explain()
        for package in self.plan.facts.packages.values():
            if package.name in self.pages and self._is_unlabelled(package.name):
                variant = package.variant or package.build
                yield f"take the {variant} build of {package} from its vendor index, {self.pages[package.name]}"


def _merged(group: list[tuple[Requirement, str]]) -> tuple[Requirement, str]:
    specs = [requirement.spec for requirement, _ in group]
    versions = intersect(*dict.fromkeys(spec.versions for spec in specs))
    merged = specs[0]._replace(versions=versions, build=max(spec.build for spec in specs))
    is_required = any(requirement.required for requirement, _ in group)
    reasons = "; ".join(dict.fromkeys(reason for _, reason in group if reason))
    return Requirement(merged, is_required), " ".join(reasons.split())
