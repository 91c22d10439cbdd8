"""This module finds the Pythons on which a project's CI runs its tests."""

from __future__ import annotations

import re
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from ruamel.yaml.nodes import MappingNode, SequenceNode

from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.environment import composed
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.suites.ci import SHELL_KEYS, ci_files, fields_of, jobs_in, text_of
from unstated.facts.manifests.suites.dependency_list import words_in
from unstated.model.source import Source
from unstated.model.versions import parse_version

_MOST_FILES = 30
_FOR_TESTS = re.compile(r"(py|unit|smoke)?test(s|ing)?|unit|tox|nox")
_FOR_UPKEEP = re.compile(
    r"lint\w*|style|format\w*|flake8|pylint|ruff|black|isort|mypy|pyright|typ(e|es|ing|echeck)|precommit|commit|spell\w*"
    r"|\w*docs?|documentation|pages|release\w*|publish\w*|deploy\w*|upload|(test)?pypi|wheels?|dist|codeql|security"
    r"|bench\w*|changelog|translat\w*|transifex|label\w*|stale"
)
_RUNS_TESTS = re.compile(r"(?<![\w-])(py\.?test|unittest|nosetests|trial|tox|nox|(run_?)?tests?)(?![\w/-])")
_OF_A_PYTHON = re.compile(r"(?i).*python.*|py([_-]?ver\w*)?|tox_?env")
_VERSION = re.compile(r"(?i)(?:cpython-?|python)?3\.(\d+)(?:\.[\dx*]+)?|py3\.?(\d+)(?:-[\w-]+)?")
_IMAGE = re.compile(r"(?:^|/)python:3\.(\d+)")
_NOT_COUNTED = ("exclude", "allow_failures")


class _Purpose(IntEnum):
    TESTS = 0
    UNKNOWN = 1
    UPKEEP = 2


class _Job(NamedTuple):
    purpose: _Purpose
    file: str
    pythons: set[str]


def ci_pythons(folder: Path, reading: Reading) -> dict[str, list[str]]:
    """Return the Pythons that each CI file names, the oldest first. A prerelease or PyPy does not count.

    Only the jobs that run tests count if there are any, and a job that lints, documents or publishes counts last.
    """
    jobs: list[_Job] = []
    for path in ci_files(folder)[:_MOST_FILES]:
        is_settled = any(job.purpose is _Purpose.TESTS for job in jobs) and _is_for_upkeep(path.stem)
        with suppress(Unreadable):  # the lists of test dependencies report the file, if it matters to them
            if not is_settled and re.search(r"(?i)python|py3", (source := reading.read(path)).text):
                jobs += _jobs(source, path.relative_to(folder).as_posix())
    best = min((job.purpose for job in jobs), default=None)
    found: dict[str, set[str]] = {}
    for job in (job for job in jobs if job.purpose is best and job.pythons):
        found.setdefault(job.file, set()).update(job.pythons)
    return {file: sorted(pythons, key=parse_version) for file, pythons in found.items()}


def _jobs(source: Source, file: str) -> Iterator[_Job]:
    root = composed(source)
    top = fields_of(root)
    for name, nodes in jobs_in(top, root):
        values = [*_values(nodes[-1], "", set())]
        shared = (each for key in ("python", "image", "env") for each in _values(top.get(key), key, set()))
        commands = [re.sub(r"\binstall\b[^;&\n]*", "", text) for key, text in values if key in SHELL_KEYS]
        title = f"{name} {text_of(fields_of(nodes[-1]).get('name'))}" if name else ""
        purpose = _purpose(title, Path(file).stem, runs_tests=any(map(_RUNS_TESTS.search, commands)))
        yield _Job(purpose, file, _pythons(values) or _pythons([*shared]))


def _purpose(title: str, file_stem: str, *, runs_tests: bool) -> _Purpose:
    """Tell what a job is for by its own name, else by its file's, and else by its commands."""
    for name in (title, file_stem):
        is_for_tests = any(map(_FOR_TESTS.fullmatch, words_in(name)))
        if _is_for_upkeep(name) and not (is_for_tests and runs_tests):
            return _Purpose.UPKEEP
        if is_for_tests and name is title:
            return _Purpose.TESTS
    return _Purpose.TESTS if runs_tests else _Purpose.UNKNOWN


def _is_for_upkeep(name: str) -> bool:
    return any(map(_FOR_UPKEEP.fullmatch, words_in(name)))


def _values(node: Any, key: str, seen: set[tuple[int, str]]) -> Iterator[tuple[str, str]]:
    """Yield each text below a node, with the nearest key above that text."""
    if node is None or key in _NOT_COUNTED or (id(node), key) in seen:
        return
    seen.add((id(node), key))
    if isinstance(node, MappingNode):
        for name, value in fields_of(node).items():
            yield from _values(value, name, seen)
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _values(item, key, seen)
    else:
        yield key, text_of(node).strip()


def _pythons(values: list[tuple[str, str]]) -> set[str]:
    named = (_VERSION.fullmatch(text) for key, text in values if _OF_A_PYTHON.fullmatch(key))
    images = (_IMAGE.search(text) for key, text in values if key in ("image", "container"))
    return {f"3.{''.join(found.groups(''))}" for found in (*named, *images) if found}
