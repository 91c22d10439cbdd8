"""This checker finds what would fail in use.

For a repair it reads other releases, and yields the sure failures and the likely ones. For `doctor` it reads none, so
all but a refusal on import is a note.
"""

from __future__ import annotations

from typing import Iterator

from unstated.base.errors import UnstatedError
from unstated.checks.checker import Checker, Inquiry, Purpose
from unstated.checks.in_use.evidence import (
    FAILS_IN_USE,
    LATER_BOUND,
    LATER_REQUIREMENT,
    OUTSIDE_EXTRA,
    REFUSED_VERSION,
    UNDECLARED_USE,
    Gatherer,
)
from unstated.checks.in_use.extras import Overstep, oversteps
from unstated.checks.in_use.misfits import Misfit, Misfits
from unstated.checks.in_use.pairs import by_pair, finding_of, rule_for
from unstated.checks.in_use.reach import Nearness
from unstated.checks.in_use.remedies import Remedies, Remedy
from unstated.checks.in_use.suspicion import Suspicion
from unstated.checks.in_use.tabled import PYTHON
from unstated.checks.judge import supplied
from unstated.checks.selection import NeedsTheIndex, Selection
from unstated.model.findings import ERROR, NOTE, WARNING, Finding
from unstated.model.source import Place
from unstated.model.specs import Spec

_FEW_PACKAGES = 10
_CODES = {
    FAILS_IN_USE: "A package's function uses a name, a method or an argument that another's installed release lacks.",
    REFUSED_VERSION: "A package tests the version of another, and raises an error for the installed release.",
    OUTSIDE_EXTRA: "A package's extras ask for another package, and admit only other releases than the installed one.",
    UNDECLARED_USE: "A package's function imports a module that the package does not declare, and that is absent.",
    LATER_BOUND: "A later release of a package added a bound, which the installed release of its dependency breaks.",
    LATER_REQUIREMENT: "A later release of a package declared a requirement that this release already imports.",
}


def find(inquiry: Inquiry) -> Iterator[Finding]:
    """Yield the failures in use that the inquiry's purpose calls for. `lint` gathers and grades its own."""
    if inquiry.selection:
        yield from _to_act_on(inquiry.selection)
    elif inquiry.purpose is not Purpose.REPAIR and not inquiry.change:
        yield from _from_files_alone(inquiry)


def _to_act_on(selection: Selection) -> Iterator[Finding]:
    """Yield a sure error for each pair of packages that is to be mended, and a warning for each likely failure."""
    if _is_sound_at_any_age(selection):
        return
    drift = Suspicion(selection)
    remedies = Remedies(selection, drift)
    for group in by_pair(Gatherer(selection, drift).everything()):
        first = group[0]
        try:
            remedy = remedies.of(group)
        except UnstatedError as error:
            selection.not_checked(f"{first.package} could not be checked for failures in use: {error}")
            continue
        if remedy is not Remedy.NONE:
            is_sure = remedy is Remedy.MEND
            package = selection.packages[first.package]
            finding = finding_of(group, package, ERROR if is_sure else WARNING, selection.survey.book)
            row = selection.survey.book.modules.row(first.name) if first.provider == PYTHON else None
            if row and row.removed and row.package:
                finding = supplied(finding, first.what, row.package, row)
            is_overstepped = any(each.kind == OUTSIDE_EXTRA for each in group)
            companion = selection.packages[first.provider] if is_overstepped else None
            yield finding._replace(sure=is_sure, module=first.provider, companion=companion)


def _is_sound_at_any_age(selection: Selection) -> bool:
    """Return whether reading shows that the dates do not matter. For a small package that is quicker than asking."""
    old = selection.as_if_old()
    if not old:
        return False
    try:
        return not Gatherer(old, Suspicion(old)).everything()
    except NeedsTheIndex:
        return False


def _from_files_alone(inquiry: Inquiry) -> Iterator[Finding]:
    """Yield the refusals that stop an import, and each wanted package's likeliest failures in use."""
    survey = inquiry.survey
    owners = survey.owners
    wanted = owners.wanted()
    misfits = Misfits(survey, wanted)
    for package in inquiry.packages:
        # No dates tell which packages have aged, so among many the large ones are left out.
        is_affordable = len(wanted) <= _FEW_PACKAGES or not owners.by_name[package.name].is_large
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


CHECKER = Checker(find, _CODES, is_cheap=False)
