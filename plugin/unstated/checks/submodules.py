"""This module finds the faults in a package's public submodules, and tells which its users are sure to meet."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable, Iterator

from unstated.checks import faults
from unstated.checks.judge import UNDECLARED, UNINSTALLED
from unstated.checks.modules import Module
from unstated.checks.survey import Survey
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.model.specs import name_in

_MOST_FILES = 600  # of a package whose submodules are all read
_OF_TESTS = re.compile(r"^test|_tests?$")
_FRONT = "api"  # by convention, the submodule that stands for a package whose own import gives little
_OF_AN_OPTIONAL_PART = (UNDECLARED, UNINSTALLED, faults.MISSING_LIBRARY, faults.REFUSED)


def in_submodules(names: Iterable[str], survey: Survey) -> list[Finding]:
    """Return the faults in the public submodules of the named packages, each with the submodule as its `entry`."""
    packages = [survey.owners.packages[name] for name in names if name in survey.owners.packages]
    tops = [(package, top) for package in packages for top in survey.entries(package)]
    return [finding for package, top in tops for finding in _below(top, package, survey)]


def _below(top: Module, package: Package, survey: Survey) -> Iterator[Finding]:
    """Yield each fault below a top-level package once.

    A package that imports none of its submodules is used through them. In such a package, a fault is sure if it stops
    the submodule named `api`, or most of the submodules.
    """
    if survey.of_module(top, package):
        return
    parts = [part for part in survey.public_parts(top) if not _OF_TESTS.search(part.name.rpartition(".")[2])]
    loaded = _loaded_with(top, parts, survey)
    is_thin = not loaded
    has_a_front = 10 * len(loaded) <= len(parts)
    is_small = len(survey.owners.by_name[package.name].files) <= _MOST_FILES
    front = f"{top.name}.{_FRONT}"
    read = sorted((part for part in parts if is_small or part.name == front), key=lambda part: part.name != front)
    failing = {part.name: _faults_of(part, package, survey, is_thin=is_thin) for part in read}
    counts = Counter(key for found in failing.values() for key in {finding.key for finding in found})
    for name, found in failing.items():
        for finding in found:
            count = counts.pop(finding.key, 0)
            is_met = (has_a_front and name == front) or (is_thin and count >= max(2, len(parts) / 2))
            if count:
                yield finding._replace(
                    sure=is_met and finding.code != UNDECLARED, entry=name, reached_from=(package.name,)
                )


def _loaded_with(top: Module, parts: list[Module], survey: Survey) -> list[Module]:
    """Return the submodules that a package imports itself, less its version module, or all if it may load any."""
    outline = survey.modules.outline(top)
    if not outline or "__getattr__" in outline.names or outline.stars:
        return parts
    imported = {top.absolute(name) for name, _ in outline.imports}
    imported |= {f"{top.absolute(name)}.{each}" for name, taken in outline.imports for each in taken}
    loaded = [part for part in parts if any(f"{name}.".startswith(f"{part.name}.") for name in imported)]
    return [part for part in loaded if "version" not in part.name]


def _faults_of(part: Module, package: Package, survey: Survey, *, is_thin: bool) -> list[Finding]:
    """Return the faults of a submodule, or none if it lacks a package that its users may be meant to add."""
    found = [finding for finding in survey.of_module(part, package) if finding.sure]
    lacking = [finding for finding in found if finding.code in _OF_AN_OPTIONAL_PART]
    if all(is_thin and _is_forgotten(finding, package, survey) for finding in lacking):
        return found
    return []


def _is_forgotten(finding: Finding, package: Package, survey: Survey) -> bool:
    """Return whether a missing package is in none of the importer's extras, and is not what the file is named for."""
    wanted = finding.rule.requires[0].name if finding.rule and finding.rule.requires else ""
    is_an_extra = wanted in map(name_in, survey.owners.declared(package))
    is_its_subject = finding.module.lower() in finding.place.file.lower().partition("/")[2]
    is_its_own = finding.code == UNDECLARED and finding.package == package
    return bool(wanted) and is_its_own and not is_an_extra and not is_its_subject
