"""This module decides the `if` tests that depend on nothing but the target's Python and platform."""

from __future__ import annotations

import ast
import operator
import re
from typing import Any, Callable, Mapping

from unstated.facts.index.files import marker_values
from unstated.model.target_python import TargetPython

UNKNOWN = object()  # a value that only running the code would tell
# A flag or a function of such a name tells the system, wherever it is defined. Each group is named for its systems.
_FLAG = re.compile(
    r"(?i)_*(?:(?:is|on)_?)?"
    r"(?:(?P<win>win(?:dows|32)?|mswindows)|(?P<osx>mac(?:os)?|osx|darwin)|(?P<linux>linux)|(?P<linux_osx>posix))"
)
_TEXT_METHODS = ("lower", "upper", "startswith", "endswith", "find")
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
_UNARY: dict[type, Callable[[Any], Any]] = {ast.Not: operator.not_, ast.USub: operator.neg}


def dotted(node: ast.AST) -> str:
    """Return the text of a name such as `a.b.c`, or "" for any other expression."""
    attributes = ""
    while isinstance(node, ast.Attribute):
        attributes = f".{node.attr}{attributes}"
        node = node.value
    return node.id + attributes if isinstance(node, ast.Name) else ""


class Conditions:
    """This class evaluates `if` tests for one target Python, without running any code.

    `meanings` says what a file's imported names stand for, such as `sys.platform` for `platform`.
    """

    def __init__(self, target: TargetPython, meanings: Mapping[str, str] | None = None) -> None:
        parts = [*target.version.split("."), "0", "0"][:3]
        major, minor, micro = (int(part) if part.isdigit() else 0 for part in parts)
        markers = marker_values(target.platform, f"{major}.{minor}.{micro}")
        self._system = target.system
        self._system_name = markers["platform_system"]
        self._meanings = {} if meanings is None else meanings
        self.has_eager_annotations = (major, minor) < (3, 14)  # PEP 649
        self._by_ending = {"TYPE_CHECKING": False, ".PY2": major == 2, ".PY3": major != 2}  # as is the convention
        self.values: dict[str, Any] = {
            "sys.version_info": (major, minor, micro, "final", 0),
            "sys.version_info.major": major,
            "sys.version_info.minor": minor,
            "sys.platform": markers["sys_platform"],
            "os.name": markers["os_name"],
        }

    def truth(self, test: ast.expr) -> bool | None:
        """Return whether a test holds, or None if only running the code would tell."""
        value = self.evaluate(test)
        return None if value is UNKNOWN else bool(value)

    def evaluate(self, node: ast.expr) -> Any:
        """Return an expression's value, or UNKNOWN. An ill-typed or too deeply nested expression is unknown too."""
        try:
            return self._value(node)
        except (TypeError, LookupError, RecursionError):
            return UNKNOWN

    def _value(self, node: ast.AST | None) -> Any:
        if node is None:
            return None
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, (ast.Name, ast.Attribute)):
            return self._name(self._meaning(node))
        if isinstance(node, ast.BoolOp):
            return self._and_or(node)
        if isinstance(node, ast.UnaryOp) and type(node.op) in _UNARY:
            return self._apply(_UNARY[type(node.op)], node.operand)
        if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
            return self._apply(lambda *items: items, *node.elts)
        if isinstance(node, ast.Subscript):
            return self._apply(operator.getitem, node.value, node.slice)
        if isinstance(node, ast.Slice):
            return self._apply(slice, node.lower, node.upper, node.step)
        if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _COMPARISONS:
            return self._comparison(node.left, node.ops[0], node.comparators[0])
        if isinstance(node, ast.Compare) and len(node.ops) > 1:  # `a < b < c` is `a < b and b < c`
            links = zip([node.left, *node.comparators], node.ops, node.comparators)
            return self._and_or(ast.BoolOp(ast.And(), [ast.Compare(left, [op], [right]) for left, op, right in links]))
        if isinstance(node, ast.Call):
            return self._call(node)
        return UNKNOWN

    def _meaning(self, node: ast.AST) -> str:
        """Return a dotted name with its first part replaced by what that part was imported as."""
        first, dot, rest = dotted(node).partition(".")
        if first not in self.values:
            first = self._meanings.get(first, first)
        return first + dot + rest

    def _name(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        last = name.rpartition(".")[2]
        flag = _FLAG.fullmatch(last)
        if flag and (last.isupper() or re.match(r"(?i)_*(is|on)", last)):  # a plain `win` is rather a window
            return self._system in str(flag.lastgroup).split("_")
        return next((value for ending, value in self._by_ending.items() if name.endswith(ending)), UNKNOWN)

    def _and_or(self, node: ast.BoolOp) -> Any:
        decisive = isinstance(node.op, ast.Or)
        if decisive and dotted(node.values[0]) == "__package__":
            return True  # SWIG asks `__package__ or "." in __name__`, and imports the same extension either way
        truths = [self.truth(value) for value in node.values]
        if decisive in truths:
            return decisive
        return UNKNOWN if None in truths else not decisive

    def _comparison(self, left: ast.expr, comparison: ast.cmpop, right: ast.expr) -> Any:
        if "__name__" not in (dotted(left), dotted(right)):
            return self._apply(_COMPARISONS[type(comparison)], left, right)
        # All that is known of an imported module's name is that it is not the main module's.
        names_main = any(getattr(side, "value", "") == "__main__" for side in (left, right))
        if names_main and isinstance(comparison, (ast.Eq, ast.NotEq)):
            return isinstance(comparison, ast.NotEq)
        return UNKNOWN

    def _call(self, node: ast.Call) -> Any:
        if self._meaning(node.func) == "platform.system":
            return self._system_name
        if isinstance(node.func, ast.Attribute) and node.func.attr in _TEXT_METHODS:
            return self._apply(getattr(str, node.func.attr), node.func.value, *node.args)
        flag = UNKNOWN if node.args else self._value(node.func)
        return flag if isinstance(flag, bool) else UNKNOWN

    def _apply(self, function: Callable[..., Any], *nodes: ast.AST | None) -> Any:
        values = [self._value(node) for node in nodes]
        return UNKNOWN if any(value is UNKNOWN for value in values) else function(*values)
