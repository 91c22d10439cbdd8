"""This module opens the files of a solution, and makes the survey by which the checks read them."""

from __future__ import annotations

from unstated.checks.survey import Survey
from unstated.facts.fetching.fetcher import Fetcher
from unstated.model.facts import Facts
from unstated.model.target_python import TargetPython
from unstated.rulebook import Rulebook
from unstated.workflows.lint.solution import Solution


def survey_of(solution: Solution, facts: Facts, fetcher: Fetcher, book: Rulebook) -> Survey:
    """Return a survey of a solution's packages, in the order of their install. `facts` describe the target."""
    files = {pin.file.url: (pin.package, pin.file) for pin in reversed([*solution.pins.values()]) if pin.file}
    opened = fetcher.open_all(reversed(files.values()))
    return Survey.of_uninstalled(opened.distributions, TargetPython(facts.python or "", facts.platform), book)
