"""This module gives one finding for a fault that both a rule and the reading of the packages have found."""

from __future__ import annotations

import re
from typing import Sequence

from unstated.checks.modules import YES
from unstated.checks.survey import Survey
from unstated.model.findings import NOTE, SEVERITIES, Code, Finding
from unstated.model.specs import canonical
from unstated.rulebook import evidence
from unstated.workflows.lint.checks import contents, in_use, needs, packages, tools
from unstated.workflows.lint.checks.code import FAILING_IMPORT
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.fixes.mends import topic_of, topics_of

_IN_USE = {code.id for code in vars(in_use).values() if isinstance(code, Code)}
_READ = {code.id for code in vars(contents).values() if isinstance(code, Code)} | {FAILING_IMPORT.id} | _IN_USE
_RULED = {needs.MISSING_PACKAGE.id, needs.MISSING_BOUND.id, tools.MISSING_TOOL.id, packages.SAME_FOLDER.id}
_MISSING_NAME = re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'")
_MISSING_MODULE = re.compile(r"No module named '(?P<module>[\w.]+)'")


def merged(findings: Sequence[Finding], context: LintContext) -> list[Finding]:
    """Return the findings, with those of one cause from a rule and from reading the packages joined into one.

    A rule's finding that the reading disproves is left out.
    """
    of_the_code = {(each.package, topic_of(each)) for each in findings if each.code == FAILING_IMPORT.id}
    read = _one_for_each_pair([finding for finding in findings if finding.code in _READ])
    # A note on a submodule says less than the finding for the project's own import of that submodule.
    read = [each for each in read if not each.entry or (each.package, topic_of(each)) not in of_the_code]
    used: list[Finding] = []
    kept = []
    for finding in findings:
        if finding.code in _READ:
            continue
        same = [each for each in read if _is_the_same_fault(finding, each)]
        if same:
            used += same
            kept.append(_joined(finding, same[0]))
        elif not _is_disproved(finding, context):
            kept.append(finding)
    return [*kept, *(finding for finding in read if finding not in used)]


def is_read(finding: Finding) -> bool:
    """Return whether a finding comes from reading the packages."""
    return finding.code in _READ


def _one_for_each_pair(read: Sequence[Finding]) -> list[Finding]:
    """Return the findings from reading, less the milder one where a pair fails both on import and in use."""
    kept = list(read)
    for later in (each for each in read if each.code in _IN_USE):
        same = (each for each in kept if each.code not in _IN_USE and _has_the_same_cause(each, later))
        on_import = next(same, None)
        if on_import:
            kept.remove(max(later, on_import, key=lambda each: SEVERITIES.index(each.severity)))
    return kept


def _has_the_same_cause(on_import: Finding, later: Finding) -> bool:
    """Return whether two findings on one package are about the same other package, or the same module of Python's."""
    is_the_same = topic_of(on_import) == topic_of(later) or (not later.rule and on_import.module == later.symbol)
    return is_the_same and on_import.package.name == later.package.name


def _is_the_same_fault(ruled: Finding, read: Finding) -> bool:
    """Return whether a rule's finding and one from reading are about the same package and the same need."""
    if not ruled.rule or not read.rule or ruled.rule.inferred:
        return False
    if ruled.code == packages.SAME_FOLDER.id:
        return read.code == contents.OWNED_BY_TWO.id and ruled.rule.package in read.reached_from
    is_about_it = ruled.rule.package == read.package.name or ruled.rule.package in read.reached_from
    topic = topic_of(read)
    asked = ruled.message.partition(ruled.rule.why)[0]  # a rule has one finding for each thing that it asks for
    return is_about_it and topic in topics_of(ruled.rule) and canonical(topic) in canonical(asked)


def _joined(ruled: Finding, read: Finding) -> Finding:
    """Return one finding with the rule's code, by which users silence it, and the chain and fix from reading.

    The rule's finding stays as it is where the reading is less sure, or where the fault is not about versions.
    """
    assert ruled.rule
    is_surer = SEVERITIES.index(read.severity) <= SEVERITIES.index(ruled.severity)
    if not is_surer or read.severity == NOTE or ruled.code not in (needs.MISSING_PACKAGE.id, needs.MISSING_BOUND.id):
        return ruled._replace(severity=read.severity) if is_surer and ruled.code in _RULED else ruled
    return read._replace(
        code=ruled.code,
        place=ruled.place,
        rule=ruled.rule,
        source=ruled.source,
        error=read.error or ruled.error,
    )


def _is_disproved(finding: Finding, context: LintContext) -> bool:
    """Return whether a rule says that an import fails for want of something that the resolved packages do have."""
    is_about_versions = finding.code in (needs.MISSING_PACKAGE.id, needs.MISSING_BOUND.id)
    if not is_about_versions or not finding.rule or evidence.breaks(finding.rule) != evidence.IMPORT:
        return False
    if len(set(topics_of(finding.rule))) > 1:  # its error shows only one of the things that it asks for
        return False
    survey = context.survey if context.book.settings.infer else None
    return survey is not None and finding.rule.package in survey.owners.packages and _has(survey, finding.error)


def _has(survey: Survey, error: str) -> bool:
    """Return whether the module or the name that an error misses is there to be read."""
    missing = _MISSING_NAME.search(error) or _MISSING_MODULE.search(error)
    module = survey.modules.find(missing["module"]) if missing else None
    if not missing or not module or not survey.modules.outline(module):
        return False
    name = missing.groupdict().get("name")
    return not name or survey.modules.defines(module, name) == YES
