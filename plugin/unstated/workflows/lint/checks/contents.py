"""These checks read the packages that a file resolves to, with the checkers that run after every install."""

from __future__ import annotations

from functools import partial
from typing import Iterator, Sequence

from unstated.checks import faults
from unstated.checks.built_against import OTHER_ABI
from unstated.checks.change import Change
from unstated.checks.checker import Purpose
from unstated.checks.judge import OWNED_TWICE, REMOVED_STDLIB, UNDECLARED, UNINSTALLED
from unstated.checks.kernels import NO_KERNEL_IMAGE
from unstated.checks.post_install import aged
from unstated.checks.registry import run_checks
from unstated.checks.submodules import in_submodules
from unstated.checks.survey import Survey
from unstated.model.findings import NOTE, Code, Finding
from unstated.model.source import Place
from unstated.model.versions import contains
from unstated.workflows.lint.certainty import severity_of
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes.explanations import explain
from unstated.workflows.lint.fixes.mends import Mender, by_cause
from unstated.workflows.lint.installs.solution import Solution
from unstated.workflows.lint.memory import Memory
from unstated.workflows.lint.roots import is_frozen, roots_in
from unstated.workflows.lint.system_needs import is_optional_library, with_its_provider, with_its_supplier

MISSING_NAME = Code(
    "U401",
    "missing-name",
    """On import, a package uses a module or a name that the resolved release of another does not have. The bound is
    found by reading other releases, and confirmed by resolving and reading again. The fix is safe if it adds or narrows
    a line, and unsafe if it moves a pin.""",
)
UNDECLARED_IMPORT = Code(
    "U402",
    "undeclared-import",
    """On import, a package needs a module that nothing in the file supplies. The fix, which is safe, adds the package
    that the module table names. This is a note if a package that could not be read may bring the module.""",
)
REMOVED_MODULE = Code(
    "U403",
    "removed-stdlib",
    """On import, a package uses a module or a name that this Python's standard library no longer has. The fix adds a
    backport, or takes a newer release. This is a note if the project does not say which Python it is for.""",
)
BUILT_FOR_ANOTHER = Code(
    "U404",
    "built-for-another",
    """A package was compiled or generated for another release of NumPy, torch or protobuf than the resolved one. The
    fix bounds that package, or takes a newer release of this one.""",
)
MISSING_LIBRARY = Code(
    "U405",
    "missing-library",
    """On import, a package loads a shared library that no resolved package ships, or ships in too old a version. This
    is a note where only the host can tell, a warning where conda could supply the library, and an error on an image
    that is known to lack it.""",
)
MISSING_PROGRAM = Code(
    "U406",
    "missing-program",
    """A package is a wrapper for a program that the file does not install. This is a note where only the host can
    tell.""",
)
NO_GPU_CODE = Code(
    "U407",
    "no-gpu-code",
    """With --gpu or UNSTATED_GPU: a package's libraries hold no code that one of those cards can run.""",
)
OWNED_BY_TWO = Code(
    "U408",
    "owned-twice",
    """Two resolved packages ship different contents for one module, so whichever is installed last wins. This is a
    note unless the file asks for both.""",
)
OTHER_FAULT = Code(
    "U409",
    "other-fault",
    """Reading the resolved packages has shown a fault of a kind that has no code of its own.""",
)

_CODES = {
    **dict.fromkeys((faults.MISSING_NAME, faults.MISSING_MODULE, faults.REFUSED), MISSING_NAME),
    **dict.fromkeys((UNDECLARED, UNINSTALLED), UNDECLARED_IMPORT),
    **dict.fromkeys((faults.MISSING_LIBRARY, faults.SYMBOL_VERSION, faults.EXECUTABLE_STACK), MISSING_LIBRARY),
    faults.MISSING_SYMBOL: MISSING_LIBRARY,
    REMOVED_STDLIB: REMOVED_MODULE,
    OTHER_ABI: BUILT_FOR_ANOTHER,
    faults.MISSING_PROGRAM: MISSING_PROGRAM,
    NO_KERNEL_IMAGE: NO_GPU_CODE,
    OWNED_TWICE: OWNED_BY_TWO,
}
_OF_THE_SYSTEM = (faults.MISSING_LIBRARY, faults.MISSING_PROGRAM)
_NOT_FOR_A_BOUND = (*_OF_THE_SYSTEM, faults.SYMBOL_VERSION, faults.MISSING_SYMBOL, NO_KERNEL_IMAGE, OWNED_TWICE)
_KNOWN_PYTHONS = ">=3.6"  # those whose standard library is tabled


def check(context: LintContext) -> Iterator[Finding]:
    """Yield one finding for each fault that reading the resolved packages shows."""
    solution = context.solution
    if not solution or not context.book.settings.infer:
        return
    if not contains(_KNOWN_PYTHONS, context.python):
        context.not_checked(Place(context.manifest.source), f"the packages for Python {context.python} were not read")
        return
    memory = Memory(context, solution, "sound")
    if memory.recall():
        context.before_any_reading(partial(_follow_imports, solution))
        return
    survey = context.survey
    assert survey
    roots = roots_in(solution, survey)
    older = _aged(roots, survey, solution)
    mender = Mender(context, partial(_faults_for_a_bound, roots, older))
    told = set()
    groups = by_cause(_faults(roots, older, survey))
    groups = [
        each for each in groups if each[0].code != OWNED_TWICE or not _come_together(each[0].reached_from, solution)
    ]
    if not groups:
        memory.keep(True)
    for group in groups:
        for finding in _presented([each for each in group if each.sure] or group, mender, context):
            cure = finding.package, finding.code, finding.advice or finding.message  # one package may have two programs
            if cure not in told:
                told.add(cure)
                yield finding


def _follow_imports(solution: Solution, survey: Survey) -> None:
    roots = roots_in(solution, survey)
    _faults(roots, _aged(roots, survey, solution), survey)


def _come_together(keys: Sequence[str], solution: Solution) -> bool:
    """Return whether one line brings in all of some packages, so that their authors have chosen the mixture."""
    return len({solution.pins[key].entry for key in keys if key in solution.pins}) < 2


def _faults(roots: Sequence[str], older: Sequence[str], survey: Survey) -> list[Finding]:
    """Return the faults of importing the `roots` packages, and then those in the `older` packages' submodules."""
    found = run_checks(survey, Purpose.REPORT, Change(named=roots, arrived=list(survey.owners.packages)))
    found = [with_its_provider(finding, survey) for finding in found if not is_optional_library(finding)]
    known = {finding.key for finding in found}
    return [*found, *(finding for finding in in_submodules(older, survey) if finding.key not in known)]


def _faults_for_a_bound(roots: Sequence[str], older: Sequence[str], survey: Survey) -> list[Finding]:
    return [finding for finding in _faults(roots, older, survey) if _is_for_a_bound(finding)]


def _is_for_a_bound(finding: Finding) -> bool:
    """Return whether other releases, or another package, may cure a finding."""
    return finding.provider is not None or finding.code not in _NOT_FOR_A_BOUND


def _aged(roots: Sequence[str], survey: Survey, solution: Solution) -> list[str]:
    """Return the root packages that are older than their Python or a dependency, whose submodules are worth reading."""
    dates = {key: pin.date for key, pin in solution.pins.items() if pin.date}
    return [] if is_frozen(solution) else aged(roots, Change(dates=dates), survey)


def _presented(group: Sequence[Finding], mender: Mender, context: LintContext) -> Iterator[Finding]:
    """Yield lint's finding for the findings of one cause, unless the target's system supplies what is missing."""
    table = context.book.table("signatures")
    signatures = {row["code"] for row in (*table["source"], *table["binary"])}
    group = sorted(group, key=lambda finding: (finding.code not in signatures, not finding.provider))
    first = group[0]
    code = BUILT_FOR_ANOTHER if first.code in signatures else _CODES.get(first.code, OTHER_FAULT)
    if first.code in _OF_THE_SYSTEM and not first.provider:
        yield from with_its_supplier(explain(context, group, code, NOTE, mender=None), first, context)
        return
    severity = severity_of(first, context)
    is_worth_a_search = first.sure and _is_for_a_bound(first)
    finding = explain(context, group, code, severity, mender=mender if is_worth_a_search else None)
    if first.code == OWNED_TWICE:
        finding = finding._replace(advice=f"keep only one of {' and '.join(first.reached_from)}")
    if first.entry:
        finding = finding._replace(message=f"{finding.message}, so `import {first.entry}` fails")
    if finding.fix and severity == NOTE:
        finding = finding._replace(fix=finding.fix._replace(safe=False))
    yield finding
