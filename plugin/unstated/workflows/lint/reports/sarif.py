"""This module writes lint's result as SARIF 2.1.0, with the properties that GitHub's code scanning requires."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any, Sequence
from urllib.parse import quote

from unstated import __version__
from unstated.base.storage import digest
from unstated.model.checks import Check, Outcome
from unstated.model.findings import Code, Finding
from unstated.model.source import Place
from unstated.workflows.lint.checks import CODES
from unstated.workflows.lint.reports.wording import explained, in_the_repository, printable

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LONGEST_DESCRIPTION = 1024  # GitHub's limit
# GitHub's upload-sarif adds its own `primaryLocationLineHash` beside this key, and warns if it finds another value.
_FINGERPRINT = "unstated/v1"


def as_sarif(findings: Sequence[Finding], checks: Sequence[Check]) -> str:
    """Return a SARIF log with a result for each finding, and a notification for each check that was not run."""
    not_run = [check for check in checks if check.outcome is Outcome.NOT_RUN]
    invocation = {
        "executionSuccessful": not any(check.is_required for check in not_run),
        "toolExecutionNotifications": [_notification(check) for check in not_run],
    }
    run = {
        "tool": {"driver": {"name": "unstated", "version": __version__, "rules": [*map(_rule, CODES.values())]}},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": [_result(*pair) for pair in zip(findings, _fingerprints(findings))],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(code: Code) -> dict[str, Any]:
    explanation = " ".join(code.explanation.split())
    return {
        "id": code.id,
        "name": code.name,
        "shortDescription": {"text": code.name.replace("-", " ").capitalize()},
        "fullDescription": {"text": _escaped(explanation)[:_LONGEST_DESCRIPTION]},
        "help": {"text": _escaped(explanation)},
    }


def _result(finding: Finding, fingerprint: str) -> dict[str, Any]:
    return {
        "ruleId": finding.code,
        "ruleIndex": list(CODES).index(finding.code),
        "level": finding.severity,
        "message": {"text": _escaped(explained(finding))},
        "locations": [{"physicalLocation": _location(finding.place)}],
        "partialFingerprints": {_FINGERPRINT: fingerprint},
    }


def _notification(check: Check) -> dict[str, Any]:
    text = _escaped(printable(f"Not checked: {check}"))
    return {"level": "error" if check.is_required else "note", "message": {"text": text}}


def _location(place: Place) -> dict[str, Any]:
    end = Place(place.source, max(place.start, place.end))
    region = {
        "startLine": max(place.line, 1),
        "startColumn": place.column,
        "endLine": max(end.line, 1),
        "endColumn": end.column,
    }
    return {"artifactLocation": {"uri": _uri(place)}, "region": region}


def _uri(place: Place) -> str:
    path = in_the_repository(place.source.path)
    return path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")


def _fingerprints(findings: Sequence[Finding]) -> list[str]:
    """Return a value for each finding that outlasts a move of its line, and a new release of the package at fault."""
    seen: Counter[str] = Counter()
    fingerprints = []
    for finding in findings:
        line = printable(finding.place.text)
        identity = digest([finding.code, _uri(finding.place), line, *finding.key])
        seen[identity] += 1
        fingerprints.append(f"{identity}:{seen[identity]}")
    return fingerprints


def _escaped(text: str) -> str:
    """Return text as a SARIF message, in which braces would mark an argument and `[text](address)` a link."""
    text = text.replace("{", "{{").replace("}", "}}")
    return re.sub(r"[\\\[\]]", r"\\\g<0>", text) if "](" in text else text
