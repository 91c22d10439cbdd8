"""This checker reports what would fail in use. It reads no other releases, so all but a sure failure is a note."""

from __future__ import annotations

from typing import Iterator

from unstated.checks.checker import Checker, Inquiry
from unstated.checks.in_use.code import is_large
from unstated.checks.in_use.extras import Overstep, oversteps
from unstated.checks.in_use.misfits import Misfit, Misfits
from unstated.checks.in_use.reach import Nearness
from unstated.checks.in_use.tabled import PYTHON
from unstated.model.facts import Package
from unstated.model.findings import ERROR, NOTE, Finding
from unstated.model.rules import Rule
from unstated.model.source import Place
from unstated.model.specs import Spec
from unstated.rulebook.learned import inferred_rule

FAILS_IN_USE = "fails-in-use"
REFUSED_VERSION = "refused-version"
OUTSIDE_EXTRA = "outside-extra"
_FEW_PACKAGES = 10
_CODES = {
    FAILS_IN_USE: "A package's function uses a name, a method or an argument that another's installed release lacks.",
    REFUSED_VERSION: "A package tests the version of another, and raises an error for the installed release.",
    OUTSIDE_EXTRA: "A package's extras ask for another package, and admit only other releases than the installed one.",
}


def find(inquiry: Inquiry) -> Iterator[Finding]:
    """Yield the refusals that stop an import, and each wanted package's likeliest failures in use."""
    survey = inquiry.survey
    owners = survey.owners
    wanted = owners.wanted()
    misfits = Misfits(survey, wanted)
    for package in inquiry.packages:
        # No dates tell which packages have aged, so among many the large ones are left out.
        is_affordable = len(wanted) <= _FEW_PACKAGES or not is_large(owners.by_name[package.name])
        is_read = package.name in wanted and is_affordable
        yield from map(as_finding, misfits.refusals_of(package, only_on_import=not is_read))
        if package.name in wanted:
            yield from map(_of_an_overstep, oversteps(misfits.code_of(package), wanted, survey))
        if not is_read:
            continue
        likeliest: dict[str, Misfit] = {}
        for misfit in misfits.of(package, [*misfits.imported_by(package), PYTHON]):
            is_near = misfit.reach.nearness >= Nearness.PUBLIC or misfit.is_optional
            if is_near and (misfit.is_firm or misfit.bound):
                likeliest.setdefault(misfit.provider.name, misfit)
        yield from map(as_finding, likeliest.values())


def as_finding(misfit: Misfit) -> Finding:
    """Return the finding for a misfit. Only a refusal on import is sure, since reading alone has found it."""
    is_a_refusal = not misfit.module
    is_sure = is_a_refusal and misfit.reach.nearness is Nearness.IMPORT
    bound = Spec(misfit.provider.name, misfit.bound or f"!={misfit.provider.version}")
    return Finding(
        REFUSED_VERSION if is_a_refusal else FAILS_IN_USE,
        f"{misfit.package} {misfit.what}{misfit.consequence}",
        ERROR if is_sure else NOTE,
        misfit.place,
        misfit.package,
        rule_for(misfit.package, bound, misfit.what),
        sure=is_sure,
        module=misfit.module or misfit.provider.name,
        symbol=misfit.symbol,
    )


def _of_an_overstep(overstep: Overstep) -> Finding:
    package = overstep.package
    rule = rule_for(package, Spec(overstep.companion.name, overstep.bound), overstep.what)
    message = f"{package} {overstep.what}"
    return Finding(
        OUTSIDE_EXTRA, message, NOTE, Place.at(str(package)), package, rule, sure=False, module=overstep.companion.name
    )


def rule_for(package: Package, bound: Spec, what: str) -> Rule | None:
    """Return the rule that gives a package a bound on another package, or None for a bound on Python itself."""
    if bound.name == PYTHON:
        return None
    return inferred_rule(package, bound.name, f"{what[0].upper()}{what[1:]}.", constrains=(bound,))


CHECKER = Checker(find, _CODES, is_cheap=False)
