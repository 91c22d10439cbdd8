"""This module runs the registered checkers over a whole environment, and grades their findings.

What the slow checkers find is cached until a file that they have read changes. The cheap checkers run every time.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence

from unstated.base.collector import WHILE_KEEPING, collecting_rarely
from unstated.base.storage import digest, read_json, stamp_of, write_if_possible
from unstated.checks.checker import Inquiry, Purpose
from unstated.checks.faults import MISSING_LIBRARY, MISSING_PROGRAM
from unstated.checks.imports import Import
from unstated.checks.judge import OWNED_TWICE, UNDECLARED
from unstated.checks.registry import checkers, findings_of
from unstated.checks.snapshot import Snapshot
from unstated.checks.stamps import host_stamp
from unstated.checks.survey import Survey
from unstated.installers.runner import Runner
from unstated.model.findings import ERROR, NOTE, WARNING, Finding, Severity
from unstated.model.rule_json import as_json
from unstated.model.rules import rules_of
from unstated.model.source import Place
from unstated.workflows.doctor.actions import advice_for
from unstated.workflows.doctor.untouched import is_untouched

_AS_INSTALLED = ""  # with no stamp, an import that has passed in an install or in another environment counts here
_PLAIN = ("code", "message", "severity", "advice", "sure", "entry", "module", "symbol")


class Inspected(NamedTuple):
    """This record holds the result of reading an environment's files."""

    findings: list[Finding]  # sure or not
    importable: Mapping[str, Sequence[str]]  # the modules that each package's users import
    stamp: str  # for the imports: _AS_INSTALLED, or else a value that changes when a file that was read does


class Reading:
    """A reading is one run of the checkers. `on_sound` is given each import that is seen to work, with its stamp."""

    def __init__(self, snapshot: Snapshot, on_sound: Callable[[Import, str], object] | None) -> None:
        self._snapshot = snapshot
        self._on_sound = on_sound
        self._cache = snapshot.book.settings.cache_dir / "doctor" / f"{digest(snapshot.environment.describe())}.json"
        self.stage = "listing the files"  # what is being done, or "" at the end

    def inspect(self, runner: Runner) -> Inspected:
        """Return the graded findings of every checker for the environment."""
        snapshot = self._snapshot
        inquiry = Inquiry(snapshot.survey(), Purpose.REPORT)
        slow = self._read_cache(inquiry.survey) or self._run_slow_checkers(inquiry)
        cheap = findings_of((checker for checker in checkers() if checker.is_cheap), inquiry)
        self.stage = ""
        return slow._replace(findings=[_graded(finding, snapshot, runner) for finding in (*slow.findings, *cheap)])

    def _read_cache(self, survey: Survey) -> Inspected | None:
        """Return the cached result of the slow checkers, or None if it is absent, damaged or out of date."""
        entry = read_json(self._cache)
        with suppress(KeyError, TypeError):
            if entry["stamp"] == _stamp(self._snapshot, entry["files"]):
                findings = [_from_json(fields, self._snapshot) for fields in entry["findings"]]
                stamp = entry["of imports"]
                if stamp == _AS_INSTALLED and self._on_sound and not is_untouched(self._snapshot, survey):
                    stamp = entry["stamp"]
                return Inspected(findings, entry["importable"], stamp)
        return None

    @collecting_rarely(WHILE_KEEPING)
    def _run_slow_checkers(self, inquiry: Inquiry) -> Inspected:
        """Run the slow checkers, and write their result into the cache."""
        survey = inquiry.survey
        stamp = _AS_INSTALLED if is_untouched(self._snapshot, survey) else os.urandom(12).hex()
        importable = self._follow_imports(survey, stamp)
        slow = [checker for checker in checkers() if not checker.is_cheap]
        findings = []
        for number, checker in enumerate(slow, 1):
            self.stage = f"running check {number} of {len(slow)}"
            findings += findings_of([checker], inquiry)
        survey.modules.save()
        read = survey.files_read()
        metadata = [str(folder) for _, folder in self._snapshot.metadata_folders.values()]
        files = sorted({*read, *map(os.path.dirname, read), *metadata})
        entry = {
            "stamp": _stamp(self._snapshot, files),
            "of imports": stamp,
            "files": files,
            "importable": importable,
            "findings": [*map(_as_json, findings)],
        }
        write_if_possible(self._cache, json.dumps(entry))
        return Inspected(findings, importable, stamp)

    def _follow_imports(self, survey: Survey, stamp: str) -> dict[str, list[str]]:
        """Read what each package imports, and return the modules that its users import."""
        importable = {}
        for number, (package, seems_sound) in enumerate(survey.follow_all(), 1):
            self.stage = f"read {number} of {len(survey.owners.packages)} packages"
            importable[package.name] = survey.importable(package)
            if seems_sound and self._on_sound:
                self._on_sound(Import(package, importable[package.name]), stamp)
        return importable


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
