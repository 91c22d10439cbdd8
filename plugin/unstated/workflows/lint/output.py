"""This module formats lint's findings as text, for people and for CI."""

from __future__ import annotations

import json
import re
from typing import Any, Callable, Sequence
from urllib.parse import quote

from unstated import __version__
from unstated.base.console import without_secrets
from unstated.model.findings import Finding
from unstated.model.source import Place
from unstated.workflows.lint.checks import CODES
from unstated.workflows.results import FindingReport

_WIDTH = 200


def printable(text: str) -> str:
    """Return text from a user's file without its secrets, and without characters that could steer the terminal."""
    return re.sub("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\udc80-\udcff]", "?", without_secrets(text))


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
    )


def _headline(finding: Finding) -> str:
    mark = " [*]" if finding.fix and finding.fix.safe else ""
    cell = f"cell {finding.place.cell}: " if finding.place.cell else ""
    return f"{finding.severity}[{finding.code}]{mark} {cell}{printable(finding.message)}"


def _concise(findings: Sequence[Finding]) -> str:
    return "".join(f"{printable(str(finding.place))}: {_headline(finding)}\n" for finding in findings)


def _full(findings: Sequence[Finding]) -> str:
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
        notes = {"you would see": finding.error, "help": finding.advice, "source": finding.source}
        lines += [f"{gutter} = {label}: {printable(text)}" for label, text in notes.items() if text]
        blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)


def _github(findings: Sequence[Finding]) -> str:
    def escaped(value: object, also: str = "") -> str:
        return re.sub(f"[%\r\n{also}]", lambda found: f"%{ord(found.group()):02X}", str(value))

    lines = []
    for row in map(report_of, findings):
        fields = {"title": f"unstated ({row.code})", "file": row.file, "line": row.line, "col": row.column}
        text = "\n".join(filter(None, [row.message, row.mend]))
        level = "notice" if row.severity == "note" else row.severity
        properties = ",".join(f"{name}={escaped(value, ':,')}" for name, value in fields.items())
        lines.append(f"::{level} {properties}::{escaped(text)}\n")
    return "".join(lines)


def _sarif(findings: Sequence[Finding]) -> str:
    def result(finding: Finding) -> dict[str, Any]:
        row, path = report_of(finding), finding.place.source.path
        region = {
            "startLine": row.line,
            "startColumn": row.column,
            "endLine": row.end_line,
            "endColumn": row.end_column,
        }
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
        return {
            "ruleId": row.code,
            "level": row.severity,
            "message": {"text": "\n".join(filter(None, [row.message, row.mend]))},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
        }

    codes = sorted({CODES[finding.code] for finding in findings})
    rules = [
        {"id": code.id, "name": code.name, "fullDescription": {"text": " ".join(code.explanation.split())}}
        for code in codes
    ]
    run = {
        "tool": {"driver": {"name": "unstated", "version": __version__, "rules": rules}},
        "results": [*map(result, findings)],
    }
    return json.dumps({"version": "2.1.0", "runs": [{**run, "columnKind": "unicodeCodePoints"}]}, indent=2) + "\n"


FORMATS: dict[str, Callable[[Sequence[Finding]], str]] = {
    "full": _full,
    "concise": _concise,
    "github": _github,
    "sarif": _sarif,
}
