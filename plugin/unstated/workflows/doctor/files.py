"""This module runs the registered checkers over a whole environment, and grades their findings.

What the slow checkers find is cached until a file that they have read changes. The cheap checkers run every time.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from unstated.base.storage import digest, read_json, stamp_of, write_if_possible
from unstated.checks.checker import Inquiry, Purpose
from unstated.checks.faults import MISSING_LIBRARY, MISSING_PROGRAM
from unstated.checks.judge import OWNED_TWICE, UNDECLARED
from unstated.checks.registry import checkers, findings_of
from unstated.checks.snapshot import Snapshot
from unstated.checks.stamps import host_stamp
from unstated.installers.runner import Runner
from unstated.model.findings import ERROR, NOTE, WARNING, Finding, Severity
from unstated.model.rule_json import as_json
from unstated.model.rules import rules_of
from unstated.model.source import Place
from unstated.workflows.doctor.actions import advice_for

_PLAIN = ("code", "message", "severity", "advice", "sure", "entry", "module", "symbol")


class Inspected(NamedTuple):
    """This record holds the result of reading an environment's files."""

    findings: list[Finding]  # sure or not
    importable: Mapping[str, Sequence[str]]  # the modules that each package's users import
    stamp: str  # changes when a file that was read does


def inspect_files(snapshot: Snapshot, runner: Runner) -> Inspected:
    """Return the graded findings of every checker for an environment."""
    inquiry = Inquiry(snapshot.survey(), Purpose.REPORT)
    cache = snapshot.book.settings.cache_dir / "doctor" / f"{digest(snapshot.environment.describe())}.json"
    slow = _read_cache(cache, snapshot) or _run_slow_checkers(inquiry, cache, snapshot)
    cheap = findings_of((checker for checker in checkers() if checker.is_cheap), inquiry)
    return slow._replace(findings=[_graded(finding, snapshot, runner) for finding in (*slow.findings, *cheap)])


def _read_cache(cache: Path, snapshot: Snapshot) -> Inspected | None:
    """Return the cached result of the slow checkers, or None if it is absent, damaged or out of date."""
    entry = read_json(cache)
    with suppress(KeyError, TypeError):
        if entry["stamp"] == _stamp(snapshot, entry["files"]):
            findings = [_from_json(fields, snapshot) for fields in entry["findings"]]
            return Inspected(findings, entry["importable"], entry["stamp"])
    return None


def _run_slow_checkers(inquiry: Inquiry, cache: Path, snapshot: Snapshot) -> Inspected:
    """Run the slow checkers, and write their result into the cache."""
    survey = inquiry.survey
    findings = findings_of((checker for checker in checkers() if not checker.is_cheap), inquiry)
    importable = {name: survey.importable(package) for name, package in survey.owners.packages.items()}
    read = survey.files_read()
    metadata = [str(folder) for _, folder in snapshot.metadata_folders.values()]
    files = sorted({*read, *map(os.path.dirname, read), *metadata})
    stamp = _stamp(snapshot, files)
    entry = {"stamp": stamp, "files": files, "importable": importable, "findings": [*map(_as_json, findings)]}
    write_if_possible(cache, json.dumps(entry))
    return Inspected(findings, importable, stamp)


def _stamp(snapshot: Snapshot, files: Iterable[str]) -> str:
    prefix = snapshot.environment.prefix
    places = [*snapshot.environment.sites, prefix / "lib", prefix / "conda-meta", snapshot.journal.path]
    return digest([host_stamp(snapshot.book), [*map(stamp_of, places), *map(stamp_of, files)]])


def _as_json(finding: Finding) -> list[Any]:
    rules = []
    if finding.rule:
        rules.append({key: value for key, value in as_json(finding.rule).items() if value})
    plain = {name: getattr(finding, name) for name in _PLAIN}
    return [plain, finding.place.file, finding.place.line, finding.package.name, finding.reached_from, rules]


def _from_json(fields: list[Any], snapshot: Snapshot) -> Finding:
    plain, file, line, name, roots, tables = fields
    rules = [rule._replace(inferred=True) for rule in rules_of({"package": name, "rule": tables}, Path())]
    finding = Finding(**plain, place=Place.at(file, line), package=snapshot.facts.packages[name])
    return finding._replace(rule=next(iter(rules), None), reached_from=tuple(roots))


def _graded(finding: Finding, snapshot: Snapshot, runner: Runner) -> Finding:
    """Return the finding with its severity, and with the command that applies its rule."""
    if finding.code == OWNED_TWICE:
        return finding
    severity = _severity(finding, snapshot)
    rule = finding.rule
    if not rule:
        return finding._replace(severity=severity)
    if rule.needs or severity == ERROR:
        command = advice_for(list(rule.needs), snapshot, runner)
    else:
        command = f"If it does fail: {runner.retry} -- COMMAND"
    return finding._replace(severity=severity, advice="\n".join(filter(None, [command, finding.advice_after(command)])))


def _severity(finding: Finding, snapshot: Snapshot) -> Severity:
    """Return a finding's severity. A failing import is an error only if it breaks a top-level package.

    A package is top-level if the user has named it or nothing requires it. Any other package often imports modules that
    its dependents supply.
    """
    if not finding.sure:
        return NOTE
    if not finding.reached_from:  # it is not about an import, and its checker has graded it
        return finding.severity
    owners = snapshot.owners
    if any(owners.is_wanted(owners.packages[name]) for name in finding.reached_from):
        return ERROR
    return NOTE if finding.code in (UNDECLARED, MISSING_LIBRARY, MISSING_PROGRAM) else WARNING
