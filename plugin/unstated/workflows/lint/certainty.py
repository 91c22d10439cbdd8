"""This module weighs a fault that was read in the resolved packages: a sure failure is an error, the rest are notes."""

from __future__ import annotations

from typing import Iterable

from unstated.checks.in_use.start import Start
from unstated.checks.judge import OWNED_TWICE, REMOVED_STDLIB, UNDECLARED, UNINSTALLED
from unstated.checks.modules import Module
from unstated.checks.survey import Survey
from unstated.model.facts import Package
from unstated.model.findings import NOTE, WARNING, Finding, Severity
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes.mends import topic_of
from unstated.workflows.lint.installs.solution import Solution
from unstated.workflows.lint.project.project_code import code_beside
from unstated.workflows.lint.roots import is_frozen, may_get_any_module, may_get_more


def severity_of(finding: Finding, context: LintContext) -> Severity:
    """Return the severity of a checker's finding, given what the file leaves open."""
    solution = context.solution
    assert solution
    if finding.code == OWNED_TWICE:
        return WARNING if _are_both_asked_for(finding, solution) else NOTE
    is_in_doubt = (
        not finding.sure
        or _was_read_in_part(finding, context)
        or may_be_supplied(finding, context)
        or _is_a_leftover(finding, solution, context)
        or _is_of_a_side_command(finding, context)
        or _rests_on_a_guessed_python(finding, context)
        or _may_be_another_release(finding, solution, context)
    )
    return NOTE if is_in_doubt else finding.severity


def may_be_supplied(finding: Finding, context: LintContext) -> bool:
    """Return whether a missing module may come from something that was not read, or that users install by hand."""
    row = context.book.modules.row(finding.module)
    if finding.code == REMOVED_STDLIB:
        return bool(row and row.package) and may_get_more(context)
    if finding.code not in (UNDECLARED, UNINSTALLED):
        return False
    if not row:
        return may_get_more(context) or may_get_any_module(context)
    return may_get_more(context) or row.by_hand


def _was_read_in_part(finding: Finding, context: LintContext) -> bool:
    """Return whether a file of either package could not be fetched. That file might have supplied what is missing."""
    unread = context.fetcher.unread if context.fetcher else {}
    return finding.package.name in unread or topic_of(finding) in unread


def _is_a_leftover(finding: Finding, solution: Solution, context: LintContext) -> bool:
    """Return whether a fault is reached only from packages that a frozen list has kept for no evident use.

    Such a package has no console script, and the project's code never uses it.
    """
    survey = context.survey
    code = code_beside(context) if is_frozen(solution) and finding.reached_from else None
    if not code or not survey:
        return False
    used = {demand.top for demand in code.demands}
    roots = [survey.owners.by_name[key] for key in finding.reached_from if key in survey.owners.by_name]
    return not any(used.intersection(root.top_level_modules) or survey.owners.scripts(root.package) for root in roots)


def _is_of_a_side_command(finding: Finding, context: LintContext) -> bool:
    """Return whether only a library's console script runs into a fault, and importing the library does not."""
    survey = context.survey
    if not survey or finding.entry or not finding.reached_from:
        return False
    for key in finding.reached_from:
        package = survey.owners.packages.get(key)
        scripts = filter(None, map(survey.modules.find, survey.owners.scripts(package))) if package else ()
        if not package or not _runs_into(finding, scripts, package, survey):
            return False
        if _runs_into(finding, survey.entries(package), package, survey):
            return False
        if not Start(survey, [key]).has_only_side_commands(package):
            return False
    return True


def _runs_into(finding: Finding, modules: Iterable[Module], package: Package, survey: Survey) -> bool:
    return any(each.key == finding.key for module in modules for each in survey.of_module(module, package))


def _are_both_asked_for(finding: Finding, solution: Solution) -> bool:
    """Return whether the user has chosen both packages that ship one module, and they are not both conda's."""
    pins = [solution.pins[key] for key in finding.reached_from if key in solution.pins]
    are_named = all(key in solution.lines for key in finding.reached_from) and not is_frozen(solution)
    return are_named and not all(pin.package.conda_name for pin in pins)


def _rests_on_a_guessed_python(finding: Finding, context: LintContext) -> bool:
    """Return whether a fault shows only on some Pythons, and the project has not said that it runs on this one."""
    is_seeded_elsewhere = finding.code == UNDECLARED and topic_of(finding) in context.book.assumptions.with_python
    return (finding.code == REMOVED_STDLIB or is_seeded_elsewhere) and not context.is_python_named


def _may_be_another_release(finding: Finding, solution: Solution, context: LintContext) -> bool:
    """Return whether a real install may take another release of a package that has a part in a fault."""
    keys = [key for key in (finding.package.name, topic_of(finding)) if key in solution.pins]
    if solution.stand_ins.intersection(keys):
        return True
    is_open = any(not context.asked(key).startswith("==") for key in keys)
    return is_open and context.container.has_python_packages
