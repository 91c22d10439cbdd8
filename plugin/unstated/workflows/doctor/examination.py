"""All the doctor's checks, and their result as text."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Iterator, Sequence

from unstated.base.console import counted
from unstated.checks.change import is_inspectable
from unstated.checks.checker import Purpose
from unstated.checks.imports import IMPORT_FAILS
from unstated.checks.judge import UNINSTALLED
from unstated.checks.kernels import NO_KERNEL_IMAGE
from unstated.checks.registry import run_checks
from unstated.installers.session import Session
from unstated.model.findings import ERROR, NOTE, SEVERITIES, Finding
from unstated.model.rule_json import as_json
from unstated.model.rules import CudaTopic
from unstated.rulebook.learned import is_about_the_same
from unstated.workflows.doctor.actions import check_actions, check_requirements
from unstated.workflows.doctor.files import inspect_files
from unstated.workflows.doctor.probes import with_imports
from unstated.workflows.results import DoctorResult, FindingReport


def examine(session: Session, seconds: float, *, probe: bool) -> list[Finding]:
    """The gravest first. `probe` imports every package, whatever the settings say."""
    session.book.reconsider()  # a fault whose fix has been taken back is still one
    if is_inspectable(session.environment, session.book) or (probe and session.environment.python):
        files = inspect_files(session)
        may_import = probe or session.book.settings.verify
        found = with_imports(session, files, seconds, everything=probe) if may_import else files.findings
    else:
        found = run_checks(session.snapshot.survey(), Purpose.WARN)
    without_kernels = {each.package.name for each in found if each.code == NO_KERNEL_IMAGE}
    for finding in check_actions(session):
        rule = finding.rule
        if not (rule and rule.cuda_topic is CudaTopic.DRIVER and rule.package in without_kernels):
            found.append(finding)
    told = {each.package.name for each in found if each.code == UNINSTALLED}
    found += [each for each in check_requirements(session) if each.package.name not in told]
    return _one_for_each_problem(sorted(found, key=lambda each: (SEVERITIES.index(each.severity), each.package.name)))


def _one_for_each_problem(findings: Sequence[Finding]) -> list[Finding]:
    """Several missing names, a broken rule and a failed import may all be one problem. The first stands for it."""
    explained = {each.package.name for each in findings if each.severity == ERROR and each.code != IMPORT_FAILS}
    kept: list[Finding] = []
    for finding in (each for each in findings if each.code != IMPORT_FAILS or each.package.name not in explained):
        rule = finding.rule
        same = (
            n
            for n, each in enumerate(kept)
            if rule and each.rule and (each.rule.inferred or rule.inferred) and is_about_the_same(rule, each.rule)
        )
        first = next(same, None)
        if first is None:
            kept.append(finding)
        elif rule and not rule.inferred:  # the place is the reading's, and the reason is the written rule's
            kept[first] = kept[first]._replace(rule=rule, advice=f"{finding.message}\n{finding.advice}")
    return kept


def result_of(findings: Sequence[Finding], prefix: Path, *, with_notes: bool) -> DoctorResult:
    """The findings as they are published."""
    return DoctorResult([*map(_report, findings)], "\n".join(_lines(findings, prefix, with_notes)), str(prefix))


def _report(finding: Finding) -> FindingReport:
    rule, place, package = finding.rule, finding.place, finding.package
    table = rule and {key: value for key, value in as_json(rule._replace(proof=None)).items() if key != "file"}
    common = finding.code, finding.severity, finding.message, place.file, place.line or None, table, finding.advice
    return FindingReport(*common, finding.sure, package.name, package.version, list(finding.reached_from))


def _lines(findings: Sequence[Finding], place: Path, with_notes: bool) -> Iterator[str]:
    for finding in (each for each in findings if with_notes or each.severity != NOTE):
        yield f"{finding.severity}[{finding.code}]: {finding.message}\n  at {finding.place}"
        others = [name for name in finding.reached_from if name != finding.package.name]
        if others:
            yield f"  reached from {', '.join(others[:5])}{f' and {len(others) - 5} more' if others[5:] else ''}"
        yield from (*(f"  {line}" for line in finding.advice.splitlines()), "")
    counts = Counter(each.severity for each in findings)
    found = " and ".join(counted(count, severity) for severity, count in counts.items() if severity != NOTE)
    notes = f" {counts[NOTE]} more may never matter; --verbose shows them." if counts[NOTE] and not with_notes else ""
    yield f"Found {found or 'nothing wrong'} in {place}.{notes}"
