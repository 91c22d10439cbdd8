import json
import re
from pathlib import Path

import pytest

from unstated._compat import parse_toml
from unstated.workflows.lint.checks import CODES

HERE = Path(__file__).parent
EXAMPLES = parse_toml((HERE / "codes.toml").read_text())
EXPECTED = [json.loads(line) for line in (HERE / "cases/expected.jsonl").read_text().splitlines()]
# Only the index knows which wheels there are. test_wheels.py has that case on generated packages.
EXPECTED = [case for case in EXPECTED if case["file"] != "ort-training-no-wheel.yml"]


@pytest.mark.parametrize(
    ("code", "example"), [(code, example) for code, examples in EXAMPLES.items() for example in examples]
)
def test_example(linter, file_of, code, example):
    path, options = (
        file_of(example["file"], example.get("name", "file")),
        {"select": [code], "driver": example.get("driver"), "gpu": example.get("gpu")},
    )
    assert {finding.place.line for finding in linter(**options).lint(path)} == {example["line"]} - {0}
    safe = example.get("fixed", example["file"])
    for unsafe, expected in ((False, safe), (True, example.get("unsafe", safe))):
        fixer = linter(**options)
        left = fixer.fix(path, unsafe=unsafe)
        assert {**fixer.originals, **fixer.edited}[path].text == expected
        assert expected == example["file"] or not left


def test_every_code_has_an_example_and_is_in_the_manual():
    from_the_file = {code for code in CODES if not code.startswith("U4")}  # the others take packages to read
    assert from_the_file - EXAMPLES.keys() == {"U001", "U002", "U201", "U202", "U203", "U204"}
    assert re.findall(r"\| `(U\d+)` \| `([\w-]+)`", (HERE.parents[2] / "docs/lint.md").read_text()) == [
        code[:2] for code in CODES.values()
    ]


@pytest.mark.parametrize("case", EXPECTED, ids=[case["file"] for case in EXPECTED])
def test_case(linter, case):
    findings = [finding for finding in linter().lint(HERE / "cases" / case["file"]) if finding.severity != "note"]
    assert bool(findings) == bool(case["findings"])
    for wanted in case["findings"]:
        assert any(
            f.place.line in wanted["lines"] and re.search(wanted["mentions"], f.message, re.I) for f in findings
        ), wanted


@pytest.mark.parametrize(
    "text",
    [
        "tensorboardx==2.6\nnumpy<2",  # it caps protobuf itself
        "tensorboardx==2.5\ntensorflow==2.10.1\nnumpy<2",  # the other package does
        "dependencies: [python=3.7, flask=2.2.2]",  # Werkzeug 3 does not run on this Python
    ],
)
def test_offline_a_bound_that_something_unread_may_see_to_is_a_note(linter, file_of, text):
    assert {finding.severity for finding in linter(select=["U211"]).lint(file_of(text))} == {"note"}
