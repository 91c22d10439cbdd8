"""This module decides which branches of a project's code are taken on a platform, before its Python is chosen."""

from __future__ import annotations

import ast
import re
from typing import Mapping

from unstated.checks.conditions import UNKNOWN, Conditions
from unstated.model.target_python import TargetPython

PYTHONS = frozenset(f"3.{minor}" for minor in range(6, 21))
_SYSTEM_NAMES = {
    "win": "win(32|64|dows)?|nt",
    "osx": "mac(os)?x?|osx|darwin|cocoa",
    "linux": "linux",
    "": "cygwin|android|ios",
}


def is_named_for_another_platform(name: str, platform: str) -> bool:
    """Return whether a file or folder is named for another system than the platform's, as `build_win32` may be."""
    others = "|".join(names for system, names in _SYSTEM_NAMES.items() if system != platform.partition("-")[0])
    return any(re.fullmatch(others, word) for word in re.split(r"[_.-]", name.lower()))


class Branches:
    """This class evaluates one file's tests for every Python. `meanings` says what its imported names stand for.

    With `only`, a Python that is older than those of PYTHONS, that one answers for all of them.
    """

    def __init__(self, platform: str, meanings: Mapping[str, str], only: str = "") -> None:
        self._platform = platform
        self._only = only
        self._meanings = meanings
        self._any = Conditions(TargetPython(only or min(PYTHONS), platform), meanings)
        self._each: dict[str, Conditions] = {}  # made only for a file that tests the Python's version
        self._by_version = {"version_info"}  # the names whose value depends on the Python

    def pythons_for(self, test: ast.expr) -> frozenset[str] | None:
        """Return the Pythons on which a test holds, or None if only running the code would tell."""
        if self._depends_on_the_python(test):
            truths = {python: conditions.truth(test) for python, conditions in self._for_each_python().items()}
        else:
            truths = dict.fromkeys(PYTHONS, self._any.truth(test))
        if None in truths.values():
            return None
        return frozenset(python for python, truth in truths.items() if truth)

    def assign(self, name: str, value: ast.expr) -> None:
        """Note the value of a constant, such as `WIN = os.name == "nt"`, for the tests that follow."""
        if self._depends_on_the_python(value):
            self._by_version.add(name)
            self._for_each_python()
        for conditions in (self._any, *self._each.values()):
            known = conditions.evaluate(value)
            if known is not UNKNOWN:
                conditions.values[name] = known

    def _for_each_python(self) -> dict[str, Conditions]:
        if not self._each:
            for python in PYTHONS:
                conditions = Conditions(TargetPython(self._only or python, self._platform), self._meanings)
                conditions.values = {**self._any.values, **conditions.values}
                self._each[python] = conditions
        return self._each

    def _depends_on_the_python(self, node: ast.expr) -> bool:
        return any(getattr(each, "id", getattr(each, "attr", "")) in self._by_version for each in ast.walk(node))
