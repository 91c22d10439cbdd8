"""This module reads tests such as `Version(torch.__version__) < Version("2")`, which a package's version decides."""

from __future__ import annotations

import ast
import re
from typing import Mapping

from unstated.checks.conditions import dotted

_OPERATORS: dict[type, str] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_PARSER = re.compile(r"(.*\.)?(parse|parse_version|(Loose|Strict)?Version)")


class VersionTests:
    """This class turns one module's comparisons of an imported `__version__` into version ranges."""

    def __init__(self, tree: ast.Module, modules: Mapping[str, str]) -> None:
        """Note the variables that hold a version. `modules` says what the module's imported names stand for."""
        self._modules = modules
        self._variables: dict[str, str] = {}
        for statement in tree.body:
            if isinstance(statement, ast.Assign):
                self._variables[dotted(statement.targets[0])] = self._whose(statement.value)

    def read(self, test: ast.expr) -> tuple[str, str] | None:
        """Return the top-level module whose version a test compares, and the range in which it holds; or else None."""
        if not (isinstance(test, ast.Compare) and len(test.ops) == 1 and type(test.ops[0]) in _OPERATORS):
            return None
        module = self._whose(test.left)
        other = test.comparators[0]
        literal = _unwrapped(other)
        if (
            module
            and literal is not other
            and isinstance(literal, ast.Constant)
            and re.fullmatch(r"\d+(\.\d+)*", str(literal.value))
        ):
            return module, f"{_OPERATORS[type(test.ops[0])]}{literal.value!s}"
        return None

    def _whose(self, node: ast.expr) -> str:
        """Return the top-level module whose `__version__` an expression holds, or "" for any other expression."""
        name = dotted(_unwrapped(node))
        alias, dot, rest = name.partition(".")
        meaning = f"{self._modules.get(alias, '')}{dot}{rest}"
        module, _, attribute = meaning.partition(".")
        if attribute == "__version__":
            return module
        return self._variables.get(name, "") if name else ""


def _unwrapped(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Call) and len(node.args) == 1 and _PARSER.fullmatch(dotted(node.func)):
        return _unwrapped(node.args[0])
    return _unwrapped(node.value) if isinstance(node, ast.Attribute) and node.attr == "base_version" else node
