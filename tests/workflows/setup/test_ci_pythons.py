"""Which Pythons a project's CI is evidence for."""

import pytest

from kit.packages import write_files
from kit.setups import files_of

FLOWS = ".github/workflows"


def job(name, python, run, matrix=""):
    strategy = f"    strategy:\n      matrix: {matrix}\n" if matrix else ""
    steps = f"    - uses: actions/setup-python@v2\n      with:\n        python-version: {python}\n    - run: {run}\n"
    return f"  {name}:\n{strategy}    steps:\n{steps}"


def flow(*jobs):
    return "jobs:\n" + "".join(jobs)


OF_MATRIX = "${{ matrix.python }}"
CASES = {
    "a linter's file beside the tests'": (
        {f"{FLOWS}/lint.yml": flow(job("build", 3.6, "tox")), f"{FLOWS}/main.yml": flow(job("ubuntu", 3.8, "tox"))},
        "3.8",
    ),
    "jobs of one file": (
        {f"{FLOWS}/ci.yml": flow(job("a", 3.9, "pytest"), job("docs", 3.7, "tox -e docs"), job("b", 3.6, "make"))},
        "3.9",
    ),
    "a test job in the file for releases": (
        {f"{FLOWS}/release.yml": flow(job("tests", 3.9, "./go"), job("build", 3.7, "pip install tox"))},
        "3.9",
    ),
    "an upload to the test index": (
        {f"{FLOWS}/ci.yml": flow(job("publish-test", 3.7, "twine upload"), job("unit", 3.9, "just"))},
        "3.9",
    ),
    "a matrix, less prereleases, PyPy and exclusions": (
        {
            f"{FLOWS}/ci.yml": flow(
                job(
                    "test",
                    OF_MATRIX,
                    "tox",
                    "{python: [3.10, py39, pypy-3.7, 3.12-dev], include: [{python: 3.8.5}], exclude: [{python: 3.6}]}",
                )
            )
        },
        "3.8 3.9 3.10",
    ),
    "a test job that names none": (
        {f"{FLOWS}/ci.yml": flow(job("test", "3.x", "pytest"), job("lint", 3.6, "flake8"))},
        "",
    ),
    "no test job": ({f"{FLOWS}/lint.yml": flow(job("lint", 3.7, "flake8"))}, "3.7"),
    "Travis": ({".travis.yml": "python:\n- 2.7\n- '3.6'\n- nightly\nscript: nosetests\n"}, "3.6"),
    "GitLab's images": (
        {".gitlab-ci.yml": "image: python:3.9\nunit:\n  script: [pytest]\npages: {image: python:3.7, script: x}"},
        "3.9",
    ),
    "a broken file": ({f"{FLOWS}/a.yml": "python: [", f"{FLOWS}/b.yml": flow(job("a", 3.9, "pytest"))}, "3.9"),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "BOM and CRLF"])
def test_only_the_jobs_that_run_tests_count_if_there_are_any(tmp_path, files, expected, start, end):
    written = {name: start + text.replace("\n", end) for name, text in files.items()}
    hints = files_of(write_files(tmp_path, {"main.py": "import six", **written})).hints
    assert " ".join(python for pythons in hints.values() for python in pythons) == expected
