"""The libraries that a module opens by a literal name, through ctypes or cffi."""

from __future__ import annotations

import ast
import re
from typing import Iterator, NamedTuple, Sequence

from unstated.checks.conditions import Conditions, dotted
from unstated.checks.outline import FUNCTIONS, parse

_OPENERS = ("CDLL", "PyDLL", "LoadLibrary", "dlopen")
_FINDER = "find_library"
_LIBRARY_NAME = re.compile(r"[\w+.-]{2,60}")


class Lookup(NamedTuple):
    """A place where a module opens or searches for a shared library by name."""

    line: int
    names: Sequence[str]  # any one of them will do; where the call's argument is no literal, these are a guess
    at_import: bool  # the import fails if none is found
    insistent: bool  # the module raises something, somewhere


def lookups_in(source: str, conditions: Conditions) -> list[Lookup]:
    """The lookups in a module's source; none if it does not parse."""
    tree = parse(source)
    if not tree:
        return []
    certain = list(_certain(tree.body, conditions))
    called = {dotted(n.func) for s in certain if _is_simple(s) for n in ast.walk(s) if isinstance(n, ast.Call)}
    constants = {dotted(s.targets[0]): s.value for s in certain if isinstance(s, ast.Assign)}
    found = []
    for scope in [part for s in certain for part in (s.body if isinstance(s, ast.ClassDef) else [s])]:
        calls = [node for node in ast.walk(scope) if _callee(node).endswith((*_OPENERS, _FINDER))]
        names = [name for call in calls for name in _strings(call)]
        if calls and not all(map(_strings, calls)):
            used = [constants[n.id] for n in ast.walk(scope) if isinstance(n, ast.Name) and n.id in constants]
            names += [name for node in (scope, *used) for name in _strings(node)]
        if names:
            body = list(_certain(scope.body, conditions)) if isinstance(scope, FUNCTIONS) else [scope]
            runs = scope.name in called if isinstance(scope, FUNCTIONS) else True
            opens = any(_callee(node).endswith(_OPENERS) for s in body if _is_simple(s) for node in ast.walk(s))
            at_import = runs and (opens or (_raises(scope) and not any(map(_swallows, body))))
            found.append(Lookup(vars(calls[0])["lineno"], list(dict.fromkeys(names)), at_import, _raises(tree)))
        elif found and isinstance(scope, ast.If) and _raises(scope) and scope.lineno - found[-1].line < 4:
            found[-1] = found[-1]._replace(at_import=True)  # `if not path: raise`, after find_library
    return found


def _certain(body: Sequence[ast.stmt], conditions: Conditions) -> Iterator[ast.stmt]:
    for statement in body:
        truth = conditions.truth(statement.test) if isinstance(statement, ast.If) else None
        if isinstance(statement, ast.If) and truth is not None:
            yield from _certain(statement.body if truth else statement.orelse, conditions)
        else:
            yield statement


def _is_simple(statement: ast.stmt) -> bool:
    return isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return))


def _callee(node: ast.AST) -> str:
    return getattr(node.func, "attr", None) or dotted(node.func) if isinstance(node, ast.Call) else ""


def _strings(node: ast.AST) -> list[str]:
    values = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
    return [value for value in values if isinstance(value, str) and _LIBRARY_NAME.fullmatch(value)]


def _raises(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Raise) for part in ast.walk(node))


def _swallows(statement: ast.stmt) -> bool:
    """A branch that may not be taken counts too."""
    if isinstance(statement, ast.If):
        return (
            any(_callee(node).endswith((*_OPENERS, _FINDER)) for node in ast.walk(statement)) and not statement.orelse
        )
    return isinstance(statement, ast.Try) and not any(map(_raises, statement.handlers))
