"""This module finds the rules that apply to a set of packages, and the actions that follow from those rules.

Most installs meet no rule, so the code for rules and actions is imported only once a rule is in play.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Collection, NamedTuple, TypeVar

from unstated.model.facts import Facts, Package
from unstated.model.specs import Spec
from unstated.model.versions import NOTHING, complement, contains, newest_in, within

if TYPE_CHECKING:
    from unstated.model.rules import Rule
    from unstated.planner.actions import Action, Build, Match, Require
    from unstated.planner.knowledge import Knowledge

Kind = TypeVar("Kind", bound="Action")


class Plan(NamedTuple):
    """A plan holds the rules that apply to some facts, and the actions that the rules call for."""

    facts: Facts
    matches: list[Match]
    actions: list[Action]

    def of(self, kind: type[Kind]) -> list[Kind]:
        """Return the actions of one kind."""
        return [action for action in self.actions if isinstance(action, kind)]

    def has(self, *kinds: type[Action]) -> bool:
        """Return whether the plan has an action of any of these kinds."""
        return any(isinstance(action, kinds) for action in self.actions)

    @property
    def requirements(self) -> list[Require]:
        """Return the packages and the bounds that the rules ask for, met or not."""
        if not self.actions:
            return []
        from unstated.planner.actions import Require

        return self.of(Require)

    @property
    def unmet(self) -> list[Require]:
        """Return the requirements that the packages do not meet, less those of `soft` rules."""
        return [action for action in self.requirements if not action.met and not action.match.rule.soft]

    @property
    def given_up(self) -> list[Require]:
        """Return the requirements of soft rules that the packages do not meet."""
        return [action for action in self.requirements if not action.met and action.match.rule.soft]

    @property
    def source_builds(self) -> list[Build]:
        """Return the build actions of the packages that come as source."""
        from unstated.planner.actions import Build

        return [action for action in self.of(Build) if action.is_from_source]

    def beyond_any_file(self) -> list[Action]:
        """Return the actions that we carry out, and that no requirements, lock or project file can express."""
        from unstated.planner.actions import InFile

        return [action for action in self.actions if action.in_file is InFile.NEVER]


def make_plan(facts: Facts, book: Knowledge) -> Plan:
    """Return the plan for an environment that holds, or would hold, the packages in `facts`."""
    matches = [match for package in facts.packages.values() for match in matches_for(package, facts, book)]
    if not matches and not any(map(book.coverers, facts.packages)):
        return Plan(facts, [], [])
    from unstated.planner.effects import actions_of, restores

    actions = [action for match in matches for action in actions_of(match, facts, book)]
    return Plan(facts, matches, [*actions, *restores(matches, facts, book)])


def matches_for(package: Package, facts: Facts, book: Knowledge) -> list[Match]:
    """Return the written and the derived rules that apply to one package."""
    rules = [rule for rule in book.rules_for(package.name) if _applies(rule, package, facts)]
    if package.sonames or book.cuda.mentions(package.name):
        from unstated.planner.cuda.derived import derived_rules

        rules += [rule for rule in derived_rules(package, facts, book) if not book.is_skipped(rule)]
    if not rules:
        return []
    from unstated.planner.actions import Match

    return [Match(rule, package) for rule in rules]


def _applies(rule: Rule, package: Package, facts: Facts) -> bool:
    """Return whether a package's version and the facts meet all of a rule's conditions."""
    when = rule.when
    return (
        contains(rule.versions, package.version)
        and (not when.origin or package.origin in when.origin)
        and (not when.platform or any(map(facts.on, when.platform)))
        and (not when.python or (facts.python is not None and contains(when.python, facts.python)))
        and when.in_conda in (None, facts.in_conda)
        and when.requested in (None, package.requested)
        and all(map(facts.has, when.present))
        and not any(map(facts.has, when.absent))
        and all(map(facts.host_has, when.host))
        and (when.gpu is None or when.gpu == bool(facts.gpu()))
    )


def has_work(plan: Plan, changed: Collection[str], book: Knowledge) -> bool:
    """Return, by a quick test, whether the executor may have work after `changed` are installed or removed."""
    lacks_libraries = any(package.sonames for package in plan.facts.packages.values())
    if lacks_libraries or not plan.actions:
        return lacks_libraries
    from unstated.planner.effects import is_due

    return any(is_due(action, changed, plan.facts, book) for action in plan.actions)


def has_steps(package: Package, book: Knowledge) -> bool:
    """Return whether a rule gives the package a step to run.

    The rules of such a package may stop an install, since the step would fail without them.
    """
    return any(rule.steps and contains(rule.versions, package.version) for rule in book.rules_for(package.name))


def certain_matches(spec: Spec, like: Package, facts: Facts, book: Knowledge) -> list[Match]:
    """Return the rules that are sure to apply to a requested package, whichever releases the resolver chooses."""
    version = newest_in(spec.versions)
    if version is None:
        return []
    package = like._replace(version=version, requested=True)
    return [
        match
        for match in matches_for(package, facts, book)
        if within(spec.versions, match.rule.versions) and stands_alone(match.rule)
    ]


def stands_alone(rule: Rule) -> bool:
    """Return whether it depends only on the rule's own package, and on no other package, that the rule applies."""
    return not (rule.when.present or rule.when.absent or rule.derived)


def escapes(match: Match) -> list[Spec]:
    """Return alternative bounds on packages. Meeting any one of the bounds makes the matched rule no longer apply."""
    rule = match.rule
    conditions = [Spec(rule.package, rule.versions, match.package.conda_name), *rule.when.present]
    return [spec._replace(versions=other) for spec in conditions for other in complement(spec.versions) or [NOTHING]]
