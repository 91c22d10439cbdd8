"""Decides which branches of a project's code are taken on this platform, before its Python has been chosen."""

from __future__ import annotations

import ast
import platform
import re
import sys
from functools import cached_property
from typing import Any, Mapping

from unstated.checks.conditions import UNKNOWN, Conditions, dotted

PYTHONS = frozenset(f"3.{minor}" for minor in range(6, 21))
# What a flag or a function of such a name tells, wherever it is defined.
_FLAG = re.compile(r"(?i)_*(?:(?:is|on)_?)?(?:(win(?:dows|32)?|mswindows)|(mac(?:os)?|osx|darwin)|(linux)|(posix))")
_FLAG_VALUES = (sys.platform == "win32", sys.platform == "darwin", sys.platform == "linux", sys.platform != "win32")
_SYSTEMS = {
    "win32": "win(32|64|dows)?|nt",
    "darwin": "mac(os)?x?|osx|darwin|cocoa",
    "linux": "linux",
    "": "cygwin|android|ios",
}
_OTHER_SYSTEMS = "|".join(names for system, names in _SYSTEMS.items() if system != sys.platform)
_TEXT_METHODS = ("lower", "upper", "startswith", "endswith", "find")


def is_named_for_another_platform(name: str) -> bool:
    """Tells whether a file or a folder has a name such as `build_win32`."""
    return any(re.fullmatch(_OTHER_SYSTEMS, word) for word in re.split(r"[_.-]", name.lower()))


class _Here(Conditions):
    """Also knows the `platform` module, and the usual names of flags. `meanings` tells what imported names are."""

    def __init__(self, python: str, meanings: Mapping[str, str]) -> None:
        super().__init__(python)
        self._meanings = meanings

    def value(self, node: ast.AST | None) -> Any:
        if isinstance(node, (ast.Name, ast.Attribute)):
            name = self._meaning(node)
            if name in self.values:
                return self.values[name]
            last = name.rpartition(".")[2]
            is_flag = last.isupper() or re.match(r"(?i)_*(is|on)", last)  # a plain `win` is rather a window
            if is_flag and (flag := _FLAG.fullmatch(last)):
                return _FLAG_VALUES[(flag.lastindex or 1) - 1]
        elif isinstance(node, ast.Call):
            if self._meaning(node.func) == "platform.system":
                return platform.system()
            if isinstance(node.func, ast.Attribute) and node.func.attr in _TEXT_METHODS:
                return self.apply(getattr(str, node.func.attr), node.func.value, *node.args)
            if not node.args and isinstance(flag_value := self.value(node.func), bool):
                return flag_value
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return self.apply(lambda number: -number, node.operand)
        return super().value(node)

    def _meaning(self, node: ast.AST) -> str:
        first, dot, rest = dotted(node).partition(".")
        return first + dot + rest if first in self.values else self._meanings.get(first, first) + dot + rest


class Branches:
    """Evaluates the tests of one file for each Python."""

    def __init__(self, meanings: Mapping[str, str]) -> None:
        self._meanings, self._any = meanings, _Here(min(PYTHONS), meanings)
        self._by_version = {"version_info"}  # the names whose value depends on the Python

    @cached_property
    def _each(self) -> dict[str, _Here]:
        found = {python: _Here(python, self._meanings) for python in PYTHONS}
        for each in found.values():
            each.values = {**self._any.values, **each.values}
        return found

    def pythons_for(self, test: ast.expr) -> frozenset[str] | None:
        """Returns the Pythons on which the test holds, or None if only running the code would tell."""
        if not self._depends_on_the_python(test):
            truth = self._any.truth(test)
            return None if truth is None else PYTHONS if truth else frozenset()
        truths = {python: each.truth(test) for python, each in self._each.items()}
        return None if None in truths.values() else frozenset(python for python in truths if truths[python])

    def assign(self, name: str, value: ast.expr) -> None:
        """Notes a constant, such as `WIN = os.name == "nt"`."""
        if self._depends_on_the_python(value):
            self._by_version.add(name)
        for each in (self._any, *(self._each.values() if len(self._by_version) > 1 or "_each" in vars(self) else ())):
            if (known := each.value_or_unknown(value)) is not UNKNOWN:
                each.values[name] = known

    def _depends_on_the_python(self, node: ast.expr) -> bool:
        return any(getattr(each, "id", getattr(each, "attr", "")) in self._by_version for each in ast.walk(node))
