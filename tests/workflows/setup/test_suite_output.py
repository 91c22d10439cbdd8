"""What `setup` reads in the output of real runs of pytest and unittest."""

import os
import subprocess
import sys

import pytest

from kit.packages import write_files
from unstated.checks.project.suite_output import is_for_want_of_a_host, read_output

CASE = "import unittest\nclass T(unittest.TestCase):\n  def test_a(self): {}\n  def test_b(self): pass\n"
RUNS = {
    "an option": ("pytest --cov=x -n4", "", {"features": [("options", "--cov"), ("options", "-n")], "failures": 0}),
    "a fixture": ("pytest", "def test_a(fs): pass", {"features": [("fixtures", "fs")], "is_own_verdict": False}),
    "a mark": (
        "pytest --strict-markers",
        "import pytest\n@pytest.mark.flaky\ndef test_a(): pass",
        {"features": [("marks", "flaky")]},
    ),
    "a collection": ("pytest --color=yes", "import absent", {"modules": ["absent"], "failures": 0}),
    "a skip": (
        "pytest -rs",
        "import pytest\ndef test_a(): pytest.importorskip('absent')\ndef test_b(): assert 0",
        {"modules": [], "failures": 1, "is_own_verdict": True},
    ),
    "an exception": ("pytest", "def test_a(): ''.gone", {"failures": 1, "is_own_verdict": False}),
    "unittest's assertion": ("unittest", CASE.format("self.fail()"), {"failures": 1, "is_own_verdict": True}),
    "unittest's import": ("unittest", "import absent", {"modules": ["absent"], "failures": 0}),
}


@pytest.mark.parametrize(("command", "code", "expected"), RUNS.values(), ids=RUNS)
def test_a_failed_run(tmp_path, command, code, expected):
    write_files(tmp_path, {"test_a.py": code, "pytest.ini": ""})
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    words = [sys.executable, "-m", *command.split()]
    ended = subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
    output = read_output(ended.stdout + ended.stderr)._asdict()
    assert {key: output[key] for key in expected} == expected


def test_a_refused_connection_is_no_want_of_a_host():
    assert is_for_want_of_a_host("URLError: <urlopen error [Errno -2] Name or service not known>")
    assert not is_for_want_of_a_host("URLError: <urlopen error [Errno 111] Connection refused>")
