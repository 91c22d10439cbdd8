"""These checks report the packages that would import, and then fail in use."""

from __future__ import annotations

from typing import Iterator, Sequence

from unstated.checks.in_use.evidence import (
    FAILS_IN_USE,
    LATER_BOUND,
    LATER_REQUIREMENT,
    OF_AN_ABSENT_PACKAGE,
    OUTSIDE_EXTRA,
    REFUSED_VERSION,
    UNDECLARED_USE,
    Evidence,
)
from unstated.checks.in_use.exposure import Exposure
from unstated.checks.in_use.pairs import by_pair, finding_of
from unstated.model.findings import ERROR, NOTE, Code, Finding
from unstated.model.versions import contains
from unstated.workflows.lint.certainty import severity_of
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes.explanations import explain
from unstated.workflows.lint.fixes.mends import Mender
from unstated.workflows.lint.in_use.evidence import evidence_in
from unstated.workflows.lint.in_use.exposure import FileExposure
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
    that the resolved release already imports. Or a later release keeps a companion to its own version, and the two
    have drifted apart. This is a note.""",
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
_KNOWN_PYTHONS = ">=3.6"


def check(context: LintContext) -> Iterator[Finding]:
    """Yield one finding for each pair of packages that there is evidence against, the likeliest failure first."""
    solution = context.solution
    if not solution or not context.book.settings.infer or not contains(_KNOWN_PYTHONS, context.python):
        return
    found = evidence_in(context, solution)
    pairs = by_pair(each for each in found if each.kind not in OF_AN_ABSENT_PACKAGE or not may_get_more(context))
    survey = context.survey if pairs else None  # with nothing to report, no package need be opened
    if not survey:
        return
    mender = Mender(context, None)
    exposure = FileExposure(context, solution)
    for group in pairs:
        finding = _finding(group, exposure, solution, context)
        if not survey.not_lifted([finding]):
            continue
        severity = severity_of(finding, context)
        is_worth_a_resolve = severity != NOTE and finding.rule is not None
        yield explain(
            context, [finding], _CODES[group[0].kind], severity, mender=mender if is_worth_a_resolve else None
        )


def _finding(group: Sequence[Evidence], exposure: Exposure, solution: Solution, context: LintContext) -> Finding:
    """Return the finding for the evidence against one pair of packages, the strongest of which comes first."""
    first = group[0]
    package = solution.pins[first.package].package
    severity = NOTE if first.kind in OF_AN_ABSENT_PACKAGE else exposure.severity(group)
    if severity == ERROR and first.kind == FAILS_IN_USE and may_get_more(context):
        severity = NOTE  # an unread package may supply the import whose absence leads to the line
    return finding_of(group, package, severity, context.book)
