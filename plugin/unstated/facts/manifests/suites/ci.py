"""This module reads the jobs of GitHub Actions, Travis, GitLab, CircleCI, Azure Pipelines, AppVeyor and Bitbucket."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Iterator, Mapping

from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.environment import composed
from unstated.facts.manifests.source import check_count
from unstated.facts.manifests.suites.dependency_list import DependencyList
from unstated.facts.manifests.suites.steps import Steps
from unstated.model.source import Place, Source

_FILES = (
    *(".github/workflows/*.yml", ".github/workflows/*.yaml", ".travis.yml", ".gitlab-ci.yml", ".circleci/config.yml"),
    *("circle.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml", "appveyor.yml", ".appveyor.yml"),
)
# The keys whose values are a shell's text, and those that lead to more steps, in the order in which a job runs them.
SHELL_KEYS = (
    *("before_install", "install", "pre", "before_script", "before_test", "override", "script", "test_script"),
    *("run", "bash", "command"),
)
_STEP_KEYS = ("dependencies", "test", "steps", "step", "default")
_MAY_RUN_TESTS = re.compile(r"test|trial|behave|\bmake\b|scripts?/")
_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}|<<\s*[\w.]+\s*>>")
_NOT_LINUX = re.compile(r"(?i)windows|macos")


def ci_files(folder: Path) -> list[Path]:
    """Return a project's CI files. Among GitHub's workflows, those that are named for tests come first."""
    found = (sorted(folder.glob(pattern), key=_by_name) for pattern in _FILES)
    return [path for paths in found for path in paths if path.is_file()]


def _by_name(path: Path) -> tuple[bool, int, str]:
    return not re.search(r"test|\bci\b|main|python", path.stem.lower()), len(path.name), path.name


def read_ci(path: Path, folder: Path, reading: Reading) -> list[DependencyList]:
    """Return the jobs of a CI file that run tests themselves, and not through tox or nox. Raise Unreadable."""
    source = reading.read(path)
    if not _MAY_RUN_TESTS.search(source.text):
        return []
    root = composed(source)
    jobs = dict(jobs_in(fields_of(root), root))
    check_count(len(jobs), source)
    found = []
    for name, nodes in jobs.items():
        fields = fields_of(nodes[-1])
        if _NOT_LINUX.search(text_of(fields.get("runs-on"))):
            continue
        title = f"the CI job {name}" if name else "its CI"
        steps = Steps(DependencyList(f"{path.stem} {name}", title), folder, reading, Place(source))
        variables = {**_variables(fields_of(root)), **_variables(fields)}
        for node in nodes:
            _follow(node, steps, source, variables)
        found.append(steps.finish())
    return [each for each in found if each.runs_tests]


def jobs_in(top: Mapping[str, Any], root: Any) -> Iterator[tuple[str, list[Any]]]:
    """Yield each job's name, with the nodes that hold its steps. The job's own node is the last."""
    if "script" in top or "test_script" in top or "steps" in top or "machine" in top:
        yield "", [root]
    elif isinstance(top.get("jobs"), SequenceNode):
        for number, job in enumerate(top["jobs"].value):
            yield text_of(fields_of(job).get("job")) or str(number), [job]
    elif "include" in fields_of(top.get("jobs") or top.get("matrix")):
        for number, job in enumerate(_items(fields_of(top.get("jobs") or top.get("matrix"))["include"])):
            yield text_of(fields_of(job).get("name")) or str(number), [root, job]
    elif "jobs" in top:
        yield from ((name, [job]) for name, job in fields_of(top["jobs"]).items())
    elif "pipelines" in top:
        yield "", [top["pipelines"]]
    else:  # GitLab's jobs are at the top
        for name, job in top.items():
            bases = [top[text_of(base)] for base in _items(fields_of(job).get("extends")) if text_of(base) in top]
            if not name.startswith(".") and any("script" in fields_of(each) for each in (job, *bases)):
                inherits = not any("before_script" in fields_of(each) for each in (job, *bases))
                yield name, [*([root] if inherits else []), *bases, job]


def _follow(node: Any, steps: Steps, source: Source, variables: Mapping[str, str]) -> None:
    """Follow the shell texts in a job, a step or a list of steps."""
    if isinstance(node, SequenceNode):
        for item in node.value:
            _follow(item, steps, source, variables)
    elif isinstance(node, ScalarNode):
        text = _EXPRESSION.sub(lambda found: variables.get((found[1] or "").strip(), "${UNKNOWN}"), str(node.value))
        steps.run_text(text, Place(source, node.start_mark.index, node.end_mark.index), variables)
    else:
        fields = fields_of(node)
        if not _is_for_a_special_case(text_of(fields.get("if"))):
            for key in (*_STEP_KEYS, *SHELL_KEYS):
                is_a_job = key == "test" and "script" in fields_of(fields.get(key))  # one of GitLab's
                if key in fields and not is_a_job:
                    _follow(fields[key], steps, source, variables)


def _is_for_a_special_case(condition: str) -> bool:
    """Return whether a step's condition picks out one row of the matrix or another system than Linux."""
    if re.search(r"(?i)ubuntu|linux", condition):
        return "!" in condition
    return bool(re.search(r"matrix\.|runner\.os", condition)) and "!" not in condition


def _variables(fields: Mapping[str, Any]) -> dict[str, str]:
    """Return a job's variables, and the values that are the same in every row of its matrix."""
    found = {}
    for name, node in fields_of(fields.get("env") or fields.get("variables")).items():
        if isinstance(node, ScalarNode) and "${{" not in text_of(node):
            found[name] = found[f"env.{name}"] = text_of(node)
    for name, node in fields_of(fields_of(fields.get("strategy")).get("matrix")).items():
        if len(_items(node)) == 1 and text_of(_items(node)[0]):
            found[f"matrix.{name}"] = text_of(_items(node)[0])
    return found


def fields_of(node: Any) -> dict[str, Any]:
    """Return a mapping's nodes by their keys, with those that `<<` merges in. Any other node has none."""
    found: dict[str, Any] = {}
    if isinstance(node, MappingNode):
        for key, value in node.value:
            if text_of(key) == "<<":
                for merged in _items(value):
                    found = {**fields_of(merged), **found}
            else:
                found[text_of(key)] = value
    return found


def _items(node: Any) -> list[Any]:
    if isinstance(node, SequenceNode):
        return list(node.value)
    return [] if node is None else [node]


def text_of(node: Any) -> str:
    """Return a scalar's text as it is written, or "" for any other node."""
    return str(node.value) if isinstance(node, ScalarNode) else ""
