"""This module opens the files of a solution, and surveys them as the environment that they would make."""

from __future__ import annotations

from unstated.checks.stand_ins import StandIn, Unread
from unstated.checks.survey import Survey
from unstated.facts.distributions.base import Distribution
from unstated.facts.fetching.fetcher import Fetcher
from unstated.facts.manifests.entries import WORD
from unstated.model.facts import Facts, Package
from unstated.model.target_python import TargetPython
from unstated.rulebook import Rulebook
from unstated.workflows.lint.solution import Solution

# These are the releases that `python -m venv` gives the last Pythons that seed them.
_SEEDED_VERSIONS = {"pip": "24.0", "setuptools": "65.5.0"}


def survey_of(solution: Solution, facts: Facts, fetcher: Fetcher, book: Rulebook) -> Survey:
    """Return the survey of a solution. A package that can't be read, or that comes with a venv, gets a stand-in."""
    target = TargetPython(facts.python or "", facts.platform)
    seeded = _seeded(solution, book, target)
    pins = {key: pin for key, pin in solution.pins.items() if key not in seeded}
    # A conda package has a pin under each of its names. It is read under the one that the file uses, or its first.
    named_first = sorted(pins, key=lambda key: key not in solution.lines)
    readers = {pins[key].file: key for key in reversed(named_first)}
    opened = fetcher.open_all((pins[key].package, file) for file, key in readers.items() if file)
    by_name = {distribution.name: distribution for distribution in opened.distributions}
    stand_ins = [*seeded.values(), *(pin.package for pin in pins.values() if not pin.file)]
    distributions: list[Distribution] = [StandIn(package, book.modules) for package in stand_ins]
    distributions += [Unread(pins[key].package, book.modules) for key in opened.unread if key in pins]
    distributions += [by_name[key] for key in pins if key in by_name]
    return Survey.of_uninstalled(distributions, target, book, facts.gpu())


def _seeded(solution: Solution, book: Rulebook, target: TargetPython) -> dict[str, Package]:
    """Return the packages that a new venv has unasked, and that pip would leave as they are."""
    if "python" in solution.from_conda:
        return {}
    found = {}
    for name in ("pip", *book.assumptions.seeded_with(target.version)):
        version = _SEEDED_VERSIONS.get(name, "0")
        ranges = solution.ranges_on(name)
        may_upgrade = any(each.entry.layout == WORD for each in ranges if not each.by)  # as `pip install -U` does
        if not may_upgrade and all(each.spec.contains(version) for each in ranges):
            found[name] = Package(name, version)
    return found
