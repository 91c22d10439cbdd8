"""Solves one request with the rules in force: solve, look for broken rules, add their guards, solve again."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping

from boltons.setutils import IndexedSet
from conda.base.constants import DepsModifier
from conda.core.prefix_data import PrefixData
from conda.history import History
from conda.models.prefix_graph import PrefixGraph
from conda.models.version import VersionOrder

from unstated.conda_plugin import pruning
from unstated.conda_plugin.command import Command
from unstated.conda_plugin.passes import NO_SOLUTION, Passes, Solution
from unstated.conda_plugin.review import review
from unstated.errors import UnstatedError
from unstated.machine.environment import Environment
from unstated.machine.installed import facts_of
from unstated.model.facts import CONDA, Facts, Package
from unstated.model.versions import from_conda
from unstated.planner.guards import Guard
from unstated.planner.plan import Demand, Match, Plan, certain_matches, conda_providers, demands_of, make_plan, needs_of


class Request:
    def __init__(self, command: Command, solver: Any, options: Mapping[str, Any], plain: Callable[[], Any]) -> None:
        self.command, self.book, self.solver, self._plain = command, command.book, solver, plain
        self.prefix = Path(solver.prefix)
        self.book.enter(Environment.bare(self.prefix).state)
        self.installed = {record.name: record for record in PrefixData(solver.prefix).iter_records()}
        self.passes = Passes(command, solver, options, plain, self.installed)
        self.specs = self.passes.specs
        self._excused: set[str] = set()  # rules that have given way

    @cached_property
    def history(self) -> dict[str, Any]:
        return dict(History(self.prefix).get_requested_specs_map()) if self.installed else {}

    @cached_property
    def before(self) -> Facts:
        environment = Environment.at(self.prefix) if self.installed else Environment.bare(self.prefix)
        return facts_of(environment, self.book)._replace(platform=self.passes.platform, in_conda=True)

    def solve(self) -> Any:
        try:
            return self._solve()
        finally:
            self.passes.index.release()  # it is large, and compiles may follow

    def _solve(self) -> Any:
        if self.solver.specs_to_remove:
            return _in_link_order(pruning.after_removal(self, {record.name: record for record in self._plain()}))
        modifier = self.passes.option("deps_modifier")
        if modifier == DepsModifier.ONLY_DEPS:  # the named packages must be seen for their rules to be
            self.passes.options["deps_modifier"], self.passes.is_ordinary = DepsModifier.NOT_SET, False
        guards = {} if modifier == DepsModifier.NO_DEPS else self._certain_guards()
        solution = self._run(guards)
        while modifier != DepsModifier.NO_DEPS and (more := self._more_guards(solution, guards)):
            guards.update(more)
            solution = self._run(guards)
        solution = self._without_needless_detours(solution, guards)
        records = pruning.without_strays(self, solution.records) if guards else solution.records
        if modifier != DepsModifier.NO_DEPS:
            review(self, self.plan(records))
        if modifier == DepsModifier.ONLY_DEPS:
            if not guards and not self.passes.listed:
                return self._plain()
            records = pruning.only_dependencies(self, records)
        self.solver.neutered_specs = solution.neutered
        return _in_link_order(records)

    def plan(self, records: Mapping[str, Any]) -> Plan:
        """For the environment with these conda packages, and with those that pip has put or will put there."""
        theirs = {name: package for name, package in self.before.packages.items() if package.origin != CONDA}
        asked = {spec.name for spec in self.specs} | self.history.keys()
        packages = dict(theirs)
        for name, record in records.items():
            for key in self.book.names.keys(name):
                if key not in theirs or record != self.installed.get(name):
                    packages[key] = Package(key, record.version, CONDA, name in asked, record.build, name)
        python = records["python"].version if "python" in records else None
        facts = self.before._replace(python=python, packages=packages)
        if self.command.pip_sections and python:
            from unstated.conda_plugin.pip_section import with_pip_sections

            facts = with_pip_sections(facts, self.command)
        return make_plan(facts, self.book)

    def demands(self, match: Match, facts: Facts) -> list[Demand]:
        """The part of a rule that is conda's to keep."""
        found = []
        for demand in demands_of(match, facts, self.book):
            target = facts.packages.get(demand.spec.name)
            if match.rule.inferred and not demand.met and self._is_left_alone(demand, facts):
                continue
            if match.package.origin != CONDA:  # pip brings what its packages require; conda only stays in bounds
                found += [demand._replace(required=False)] if target and target.origin == CONDA else []
            elif not target or target.origin == CONDA or (demand.required and not demand.met):
                found.append(demand)
        if match.package.origin != CONDA and match.package.name not in self.before.packages:  # from a `pip:` section
            specs = conda_providers(needs_of(match), facts, self.book)
            found += [Demand(match, spec, True, facts.has(spec)) for spec in specs]
        return found

    def _is_left_alone(self, demand: Demand, facts: Facts) -> bool:
        """An inferred rule moves nothing that the command would not have."""
        name = demand.spec.name if demand.spec.name in facts.packages else demand.match.package.name
        old, new = self.before.packages.get(name), facts.packages.get(name)
        return old is not None and new is not None and old.version == new.version

    def _guards(self, matches: Iterable[Match], facts: Facts) -> dict[str, Guard]:
        guards = (
            Guard(match, self.demands(match, facts), facts) for match in matches if match.rule.id not in self._excused
        )
        return {guard.name: guard for guard in guards if guard.demands}

    def _certain_guards(self) -> dict[str, Guard]:
        """These save a solve."""
        matches = [
            match
            for spec in self.specs
            if spec.name not in self.installed
            for named in [self.book.names.spec(spec.name, from_conda(str(spec.version or "")))]
            for match in certain_matches(named, CONDA, self.before, self.book)
        ]
        return self._guards(matches, self.before)

    def _more_guards(self, solution: Solution, guards: Mapping[str, Guard]) -> dict[str, Guard]:
        """If a rule is broken, guards for all that apply: the next solve could break the others."""
        plan = self.plan(solution.records)
        new = {name: guard for name, guard in self._guards(plan.matches, plan.facts).items() if name not in guards}
        return new if any(not demand.met for guard in new.values() for demand in guard.demands) else {}

    def attempt(self, guards: Iterable[Guard]) -> Solution | None:
        """A solution that keeps these rules without bending what the user asked for in earlier commands."""
        try:
            solution = self.passes.run(list(guards))
        except NO_SOLUTION:
            return None
        return None if self._bent(solution) and not self._bent(solution) <= self._bent(self.unguarded) else solution

    @cached_property
    def unguarded(self) -> Solution:
        try:
            return self.passes.run()
        except NO_SOLUTION as error:
            from unstated.conda_plugin.refusals import explain_missing_wheel

            explain_missing_wheel(self, error)
            raise

    def _bent(self, solution: Solution) -> set[str]:
        """conda itself lets go of an exact build in the history, as of a clone's."""
        named = {spec.name for spec in self.specs}
        return {
            name
            for name, spec in self.history.items()
            if name in self.installed and name not in named and not self.passes.options.get("prune")
            if name not in solution.records or (spec.strictness < 3 and not spec.match(solution.records[name]))
        }

    def _run(self, guards: dict[str, Guard]) -> Solution:
        solution = self.attempt(guards.values()) if guards else self.unguarded
        if solution:
            return solution
        unguarded = self.unguarded  # raises conda's own error, if the rules are not to blame
        yielding = [name for name, guard in guards.items() if self._may_yield(guard)]
        if yielding:  # each is kept if it can be; the others earn a warning later
            spare = {name: guards.pop(name) for name in yielding}
            solution = self._run(guards)
            for name, guard in spare.items():
                better = self.attempt([*guards.values(), guard]) if len(spare) > 1 else None
                if better:
                    solution, guards[name] = better, guard
                else:
                    self._excused.add(guard.match.rule.id)
            return solution
        from unstated.conda_plugin.refusals import explain_conflict

        raise UnstatedError(explain_conflict(self, list(guards.values()), unguarded))

    @cached_property
    def _broken_before(self) -> set[str]:
        return {demand.match.rule.id for demand in make_plan(self.before, self.book).unmet}

    def _may_yield(self, guard: Guard) -> bool:
        """A soft rule may, and so may one that was broken before, unless the command names a package of its own."""
        rule, package = guard.match
        named = {key for spec in self.specs for key in self.book.names.keys(spec.name)}
        was_broken = rule.id in self._broken_before
        return rule.soft or (was_broken and named.isdisjoint([package.name, *(d.spec.name for d in guard.demands)]))

    def _without_needless_detours(self, solution: Solution, guards: dict[str, Guard]) -> Solution:
        """A solver may dodge a rule by taking an older package, where keeping the rule would cost the user nothing."""
        for name, guard in guards.items():
            trigger = guard.match.package
            record = solution.records.get(trigger.conda_name)
            if name in solution.kept or not record or VersionOrder(record.version) >= VersionOrder(trigger.version):
                continue
            forced = {**guards, name: guard._replace(forced=True)}
            other = self.attempt(forced.values())
            bounded = {self.book.names.conda(demand.spec) for demand in guard.demands}
            named = [spec.name for spec in self.specs if spec.name in solution.records and spec.name not in bounded]
            if (
                other
                and not self._more_guards(other, forced)
                and solution.records.keys() & self.installed.keys() <= other.records.keys()
                and all(
                    VersionOrder(other.records[n].version) >= VersionOrder(solution.records[n].version) for n in named
                )
            ):
                solution, guards[name] = other, forced[name]
        return solution


def _in_link_order(records: Mapping[str, Any]) -> Any:
    return IndexedSet(PrefixGraph(records.values()).graph)  # conda 25 takes nothing else
