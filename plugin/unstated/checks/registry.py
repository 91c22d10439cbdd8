"""This module lists the checkers that `doctor`, `fix`, `setup` and every install run.

To add a checker, write a module in this folder that defines `CHECKER`, and add the module's name to `_MODULES`:

    def find(inquiry: Inquiry) -> Iterator[Finding]:
        for package in inquiry.packages:
            if package.name == "app" and "six" not in inquiry.survey.owners.packages:
                rule = inferred_rule(package, "six", "Needs six.", requires=(Spec("six"),))
                yield Finding("needs-six", f"{package} needs six", package=package, rule=rule)

    CHECKER = Checker(find)

A finding's rule is its cure. The repair applies the rule, runs the checkers again, and keeps the change only if the
finding is gone. The cached results are stamped with this folder's files, so a new checker outdates them.
"""

from __future__ import annotations

from importlib import import_module
from typing import Iterable

from unstated.checks.change import Change
from unstated.checks.checker import Checker, Inquiry, Purpose
from unstated.checks.selection import Selection
from unstated.checks.survey import Survey
from unstated.model.findings import Finding
from unstated.model.source import Place

_OF_USE = "in_use.checker"
_MODULES = (
    "static_imports",
    "owned_twice",
    "kernels",
    "built_against",
    _OF_USE,
)


def checkers(names: Iterable[str] = _MODULES) -> list[Checker]:
    """Return the checkers of some modules, or else every registered checker, in the order of registration."""
    return [import_module(f"unstated.checks.{name}").CHECKER for name in names]


def run_checks(
    survey: Survey,
    purpose: Purpose,
    change: Change | None = None,
    *,
    only_cheap: bool = False,
    selection: Selection | None = None,
) -> list[Finding]:
    """Return the findings of the checkers that serve a purpose, for one install's change or for every distribution."""
    chosen = checkers([_OF_USE] if purpose is Purpose.USE else _MODULES)
    if purpose in (Purpose.REPAIR, Purpose.WARN):
        chosen = [checker for checker in chosen if checker.only_warns == (purpose is Purpose.WARN)]
    if only_cheap:
        chosen = [checker for checker in chosen if checker.is_cheap]
    return findings_of(chosen, Inquiry(survey, purpose, change, selection))


def findings_of(chosen: Iterable[Checker], inquiry: Inquiry) -> list[Finding]:
    """Run the given checkers, and return their findings less those whose rule the user has lifted."""
    survey = inquiry.survey
    return survey.not_lifted(_placed(finding, survey) for checker in chosen for finding in checker.find(inquiry))


def _placed(finding: Finding, survey: Survey) -> Finding:
    """Return the finding, placed at its package's files as a whole if its checker has named no file."""
    distribution = survey.owners.by_name.get(finding.package.name)
    if finding.place.source.path.name or not distribution:
        return finding
    return finding._replace(place=Place.at(distribution.place("")))
