"""The formats for CI, against what GitHub's runner and its code scanning read."""

import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from unstated.model.checks import Check, Outcome
from unstated.model.findings import ERROR, NOTE, WARNING, Finding
from unstated.model.source import Place, Source
from unstated.workflows.lint.reports.output import FORMATS

CHECKS = [
    Check("requirements.txt", Outcome.PASSED),
    Check("requirements.txt:1:1", Outcome.NOT_RUN, "the index did not answer"),
    Check("requirements.txt:2:1", Outcome.NOT_RUN, "only a run can say", is_required=False),
]


@pytest.fixture(autouse=True)
def _in_a_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


def finding(text="a\nlib==1\n", marked="lib==1", file="requirements.txt", message="It breaks.", **fields):
    start = text.index(marked)
    return Finding("U211", message, place=Place(Source(Path(file), text), start, start + len(marked)), **fields)


def annotations(findings, checks=()):
    """Parse workflow commands as the runner does: up to the second `::`, and then at each comma."""
    parsed = []
    for line in FORMATS["github"](findings, checks).splitlines():
        level, properties, text = re.fullmatch(r"::(\w+) (.*?)::(.*)", line).groups()
        pairs = (each.split("=", 1) for each in properties.split(","))
        parsed.append({"level": level, "text": unquote(text), **{name: unquote(value) for name, value in pairs}})
    return parsed


def sarif(findings, checks=()):
    log = json.loads(FORMATS["sarif"](findings, checks))
    assert log["version"] == "2.1.0" and log["$schema"].endswith("sarif-2.1.0.json")
    [run] = log["runs"]
    return run


def uri_of(result):
    return result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]


def test_an_annotation_survives_the_runners_parser():
    [found] = annotations([finding(file="a,b::c 100%0A.txt", message="50%0A: x, y", advice="add `b<2`")])
    assert found == {
        "level": "error",
        "title": "unstated (U211)",
        "file": "a,b::c 100%0A.txt",
        "line": "2",
        "col": "1",
        "endColumn": "7",
        "text": "a,b::c 100%0A.txt:2: U211 50%0A: x, y\nhelp: add `b<2`",
    }


def test_an_annotation_over_several_lines_has_no_columns():
    [found] = annotations([finding(marked="a\nlib")])
    assert (found["line"], found["endLine"]) == ("1", "2") and "col" not in found


def test_levels_and_what_was_not_checked():
    findings = [finding(severity=severity) for severity in (ERROR, WARNING, NOTE)]
    found = annotations(findings, CHECKS)
    assert [each["level"] for each in found] == ["error", "warning", "notice", "error", "notice"]
    assert found[3]["text"] == "Not checked: requirements.txt:1:1: the index did not answer"
    run = sarif(findings, CHECKS)
    assert [each["level"] for each in run["results"]] == ["error", "warning", "note"]
    [invocation] = run["invocations"]
    assert [each["level"] for each in invocation["toolExecutionNotifications"]] == ["error", "note"]
    assert not invocation["executionSuccessful"]
    assert sarif(findings, CHECKS[2:])["invocations"][0]["executionSuccessful"]


def test_every_rule_has_what_code_scanning_requires():
    run = sarif([finding()])
    rules = run["tool"]["driver"]["rules"]
    assert rules == sarif([])["tool"]["driver"]["rules"]
    assert rules[run["results"][0]["ruleIndex"]]["id"] == "U211"
    for rule in rules:
        assert rule["help"]["text"]
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription"))


def test_files_are_named_from_the_top_of_the_repository(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/link.txt").symlink_to("../real.txt")
    monkeypatch.chdir(tmp_path / "sub")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    files = ["a b#.txt", "../top.txt", tmp_path / "c:d.txt", "link.txt", tmp_path.parent / "outside.txt"]
    findings = [finding(file=file) for file in files]
    expected = ["sub/a%20b%23.txt", "top.txt", "c%3Ad.txt", "real.txt", files[-1].as_uri()]
    assert [*map(uri_of, sarif(findings)["results"])] == expected
    assert [each["file"] for each in annotations(findings)][:2] == ["sub/a b#.txt", "top.txt"]


def test_a_whole_file_has_a_valid_region():
    [result] = sarif([Finding("U001", "It can't be read.", place=Place.at("requirements.txt"))])["results"]
    assert set(result["locations"][0]["physicalLocation"]["region"].values()) == {1}


def test_a_files_text_is_neither_an_argument_nor_a_link():
    results = sarif([finding(message="lib[gpu] ${0}"), finding(message="[x](https://example.org)")])["results"]
    assert [each["message"]["text"] for each in results] == ["lib[gpu] ${{0}}", r"\[x\](https://example.org)"]


def test_a_fingerprint_outlasts_a_moved_line_and_a_new_release():
    def fingerprints(*findings):
        return [each["partialFingerprints"]["unstated/v1"] for each in sarif(findings)["results"]]

    moved = finding("a\nb\nc\nlib==1\n", message="It breaks with another release.")
    assert fingerprints(finding()) == fingerprints(moved)
    assert len(set(fingerprints(finding(), finding(), finding(file="other.txt"), finding(marked="a")))) == 4
