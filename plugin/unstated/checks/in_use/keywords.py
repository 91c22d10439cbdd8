"""This module follows the keys that a block puts into a dictionary, which a later call may spread as its keywords."""

from __future__ import annotations

import ast
from typing import Mapping, NamedTuple

_MOST_KEYS = 30  # a larger dictionary is a table of data


class Addition(NamedTuple):
    """An addition is a statement that gives keys to the dictionary in a variable."""

    variable: str
    keys: tuple[str, ...]
    is_fresh: bool  # the statement makes the dictionary or may take keys out of it, so its earlier keys are unknown


def addition_in(node: ast.stmt) -> Addition | None:
    """Return the keys that a statement is sure to leave in a variable, if it is a statement of that kind."""
    addition = _addition_in(node)
    if not addition or len(addition.keys) > _MOST_KEYS:
        return None
    mentions = sum(isinstance(each, ast.Name) and each.id == addition.variable for each in ast.walk(node))
    return addition._replace(is_fresh=True) if mentions > 1 else addition


def _addition_in(node: ast.stmt) -> Addition | None:
    if isinstance(node, ast.Assign) and len(node.targets) == 1:
        return _assigned(node.targets[0], node.value)
    if isinstance(node, ast.AnnAssign) and node.value:
        return _assigned(node.target, node.value)
    call = node.value if isinstance(node, ast.Expr) else None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
        return None
    if not isinstance(call.func.value, ast.Name):
        return None
    if call.func.attr == "setdefault":
        return Addition(call.func.value.id, _texts(call.args[:1]), is_fresh=False)
    if call.func.attr == "update":
        return Addition(call.func.value.id, _keys_of_a_call(call), is_fresh=False)
    return None


def _assigned(target: ast.expr, value: ast.expr) -> Addition | None:
    if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
        return Addition(target.value.id, _texts([target.slice]), is_fresh=False)
    keys = keys_of(value)
    return Addition(target.id, keys, is_fresh=True) if keys and isinstance(target, ast.Name) else None


def left_by(call: ast.Call, known: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Return the keys that a dictionary keeps when a call gets or pops one of them by its literal name."""
    method = call.func
    if not (isinstance(method, ast.Attribute) and isinstance(method.value, ast.Name) and method.value.id in known):
        return {}
    key = _texts(call.args[:1])
    if not key or method.attr not in ("get", "pop"):
        return {}
    # Code that looks a key up may go on to drop it, so that key is forgotten either way.
    return {method.value.id: tuple(each for each in known[method.value.id] if each not in key)}


def keys_of(node: ast.expr) -> tuple[str, ...]:
    """Return the constant keys of a dictionary's display, or of a call of `dict`."""
    if isinstance(node, ast.Dict):
        return _texts([key for key in node.keys if key])
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "dict":
        return _keys_of_a_call(node)
    return ()


def _keys_of_a_call(call: ast.Call) -> tuple[str, ...]:
    displayed = [key for argument in call.args for key in keys_of(argument)]
    return (*displayed, *(each.arg for each in call.keywords if each.arg))


def _texts(nodes: list[ast.expr]) -> tuple[str, ...]:
    return tuple(each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str))
