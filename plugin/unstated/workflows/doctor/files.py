"""What inspection finds in a whole environment. The result is kept until a file that it rests on changes."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from unstated.base.storage import digest, read_json, stamp_of, write_if_possible
from unstated.checks.faults import MISSING_LIBRARY, MISSING_PROGRAM
from unstated.checks.judge import OWNED_TWICE, UNDECLARED
from unstated.checks.stamps import host_stamp
from unstated.installers.session import Session
from unstated.model.findings import ERROR, NOTE, WARNING, Finding
from unstated.model.rule_json import as_json
from unstated.model.rules import rules_of
from unstated.model.source import Place
from unstated.workflows.doctor.actions import advice_for

_PLAIN = ("code", "message", "advice", "sure", "entry", "module", "symbol")


class Inspected(NamedTuple):
    """Every finding, sure or not, with its severity; the modules of each package; and a stamp of the files read."""

    findings: list[Finding]
    importable: Mapping[str, Sequence[str]]
    stamp: str


def inspect_files(session: Session) -> Inspected:
    """Reads the environment, unless nothing has changed since the last time."""
    kept = session.book.settings.cache_dir / "doctor" / f"{digest(session.environment.describe())}.json"
    earlier = read_json(kept)
    with suppress(KeyError, TypeError):
        if earlier["stamp"] == _stamp(session, earlier["files"]):
            findings = [_graded(_restored(fields, session), session) for fields in earlier["findings"]]
            return Inspected(findings, earlier["importable"], earlier["stamp"])
    survey = session.snapshot.survey()
    findings = [*survey.findings(survey.owners.packages, with_unsure=True), *survey.shared()]
    known = {finding.key for finding in findings if finding.sure}
    inside = [each for each in survey.beyond_the_import(survey.owners.wanted()) if each.key not in known]
    findings = list({finding.key: finding for finding in (*findings, *inside)}.values())
    importable = {name: survey.importable(package) for name, package in survey.owners.packages.items()}
    read, metadata = survey.files_read(), (str(folder) for _, folder in survey.owners.distributions.values())
    files = sorted({*read, *map(os.path.dirname, read), *metadata})
    entry = {"stamp": _stamp(session, files), "files": files, "importable": importable}
    write_if_possible(kept, json.dumps({**entry, "findings": [*map(_kept, findings)]}))
    return Inspected([_graded(finding, session) for finding in findings], importable, str(entry["stamp"]))


def _stamp(session: Session, files: Iterable[str]) -> str:
    environment = session.environment
    places = [
        *environment.sites,
        environment.prefix / "lib",
        environment.prefix / "conda-meta",
        session.snapshot.journal.path,
    ]
    return digest([host_stamp(session.book), [*map(stamp_of, places), *map(stamp_of, files)]])


def _kept(finding: Finding) -> list[Any]:
    rules = [{key: value for key, value in as_json(rule).items() if value} for rule in filter(None, [finding.rule])]
    plain = {name: getattr(finding, name) for name in _PLAIN}
    return [plain, finding.place.file, finding.place.line, finding.package.name, finding.reached_from, rules]


def _restored(fields: list[Any], session: Session) -> Finding:
    plain, file, line, name, roots, tables = fields
    rules = [rule._replace(inferred=True) for rule in rules_of({"package": name, "rule": tables}, Path())]
    finding = Finding(**plain, place=Place.at(file, line), package=session.snapshot.facts.packages[name])
    return finding._replace(rule=next(iter(rules), None), reached_from=tuple(roots))


def _graded(finding: Finding, session: Session) -> Finding:
    """A package that is only there for another's sake often imports what that other brings along."""
    owners, rule = session.snapshot.owners, finding.rule
    if finding.code == OWNED_TWICE:
        return finding
    if finding.sure and any(owners.is_wanted(owners.packages[name]) for name in finding.reached_from):
        severity = ERROR
    else:
        severity = (
            WARNING if finding.sure and finding.code not in (UNDECLARED, MISSING_LIBRARY, MISSING_PROGRAM) else NOTE
        )
    ours = f"If it does fail: {session.runner.retry} -- COMMAND" if rule else ""
    if rule and (rule.needs or severity == ERROR):
        ours = advice_for(list(rule.needs), session)
    return finding._replace(severity=severity, advice="\n".join(filter(None, [ours, finding.advice])))
