"""This module walks syntax trees several times faster than `ast` does, by leaving out the nodes that hold nothing.

Those are the operators, and the marks of whether a name is loaded or stored.
"""

from __future__ import annotations

import ast
from typing import Any

_WITHOUT_NODES = ("ctx", "op", "ops", "id", "attr", "arg", "kind", "type_comment", "module", "level", "asname")


class _Fields(dict):  # type: ignore[type-arg]
    """This table gives the fields that may hold nodes, for each type of node."""

    def __missing__(self, kind: Any) -> tuple[str, ...]:
        fields = self[kind] = tuple(field for field in kind._fields if field not in _WITHOUT_NODES)
        return fields


_FIELDS = _Fields({ast.Constant: ()})


def children_of(node: ast.AST) -> list[ast.AST]:
    """Return a node's children, in the order of `ast.iter_child_nodes`."""
    found: list[ast.AST] = []
    for field in _FIELDS[type(node)]:
        value = getattr(node, field, None)
        if type(value) is list:
            found += [each for each in value if isinstance(each, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


def nodes_in(top: ast.AST) -> list[ast.AST]:
    """Return a node and all below it, in the order of `ast.walk`."""
    found = [top]
    for node in found:
        if _FIELDS[type(node)]:
            found += children_of(node)
    return found
