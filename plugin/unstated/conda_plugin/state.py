"""This module holds what one request to conda's solver starts from, and makes the plan for any solution of it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any, Callable, Mapping

from conda.core.prefix_data import PrefixData
from conda.history import History

from unstated.conda_plugin.command import Command
from unstated.conda_plugin.passes import Passes
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import facts_of
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import CONDA, Facts, Package
from unstated.planner.actions import Constrain, Install, Match, Require, Supply
from unstated.planner.effects import actions_of, requirements_of, suppliers
from unstated.planner.plan import Plan, make_plan


class RequestState:
    """A RequestState holds the installed records, the history and the specs of one request.

    Solving changes none of them.
    """

    def __init__(self, command: Command, solver: Any, options: Mapping[str, Any], plain: Callable[[], Any]) -> None:
        self.command = command
        self.book = command.book
        self.solver = solver
        self.prefix = Path(solver.prefix)
        self.book.enter(Environment.bare(self.prefix).state)
        self.installed = {record.name: record for record in PrefixData(solver.prefix).iter_records()}
        self.passes = Passes(command, solver, options, plain, self.installed)
        self.specs = self.passes.specs

    @cached_property
    def history(self) -> dict[str, Any]:
        """Return the specs that the user has asked for in earlier commands, by name."""
        return dict(History(self.prefix).get_requested_specs_map()) if self.installed else {}

    @cached_property
    def before(self) -> Facts:
        """Return the facts of the environment as it is before the command."""
        environment = Environment.at(self.prefix) if self.installed else Environment.bare(self.prefix)
        return facts_of(environment, self.book)._replace(platform=self.passes.platform, in_conda=True)

    def plan(self, records: Mapping[str, Any]) -> Plan:
        """Return the plan for an environment with these conda records, and with pip's present and coming packages."""
        from_pip = {name: package for name, package in self.before.packages.items() if package.origin != CONDA}
        asked = {spec.name for spec in self.specs} | self.history.keys()
        packages = dict(from_pip)
        for name, record in records.items():
            for key in self.book.names.keys(name):
                if key not in from_pip or record != self.installed.get(name):
                    packages[key] = Package(key, record.version, CONDA, name in asked, record.build, name)
        python = records["python"].version if "python" in records else None
        facts = self.before._replace(python=python, packages=packages)
        if self.command.pip_sections and python:
            from unstated.conda_plugin.pip_section import with_pip_sections

            facts = with_pip_sections(facts, self.command)
        return make_plan(facts, self.book)

    def actions(self, match: Match, facts: Facts) -> list[Require]:
        """Return the requirements and bounds of a matched rule that conda's solver has to keep."""
        found: list[Require] = []
        for action in requirements_of(match, facts, self.book):
            target = facts.packages.get(action.spec.name)
            if match.rule.inferred and not action.met and self._is_left_alone(action, facts):
                continue
            if match.package.origin != CONDA:  # pip brings what its packages require; conda only stays in bounds
                if target and target.origin == CONDA:
                    found.append(Constrain(match, action.spec, action.met, action.ecosystem))
            elif not target or target.origin == CONDA or (action.required and not action.met):
                found.append(action)
        if match.package.origin != CONDA and match.package.name not in self.before.packages:  # from a `pip:` section
            found += self.supplies(match, facts)
        return found

    def supplies(self, match: Match, facts: Facts) -> list[Require]:
        """Return the installs of conda packages that provide the programs and libraries that pip's packages need."""
        needs = [action.need for action in actions_of(match, facts, self.book) if isinstance(action, Supply)]
        specs = suppliers(needs, CONDA_CHANNELS, facts, self.book)
        return [Install(match, spec, facts.has(spec), CONDA_CHANNELS) for spec in specs]

    def _is_left_alone(self, action: Require, facts: Facts) -> bool:
        """Return whether the command leaves an action's package at its installed version.

        An inferred rule must not change such a package.
        """
        name = action.spec.name if action.spec.name in facts.packages else action.match.package.name
        old = self.before.packages.get(name)
        new = facts.packages.get(name)
        return old is not None and new is not None and old.version == new.version
