"""This module finds the classes and functions that are still there, and that no call can get through."""

from __future__ import annotations

import re

from unstated.checks.in_use.definitions import Class, Function
from unstated.checks.in_use.values import Outside, Values

_RETIRED = re.compile(r"(?i)deprecat|removed|no longer")
_MOST_HELPERS = 3  # through which a function may raise its error


def left_abstract(owner: Class, values: Values) -> list[Function] | None:
    """Return the abstract methods that keep a class from having instances, or None if that can't be told."""
    lineage = values.lineage(owner)
    classes = [each for each in lineage if isinstance(each, Class)]
    if any(isinstance(each, Outside) for each in lineage) or any(each.decorators for each in classes):
        return None
    if any(each.metaclass and not each.metaclass.endswith("ABCMeta") for each in classes):
        return None
    if not any(each.metaclass or Outside("abc.ABC") in _bases(each, values) for each in classes):
        return []  # with no such metaclass, the decorator is only a comment
    members = {name: member for each in reversed(classes) for name, member in each.members.items()}
    return [each for each in members.values() if isinstance(each, Function) and each.has_decorator("abstractmethod")]


def _bases(owner: Class, values: Values) -> list[object]:
    return [values.of(term, owner.source) for term in owner.bases]


def error_of_a_retired(function: Function, values: Values) -> str:
    """Return the error that a function always raises to say that it was removed, or "" if it is no such function."""
    if function.wrappers or function.is_guarded or not _RETIRED.search(function.text):
        return ""
    error = _always_raised(function, values, _MOST_HELPERS)
    return "" if error == "NotImplementedError" else error  # that one is left for subclasses to override


def _always_raised(function: Function, values: Values, helpers: int) -> str:
    body = function.body
    if body.raises or not body.first_call or not helpers:
        return body.raises
    called = values.of(body.first_call, function.source)
    if not isinstance(called, Function) or called.wrappers or called.is_guarded:
        return ""
    return _always_raised(called, values, helpers - 1)
