"""This module runs the linter over files and folders."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from datetime import date
from pathlib import Path
from typing import Sequence

from unstated.base.console import counted, without_secrets
from unstated.base.errors import InputError
from unstated.facts.manifests.source import write_source
from unstated.model.checks import Check, Outcome
from unstated.model.findings import SEVERITIES, Finding
from unstated.rulebook import Rulebook
from unstated.workflows.lint.checks import CODES
from unstated.workflows.lint.discovery import files_under
from unstated.workflows.lint.linter import Linter
from unstated.workflows.lint.reports.output import FORMATS, printable, report_of
from unstated.workflows.results import JudgedPython, LintResult
from unstated.workflows.target import PathLike


def lint_paths(
    linter: Linter,
    paths: Sequence[PathLike],
    format: str,
    *,
    fix: bool,
    unsafe: bool,
    write: bool,
    sarif_file: PathLike | None = None,
) -> LintResult:
    """Lint the files under some paths, and fix them if asked. The result has the findings that the fixes leave."""
    if format not in FORMATS:
        raise InputError(f"--format is {format!r}; expected one of {', '.join(FORMATS)}")
    files = list(dict.fromkeys(file for path in paths for file in files_under(Path(path))))
    if not files:
        raise InputError(f"found no file that lists or installs packages in {', '.join(map(str, paths))}")
    if fix:
        for file in files:
            linter.fix(file, unsafe=unsafe)
    found = {
        (f.place.source.path.resolve(), f.place.start, f.code, f.message): f
        for file in files
        for f in linter.lint(file)
    }
    findings = [found[key] for key in sorted(found)]
    if write:
        for source in linter.edited.values():
            write_source(source)
    chosen = ((str(file), each.python, each.why) for file, choices in linter.pythons.items() for each in choices)
    pythons = [JudgedPython(*fields) for fields in dict.fromkeys(chosen)]
    every = dict.fromkeys(check for file in files for check in linter.checks[file])
    checks = [check._replace(subject=printable(check.subject), detail=printable(check.detail)) for check in every]
    text = FORMATS[format](findings, checks)
    if sarif_file:
        _write_report(Path(sarif_file), FORMATS["sarif"](findings, checks))
    if format in ("full", "concise"):
        text += _judged_for(pythons) + _unchecked(checks) + _summary(findings, checks, len(files), linter.fixed)
    return LintResult([*map(report_of, findings)], text, linter.fixed, _diff(linter), pythons, checks)


def selectors(given: Sequence[str], book: Rulebook) -> list[str]:
    """Return the codes and rule ids in the values of --select or --ignore. Raise InputError for an unknown name."""
    given = [given] if isinstance(given, str) else given
    names = [name for text in given for name in re.findall(r"[^\s,]+", text)]
    for name in names:
        is_code = any(code.id.startswith(name.upper()) or name == code.name for code in CODES.values())
        if not is_code and name not in (rule.id for rule in book.all_rules()):
            raise InputError(f"{name} is neither a code nor a rule; docs/lint.md lists the codes")
    return names


def day_of(text: str | date | None) -> date | None:
    """Return the day that --exclude-newer gives. Raise InputError if that is no date."""
    if text is None:
        return None
    try:
        return date.fromisoformat(str(text)[: len("2000-01-01")] if isinstance(text, date) else text)
    except ValueError:
        raise InputError(f"--exclude-newer is {text!r}; expected a date such as 2024-06-30") from None


def _write_report(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(without_secrets(text), encoding="utf-8")
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from None


def _diff(linter: Linter) -> str:
    lines = []
    for path, source in linter.edited.items():
        before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (linter.originals[path].text, source.text))
        for line in difflib.unified_diff(before, after, str(source.path), str(source.path)):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)


def _judged_for(pythons: list[JudgedPython]) -> str:
    files: dict[str, list[str]] = {}
    for each in pythons:
        files.setdefault(f"Python {each.python} ({each.why})", []).append(each.file)
    lines = (
        f"Judged {names[0] if len(names) == 1 else f'{len(names)} files'} for {key}." for key, names in files.items()
    )
    return "".join(f"{printable(line)}\n" for line in lines)


def _unchecked(checks: list[Check]) -> str:
    return "".join(f"Not checked: {check}\n" for check in checks if check.outcome is Outcome.NOT_RUN)


def _summary(findings: list[Finding], checks: list[Check], files: int, fixed: int) -> str:
    counts = Counter(each.severity for each in findings)
    fixes = Counter(each.fix.safe for each in findings if each.fix)
    found = ", ".join(counted(counts[severity], severity) for severity in SEVERITIES if counts[severity])
    is_whole = all(check.outcome is not Outcome.NOT_RUN for check in checks)
    parts = [
        (fixed, f"Fixed {fixed}."),
        (bool(found) or is_whole, f"Found {found or 'nothing'} in {counted(files, 'file')}."),
        (not found and not is_whole, f"No finding in the rest of {counted(files, 'file')}."),
        (fixes[True], f"[*] {fixes[True]} can be fixed with --fix."),
        (fixes[False], f"{fixes[False]} {'more' if fixes[True] else 'can be fixed'} with --fix --unsafe-fixes."),
    ]
    return " ".join(text for applies, text in parts if applies) + "\n"
