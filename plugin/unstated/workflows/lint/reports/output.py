"""This module formats lint's findings as text, for people and for CI."""

from __future__ import annotations

import re
from typing import Callable, Sequence

from unstated.model.checks import Check, Outcome
from unstated.model.findings import NOTE, Finding
from unstated.model.source import Place
from unstated.workflows.lint.checks import CODES
from unstated.workflows.lint.reports.sarif import as_sarif
from unstated.workflows.lint.reports.wording import explained, in_the_repository, message_of, printable, remarks_on
from unstated.workflows.results import FindingReport

__all__ = ["FORMATS", "printable", "report_of"]

_WIDTH = 200


def report_of(finding: Finding) -> FindingReport:
    """Return a finding in the form that --json and the API publish."""
    place, end = finding.place, Place(finding.place.source, finding.place.end)
    safety = None
    if finding.fix:
        safety = "safe" if finding.fix.safe else "unsafe"
    return FindingReport(
        *(finding.code, finding.severity, printable(finding.message), place.file, place.line),
        rule=finding.rule.id if finding.rule else "",
        mend=printable(finding.advice),
        name=CODES[finding.code].name,
        column=place.column,
        end_line=end.line,
        end_column=end.column,
        error=printable(finding.error),
        source=finding.source,
        cell=place.cell,
        fix=safety,
        platforms=list(finding.platforms),
    )


def _headline(finding: Finding) -> str:
    mark = " [*]" if finding.fix and finding.fix.safe else ""
    return f"{finding.severity}[{finding.code}]{mark} {message_of(finding)}"


def _concise(findings: Sequence[Finding], _checks: Sequence[Check]) -> str:
    return "".join(f"{printable(str(finding.place))}: {_headline(finding)}\n" for finding in findings)


def _full(findings: Sequence[Finding], _checks: Sequence[Check]) -> str:
    blocks = []
    for finding in findings:
        place = finding.place
        line = place.source.line_at(place.start)
        gutter = " " * len(str(place.line))
        first = max(line.start, place.start - _WIDTH // 2)
        lead = printable(place.source.text[first : place.start]).expandtabs(4)
        shown = printable(place.source.text[first : min(line.end, first + _WIDTH)]).expandtabs(4)
        marked = printable(place.source.text[place.start : min(place.end, line.end, first + _WIDTH)])
        lines = [_headline(finding), f"{gutter}--> {printable(str(place))}"]
        if shown:
            lines += [
                f"{gutter} |",
                f"{place.line} | {shown}",
                f"{gutter} | {' ' * len(lead)}{'^' * max(1, len(marked))}",
            ]
        lines += [f"{gutter} = {remark}" for remark in remarks_on(finding)]
        blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)


def _github(findings: Sequence[Finding], checks: Sequence[Check]) -> str:
    """Return an annotation for each finding, and for each check that was not run and that no finding reports."""
    lines = [_annotation(finding) for finding in findings]
    reported = {printable(finding.message) for finding in findings}
    failing = {printable(finding.message) for finding in findings if finding.severity != NOTE}
    for check in checks:
        if check.outcome is Outcome.NOT_RUN and check.detail not in (failing if check.is_required else reported):
            level = "error" if check.is_required else "notice"
            lines.append(_workflow_command(level, {"title": "unstated"}, printable(f"Not checked: {check}")))
    return "".join(lines)


def _annotation(finding: Finding) -> str:
    """Return a finding as an annotation. Its text repeats the place, since the job's log shows only the text."""
    place = finding.place
    end = Place(place.source, max(place.start, place.end))
    file = printable(in_the_repository(place.source.path).as_posix())
    properties: dict[str, object] = {"title": f"unstated ({finding.code})", "file": file, "line": max(place.line, 1)}
    if end.line == place.line:
        properties.update(col=place.column, endColumn=end.column)
    else:  # GitHub takes columns only within one line
        properties.update(endLine=end.line)
    level = "notice" if finding.severity == NOTE else finding.severity
    return _workflow_command(level, properties, f"{file}:{properties['line']}: {finding.code} {explained(finding)}")


def _workflow_command(name: str, properties: dict[str, object], text: str) -> str:
    def escaped(value: object, also: str = "") -> str:
        return re.sub(f"[%\r\n{also}]", lambda found: f"%{ord(found.group()):02X}", str(value))

    written = ",".join(f"{key}={escaped(value, ':,')}" for key, value in properties.items())
    return f"::{name} {written}::{escaped(text)}\n"


# The formats for people leave the checks to the summary that follows them.
FORMATS: dict[str, Callable[[Sequence[Finding], Sequence[Check]], str]] = {
    "full": _full,
    "concise": _concise,
    "github": _github,
    "sarif": as_sarif,
}
