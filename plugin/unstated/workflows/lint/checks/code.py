"""These checks try what the project's own code imports and uses on the packages that a file resolves to."""

from __future__ import annotations

from functools import partial
from typing import Iterable, Iterator, Sequence

from unstated.base.errors import UnstatedError
from unstated.checks import faults
from unstated.checks.judge import REMOVED_STDLIB, UNDECLARED, UNINSTALLED
from unstated.checks.project.demands import Demand, Stage
from unstated.checks.project.references import Kind
from unstated.checks.project.unmet import THE_CODE, Unmet, unmet_demands
from unstated.checks.project.uses import rule_that_supplies
from unstated.checks.standard_library import ADDED_IN
from unstated.checks.survey import Survey
from unstated.facts.manifests.entries import PIP, Entry
from unstated.model.findings import ERROR, NOTE, Code, Finding
from unstated.model.pythons import INSTALLABLE
from unstated.model.specs import Spec
from unstated.model.versions import clauses, parse_version
from unstated.workflows.lint.certainty import severity_of
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes.explanations import explain
from unstated.workflows.lint.fixes.mends import Mender, topic_of
from unstated.workflows.lint.project.code_wording import error_of, listed, what_is_missed
from unstated.workflows.lint.project.project_code import ProjectCode, code_beside, is_absent
from unstated.workflows.lint.roots import roots_in

UNSUPPLIED_IMPORT = Code(
    "U441",
    "unsupplied-import",
    """The project's code imports a module that no resolved package has. This is an error if the main code does so at
    its start, and nothing suggests another source for the module. The fix, which is safe, adds the package that the
    module table names. All the doubtful imports share one note.""",
)
REMOVED_NAME = Code(
    "U442",
    "removed-name",
    """The project's code uses a submodule, a name or a keyword argument that the resolved release of a package does
    not have. This is an error at the start of the main code, and elsewhere a note. The fix bounds the package. It is
    safe for an error, unless it moves a pin.""",
)
NOT_IN_THIS_PYTHON = Code(
    "U443",
    "not-in-this-python",
    """The project's code uses a module or a name that this Python's standard library does not have. This is an error at
    the start of the main code, if the project names this Python or no maintained Python has it. The fix adds a
    backport, where there is one.""",
)
FAILING_IMPORT = Code(
    "U444",
    "failing-import",
    """At its start, the project's main code imports a part of a package that can't be imported with the other resolved
    packages, although the package itself can. The fix adds or bounds what that part needs.""",
)

_MOST_IN_A_NOTE = 8
_MAINTAINED = 5  # Pythons, at any time
_OF_THE_SYSTEM = (
    faults.MISSING_LIBRARY,
    faults.MISSING_PROGRAM,
    faults.SYMBOL_VERSION,
    faults.MISSING_SYMBOL,
    faults.EXECUTABLE_STACK,
)


def check(context: LintContext) -> Iterator[Finding]:
    """Yield one finding for each cause for which the code beside a file would fail with the file's packages."""
    if not context.solution or not context.book.settings.infer or not _last_line(context):
        return
    code = code_beside(context)
    if not code or not code.is_spoken_for:
        return
    at_the_start = [each for each in code.demands if each.stage is Stage.AT_THE_START]
    mender = Mender(context, partial(_faults_for_a_bound, at_the_start, context))
    own = [each for each in code.unmet if each.finding.package == THE_CODE]
    yield from _unsupplied(code, mender, context)
    yield from _not_in_this_python([each for each in own if _is_of_python(each)], code, mender, context)
    for group in _by_topic(each for each in own if not is_absent(each) and not _is_of_python(each)):
        yield from _removed(_earliest(group), code, context)
    yield from _failing(code, mender, context)


def _faults_for_a_bound(demands: Sequence[Demand], context: LintContext, survey: Survey) -> list[Finding]:
    """Return the faults of the project's code, and those of importing the file's packages.

    A proposed bound is tested against both, so that it breaks neither.
    """
    assert context.solution
    found = [each.finding for each in unmet_demands(demands, survey)]
    found += survey.findings(roots_in(context.solution, survey))
    return [each for each in found if each.code not in _OF_THE_SYSTEM]


def _unsupplied(code: ProjectCode, mender: Mender, context: LintContext) -> Iterator[Finding]:
    """Yield an error for each package that the main code is sure to lack, and one note for all doubtful imports."""
    doubtful = []
    for group in _by_topic(each for each in code.absent if not code.is_accounted_for(each)):
        first = group[0]
        spec = _package_for(first, context)
        if not spec or first.demand.stage is not Stage.AT_THE_START or _why_unsure(first, code, context):
            doubtful.append(first)
            continue
        module = first.finding.module
        wanting = first.finding._replace(rule=rule_that_supplies(module, "", context.book.modules), advice="")
        found = explain(context, [wanting], UNSUPPLIED_IMPORT, ERROR, mender=mender, entry=_last_line(context))
        yield found._replace(
            reached_from=(THE_CODE.name,),
            message=f"{code.place_of(first.demand)} imports {module}, which no package of this file supplies",
            error=f"ModuleNotFoundError: No module named '{module}'",
        )
    if doubtful:
        yield _note_on(doubtful, code, context)


def _why_unsure(unmet: Unmet, code: ProjectCode, context: LintContext) -> str:
    """Return why a module that the main code imports on starting may be there after all, or else ""."""
    naming = code.that_names(unmet)
    if naming:
        return f"{naming} names {unmet.finding.module}"
    spec = _package_for(unmet, context)
    if spec and spec.name in context.book.assumptions.with_python and not context.is_python_named:
        return f"an older Python comes with {spec.name}"
    return code.why_it_may_get_more


def _note_on(doubtful: Sequence[Unmet], code: ProjectCode, context: LintContext) -> Finding:
    shown = doubtful[:_MOST_IN_A_NOTE]
    imports = listed([f"{each.finding.module} ({code.place_of(each.demand)})" for each in doubtful], _MOST_IN_A_NOTE)
    specs = [f"`{spec}`" for spec in (_package_for(each, context) for each in shown) if spec]
    unknown = [each.finding.module for each in shown if not _package_for(each, context)]
    advice = []
    if specs:
        advice.append(
            f"if that code is used and nothing else installs {'them' if specs[1:] else 'it'}, add {', '.join(specs)}"
        )
    if unknown:
        advice.append(f"no table says which package has {', '.join(unknown)}")
    line = _last_line(context)
    assert line
    message = f"the code imports {imports}, which no package of this file supplies"
    return UNSUPPLIED_IMPORT.at(line.place, message, NOTE, advice="; ".join(advice), sure=False)


def _removed(group: Sequence[Unmet], code: ProjectCode, context: LintContext) -> Iterator[Finding]:
    """Yield the finding for all that the code uses of one package, and that the package's resolved release lacks."""
    solution = context.solution
    assert solution
    pin = solution.pins.get(topic_of(group[0].finding))
    is_at_the_start = group[0].demand.stage is Stage.AT_THE_START
    if not pin:  # it comes with the venv, in a release that is not known
        return
    demands = [each for each in code.demands if each.stage is Stage.AT_THE_START] + [each.demand for each in group]
    mender = Mender(context, partial(_faults_for_a_bound, demands, context))
    findings = [each.finding for each in group]
    found = explain(context, findings, REMOVED_NAME, ERROR, mender=mender, entry=pin.entry)
    # Another package may have added an attribute, so one counts only if a table or another release vouches for it.
    is_known = any(each.demand.kind is Kind.IMPORT or not each.finding.provider for each in group)
    if not is_known and not _was_mended(findings, mender):
        return
    chain = " → ".join(map(str, solution.chain(pin.package.name)))
    found = found._replace(
        message=f"{what_is_missed(group, code)}, which {chain} does not have",
        error=error_of(group[0]),
        provider=pin.package,
    )
    yield _weighed(found, is_at_the_start, code.why_another_release(pin.package) if is_at_the_start else "")


def _was_mended(findings: Sequence[Finding], mender: Mender) -> bool:
    try:
        return mender.mend(findings) is not None
    except UnstatedError:
        return True  # the finding says that no mend was confirmed


def _not_in_this_python(
    unmet: Sequence[Unmet], code: ProjectCode, mender: Mender, context: LintContext
) -> Iterator[Finding]:
    """Yield findings for the standard modules and names that the code uses and this Python does not have.

    Those that are sure to stop the main code get one finding for each cause, such as a missing backport. If there are
    none of those, all the others share one finding.
    """
    wanted = [each for each in unmet if each.demand.stage > Stage.LATER or each.demand.kind is Kind.ATTRIBUTE]
    wanted = [each for each in wanted if not (each.finding.rule and code.is_accounted_for(each))]
    sure = [each for each in wanted if _fails_on_its_python(each, code, context)]
    if not wanted:
        return
    for group in _by_topic(sure) or [wanted]:
        first = group[0]
        line = next((each for each in context.manifest.conda if each.name == "python"), None) or _last_line(context)
        assert line
        message = f"{what_is_missed(group, code)}, which Python {context.python} does not have"
        found = NOT_IN_THIS_PYTHON.at(
            line.place, message, advice=f"change the code, or take {_pythons_for(group, context)}"
        )
        if first.finding.rule and sure:
            found = explain(
                context, [first.finding], NOT_IN_THIS_PYTHON, ERROR, mender=mender, entry=_last_line(context)
            )
        yield _weighed(found._replace(message=message, error=error_of(first)), bool(sure), "")


def _fails_on_its_python(unmet: Unmet, code: ProjectCode, context: LintContext) -> bool:
    """Return whether the main code is sure to fail on starting, on the Python that the project names.

    If the project names none, the code must fail on every maintained Python.
    """
    if unmet.demand.stage is not Stage.AT_THE_START or (unmet.finding.rule and _why_unsure(unmet, code, context)):
        return False
    if context.is_python_named:
        return True
    removed = _removed_in(unmet, context)
    is_long_gone = bool(removed) and parse_version(removed) <= parse_version(INSTALLABLE[_MAINTAINED - 1])
    return is_long_gone and not code.why_another_python


def _removed_in(unmet: Unmet, context: LintContext) -> str:
    """Return the Python that has removed a standard module or name, or "" if only a later Python has it."""
    finding = unmet.finding
    for row in context.book.table("removed")["removed"]:
        if row["module"] == finding.module and finding.symbol in row["names"]:
            return next(version for _, version in clauses(row["versions"]))
    tabled = context.book.modules.row(finding.module)
    return tabled.removed if tabled else ""


def _pythons_for(group: Sequence[Unmet], context: LintContext) -> str:
    removed = [version for version in (_removed_in(each, context) for each in group) if version]
    if removed:
        return f"a Python before {min(removed, key=parse_version)}"
    return f"Python {max((ADDED_IN[each.demand.top] for each in group), key=parse_version)} or later"


def _is_of_python(unmet: Unmet) -> bool:
    return unmet.finding.code == REMOVED_STDLIB or (is_absent(unmet) and unmet.demand.top in ADDED_IN)


def _failing(code: ProjectCode, mender: Mender, context: LintContext) -> Iterator[Finding]:
    """Yield the faults inside packages that the project's main code runs into on starting.

    Those that importing the file's packages also runs into are left out.
    """
    assert context.solution and context.survey
    inside = [
        each for each in code.unmet if each.finding.package != THE_CODE and each.demand.stage is Stage.AT_THE_START
    ]
    if not inside:
        return
    reported = {finding.key for finding in context.survey.findings(roots_in(context.solution, context.survey))}
    new = [each for each in inside if each.finding.key not in reported and each.finding.code not in _OF_THE_SYSTEM]
    for group in _by_topic(each for each in new if not _comes_otherwise(each, code)):
        first = group[0]
        findings = [each.finding._replace(reached_from=(each.finding.package.name,)) for each in group]
        found = explain(context, findings, FAILING_IMPORT, ERROR, mender=mender)
        message = f"{code.place_of(first.demand)} imports {first.demand.subject}, which fails: {found.message}"
        other = context.solution.packages.get(topic_of(first.finding))
        doubt = code.why_another_release(first.finding.package)
        if first.finding.code in (UNDECLARED, UNINSTALLED):
            doubt = doubt or _why_unsure(first, code, context)
        elif other:
            doubt = doubt or code.why_another_release(other)
        yield _weighed(found._replace(message=message), severity_of(first.finding, context) == ERROR, doubt)


def _comes_otherwise(unmet: Unmet, code: ProjectCode) -> bool:
    """Return whether a module that a package misses needs no finding here.

    That is so if the project installs the module by other means, or if its absence has been judged already.
    """
    is_judged = any(each.finding.module == unmet.finding.module for each in code.absent)
    return is_judged or (unmet.finding.code in (UNDECLARED, UNINSTALLED) and code.is_accounted_for(unmet))


def _weighed(finding: Finding, is_sure: bool, doubt: str) -> Finding:
    """Return an error as it is if it is sure and nothing casts doubt on it, and else as a note with no safe fix."""
    if is_sure and not doubt:
        return finding._replace(reached_from=finding.reached_from or (THE_CODE.name,))
    message = f"{finding.message}; but {doubt}" if doubt else finding.message
    change = finding.fix._replace(safe=False) if finding.fix else None
    return finding._replace(severity=NOTE, sure=False, message=message, fix=change)


def _by_topic(unmet: Iterable[Unmet]) -> list[list[Unmet]]:
    """Group the unmet demands by their cause, which is a fault in one package or the absence of one package."""
    groups: dict[tuple[str, str], list[Unmet]] = {}
    for each in unmet:
        finding = each.finding
        topic = finding.module if is_absent(each) and not finding.rule else topic_of(finding)
        groups.setdefault((finding.package.name, topic), []).append(each)
    return list(groups.values())


def _earliest(group: Sequence[Unmet]) -> Sequence[Unmet]:
    """Return the demands of a group that the main code makes on starting, or all of them if there are none.

    Code that may be dead must not rule out a fix.
    """
    return [each for each in group if each.demand.stage is Stage.AT_THE_START] or group


def _package_for(unmet: Unmet, context: LintContext) -> Spec | None:
    row = context.book.modules.row(unmet.finding.module)
    return row.package if row else None


def _last_line(context: LintContext) -> Entry | None:
    """Return the line after which a package is best added.

    That is the last line, preferring one with no marker, then one in the linted file itself, then one of conda's.
    """
    lines = [entry for entry in context.entries if not entry.constraint]

    def merit(entry: Entry) -> tuple[bool, bool, bool]:
        return not entry.marker, entry.place.file == str(context.manifest.source.path), entry.installer != PIP

    return max(reversed(lines), key=merit, default=None)
