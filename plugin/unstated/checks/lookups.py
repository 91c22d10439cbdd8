"""This module finds the shared libraries that Python code opens by a literal name, through ctypes or cffi."""

from __future__ import annotations

import ast
import re
from typing import Collection, Mapping, NamedTuple, Sequence

from unstated.checks.conditions import Conditions, dotted
from unstated.checks.guards import FUNCTIONS, taken_statements
from unstated.checks.outline import parse, with_class_bodies

_OPENERS = ("CDLL", "PyDLL", "LoadLibrary", "dlopen")
_FINDER = "find_library"
_LIBRARY_NAME = re.compile(r"[\w+.-]{2,60}")


class Lookup(NamedTuple):
    """A lookup is a place where a module opens or searches for a shared library by name."""

    line: int
    names: Sequence[str]  # any one of them will do; where the call's argument is no literal, these are a guess
    at_import: bool  # the import fails if none is found
    insistent: bool  # the module raises something, somewhere


def lookups_in(source: str, conditions: Conditions) -> list[Lookup]:
    """Return the library lookups in a module's source, or none if the source does not parse."""
    tree = parse(source)
    if not tree:
        return []
    statements = list(taken_statements(tree.body, conditions))
    called = {dotted(call.func) for call in _sure_calls(statements)}
    constants = {dotted(each.targets[0]): each.value for each in statements if isinstance(each, ast.Assign)}
    found: list[Lookup] = []
    for scope in with_class_bodies(statements):
        calls = [node for node in ast.walk(scope) if isinstance(node, ast.Call) and _looks_up(node)]
        names = _library_names(scope, calls, constants)
        if names:
            at_import = _fails_the_import(scope, called, conditions)
            found.append(Lookup(calls[0].lineno, names, at_import, _raises(tree)))
        elif found and isinstance(scope, ast.If) and _raises(scope) and scope.lineno - found[-1].line < 4:
            found[-1] = found[-1]._replace(at_import=True)  # `if not path: raise`, after find_library
    return found


def _library_names(scope: ast.stmt, calls: Sequence[ast.Call], constants: Mapping[str, ast.expr]) -> list[str]:
    """Return the names that the calls look up. If a call has no literal, every string that the scope uses counts."""
    names = [name for call in calls for name in _strings(call)]
    if not all(map(_strings, calls)):
        used = [constants[node.id] for node in ast.walk(scope) if isinstance(node, ast.Name) and node.id in constants]
        names += [name for node in (scope, *used) for name in _strings(node)]
    return list(dict.fromkeys(names))


def _fails_the_import(scope: ast.stmt, called: Collection[str], conditions: Conditions) -> bool:
    """Return whether a statement or function runs on import, and raises an error if it finds no library."""
    body = [scope]
    if isinstance(scope, FUNCTIONS):
        if scope.name not in called:
            return False
        body = list(taken_statements(scope.body, conditions))
    opens = any(_callee(call).endswith(_OPENERS) for call in _sure_calls(body))
    return opens or (_raises(scope) and not any(map(_swallows, body)))


def _sure_calls(statements: Sequence[ast.stmt]) -> list[ast.Call]:
    """Return the calls in those of the statements that have no block of their own."""
    simple = (each for each in statements if isinstance(each, (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return)))
    return [node for statement in simple for node in ast.walk(statement) if isinstance(node, ast.Call)]


def _callee(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else dotted(call.func)


def _looks_up(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _callee(node).endswith((*_OPENERS, _FINDER))


def _strings(node: ast.AST) -> list[str]:
    values = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
    return [value for value in values if isinstance(value, str) and _LIBRARY_NAME.fullmatch(value)]


def _raises(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Raise) for part in ast.walk(node))


def _swallows(statement: ast.stmt) -> bool:
    """Return whether a statement lets a missing library pass: by a handler, or on a branch that may not be taken."""
    if isinstance(statement, ast.If):
        return not statement.orelse and any(map(_looks_up, ast.walk(statement)))
    return isinstance(statement, ast.Try) and not any(map(_raises, statement.handlers))
