"""Decides the `if` tests that depend on nothing but the Python and the platform."""

from __future__ import annotations

import ast
import operator
import os
import sys
from typing import Any, Callable

UNKNOWN = object()  # a value that only running the code would tell
_BY_CONVENTION = {"TYPE_CHECKING": False, ".PY2": False, ".PY3": True}  # by the end of the name
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda left, right: left in right,
    ast.NotIn: lambda left, right: left not in right,
}


def dotted(node: ast.AST) -> str:
    """`a.b.c`, or nothing for any other expression."""
    attributes = ""
    while isinstance(node, ast.Attribute):
        attributes = f".{node.attr}{attributes}"
        node = node.value
    return node.id + attributes if isinstance(node, ast.Name) else ""


class Conditions:
    """Evaluates an `if` test for one Python version on this platform, without running any of it."""

    def __init__(self, python: str) -> None:
        version = (*(int(part) if part.isdigit() else 0 for part in [*python.split("."), "0", "0"][:3]), "final", 0)
        self.has_eager_annotations = version[:2] < (3, 14)  # PEP 649
        self.values: dict[str, Any] = {
            "sys.version_info": version,
            "sys.version_info.major": version[0],
            "sys.version_info.minor": version[1],
            "sys.platform": sys.platform,
            "os.name": os.name,
        }

    def truth(self, test: ast.expr) -> bool | None:
        value = self.value_or_unknown(test)
        return None if value is UNKNOWN else bool(value)

    def value_or_unknown(self, node: ast.expr) -> Any:
        """Evaluates an expression, which may be ill-typed or nested too deeply."""
        try:
            return self.value(node)
        except (TypeError, LookupError, RecursionError):
            return UNKNOWN

    def value(self, node: ast.AST | None) -> Any:
        if node is None or isinstance(node, ast.Constant):
            return node and node.value
        if isinstance(node, (ast.Name, ast.Attribute)):
            name = dotted(node)
            usual = (value for word, value in _BY_CONVENTION.items() if name.endswith(word))
            return self.values.get(name, next(usual, UNKNOWN))
        if isinstance(node, ast.BoolOp):
            decisive, truths = isinstance(node.op, ast.Or), [self.truth(value) for value in node.values]
            return decisive if decisive in truths else UNKNOWN if None in truths else not decisive
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return self.apply(operator.not_, node.operand)
        if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
            return self.apply(lambda *items: items, *node.elts)
        if isinstance(node, ast.Subscript):
            wrapped = type(node.slice).__name__ == "Index"  # by Python 3.8
            return self.apply(operator.getitem, node.value, vars(node.slice)["value"] if wrapped else node.slice)
        if isinstance(node, ast.Slice):
            return self.apply(slice, node.lower, node.upper)
        if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _COMPARISONS:
            sides = [node.left, node.comparators[0]]
            if "__name__" in map(dotted, sides):  # all that is known is that it is not the main module
                names_main = any(getattr(side, "value", "") == "__main__" for side in sides)
                is_main_test = names_main and isinstance(node.ops[0], (ast.Eq, ast.NotEq))
                return isinstance(node.ops[0], ast.NotEq) if is_main_test else UNKNOWN
            return self.apply(_COMPARISONS[type(node.ops[0])], node.left, node.comparators[0])
        if isinstance(node, ast.Call) and dotted(node.func) == "sys.platform.startswith":
            return self.apply(sys.platform.startswith, *node.args)
        return UNKNOWN

    def apply(self, function: Callable[..., Any], *nodes: ast.AST | None) -> Any:
        values = [self.value(node) for node in nodes]
        return UNKNOWN if any(value is UNKNOWN for value in values) else function(*values)
