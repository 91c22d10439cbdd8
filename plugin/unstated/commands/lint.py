"""`unstated lint`."""

from __future__ import annotations

import difflib
import re
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path

from unstated.commands.target import check_machine, sound_rulebook
from unstated.errors import InputError
from unstated.lint.checks import CODES, UNREADABLE
from unstated.lint.discovery import files_under
from unstated.lint.findings import NOTE, Finding
from unstated.lint.linter import Linter
from unstated.lint.output import FORMATS
from unstated.machine.host import host_platform
from unstated.rulebook import Rulebook


def lint(arguments: Namespace) -> int:
    check_machine(arguments)
    book = sound_rulebook()
    select, ignore = (_selectors(given, book) for given in (arguments.select, arguments.ignore))
    platform = arguments.platform or host_platform()
    linter = Linter(book, platform, arguments.python_version, arguments.cuda, arguments.solve, select, ignore)
    files = list(dict.fromkeys(file for path in arguments.paths or ["."] for file in files_under(Path(path))))
    if arguments.fix or arguments.diff:
        for file in files:
            linter.mend(file, unsafe=arguments.unsafe_fixes)
    found = {
        (f.place.source.path.resolve(), f.place.start, f.code.id, f.message): f
        for file in files
        for f in linter.lint(file)
    }
    findings = [found[key] for key in sorted(found)]
    unreadable = [finding for finding in findings if finding.code == UNREADABLE]
    if arguments.diff:
        sys.stdout.flush()
        sys.stdout.buffer.write(_diff(linter).encode(errors="surrogateescape"))
        print(FORMATS["concise"](unreadable), end="", file=sys.stderr)
        return 2 if unreadable else int(bool(linter.fixed))
    for source in linter.mended.values():
        source.write()
    form = "json" if arguments.json else arguments.format
    print(FORMATS[form](findings), end="")
    if form in ("full", "concise"):
        print(_summary(findings, len(files), linter.fixed))
    return 2 if unreadable else int(any(finding.severity != NOTE for finding in findings))


def _selectors(given: list[str], book: Rulebook) -> list[str]:
    names = [name for text in given for name in re.findall(r"[^\s,]+", text)]
    for name in names:
        is_code = any(code.id.startswith(name.upper()) or name == code.name for code in CODES.values())
        if not is_code and name not in (rule.id for rule in book.all_rules()):
            raise InputError(f"{name} is neither a code nor a rule; docs/lint.md lists the codes")
    return names


def _diff(linter: Linter) -> str:
    lines = []
    for path, source in linter.mended.items():
        before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (linter.originals[path].text, source.text))
        for line in difflib.unified_diff(before, after, str(source.path), str(source.path)):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)


def _summary(findings: list[Finding], files: int, fixed: int) -> str:
    def counted(number: int, noun: str) -> str:
        return f"{number} {noun}{'s' * (number != 1)}"

    counts = Counter(finding.severity for finding in findings)
    found = ", ".join(
        counted(counts[severity], severity) for severity in ("error", "warning", "note") if counts[severity]
    )
    parts = [f"Fixed {fixed}."] * bool(fixed) + [f"Found {found or 'nothing'} in {counted(files, 'file')}."]
    fixes = Counter(finding.fix.safe for finding in findings if finding.fix)
    parts += [f"[*] {fixes[True]} can be fixed with --fix."] * bool(fixes[True])
    offer = "more" if fixes[True] else "can be fixed"
    parts += [f"{fixes[False]} {offer} with --fix --unsafe-fixes."] * bool(fixes[False])
    return " ".join(parts)
