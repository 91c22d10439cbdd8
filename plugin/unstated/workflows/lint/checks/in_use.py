"""These checks report the packages that would import, and then fail in use."""

from __future__ import annotations

from typing import Iterator, Sequence

from unstated.base.console import some_of
from unstated.checks.in_use.checker import FAILS_IN_USE, OUTSIDE_EXTRA, REFUSED_VERSION, rule_for
from unstated.checks.in_use.reach import Nearness
from unstated.checks.in_use.tabled import PYTHON
from unstated.checks.judge import REMOVED_STDLIB
from unstated.model.findings import ERROR, NOTE, Code, Finding
from unstated.model.source import Place
from unstated.model.specs import Spec
from unstated.model.versions import contains, intersect, overlap, within
from unstated.rulebook.learned import inferred_rule
from unstated.workflows.lint.certainty import severity_of
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes.explanations import explain
from unstated.workflows.lint.fixes.mends import Mender
from unstated.workflows.lint.in_use.evidence import (
    LATER_BOUND,
    LATER_REQUIREMENT,
    UNDECLARED_USE,
    Evidence,
    evidence_in,
)
from unstated.workflows.lint.in_use.exposure import Exposure
from unstated.workflows.lint.installs.solution import Solution
from unstated.workflows.lint.roots import may_get_more

UNSUPPORTED_USE = Code(
    "U421",
    "fails-in-use",
    """A package's code uses a name, a method or an argument that the resolved release of another lacks, and that
    another release has. This is an error if importing the package or starting its command runs that code. It is a
    warning if a function that you are likely to call does so with its defaults: the main one, one that your code calls,
    or in a short file with no code, one of a small or outdated package. Otherwise it is a note.""",
)
REFUSAL = Code(
    "U422",
    "refused-version",
    """A package tests the version of another, and raises an error for the resolved release. This is an error if the
    test runs on import, and is otherwise graded as U421 is.""",
)
OVERSTEP = Code(
    "U423",
    "outside-extra",
    """The file lists two packages, and the extras of one ask for other releases of the second. Installers ignore an
    extra that the file does not name. This is a note.""",
)
HINDSIGHT = Code(
    "U424",
    "later-bound",
    """One of a package's next releases added a bound that the resolved dependency breaks, or a requirement for a module
    that the resolved release already imports. This is a note.""",
)
UNDECLARED = Code(
    "U425",
    "undeclared-in-use",
    """A package's main function imports a module that the package does not declare, and that nothing in the file
    supplies. This is a note.""",
)

_CODES = {
    REFUSED_VERSION: REFUSAL,
    FAILS_IN_USE: UNSUPPORTED_USE,
    UNDECLARED_USE: UNDECLARED,
    OUTSIDE_EXTRA: OVERSTEP,
    LATER_BOUND: HINDSIGHT,
    LATER_REQUIREMENT: HINDSIGHT,
}
_OF_AN_ABSENT_PACKAGE = (UNDECLARED_USE, LATER_REQUIREMENT)
_KNOWN_PYTHONS = ">=3.6"


def check(context: LintContext) -> Iterator[Finding]:
    """Yield one finding for each pair of packages that there is evidence against, the likeliest failure first."""
    solution = context.solution
    if not solution or not context.book.settings.infer or not contains(_KNOWN_PYTHONS, context.python):
        return
    pairs: dict[tuple[str, str], list[Evidence]] = {}
    for each in sorted(evidence_in(context, solution), key=_rank):
        if each.kind not in _OF_AN_ABSENT_PACKAGE or not may_get_more(context):
            pairs.setdefault((each.package, each.provider), []).append(each)
    survey = context.survey if pairs else None  # with nothing to report, no package need be opened
    if not survey:
        return
    mender = Mender(context, None)
    exposure = Exposure(context, solution, survey)
    for group in pairs.values():
        finding = _finding(group, exposure, solution, context)
        if not survey.not_lifted([finding]):
            continue
        severity = severity_of(finding, context)
        is_worth_a_resolve = severity != NOTE and finding.rule is not None
        yield explain(
            context, [finding], _CODES[group[0].kind], severity, mender=mender if is_worth_a_resolve else None
        )


def _rank(evidence: Evidence) -> tuple[int, int]:
    return -evidence.nearness, list(_CODES).index(evidence.kind)


def _finding(group: Sequence[Evidence], exposure: Exposure, solution: Solution, context: LintContext) -> Finding:
    """Return the finding for the evidence against one pair of packages, the strongest of which comes first."""
    first = group[0]
    package = solution.pins[first.package].package
    severity = NOTE if first.kind in _OF_AN_ABSENT_PACKAGE else exposure.severity(group)
    if severity == ERROR and first.kind == FAILS_IN_USE and may_get_more(context):
        severity = NOTE  # an unread package may supply the import whose absence leads to the line
    finding = Finding(
        first.kind,
        f"{package} {first.what}{_corroboration(group)}",
        severity,
        Place.at(first.file, first.line),
        package,
        sure=severity != NOTE,
        symbol=first.name,
    )
    if first.provider == PYTHON:
        row = context.book.modules.row(first.name)
        backport = f", or add `{row.package}`" if row and row.removed and row.package else ""
        advice = f"take a newer {package.name} or Python{_bound(group)}{backport}"
        return finding._replace(code=REMOVED_STDLIB, advice=advice)
    spec = Spec(first.provider, _bound(group))
    if first.kind in _OF_AN_ABSENT_PACKAGE:
        return finding._replace(rule=inferred_rule(package, spec.name, f"Imports {spec.name}.", requires=(spec,)))
    return finding._replace(rule=rule_for(package, spec, first.what))


def _corroboration(group: Sequence[Evidence]) -> str:
    """Return the words that add the rest of the evidence to the first piece."""
    first, *rest = group
    others = (each for each in rest if each.kind == FAILS_IN_USE and each.name != first.name)
    names = list(dict.fromkeys(each.full_name or each.name for each in others))
    words = f"; the same goes for {some_of(names)}" if names else ""
    stated = [each for each in rest if each.kind in (OUTSIDE_EXTRA, LATER_BOUND)]
    return f"{words}; it {stated[0].what}" if stated else words


def _bound(group: Sequence[Evidence]) -> str:
    """Return the bound from the first piece of evidence, narrowed by those of other failures that are as likely."""
    first, *rest = group
    bound = first.bound
    for each in rest:
        if each.nearness >= min(first.nearness, Nearness.PUBLIC) and overlap(bound, each.bound):
            if within(each.bound, bound):
                bound = each.bound
            elif not within(bound, each.bound):
                bound = intersect(bound, each.bound)
    return bound
