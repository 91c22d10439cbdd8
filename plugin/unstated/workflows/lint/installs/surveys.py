"""This module opens the files of a solution, and surveys them as the environment that they would make."""

from __future__ import annotations

from unstated.checks.stand_ins import StandIn, Unread
from unstated.checks.survey import Survey
from unstated.facts.distributions.base import Distribution
from unstated.facts.fetching.fetcher import Fetcher
from unstated.model.facts import Facts, Package
from unstated.model.target_python import TargetPython
from unstated.model.versions import NEWEST, newest_in
from unstated.rulebook import Rulebook
from unstated.workflows.lint.installs.solution import Solution


def survey_of(solution: Solution, facts: Facts, fetcher: Fetcher, book: Rulebook) -> Survey:
    """Return the survey of a solution. A package that can't be read, or that comes with a venv, gets a stand-in."""
    target = TargetPython(facts.python or "", facts.platform)
    pins = solution.pins
    # A conda package has a pin under each of its names. It is read under the one that the file uses, or its first.
    named_first = sorted(pins, key=lambda key: key not in solution.lines)
    readers = {pins[key].file: key for key in reversed(named_first)}
    opened = fetcher.open_all((pins[key].package, file) for file, key in readers.items() if file)
    by_name = {distribution.name: distribution for distribution in opened.distributions}
    stand_ins = [*_seeded(solution, book, target), *(pin.package for pin in pins.values() if not pin.file)]
    distributions: list[Distribution] = [StandIn(package, book.modules) for package in stand_ins]
    distributions += [Unread(pins[key].package, book.modules) for key in opened.unread if key in pins]
    distributions += [by_name[key] for key in pins if key in by_name]
    return Survey.of_uninstalled(distributions, target, book, facts.gpu())


def _seeded(solution: Solution, book: Rulebook, target: TargetPython) -> list[Package]:
    """Return the packages that every new venv has, less those that the resolve has already met."""
    if "python" in solution.from_conda:
        return []
    assumptions = book.assumptions
    names = [name for name in ("pip", *assumptions.seeded_with(target.version)) if name not in solution.pins]
    return [Package(name, newest_in(assumptions.seeded_releases.get(name, "")) or NEWEST) for name in names]
