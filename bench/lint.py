"""This script scores lint on public projects' files: `./dev python bench/lint.py CHECKOUTS CASES.jsonl…`.

CHECKOUTS has a folder for each case, named by its `id`, which holds its `repo` at its `commit`. The case's `file` is
linted from there as of its `date`, for its `python` if it has one.

A case with a `pattern` is a broken file, from just before the commit that fixed it. A finding names the cause if the
pattern matches its message, error or help, in any case. Cases that share a `group` get a row of their own.

A case with no pattern is a healthy file, on which every error and warning is listed, to be judged by a reader.
"""

from __future__ import annotations

import argparse
import re
from dataclasses import asdict
from pathlib import Path
from typing import Sequence

import lint_runs
from lint_runs import Row


def judge(case: Row, arguments: argparse.Namespace) -> Row:
    """Lint one case in its checkout, and return its result."""
    options = ["--exclude-newer", case["date"]]
    if case.get("python"):
        options += ["--python-version", case["python"]]
    run = lint_runs.lint(arguments.checkouts / case["id"], [*options, case["file"]], arguments)
    if "pattern" in case:
        pattern = re.compile(case["pattern"], re.IGNORECASE)
        matching = [finding for finding in run.findings if pattern.search(lint_runs.words(finding))]
    else:
        matching = run.findings
    return {"id": case["id"], "score": lint_runs.score(run, matching), "matching": matching, **asdict(run)}


def report_broken(cases: Sequence[Row], results: dict[str, Row]) -> None:
    """Print the scores of the broken files, and each one's cause beside the findings that match it."""
    groups: dict[str, list[Row]] = {}
    for case in cases:
        form = "environment.yml" if case["file"].endswith((".yml", ".yaml")) else "requirements files"
        for label in filter(None, [form, f"fails at {case['stage']}", case.get("group")]):
            groups.setdefault(label, []).append(results[case["id"]])
    everything = [results[case["id"]] for case in cases]
    print(lint_runs.score_table("Broken files", [*sorted(groups.items()), ("all", everything)]), end="\n\n")
    for case in cases:
        result = results[case["id"]]
        print(f"{case['id']}: {result['score']}. Cause: {case['cause']}")
        for finding in result["matching"]:
            print(f"    {lint_runs.headline(finding)}")


def report_healthy(cases: Sequence[Row], results: dict[str, Row]) -> None:
    """Print every error and warning on the healthy files, and every part of them that lint did not check."""
    everything = [results[case["id"]] for case in cases]
    counts = {
        "Healthy files": len(cases),
        "Installed to be sure": sum(case["installed"] for case in cases),
        "With an error or warning": sum(result["score"] == "error or warning" for result in everything),
        "With only notes": sum(result["score"] == "note only" for result in everything),
        "With a part not checked": sum(bool(result["unchecked"]) for result in everything),
        "With no result": sum(result["score"] == "no result" for result in everything),
    }
    print("", *(f"{label}: {count}" for label, count in counts.items()), "", sep="\n")
    for result in everything:
        alarms = [lint_runs.headline(finding) for finding in result["findings"] if finding["severity"] != "note"]
        for line in filter(None, [*alarms, *result["unchecked"], result["failure"]]):
            print(f"{result['id']}: {line}")


def main() -> None:
    """Lint each case that the results file lacks, and print the reports."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=Path, metavar="CHECKOUTS")
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASES.jsonl")
    lint_runs.add_options(parser)
    arguments = parser.parse_args()
    cases = [case for path in arguments.cases for case in lint_runs.read_rows(path)]
    if arguments.only:
        cases = [case for case in cases if case["id"] in arguments.only]
    for case in cases:
        if not (arguments.checkouts / case["id"] / case["file"]).is_file():
            parser.error(f"check out {case['repo']} at {case['commit']} in {arguments.checkouts / case['id']}")
    results = lint_runs.earlier_results(arguments)
    for case in cases:
        if case["id"] not in results:
            results[case["id"]] = judge(case, arguments)
            lint_runs.record(results[case["id"]], arguments)
    if broken := [case for case in cases if "pattern" in case]:
        report_broken(broken, results)
    if healthy := [case for case in cases if "pattern" not in case]:
        report_healthy(healthy, results)


if __name__ == "__main__":
    main()
