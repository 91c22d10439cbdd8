"""The static import check reads the packages' code for imports that would fail, and runs none of that code."""

from __future__ import annotations

from typing import Sequence

from unstated.checks.change import Change
from unstated.checks.checker import Checker, Inquiry, Purpose
from unstated.checks.post_install import is_a_lock, outgrown, roots_of
from unstated.checks.survey import Survey
from unstated.model.findings import Finding

_CODES = {
    "missing-name": "A package imports or uses a name that the installed release of another does not have.",
    "missing-module": "A package imports a module that the installed release of another does not have.",
    "refused-import": "A package imports a module of another that does nothing but raise an error.",
    "undeclared-import": "A package imports a module that it does not declare, and that nothing has installed.",
    "requirement-missing": "A package's declared requirement is not installed, or not at a version that it admits.",
    "removed-stdlib": "A package uses a module or a name that this Python's standard library no longer has.",
    "old-protobuf-code": "A package holds code from a protoc before 3.19, which protobuf 4 and later refuse.",
    "numpy-abi": "An extension module was compiled for NumPy 1, and NumPy 2 is installed.",
    "missing-library": "A module links a shared library, or opens one by name, that the loader would not find.",
    "missing-program": "A package is a wrapper for a program that is neither in the environment nor on PATH.",
    "symbol-version": "An extension module needs a newer copy of a shared library than the loader would find.",
    "absent-symbol": "A Windows binary imports a name that the DLL which it would get does not export.",
    "executable-stack": "A library asks for an executable stack, which glibc 2.41 and later refuse to dlopen.",
}


def find(inquiry: Inquiry) -> list[Finding]:
    """Return the failing imports that matter for the inquiry's purpose."""
    if inquiry.change is not None and inquiry.purpose is Purpose.REPORT:
        return _on_importing(inquiry.survey, inquiry.change.named)
    if inquiry.change is not None:
        return _after_an_install(inquiry.survey, inquiry.change)
    if inquiry.purpose is Purpose.REPORT:
        return _in_every_package(inquiry.survey)
    return _in_wanted_packages(inquiry.survey)


def _on_importing(survey: Survey, names: Sequence[str]) -> list[Finding]:
    """Return what the import of the named packages would run into, and then what it may run into."""
    found = survey.findings(names)
    known = {finding.key for finding in found}
    return [*found, *(finding for finding in survey.doubts() if finding.key not in known)]


def _in_every_package(survey: Survey) -> list[Finding]:
    """Return every finding, sure or not, with each fault listed once."""
    on_import = survey.findings(survey.owners.packages, with_unsure=True)
    known = {finding.key for finding in on_import if finding.sure}
    beyond = [each for each in survey.beyond_the_import(survey.owners.wanted()) if each.key not in known]
    return list({finding.key: finding for finding in (*on_import, *beyond)}.values())


def _in_wanted_packages(survey: Survey) -> list[Finding]:
    """Return what stops the import of a package that is there for its own sake, or of one of its public submodules."""
    wanted = survey.owners.wanted()
    sure = [finding for finding in survey.findings(wanted) if finding.sure]
    in_submodules = [finding for finding in survey.beyond_the_import(wanted) if finding.entry]
    return [*sure, *in_submodules]


def _after_an_install(survey: Survey, change: Change) -> list[Finding]:
    """Return the sure findings in what the install has named, and in the dependents of what it has replaced.

    Findings beyond the import come last and are not sure, since it takes release dates to tell them from dead code.
    """
    roots = roots_of(change, survey.owners)
    found = [finding for finding in survey.findings(roots) if finding.sure]
    if is_a_lock(change):
        return found
    known = {finding.key for finding in found}
    for finding in survey.beyond_the_import(outgrown(roots, change, survey)):
        rule = finding.rule
        if rule and finding.key not in known and (rule.requires or rule.constrains[0].name in change.arrived):
            found.append(finding)
    return found


CHECKER = Checker(find, _CODES, is_cheap=False)
