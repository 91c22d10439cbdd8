"""This module solves one conda request with the rules in force.

It solves, looks for broken rules, adds a guard for each, and solves again.
"""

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
from unstated.conda_plugin.refusals import explain_conflict, explain_missing_wheel, explain_obstacles, pins_of
from unstated.conda_plugin.state import RequestState
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import Facts, Package
from unstated.model.versions import from_conda
from unstated.planner import wording
from unstated.planner.actions import Match
from unstated.planner.guards import Guard
from unstated.planner.plan import Plan, certain_matches, has_steps, make_plan


class Request:
    """A Request is one call of conda's solver, under the rules. `plain` does the solve as conda would without us."""

    def __init__(self, state: RequestState, plain: Callable[[], Any]) -> None:
        self._state = state
        self._passes = state.passes
        self._plain = plain
        self._excused: set[str] = set()  # the ids of the rules that have given way as a whole
        self._overruled: set[tuple[str, str]] = set()  # the keys of single actions that have given way to a pin

    def solve(self) -> Any:
        """Return the records of the final environment, in link order.

        Raise UnstatedError if a rule that must hold can't.
        """
        try:
            return self._solve()
        finally:
            self._passes.index.release()  # the index is large, and source builds may follow

    def _solve(self) -> Any:
        """Solve until no rule is broken, heeding --only-deps and --no-deps. A removal needs no guards."""
        if self._state.solver.specs_to_remove:
            return _in_link_order(pruning.after_removal(self._state, {record.name: record for record in self._plain()}))
        modifier = self._passes.option("deps_modifier")
        if modifier == DepsModifier.ONLY_DEPS:  # a package's rules apply only if the package is in the solution
            self._passes.options["deps_modifier"] = DepsModifier.NOT_SET
            self._passes.is_ordinary = False
        guards = {} if modifier == DepsModifier.NO_DEPS else self._certain_guards()
        solution = self._run(guards)
        while modifier != DepsModifier.NO_DEPS and (more := self._more_guards(solution, guards)):
            guards.update(more)
            solution = self._run(guards)
        solution = self._without_needless_detours(solution, guards)
        records = pruning.without_orphans(self._state, solution.records) if guards else solution.records
        if modifier != DepsModifier.NO_DEPS:
            self._review(self._state.plan(records))
        if modifier == DepsModifier.ONLY_DEPS:
            if not guards and not self._passes.listed:
                return self._plain()
            records = pruning.only_dependencies(self._state, records)
        self._state.solver.neutered_specs = solution.neutered
        return _in_link_order(records)

    def _review(self, plan: Plan) -> None:
        """Tell the user what the rules have changed, and warn of each rule that has given way.

        Under UNSTATED_STRICT, such a warning fails the command.
        """
        state = self._state
        packages = plan.facts.packages
        before = {(old.name, old.version, old.build) for old in state.before.packages.values()}
        new = {name for name, package in packages.items() if (name, package.version, package.build) not in before}
        kept = [action for match in plan.matches for action in state.actions(match, plan.facts)]
        account = list(wording.announce(plan, kept, new, state.book, CONDA_CHANNELS))
        for name in sorted(self._passes.listed & new):
            if packages[name].is_wheel:
                state.command.console.say(f"takes {packages[name]} from the Python package index: no channel has it")
        dropped = [
            wording.dropped_rule_warning(action, state.book)
            for action in plan.given_up
            if action.match.package.name in new
        ]
        unmet = [each for each in plan.unmet if each.key in self._overruled or each.match.rule.id in self._excused]
        overruled = [each for each in unmet if {each.match.package.name, each.spec.name} & (new | self._named)]
        state.command.excused.update(each.match.rule.id for each in overruled)
        if overruled:
            dropped += wording.overruled(overruled, pins_of(state), state.book, CONDA_CHANNELS)
        state.command.console.tell([*account, *dropped])
        stop_if_warned(state.book.settings.strict, "nothing was changed")

    def _guards(self, matches: Iterable[Match], facts: Facts) -> dict[str, Guard]:
        """Return, by name, a guard for each match that has requirements or bounds for conda's solver to enforce."""
        guards = (
            Guard(match, [each for each in self._state.actions(match, facts) if each.key not in self._overruled], facts)
            for match in matches
            if match.rule.id not in self._excused
        )
        return {guard.name: guard for guard in guards if guard.actions}

    def _certain_guards(self) -> dict[str, Guard]:
        """Return the guards of the rules that are sure to apply to the named packages.

        Starting with them saves a pass.
        """
        state = self._state
        matches: list[Match] = []
        for spec in state.specs:
            if spec.name not in state.installed:
                named = state.book.names.spec(spec.name, from_conda(str(spec.version or "")))
                matches += certain_matches(named, Package(named.name, "").as_conda(spec.name), state.before, state.book)
        return self._guards(matches, self._state.before)

    def _more_guards(self, solution: Solution, guards: Mapping[str, Guard]) -> dict[str, Guard]:
        """Return the guards to add if a solution breaks a rule, and otherwise none.

        They cover every rule that applies, since the next pass could break a rule that holds now.
        """
        plan = self._state.plan(solution.records)
        new = {name: guard for name, guard in self._guards(plan.matches, plan.facts).items() if name not in guards}
        return new if any(not action.met for guard in new.values() for action in guard.actions) else {}

    def attempt(self, guards: Iterable[Guard]) -> Solution | None:
        """Return a solution that keeps these guards, or None if there is none.

        A solution does not count if the guards make it break what the user has asked for in earlier commands.
        """
        try:
            solution = self._passes.run(list(guards))
        except NO_SOLUTION:
            return None
        broken = self._broken_history(solution)
        if broken and not broken <= self._broken_history(self.unguarded):
            return None
        return solution

    @cached_property
    def unguarded(self) -> Solution:
        """Return the solution with no rule in force. Raise conda's own error if there is none."""
        try:
            return self._passes.run()
        except NO_SOLUTION as error:
            explain_obstacles(self._state, error)
            explain_missing_wheel(self._state, error)
            raise

    def _broken_history(self, solution: Solution) -> set[str]:
        """Return the packages in conda's history that a solution removes, or takes out of the requested range.

        A package whose spec names an exact build, as in a cloned environment's history, may change version, since conda
        itself relaxes such specs.
        """
        if self._passes.options.get("prune"):
            return set()
        named = {spec.name for spec in self._state.specs}
        broken = set()
        for name, spec in self._state.history.items():
            if name in self._state.installed and name not in named:
                names_a_build = spec.strictness >= 3
                if name not in solution.records or not (names_a_build or spec.match(solution.records[name])):
                    broken.add(name)
        return broken

    def _run(self, guards: dict[str, Guard]) -> Solution:
        """Return a solution that keeps as many of the guards as possible, and take the others out of `guards`.

        Raise UnstatedError if a guard that may not be dropped can't be kept.
        """
        solution = self.attempt(guards.values()) if guards else self.unguarded
        if solution:
            return solution
        unguarded = self.unguarded  # raises conda's own error, if the rules are not to blame
        pins = pins_of(self._state)
        yielding = [name for name, guard in guards.items() if self._may_yield(guard)]
        colliding = {each.key for name in yielding for each in guards[name].actions if wording.colliding(each, pins)}
        if colliding:  # the rest of each rule is still kept
            self._overruled |= colliding
            trimmed = [self._guards([guard.match], guard.facts) for guard in guards.values()]
            guards.clear()
            guards.update(entry for each in trimmed for entry in each.items())
            return self._run(guards)
        yielding.sort(key=lambda name: guards[name].match.rule.soft)
        if yielding:  # each of these guards is kept if it can be; the others get a warning later
            spare = {name: guards.pop(name) for name in yielding}
            solution = self._run(guards)
            for name, guard in spare.items():
                better = self.attempt([*guards.values(), guard]) if len(spare) > 1 else None
                if better:
                    solution = better
                    guards[name] = guard
                else:
                    self._excused.add(guard.match.rule.id)
            return solution
        raise UnstatedError(explain_conflict(self._state, list(guards.values()), unguarded, self.attempt))

    @cached_property
    def _named(self) -> set[str]:
        """Return the packages that the command names, under each name by which the rules know them."""
        return {key for spec in self._state.specs for key in self._state.book.names.keys(spec.name)}

    @cached_property
    def _broken_before(self) -> set[str]:
        """Return the ids of the rules that the environment broke before this command."""
        return {action.match.rule.id for action in make_plan(self._state.before, self._state.book).unmet}

    def _may_yield(self, guard: Guard) -> bool:
        """Return whether a guard's rule may be left unmet.

        It may if the rule is soft, or if its package has no steps. Any other rule may be left unmet only if it was
        unmet before this command, and the command names neither its package nor a package that it requires or bounds.
        """
        rule, package = guard.match
        was_broken = rule.id in self._broken_before
        return (
            rule.soft
            or not has_steps(package, self._state.book)
            or (was_broken and self._named.isdisjoint([package.name, *(each.spec.name for each in guard.actions)]))
        )

    def _without_needless_detours(self, solution: Solution, guards: dict[str, Guard]) -> Solution:
        """Return a better solution if the solver has avoided a rule by taking an older release of the rule's package.

        The newer release is forced only if the result breaks no other rule and passes `_is_as_good`. Otherwise the
        solution is returned unchanged.
        """
        for name, guard in guards.items():
            trigger = guard.match.package
            record = solution.records.get(trigger.conda_name)
            if name in solution.kept or not record or VersionOrder(record.version) >= VersionOrder(trigger.version):
                continue
            forced = {**guards, name: guard._replace(forced=True)}
            other = self.attempt(forced.values())
            if other and not self._more_guards(other, forced) and self._is_as_good(other, solution, guard):
                solution = other
                guards[name] = forced[name]
        return solution

    def _is_as_good(self, other: Solution, solution: Solution, guard: Guard) -> bool:
        """Return whether `other` is no worse for the user than `solution`.

        It must keep each installed package that `solution` keeps. It must not have an older version of a package that
        the command names, unless the guard requires or bounds that package.
        """
        if not solution.records.keys() & self._state.installed.keys() <= other.records.keys():
            return False
        bounded = {self._state.book.names.conda(action.spec) for action in guard.actions}
        named = {spec.name for spec in self._state.specs}.intersection(solution.records) - bounded
        return all(
            VersionOrder(other.records[name].version) >= VersionOrder(solution.records[name].version) for name in named
        )


def _in_link_order(records: Mapping[str, Any]) -> Any:
    """Return the records with each one after its dependencies, as conda expects of a solver."""
    return IndexedSet(PrefixGraph(records.values()).graph)  # conda 25 takes no other type
