"""This module tells from a project's code whether it needs Python 2, and which of the old Pythons could run it."""

from __future__ import annotations

import ast
import re
from typing import Iterator, NamedTuple

from unstated.checks.conditions import dotted
from unstated.model.python_2 import OWN_BUILTINS

_OF_PYTHON_3_6 = (ast.JoinedStr, ast.AnnAssign)
_OF_PYTHON_3 = (ast.AsyncFunctionDef, ast.Nonlocal, ast.YieldFrom, ast.MatMult)
_ABOUT_THE_VERSION = re.compile(r"(?i)version|py(thon)?_?[23]")


class Dialect(NamedTuple):
    """A dialect is what a project's main code shows of the old Pythons."""

    oldest: str = "3.6"  # 2.7, 3.5 or 3.6: the oldest of these that has its syntax and its standard modules
    needs_python_2: str = ""  # the first thing that keeps it from starting on Python 3, with its place
    leans_to_python_2: str = ""  # the first thing that would fail on Python 3 only once it is reached


def oldest_syntax(tree: ast.Module) -> str:
    """Return the oldest of 2.7, 3.5 and 3.6 that parses a syntax tree of Python 3."""
    futures = (each for each in tree.body if isinstance(each, ast.ImportFrom) and each.module == "__future__")
    prints = any(alias.name == "print_function" for each in futures for alias in each.names)
    oldest = "2.7"
    for node in ast.walk(tree):
        if isinstance(node, _OF_PYTHON_3_6):
            return "3.6"
        if _is_python_3s(node, has_print_function=prints):
            oldest = "3.5"
    return oldest


def _is_python_3s(node: ast.AST, *, has_print_function: bool) -> bool:
    if isinstance(node, ast.Call):
        name = dotted(node.func)
        if name == "print":
            return bool(node.keywords) and not has_print_function
        return name == "super" and not node.args
    if isinstance(node, ast.arguments):
        return bool(node.kwonlyargs) or any(each.annotation for each in node.args)
    if isinstance(node, ast.FunctionDef):
        return node.returns is not None
    if isinstance(node, ast.ClassDef):
        return bool(node.keywords)
    if isinstance(node, ast.Raise):
        return node.cause is not None
    if isinstance(node, (ast.Tuple, ast.List)):
        return any(isinstance(each, ast.Starred) for each in node.elts)
    if isinstance(node, ast.Dict):
        return None in node.keys
    return isinstance(node, _OF_PYTHON_3)


def python_2_builtin(tree: ast.Module) -> tuple[str, int] | None:
    """Return the first of Python 2's own builtins that a file uses with no guard and never defines, with its line."""
    used = [each for each in _unguarded(tree) if isinstance(each, ast.Name) and each.id in OWN_BUILTINS]
    if not used:
        return None
    bound = set(_bound_names(tree))
    first = min((each for each in used if each.id not in bound), key=lambda each: each.lineno, default=None)
    return (first.id, first.lineno) if first else None


def _unguarded(tree: ast.Module) -> Iterator[ast.AST]:
    """Yield the nodes that are neither in a `try` statement nor under a test of Python's version."""
    stack: list[ast.AST] = [tree]
    while stack:
        node = stack.pop()
        if not isinstance(node, ast.Try) and not _tests_the_version(node):
            yield node
            stack += ast.iter_child_nodes(node)


def _tests_the_version(node: ast.AST) -> bool:
    if not isinstance(node, (ast.If, ast.IfExp, ast.BoolOp)):
        return False
    return any(_ABOUT_THE_VERSION.search(dotted(each)) for each in ast.walk(getattr(node, "test", node)))


def _bound_names(tree: ast.Module) -> Iterator[str]:
    """Yield each name that a file binds in any scope. A `*` import may bind any of the builtins."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.alias):
            yield from OWN_BUILTINS if node.name == "*" else [node.asname or node.name]
