"""This module reads which imported modules a failing line of source works with, through the names that it uses."""

from __future__ import annotations

import ast
from collections import defaultdict

from unstated.checks.guards import FUNCTIONS
from unstated.checks.outline import parse


def modules_behind(source: str, line: int) -> set[str]:
    """Return the top-level modules that the names in a line come from, by an import or by a chain of assignments.

    Scopes and the order of statements are ignored, so the answer may hold too much.
    """
    tree = parse(source)
    if not tree:
        return set()
    imported: dict[str, str] = {}
    made_from: dict[str, set[str]] = defaultdict(set)
    used: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            tops = ((alias.asname, alias.name.partition(".")[0]) for alias in node.names)
            imported.update((name or top, top) for name, top in tops)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imported.update((alias.asname or alias.name, node.module.partition(".")[0]) for alias in node.names)
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            made_from[node.name] |= _names(node, ast.Load)
        elif isinstance(node, ast.stmt):
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, (ast.expr, ast.withitem))]
            loaded = {name for part in parts for name in _names(part, ast.Load)}
            for name in (name for part in parts for name in _names(part, ast.Store)):
                made_from[name] |= loaded
            if any(getattr(each, "lineno", 0) == line for part in parts for each in ast.walk(part)):
                used |= loaded
    names = list(used)
    for name in names:  # the list grows
        names += made_from[name].difference(names)
    return {imported[name] for name in names if name in imported}


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context)}
