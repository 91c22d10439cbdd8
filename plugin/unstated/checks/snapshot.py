"""A snapshot is what an environment holds at one moment, and the plan that the rules make of that."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from unstated.checks.owners import Owners
from unstated.checks.sonames import with_sonames
from unstated.checks.survey import Survey
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions, facts_of
from unstated.facts.machine.installed_files import installed_distributions
from unstated.facts.machine.journal import Journal
from unstated.facts.machine.needs import Needs
from unstated.model.facts import Facts, Package
from unstated.model.scope import Scope
from unstated.planner.plan import Plan, make_plan
from unstated.rulebook import Rulebook


class Snapshot:
    """A snapshot reads each part of the environment on first use. After an install, a new one must be taken."""

    def __init__(self, environment: Environment, book: Rulebook, scope: Scope) -> None:
        self.environment = environment
        self.book = book
        self.scope = scope

    @cached_property
    def _facts_and_skipped_files(self) -> tuple[Facts, list[str]]:
        facts = facts_of(self.environment, self.book)
        if self.environment.project:
            from unstated.facts.manifests.declarations import with_requested  # slow to import

            facts = with_requested(facts, self.environment.project, self.book)
        in_scope = [package for package in facts.packages.values() if self.scope.concerns(package.name)]
        with_needs, skipped = with_sonames(in_scope, self.environment, self.book)
        packages = {**facts.packages, **{package.name: package for package in with_needs}}
        return facts._replace(packages=packages), skipped

    @property
    def facts(self) -> Facts:
        """Return the machine and the installed packages, with the missing CUDA libraries of those in scope."""
        return self._facts_and_skipped_files[0]

    @property
    def skipped_files(self) -> list[str]:
        """Return a message for each binary whose libraries could not be read."""
        return self._facts_and_skipped_files[1]

    @cached_property
    def plan(self) -> Plan:
        """Return the actions that the rules ask for, given the installed packages."""
        return make_plan(self.facts, self.book)

    @cached_property
    def journal(self) -> Journal:
        """Return the record of the steps, builds and shims that we have made in the environment."""
        return Journal(self.environment)

    @cached_property
    def needs(self) -> Needs:
        """Return the finder of programs, libraries and headers, which looks in the environment and on the host."""
        return Needs(self.environment, self.book)

    @cached_property
    def owners(self) -> Owners:
        """Return the table of which installed package owns which files."""
        owners = Owners(installed_distributions(self.environment, self.facts.packages), self.book)
        owners.distributions = self.metadata_folders
        return owners

    @cached_property
    def metadata_folders(self) -> dict[str, tuple[str, Path]]:
        """Return the version and the .dist-info or .egg-info folder of each installed Python distribution."""
        return distributions(self.environment)

    def survey(self) -> Survey:
        """Return a new reader of the installed packages' code."""
        return Survey(
            installed_distributions(self.environment, self.facts.packages), self.facts, self.book, self.environment
        )

    def has_requirements_of(self, package: Package) -> bool:
        """Return whether all the packages that the rules require for this package are installed."""
        return all(action.match.package.name != package.name for action in self.plan.unmet)
