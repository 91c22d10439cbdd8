"""This module reads what one file of tests asks of its runner, and what it gives to the runner."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field

from unstated.checks.conditions import dotted
from unstated.checks.guards import FUNCTIONS
from unstated.facts.machine.setup_script import called, strings_in
from unstated.facts.manifests.suites.table import Feature

_DEFINES = ("addoption", "_addoption", "addini", "addinivalue_line")
_SKIPS = ("importorskip", "skip", "SkipTest")


@dataclass
class SuiteFile:
    """This record holds the fixtures, marks and plugins that a file uses, each with its first line."""

    used: dict[tuple[Feature, str], int] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)  # its own fixtures, options, keys and marks
    ignored: list[str] = field(default_factory=list)  # the paths that its `collect_ignore` may name
    has_tests: bool = False
    may_skip_itself: bool = False  # so its imports may never run


def read_suite_file(tree: ast.Module) -> SuiteFile:
    """Read the syntax tree of a test module or a conftest.py."""
    file = SuiteFile()
    for statement in tree.body:
        if isinstance(statement, ast.ClassDef):
            _read_decorators(statement, file)
            for member in statement.body:
                if isinstance(member, FUNCTIONS):
                    _read_function(member, _parameters_of(statement), file)
        elif isinstance(statement, FUNCTIONS):
            _read_function(statement, set(), file)
        else:
            _read_statement(statement, file)
    return file


def _read_statement(statement: ast.stmt, file: SuiteFile) -> None:
    nodes = list(ast.walk(statement))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    file.may_skip_itself |= any(called(node) in _SKIPS and ".mark." not in dotted(node.func) for node in _calls(nodes))
    file.defined.update(node.name for node in nodes if isinstance(node, FUNCTIONS))
    if not names.isdisjoint(("collect_ignore", "collect_ignore_glob")):
        file.ignored += strings_in([statement])
    if isinstance(statement, ast.Assign) and "pytest_plugins" in names:
        for name in strings_in([statement]):
            file.used.setdefault(("names", name), statement.lineno)
    elif isinstance(statement, ast.Assign) and "pytestmark" in names:
        _read_marks(statement.value, file)
    elif isinstance(statement, ast.ImportFrom):
        file.defined.update(alias.asname or alias.name for alias in statement.names)


def _read_function(function: ast.FunctionDef | ast.AsyncFunctionDef, given: set[str], file: SuiteFile) -> None:
    """Read a test, a fixture or a hook. `given` has the arguments that its class's decorators fill in."""
    _read_decorators(function, file)
    fixtures = [each for each in function.decorator_list if "fixture" in _name_of(each).rpartition(".")[2]]
    is_a_test = function.name.startswith("test")
    file.has_tests |= is_a_test
    if fixtures:
        file.defined.update([function.name, *strings_in(fixtures)])
    if function.name.startswith("pytest_"):
        for call in _calls(list(ast.walk(function))):
            if called(call) in (*_DEFINES, "parametrize"):
                file.defined.update(word for text in strings_in(call.args) for word in re.findall(r"[\w-]+", text[:60]))
    is_patched = any("patch" in _name_of(each) for each in function.decorator_list)  # its arguments are mocks
    if (is_a_test or fixtures) and not is_patched:
        positional = function.args.args[: len(function.args.args) - len(function.args.defaults)]
        for name in {each.arg for each in positional} - given - _parameters_of(function):
            file.used.setdefault(("fixtures", name), function.lineno)


def _parameters_of(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> set[str]:
    """Return the arguments that a definition's decorators fill in, as `parametrize` does."""
    calls = [each for each in node.decorator_list if isinstance(each, ast.Call) and called(each) != "usefixtures"]
    named = {word for call in calls for text in strings_in(call.args[:1]) for word in re.findall(r"\w+", text)}
    return named | {keyword.arg or "" for call in calls for keyword in call.keywords}


def _read_decorators(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, file: SuiteFile) -> None:
    for decorator in node.decorator_list:
        _read_marks(decorator, file)


def _read_marks(value: ast.expr, file: SuiteFile) -> None:
    for node in value.elts if isinstance(value, (ast.List, ast.Tuple)) else [value]:
        mark = re.fullmatch(r"(?:\w+\.)*mark\.(\w+)", _name_of(node))
        if mark and mark[1] == "usefixtures":
            for name in strings_in([node]):
                file.used.setdefault(("fixtures", name), node.lineno)
        elif mark:
            file.used.setdefault(("marks", mark[1]), node.lineno)


def _name_of(node: ast.expr) -> str:
    return dotted(node.func if isinstance(node, ast.Call) else node)


def _calls(nodes: list[ast.AST]) -> list[ast.Call]:
    return [node for node in nodes if isinstance(node, ast.Call)]
