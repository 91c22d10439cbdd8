"""This module says whether a `try`, a `with` or an `if` guards the statements inside it against failing.

Every reader of Python code asks here, and asks `conditions.py` whether a branch is taken.
"""

from __future__ import annotations

import ast
import re
from enum import Enum
from typing import Callable, Collection, Iterator, Sequence

from unstated.checks.conditions import Conditions, dotted
from unstated.checks.nodes import children_of, nodes_in

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CATCH_ALL = {"Exception", "BaseException"}
_SAME_EXCEPTION = {"ModuleNotFoundError": "ImportError", "IOError": "OSError", "EnvironmentError": "OSError"}
_EXITS = ("sys.exit", "exit", "quit", "os._exit")
_LENIENT_MANAGER = re.compile(r"(?i)suppress|raises|import|lazy|optional|ignore|try|catch")
_PROBE = re.compile(
    r"(?i:version|hasattr|getattr|signature|platform|system|uname|available|find_spec|^_*ha(s|ve)_|PY_?[23]|frozen"
    r"|_(ge|gt|lt)(?![a-z])|_v\d|^_*is_\w+_\d)|^[A-Z_]+_\d|^dir$"
)


class Manager(Enum):
    """This enum says how the context managers of a `with` statement treat an error in its block."""

    TRANSPARENT = "transparent"  # they are known to let the error through
    UNKNOWN = "unknown"
    LENIENT = "lenient"  # their names say that they swallow the error, or make imports lazy


def manager_of(node: ast.With | ast.AsyncWith) -> Manager:
    """Return how a `with` statement treats an error in its block, going by its managers' names."""
    names = [dotted(getattr(item.context_expr, "func", item.context_expr)) for item in node.items]
    others = [name for name in names if "warnings" not in name]
    if not others:
        return Manager.TRANSPARENT
    return Manager.LENIENT if any(map(_LENIENT_MANAGER.search, others)) else Manager.UNKNOWN


def caught_by(handler: ast.ExceptHandler) -> list[str]:
    """Return the names of the exceptions that a handler lists. What is no plain name is taken to catch everything."""
    if handler.type is None:
        return ["BaseException"]
    parts = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return [dotted(part).rpartition(".")[2] or "BaseException" for part in parts]


def catches(caught: Collection[str], exception: str) -> bool:
    """Return whether a handler that lists the `caught` names would catch an exception of the given name."""
    wanted = {_SAME_EXCEPTION.get(exception, exception), *_CATCH_ALL}
    return any(_SAME_EXCEPTION.get(name, name) in wanted for name in caught)


def is_probe(test: ast.expr) -> bool:
    """Return whether a test looks at a version, a platform or a feature, and so guards both of its branches."""
    for node in nodes_in(test):
        if isinstance(node, ast.Constant) and "version" in str(node.value).lower():
            return True
        if _PROBE.search(getattr(node, "id", getattr(node, "attr", ""))):
            return True
    return False


def exception_raised_by(statement: ast.stmt) -> str | None:
    """Return the exception with which a `raise` or an exit ends its block, and None for any other statement.

    The name is "" for a bare `raise`, and for an exception that has no plain name.
    """
    if isinstance(statement, ast.Raise):
        return dotted(getattr(statement.exc, "func", statement.exc) or statement)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return "SystemExit" if dotted(statement.value.func) in _EXITS else None
    return None


def taken_statements(body: Sequence[ast.stmt], conditions: Conditions) -> Iterator[ast.stmt]:
    """Yield a block's statements, with each `if` that the target decides replaced by the branch that is taken."""
    for statement in body:
        truth = conditions.truth(statement.test) if isinstance(statement, ast.If) else None
        if isinstance(statement, ast.If) and truth is not None:
            yield from taken_statements(statement.body if truth else statement.orelse, conditions)
        else:
            yield statement


def unguarded_nodes(scope: ast.AST, conditions: Conditions, is_wanted: Callable[[ast.stmt], bool]) -> list[ast.AST]:
    """Return the nodes of a module or function that are under no guard, on no untaken branch, in no inner function.

    A statement that `is_wanted` refuses is left out, with all that it holds.
    """
    found = []
    waiting = children_of(scope)[::-1]
    while waiting:
        node = waiting.pop()
        if isinstance(node, FUNCTIONS) or (isinstance(node, ast.stmt) and not is_wanted(node)) or _is_a_guard(node):
            continue
        found.append(node)
        if isinstance(node, ast.If) and (truth := conditions.truth(node.test)) is not None:
            waiting += reversed(node.body if truth else node.orelse)
        else:
            waiting += reversed(children_of(node))
    return found


def _is_a_guard(node: ast.AST) -> bool:
    if isinstance(node, (ast.If, ast.IfExp)):
        return is_probe(node.test)
    if isinstance(node, (ast.With, ast.AsyncWith)):
        return manager_of(node) is Manager.LENIENT
    return hasattr(node, "handlers")
