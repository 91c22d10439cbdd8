"""This module runs all of the doctor's checks, and presents their findings."""

from __future__ import annotations

from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Iterator, Sequence

from unstated.base.console import counted, some_of
from unstated.checks.change import is_inspectable
from unstated.checks.checker import Purpose
from unstated.checks.imports import IMPORT_FAILS, Import
from unstated.checks.judge import UNINSTALLED
from unstated.checks.kernels import NO_KERNEL_IMAGE
from unstated.checks.registry import run_checks
from unstated.installers.session import Session
from unstated.model.findings import ERROR, NOTE, SEVERITIES, Finding
from unstated.model.rule_json import as_json
from unstated.model.rules import CudaTopic
from unstated.planner.actions import Match
from unstated.repair.changes import command_for
from unstated.rulebook.learned import is_about_the_same
from unstated.workflows.doctor.actions import check_actions, check_requirements
from unstated.workflows.doctor.files import Reading
from unstated.workflows.doctor.probes import with_imports
from unstated.workflows.doctor.trials import Trials
from unstated.workflows.progress import status_line
from unstated.workflows.results import DoctorResult, FindingReport


def examine(session: Session, seconds: float, *, probe: bool, shows_progress: bool = False) -> list[Finding]:
    """Return an environment's findings, the gravest first. `probe` imports every package, whatever the settings say."""
    session.book.reconsider()  # a fault whose fix has been taken back is still one
    if is_inspectable(session.environment, session.book) or (probe and session.environment.python):
        found = _read_and_import(session, seconds, probe=probe, shows_progress=shows_progress)
    else:
        found = run_checks(session.snapshot.survey(), Purpose.WARN)
    without_kernels = {each.package.name for each in found if each.code == NO_KERNEL_IMAGE}
    for finding in check_actions(session):
        rule = finding.rule
        if not (rule and rule.cuda_topic is CudaTopic.DRIVER and rule.package in without_kernels):
            found.append(finding)
    told = {each.package.name for each in found if each.code == UNINSTALLED}
    found += [each for each in check_requirements(session) if each.package.name not in told]
    found = [_with_the_installers_command(finding, session) for finding in found]
    return _one_for_each_problem(sorted(found, key=lambda each: (SEVERITIES.index(each.severity), each.package.name)))


def _read_and_import(session: Session, seconds: float, *, probe: bool, shows_progress: bool) -> list[Finding]:
    """Return the findings of the checkers and of the import check. An import starts once it is seen to be sound."""
    may_import = probe or session.book.settings.verify

    def try_early(job: Import, stamp: str) -> None:
        if probe or session.snapshot.owners.is_wanted(job.package):
            trials.start(job, stamp)

    def describe() -> str:
        imports = f"tried {trials.ended} of {counted(len(trials), 'import')}" if len(trials) else ""
        return "; ".join(filter(None, [reading.stage, imports]))

    reading = Reading(session.snapshot, try_early if may_import else None)
    with Trials(session, seconds) as trials, status_line(describe) if shows_progress else nullcontext():
        files = reading.inspect(session.runner)
        return with_imports(session, files, trials, everything=probe) if may_import else files.findings


def _with_the_installers_command(finding: Finding, session: Session) -> Finding:
    """Add to an error's advice the command by which the environment's own installer supplies the missing packages."""
    rule = finding.rule
    if finding.severity != ERROR or not rule or not rule.inferred or not rule.requires:
        return finding
    command = command_for(Match(rule, finding.package), session)
    return finding._replace(advice=f"{finding.advice}\nOr install it yourself: {command}") if command else finding


def _one_for_each_problem(findings: Sequence[Finding]) -> list[Finding]:
    """Return the first finding of each problem. Missing names, a broken rule and a failed import may be one problem."""
    explained = {each.package.name for each in findings if each.severity == ERROR and each.code != IMPORT_FAILS}
    kept: list[Finding] = []
    for finding in findings:
        if finding.code == IMPORT_FAILS and finding.package.name in explained:
            continue
        first = next((index for index, each in enumerate(kept) if _have_one_cure(finding, each)), None)
        if first is None:
            kept.append(finding)
        elif finding.rule and not finding.rule.inferred:  # keep the reading's place, and take the written rule's reason
            kept[first] = kept[first]._replace(rule=finding.rule, advice=f"{finding.message}\n{finding.advice}")
    return kept


def _have_one_cure(one: Finding, other: Finding) -> bool:
    """Return whether two findings' rules ask for the same package, program or library, and at least one is inferred."""
    if not one.rule or not other.rule:
        return False
    return (one.rule.inferred or other.rule.inferred) and is_about_the_same(one.rule, other.rule)


def result_of(findings: Sequence[Finding], prefix: Path, *, with_notes: bool) -> DoctorResult:
    """Return the findings in their published form, with the text that the command prints."""
    return DoctorResult([*map(_report, findings)], "\n".join(_lines(findings, prefix, with_notes)), str(prefix))


def _report(finding: Finding) -> FindingReport:
    """Return a finding in its published form."""
    rule = None
    if finding.rule:
        rule = {key: value for key, value in as_json(finding.rule._replace(proof=None)).items() if key != "file"}
    return FindingReport(
        code=finding.code,
        severity=finding.severity,
        message=finding.message,
        file=finding.place.file,
        line=finding.place.line or None,
        rule=rule,
        mend=finding.advice,
        sure=finding.sure,
        package=finding.package.name,
        version=finding.package.version,
        reached_from=list(finding.reached_from),
    )


def _lines(findings: Sequence[Finding], place: Path, with_notes: bool) -> Iterator[str]:
    """Yield the lines that `doctor` prints: each finding with its advice, and then a summary."""
    for finding in findings:
        if finding.severity == NOTE and not with_notes:
            continue
        yield f"{finding.severity}[{finding.code}]: {finding.message}\n  at {finding.place}"
        others = [name for name in finding.reached_from if name != finding.package.name]
        if others:
            yield f"  reached from {some_of(others)}"
        yield from (f"  {line}" for line in finding.advice.splitlines())
        yield ""
    counts = Counter(each.severity for each in findings)
    found = " and ".join(counted(count, severity) for severity, count in counts.items() if severity != NOTE)
    notes = f" {counts[NOTE]} more may never matter; --verbose shows them." if counts[NOTE] and not with_notes else ""
    yield f"Found {found or 'nothing wrong'} in {place}.{notes}"
