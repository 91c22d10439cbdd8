"""This module turns what a failed command has lacked into findings, whose rules name the packages to add."""

from __future__ import annotations

from typing import Collection, Iterator, Sequence

from unstated.checks.judge import UNDECLARED
from unstated.checks.project.suite_output import SuiteOutput
from unstated.checks.project.uses import PROJECT, rule_that_supplies
from unstated.facts.manifests.suites import table
from unstated.model.findings import Finding
from unstated.model.module_table import ModuleTable
from unstated.model.rules import Rule
from unstated.model.specs import Spec, canonical
from unstated.rulebook.learned import inferred_rule
from unstated.workflows.setup.requirements import is_pin
from unstated.workflows.setup.suite import Suite, described

_NEEDED = "the command needs it"


def command_findings(
    output: SuiteOutput, suite: Suite, modules: ModuleTable, installed: Collection[str]
) -> list[Finding]:
    """Return a finding for each module, tool and plugin that a command has lacked and that a table or a list knows."""
    found = []
    for name, rule in _rules(output, suite, modules, installed):
        if rule and not suite.is_itself(rule.requires[0].name):
            found.append(Finding(UNDECLARED, rule.why, package=PROJECT, rule=rule, module=name))
    return found


def rule_for_listed(module: str, why: str, suite: Suite) -> Rule | None:
    """Return a rule that adds the package which one of the project's other lists has for a module, if any has."""
    package = suite.package_for(module)
    return _adding([package], why, suite) if package else None


def _rules(
    output: SuiteOutput, suite: Suite, modules: ModuleTable, installed: Collection[str]
) -> Iterator[tuple[str, Rule | None]]:
    for module in output.modules:
        tool = table.tool_named(module)
        plugins = [tool.package] if tool and tool.package else table.plugins_with("names", module)
        if module.partition(".")[0] not in suite.code.defined:
            rule = rule_that_supplies(module, _NEEDED, modules) or rule_for_listed(module, _NEEDED, suite)
            yield module, rule or _adding(plugins, _NEEDED, suite)
    for program in output.programs:
        tool = table.tool_named(program)
        of_table = _adding([tool.package], _NEEDED, suite) if tool and tool.package else None
        yield (
            program,
            of_table or rule_that_supplies(program, _NEEDED, modules) or rule_for_listed(program, _NEEDED, suite),
        )
    for plugin in output.plugins:
        yield plugin, _adding([plugin], _NEEDED, suite)
    for feature, name in output.features:
        why = f"its tests use {described(feature, name)}"
        plugins = [
            each for runner in table.runners_with_plugins() for each in table.plugins_with(feature, name, runner)
        ]
        if feature == "fixtures":
            plugins += table.plugins_with("common", name)
        if plugins:
            yield name, _adding([each for each in plugins if canonical(each) not in installed], why, suite)
        else:  # a plugin that the table lacks may be in another of the project's lists
            listed = (each for each in suite.reserve if table.is_a_plugin(each) and not table.is_not_for_tests(each))
            yield from ((name, _adding([each], f"{why}, which it may give", suite)) for each in listed)


def _adding(packages: Sequence[str], why: str, suite: Suite) -> Rule | None:
    """Return a rule that adds one of some alternative packages, within the range that the project gives it.

    A pin is left to the date, since it may be at odds with the lists that are installed.
    """
    if not packages:
        return None
    entry = suite.entry_for(packages)
    spec = Spec(canonical(entry.name), "" if is_pin(entry.versions) or entry.marker else entry.versions, entry.name)
    return inferred_rule(PROJECT, spec.name, why, requires=(spec,))
