"""This module tells which packages a file lists for their own sake, and what it may get that was not read."""

from __future__ import annotations

from unstated.checks.judge import UNDECLARED, UNINSTALLED
from unstated.checks.stand_ins import StandIn
from unstated.checks.survey import Survey
from unstated.model.facts import SOURCE
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.installs.solution import Solution

_SHORTEST_FROZEN_LIST = 6  # lines
_FROZEN_SHARE = 0.8  # of the resolved packages; time brings a frozen list a few new ones


def roots_in(solution: Solution, survey: Survey) -> list[str]:
    """Return the keys of the packages that the file's users are taken to import.

    These are the *roots*. A frozen list names every dependency too, so there only the packages that no other package
    requires count.
    """
    named = [key for key in solution.pins if any(not line.constraint for line in solution.lines.get(key, ()))]
    if is_frozen(solution):
        named = [key for key in named if not any(each.by for each in solution.ranges_on(key))]
    named += [inner for key in named for inner in _behind_a_metapackage(key, solution, survey)]
    return [key for key in dict.fromkeys(named) if key in survey.owners.packages]


def _behind_a_metapackage(key: str, solution: Solution, survey: Survey) -> list[str]:
    """Return the packages that hold a metapackage's modules, as seaborn-base does for conda's seaborn."""
    name = solution.pins[key].package.conda_name or key
    found = [key]
    for outer in found:  # one such package may stand behind another
        package = survey.owners.packages.get(outer)
        if package and survey.owners.entries(package):
            continue
        for spec in solution.pins[outer].requires:
            pin = solution.pins.get(spec.name)
            if pin and spec.name not in found and name in (pin.package.conda_name or spec.name).split("-"):
                found.append(spec.name)
    return found[1:]


def is_frozen(solution: Solution) -> bool:
    """Return whether a file pins nearly all that it installs, dependencies included, as an export or a lock does."""
    pinned = [key for key in solution.pins if any("==" in line.versions for line in solution.lines.get(key, ()))]
    return len(pinned) >= max(_SHORTEST_FROZEN_LIST, _FROZEN_SHARE * len(solution.pins))


def may_get_more(context: LintContext) -> bool:
    """Return whether the environment may also get packages of which nothing is known."""
    is_open = context.manifest.has_unseen or context.container.has_python_packages
    unseen = context.solution.unseen if context.solution else {}
    return is_open or not all(_imports_nothing_absent(key, context) for key in unseen)


def _imports_nothing_absent(key: str, context: LintContext) -> bool:
    """Return whether a package's requirements are unknown, but its code shows that it needs nothing more."""
    survey = context.survey
    distribution = survey.owners.by_name.get(key) if survey else None
    if not survey or not distribution or isinstance(distribution, StandIn):
        return False
    has_code = any(survey.entries(distribution.package))
    return has_code and not any(finding.code in (UNDECLARED, UNINSTALLED) for finding in survey.findings([key]))


def may_get_any_module(context: LintContext) -> bool:
    """Return whether a package was not read, or is yet to be built, and so may have modules under any names."""
    pins = context.solution.pins if context.solution else {}
    unread = context.fetcher.unread if context.fetcher else {}
    return any(not pin.file or pin.package.origin == SOURCE or key in unread for key, pin in pins.items())
