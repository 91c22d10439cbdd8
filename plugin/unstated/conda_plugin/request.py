"""Solves one request with the rules in force: solve, look for broken rules, add their guards, solve again."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Callable, Iterable, Mapping

from boltons.setutils import IndexedSet
from conda.base.constants import DepsModifier
from conda.models.prefix_graph import PrefixGraph
from conda.models.version import VersionOrder

from unstated.base.console import stop_if_warned
from unstated.base.errors import UnstatedError
from unstated.conda_plugin import pruning
from unstated.conda_plugin.passes import NO_SOLUTION, Solution
from unstated.conda_plugin.refusals import explain_conflict, explain_missing_wheel, pins_of
from unstated.conda_plugin.state import RequestState
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import Facts, Package
from unstated.model.versions import from_conda
from unstated.planner import wording
from unstated.planner.actions import Match
from unstated.planner.guards import Guard
from unstated.planner.plan import Plan, certain_matches, has_steps, make_plan


class Request:
    """`plain` is the solve as conda would do it."""

    def __init__(self, state: RequestState, plain: Callable[[], Any]) -> None:
        self._state, self._passes, self._plain = state, state.passes, plain
        self._excused: set[str] = set()  # rules that have given way
        self._overruled: set[tuple[str, str]] = set()  # the keys of single actions that have, to a pin

    def solve(self) -> Any:
        try:
            return self._solve()
        finally:
            self._passes.index.release()  # it is large, and compiles may follow

    def _solve(self) -> Any:
        if self._state.solver.specs_to_remove:
            return _in_link_order(pruning.after_removal(self._state, {record.name: record for record in self._plain()}))
        modifier = self._passes.option("deps_modifier")
        if modifier == DepsModifier.ONLY_DEPS:  # the named packages must be seen for their rules to be
            self._passes.options["deps_modifier"], self._passes.is_ordinary = DepsModifier.NOT_SET, False
        guards = {} if modifier == DepsModifier.NO_DEPS else self._certain_guards()
        solution = self._run(guards)
        while modifier != DepsModifier.NO_DEPS and (more := self._more_guards(solution, guards)):
            guards.update(more)
            solution = self._run(guards)
        solution = self._without_needless_detours(solution, guards)
        records = pruning.without_strays(self._state, solution.records) if guards else solution.records
        if modifier != DepsModifier.NO_DEPS:
            self._review(self._state.plan(records))
        if modifier == DepsModifier.ONLY_DEPS:
            if not guards and not self._passes.listed:
                return self._plain()
            records = pruning.only_dependencies(self._state, records)
        self._state.solver.neutered_specs = solution.neutered
        return _in_link_order(records)

    def _review(self, plan: Plan) -> None:
        """Says what the rules have changed, and refuses a solution whose packages would overwrite each other."""
        state, packages = self._state, plan.facts.packages
        before = {(old.name, old.version, old.build) for old in state.before.packages.values()}
        new = {name for name, package in packages.items() if (name, package.version, package.build) not in before}
        kept = [action for match in plan.matches for action in state.actions(match, plan.facts)]
        account = list(wording.announce(plan, kept, new, state.book, CONDA_CHANNELS))
        for package in (packages[name] for name in sorted(self._passes.listed & new) if packages[name].is_wheel):
            state.command.console.say(f"takes {package} from the Python package index: no channel has it")
        dropped = [
            wording.dropped_rule_warning(action, state.book)
            for action in plan.given_up
            if action.match.package.name in new
        ]
        unmet = [each for each in plan.unmet if each.key in self._overruled or each.match.rule.id in self._excused]
        named = {key for spec in state.specs for key in state.book.names.keys(spec.name)}
        overruled = [each for each in unmet if {each.match.package.name, each.spec.name} & (new | named)]
        state.command.excused.update(each.match.rule.id for each in overruled)
        dropped += wording.overruled(overruled, pins_of(state), state.book, CONDA_CHANNELS) if overruled else []
        state.command.console.tell([*account, *dropped])
        stop_if_warned(state.book.settings.strict, "nothing was changed")

    def _guards(self, matches: Iterable[Match], facts: Facts) -> dict[str, Guard]:
        guards = (
            Guard(match, [each for each in self._state.actions(match, facts) if each.key not in self._overruled], facts)
            for match in matches
            if match.rule.id not in self._excused
        )
        return {guard.name: guard for guard in guards if guard.actions}

    def _certain_guards(self) -> dict[str, Guard]:
        """These save a solve."""
        matches = [
            match
            for spec in self._state.specs
            if spec.name not in self._state.installed
            for named in [self._state.book.names.spec(spec.name, from_conda(str(spec.version or "")))]
            for match in certain_matches(
                named, Package(named.name, "").as_conda(spec.name), self._state.before, self._state.book
            )
        ]
        return self._guards(matches, self._state.before)

    def _more_guards(self, solution: Solution, guards: Mapping[str, Guard]) -> dict[str, Guard]:
        """If a rule is broken, guards for all that apply: the next solve could break the others."""
        plan = self._state.plan(solution.records)
        new = {name: guard for name, guard in self._guards(plan.matches, plan.facts).items() if name not in guards}
        return new if any(not action.met for guard in new.values() for action in guard.actions) else {}

    def attempt(self, guards: Iterable[Guard]) -> Solution | None:
        """A solution that keeps these rules without bending what the user asked for in earlier commands."""
        try:
            solution = self._passes.run(list(guards))
        except NO_SOLUTION:
            return None
        return None if self._bent(solution) and not self._bent(solution) <= self._bent(self.unguarded) else solution

    @cached_property
    def unguarded(self) -> Solution:
        try:
            return self._passes.run()
        except NO_SOLUTION as error:
            explain_missing_wheel(self._state, error)
            raise

    def _bent(self, solution: Solution) -> set[str]:
        """conda itself lets go of an exact build in the history, as of a clone's."""
        named = {spec.name for spec in self._state.specs}
        return {
            name
            for name, spec in self._state.history.items()
            if name in self._state.installed and name not in named and not self._passes.options.get("prune")
            if name not in solution.records or (spec.strictness < 3 and not spec.match(solution.records[name]))
        }

    def _run(self, guards: dict[str, Guard]) -> Solution:
        solution = self.attempt(guards.values()) if guards else self.unguarded
        if solution:
            return solution
        unguarded = self.unguarded  # raises conda's own error, if the rules are not to blame
        pins = pins_of(self._state)
        colliding = {
            a.key for g in guards.values() if self._may_yield(g) for a in g.actions if wording.colliding(a, pins)
        }
        if colliding:  # the rest of each rule is still kept
            self._overruled |= colliding
            trimmed = [self._guards([guard.match], guard.facts) for guard in guards.values()]
            guards.clear()
            guards.update(entry for each in trimmed for entry in each.items())
            return self._run(guards)
        yielding = [name for name, guard in guards.items() if self._may_yield(guard)]
        yielding.sort(key=lambda name: guards[name].match.rule.soft)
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
        raise UnstatedError(explain_conflict(self._state, list(guards.values()), unguarded, self.attempt))

    @cached_property
    def _broken_before(self) -> set[str]:
        return {action.match.rule.id for action in make_plan(self._state.before, self._state.book).unmet}

    def _may_yield(self, guard: Guard) -> bool:
        """Any may but a vital one. That may if it was broken before, and the command names no package of its own."""
        rule, package = guard.match
        named = {key for spec in self._state.specs for key in self._state.book.names.keys(spec.name)}
        was_broken = rule.id in self._broken_before
        return (
            rule.soft
            or not has_steps(package, self._state.book)
            or (was_broken and named.isdisjoint([package.name, *(each.spec.name for each in guard.actions)]))
        )

    def _without_needless_detours(self, solution: Solution, guards: dict[str, Guard]) -> Solution:
        """A solver may dodge a rule by taking an older package, where keeping the rule would cost the user nothing."""
        for name, guard in guards.items():
            trigger = guard.match.package
            record = solution.records.get(trigger.conda_name)
            if name in solution.kept or not record or VersionOrder(record.version) >= VersionOrder(trigger.version):
                continue
            forced = {**guards, name: guard._replace(forced=True)}
            other = self.attempt(forced.values())
            bounded = {self._state.book.names.conda(action.spec) for action in guard.actions}
            named = [
                spec.name for spec in self._state.specs if spec.name in solution.records and spec.name not in bounded
            ]
            if (
                other
                and not self._more_guards(other, forced)
                and solution.records.keys() & self._state.installed.keys() <= other.records.keys()
                and all(
                    VersionOrder(other.records[n].version) >= VersionOrder(solution.records[n].version) for n in named
                )
            ):
                solution, guards[name] = other, forced[name]
        return solution


def _in_link_order(records: Mapping[str, Any]) -> Any:
    return IndexedSet(PrefixGraph(records.values()).graph)  # conda 25 takes nothing else
