"""This module finds the keyword arguments and methods that code uses of another package, and whether they exist.

A *member* is written `Client(proxies=)` or `Client.close`.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections import Counter
from typing import Iterator, NamedTuple

from unstated.checks.conditions import Conditions, dotted
from unstated.checks.guards import FUNCTIONS, unguarded_nodes
from unstated.checks.modules import Module, Modules
from unstated.checks.outline import Scope, parse

_MEMBER = re.compile(r"(?P<owner>\w+)(?:\((?P<keyword>\w+)=\)|\.(?P<method>\w+))")
_DEEPEST = 8  # of re-exports, and of base classes


class MemberUse(NamedTuple):
    """A member use is a line of code that uses a member of a class or function from another module."""

    line: int
    module: str
    member: str


class Definition(NamedTuple):
    """A definition is the `class` or `def` statement of a name, with the module that holds the statement."""

    module: Module
    node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def members_used(source: str, conditions: Conditions) -> list[MemberUse]:
    """Return the members that a module's source uses. Calls under a guard, such as a `try`, are left out."""
    tree = parse(source)
    if not tree:
        return []
    callees = _Callees(tree)
    found = []
    for scope in [tree, *(node for node in ast.walk(tree) if isinstance(node, FUNCTIONS))]:
        nodes = list(unguarded_nodes(scope, conditions))
        values = _assigned_once(scope, nodes)
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            for callee, suffix in callees.members_in(call, values):
                module, _, owner = callee.rpartition(".")
                if module:
                    found.append(MemberUse(call.lineno, module, owner + suffix))
    return found


def _assigned_once(scope: ast.AST, nodes: list[ast.AST]) -> dict[str, ast.expr]:
    """Return the value of each variable that one of the nodes assigns, and that the scope binds nowhere else."""
    names = (node for node in ast.walk(scope) if isinstance(node, ast.Name))
    stores = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    values = {dotted(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    return {name: value for name, value in values.items() if stores[name] == 1}


class _Callees:
    """This class traces one module's callees back to the imported classes and functions that they stand for."""

    def __init__(self, tree: ast.Module) -> None:
        self._imported = Scope(tree).modules
        self._classes: dict[str, ast.ClassDef] = {}
        self._aliases: dict[str, ast.expr] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef) and len(node.bases) == 1:
                self._classes[node.name] = node
            elif isinstance(node, ast.Assign) and dotted(node.value):
                self._aliases[dotted(node.targets[0])] = node.value

    def members_in(self, call: ast.Call, values: dict[str, ast.expr]) -> Iterator[tuple[str, str]]:
        """Yield each keyword argument and method that a call uses, after the full name of its class or function.

        `httpx.Client(proxies=p)` gives `("httpx.Client", "(proxies=)")`, and `httpx.Client().close()` gives
        `("httpx.Client", ".close")`. The name is "" if it can't be traced to an import. `values` maps variables to the
        expressions assigned to them, so that a method called on a variable is traced too.
        """
        for keyword in call.keywords:
            if keyword.arg:
                yield self._full_name(call.func, keyword.arg), f"({keyword.arg}=)"
        if isinstance(call.func, ast.Attribute):
            instance = values.get(dotted(call.func.value), call.func.value)
            if isinstance(instance, ast.Call):
                yield self._full_name(instance.func), f".{call.func.attr}"

    def _full_name(self, node: ast.AST, keyword: str = "", depth: int = 0) -> str:
        """Return a callee's imported name, or "". A local class stands for its base if it passes the keyword on."""
        first, dot, rest = dotted(node).partition(".")
        if first in self._imported:
            return self._imported[first] + dot + rest
        if not keyword or dot or depth > _DEEPEST:
            return ""
        if first in self._classes:
            init = _method(self._classes[first], "__init__")
            passes_it_on = not init or (init.args.kwarg and f"'{keyword}'" not in ast.dump(init))
            return self._full_name(self._classes[first].bases[0], keyword, depth + 1) if passes_it_on else ""
        return self._full_name(self._aliases[first], keyword, depth + 1) if first in self._aliases else ""


def is_member(name: str) -> bool:
    """Return whether a text names a member, and not a plain name in a module."""
    return bool(_MEMBER.fullmatch(name))


def has_member(modules: Modules, module: Module, member: str) -> bool | None:
    """Return whether a module's class or function has a member, or None if the source does not settle that."""
    parts = _MEMBER.fullmatch(member)
    owner = definition_of(modules, module, parts["owner"]) if parts else None
    if not parts or not owner:
        return None
    if parts["method"]:
        return _has_method(modules, owner, parts["method"])
    if isinstance(owner.node, ast.ClassDef):
        return _constructor_takes(modules, owner, parts["keyword"])
    return _takes(owner.node, parts["keyword"])


def _has_method(modules: Modules, owner: Definition, method: str) -> bool | None:
    set_otherwise = re.compile(rf"""\b{method} *[:=][^=]|['"]{method}['"]|setattr\(""")
    for each in lineage(modules, owner):
        if not each or not isinstance(each.node, ast.ClassDef):
            return None
        if _method(each.node, method):
            return True
        if set_otherwise.search(modules.text(each.module)):
            return None
    return None if hasattr(object, method) else False


def _constructor_takes(modules: Modules, owner: Definition, keyword: str) -> bool | None:
    for each in lineage(modules, owner):
        if not each or not isinstance(each.node, ast.ClassDef):
            return None
        init = _method(each.node, "__init__")
        if init:
            return _takes(init, keyword)
        if each.node.keywords or each.node.decorator_list or _method(each.node, "__new__"):
            return None  # a metaclass or a decorator may make the constructor
    return None


def _takes(function: ast.FunctionDef | ast.AsyncFunctionDef, keyword: str) -> bool | None:
    """Return whether a function takes a keyword, or None if `**kwargs` or a decorator might accept the keyword."""
    if any(argument.arg == keyword for argument in (*function.args.args, *function.args.kwonlyargs)):
        return True
    return None if function.args.kwarg or function.decorator_list else False


def _method(owner: ast.ClassDef, name: str) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    return next((node for node in reversed(owner.body) if isinstance(node, FUNCTIONS) and node.name == name), None)


def lineage(modules: Modules, definition: Definition | None, depth: int = 0) -> Iterator[Definition | None]:
    """Yield a class and then its bases, with None for a base that can't be read."""
    if depth > _DEEPEST:
        definition = None
    yield definition
    if not definition or not isinstance(definition.node, ast.ClassDef):
        return
    for base in definition.node.bases:
        name = dotted(base.value if isinstance(base, ast.Subscript) else base)
        if name.rpartition(".")[2] in ("object", "ABC", "Generic"):
            continue
        is_plain = name.isidentifier() and not hasattr(builtins, name)
        yield from lineage(modules, definition_of(modules, definition.module, name) if is_plain else None, depth + 1)


def definition_of(modules: Modules, module: Module, name: str, depth: int = 0) -> Definition | None:
    """Return the `class` or `def` of a module's name, following re-exports. A name bound otherwise has none."""
    tree = modules.syntax(module) if depth <= _DEEPEST and name in modules.plain_names(module) else None
    if not tree:
        return None
    for node in reversed(tree.body):
        if isinstance(node, (ast.ClassDef, *FUNCTIONS)):
            if node.name == name:
                return Definition(module, node)
        elif isinstance(node, ast.ImportFrom):
            source = modules.find(module.absolute("." * node.level + (node.module or "")))
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return definition_of(modules, source, alias.name, depth + 1) if source else None
                if alias.name == "*" and source and (found := definition_of(modules, source, name, depth + 1)):
                    return found
        elif name in Scope(ast.Module([node], [])).names:
            return None
    return None
