"""This module runs `unstated lint --json` as a whole process, and scores what it finds."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable, Literal, Sequence

Row = dict[str, Any]
Score = Literal["error or warning", "note only", "nothing", "no result"]
SCORES: tuple[Score, ...] = ("error or warning", "note only", "nothing", "no result")


@dataclass
class Run:
    """A run holds what lint said about one file, or why it gave no result."""

    seconds: float
    findings: list[Row] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    failure: str = ""


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that the benchmarks share."""
    parser.add_argument("--no-rules", action="store_true", help="lint without the shipped rules")
    parser.add_argument("--only", nargs="+", metavar="ID", help="run only these cases")
    parser.add_argument("--results", type=Path, help="append each result here, and skip the cases that it has")
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for each file (default: 300)")
    parser.add_argument("--verbose", action="store_true", help="print every finding")


def read_rows(path: Path) -> list[Row]:
    """Read a file of JSON lines."""
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def earlier_results(arguments: argparse.Namespace) -> dict[str, Row]:
    """Return the results that an earlier run with the same choice of rules left, by id."""
    if not arguments.results or not arguments.results.exists():
        return {}
    return {row["id"]: row for row in read_rows(arguments.results) if row["rules"] != arguments.no_rules}


def record(result: Row, arguments: argparse.Namespace) -> None:
    """Show one result as progress, and append it to the results file."""
    print(f"{result['id']}: {result['score']} ({result['seconds']:.0f} s) {result['failure']}", file=sys.stderr)
    if arguments.verbose:
        for line in [*map(headline, result["findings"]), *result["unchecked"]]:
            print(f"    {line}", file=sys.stderr)
    if arguments.results:
        arguments.results.parent.mkdir(parents=True, exist_ok=True)
        with arguments.results.open("a") as file:
            file.write(json.dumps({**result, "rules": not arguments.no_rules}) + "\n")


def lint(folder: Path, lint_arguments: Sequence[str], arguments: argparse.Namespace) -> Run:
    """Run lint in a folder, and return what it found."""
    argv = [sys.executable, "-P", "-m", "unstated", "lint", "--json", *lint_arguments]
    variables = {**os.environ, "UNSTATED_SHIPPED_RULES": str(int(not arguments.no_rules))}
    start = time.monotonic()
    try:
        done = subprocess.run(
            argv, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=arguments.timeout
        )
    except subprocess.TimeoutExpired:
        return Run(time.monotonic() - start, failure="ran out of time")
    seconds = time.monotonic() - start
    try:
        report = json.loads(done.stdout)
        findings = report["findings"]
    except (ValueError, KeyError):
        output = (done.stdout + done.stderr).decode(errors="replace")
        return Run(seconds, failure=f"exit {done.returncode}: {output.strip()[-500:]}")
    return Run(seconds, findings, unchecked(report))


def unchecked(report: Row) -> list[str]:
    """Return a line for each part that lint's report says was not checked."""
    skipped = [check for check in report["checks"] if check["outcome"] == "not run"]
    return [f"Not checked: {check['subject']}: {check['detail']}" for check in skipped]


def words(finding: Row) -> str:
    """Return the text of a finding that is searched for the cause."""
    return " ".join([finding["message"], finding["error"], finding["mend"]])


def headline(finding: Row) -> str:
    """Return a finding as one line."""
    return f"{finding['file']}:{finding['line']}: {finding['severity']}[{finding['code']}] {words(finding)}"


def score(run: Run, matching: Sequence[Row]) -> Score:
    """Score a run by the gravest of its findings that name the cause."""
    if run.failure:
        return "no result"
    if any(finding["severity"] != "note" for finding in matching):
        return "error or warning"
    return "note only" if matching else "nothing"


def score_table(title: str, groups: Iterable[tuple[str, Sequence[Row]]]) -> str:
    """Return a table that counts the scores of each group of results."""
    rows = [[title, "Cases", *(name.capitalize() for name in SCORES)], ["---"] * 6]
    for label, results in groups:
        if results:
            counts = [sum(result["score"] == name for result in results) for name in SCORES]
            rows.append([label, str(len(results)), *(f"{count} ({count / len(results):.0%})" for count in counts)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
