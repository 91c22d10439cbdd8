"""This module finds the keyword arguments and methods that code uses of another package, and whether they exist.

A *member* is written `Client(proxies=)` or `Client.close`.
"""

from __future__ import annotations

import ast
import builtins
import re
from bisect import bisect
from collections import Counter
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

from unstated.checks.conditions import Conditions, dotted
from unstated.checks.guards import FUNCTIONS, unguarded_nodes
from unstated.checks.modules import Module, Modules
from unstated.checks.nodes import nodes_in
from unstated.checks.outline import Scope, parse

_MEMBER = re.compile(r"(?P<owner>\w+)(?:\((?P<keyword>\w+)=\)|\.(?P<method>\w+))")
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_Read = Callable[[Modules, Module], "ast.Module | None"]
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


def members_used(source: str, conditions: Conditions, is_watched: Callable[[str], bool]) -> list[MemberUse]:
    """Return the members that a module's source uses. Calls under a guard, such as a `try`, are left out.

    `is_watched` tells which top-level modules count. Only the statements that may name one of those are read.
    """
    tree = parse(source)
    if not tree:
        return []
    statements = list(_statements_in(tree))
    callees = _Callees(tree, statements, is_watched)
    lines = _Lines(source)
    naming = lines.with_any(callees.first_names)
    found = []
    for scope in [tree, *(node for node in statements if isinstance(node, FUNCTIONS) and _spans(node, naming))]:
        nodes = unguarded_nodes(scope, conditions, partial(_spans, lines=naming))
        values = _assigned_once(scope, [node for node in nodes if callees.assigns_an_instance(node)])
        if values:
            wider = sorted({*naming, *lines.with_any(values)})
            nodes = unguarded_nodes(scope, conditions, partial(_spans, lines=wider))
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            for callee, suffix in callees.members_in(call, values):
                module, _, owner = callee.rpartition(".")
                if module and is_watched(module.partition(".")[0]):
                    found.append(MemberUse(call.lineno, module, owner + suffix))
    return found


class _Lines:
    """This class finds the lines of a text that have a name."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._ends = list(accumulate(len(line) + 1 for line in text.split("\n")))
        self._found: dict[str, list[int]] = {}

    def with_any(self, names: Iterable[str]) -> list[int]:
        """Return the numbers of the lines in which any of some names stands as a word, in order."""
        return sorted({line for name in names for line in self._with(name)})

    def _with(self, name: str) -> list[int]:
        if name not in self._found:
            text = self._text
            lines = self._found[name] = []
            start = text.find(name)
            while start >= 0:
                end = start + len(name)
                if not text[start - 1 : start].isidentifier() and not text[end : end + 1].isidentifier():
                    lines.append(bisect(self._ends, start) + 1)
                start = text.find(name, end)
        return self._found[name]


def _spans(statement: ast.stmt, lines: Sequence[int]) -> bool:
    """Return whether a statement, with its decorators, lies on any of some sorted lines."""
    first = (getattr(statement, "decorator_list", None) or [statement])[0].lineno
    return bisect(lines, first - 1) < bisect(lines, statement.end_lineno or first)


def _statements_in(tree: ast.Module) -> Iterator[ast.AST]:
    """Yield every statement of a module, in the order of `ast.walk`, without visiting the expressions."""
    waiting: list[ast.AST] = [*tree.body]
    for node in waiting:
        yield node
        if hasattr(node, "body") or hasattr(node, "cases"):
            for field in _BLOCKS:
                waiting += getattr(node, field, ())


def _assigned_once(scope: ast.AST, assignments: Sequence[Any]) -> dict[str, ast.expr]:
    """Return the value of each variable that one of the assignments sets, and that the scope binds nowhere else."""
    if not assignments:
        return {}
    stores = Counter(node.id for node in nodes_in(scope) if type(node) is ast.Name and type(node.ctx) is ast.Store)
    return {node.targets[0].id: node.value for node in assignments if stores[node.targets[0].id] == 1}


class _Callees:
    """This class traces one module's callees back to the imported classes and functions that they stand for."""

    def __init__(self, tree: ast.Module, statements: Sequence[ast.AST], is_watched: Callable[[str], bool]) -> None:
        self._is_watched = is_watched
        self._imported = Scope(tree).modules
        self._classes: dict[str, ast.ClassDef] = {}
        self._aliases: dict[str, ast.expr] = {}
        for node in statements:
            if isinstance(node, ast.ClassDef) and len(node.bases) == 1:
                self._classes[node.name] = node
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and dotted(node.value):
                self._aliases[node.targets[0].id] = node.value

    @property
    def first_names(self) -> set[str]:
        """Return the names with which a callee may begin, if it stands for something of a watched module."""
        names = {name for name, meaning in self._imported.items() if self._is_watched(meaning.partition(".")[0])}
        links = [*((name, node.bases[0]) for name, node in self._classes.items()), *self._aliases.items()]
        firsts = [(name, dotted(node).partition(".")[0]) for name, node in links]
        while more := {name for name, first in firsts if first in names} - names:
            names |= more
        return names

    def assigns_an_instance(self, node: ast.AST) -> bool:
        """Return whether a node sets a variable to the result of calling something of a watched module."""
        if not (isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)):
            return False
        callee = self._full_name(node.value.func) if isinstance(node.value, ast.Call) else ""
        return bool(callee) and self._is_watched(callee.partition(".")[0])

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
    answer = _has_member(modules, module, member, Modules.skeleton)
    # A skeleton is several times quicker to parse, but may hide that a file is for another Python.
    return _has_member(modules, module, member, Modules.syntax) if answer is False else answer


def _has_member(modules: Modules, module: Module, member: str, read: _Read) -> bool | None:
    parts = _MEMBER.fullmatch(member)
    owner = definition_of(modules, module, parts["owner"], read) if parts else None
    if not parts or not owner:
        return None
    if parts["method"]:
        return _has_method(modules, lineage(modules, owner, read), parts["method"])
    if isinstance(owner.node, ast.ClassDef):
        return _constructor_takes(lineage(modules, owner, read), parts["keyword"])
    return _takes(owner.node, parts["keyword"])


def _has_method(modules: Modules, classes: Iterable[Definition | None], method: str) -> bool | None:
    set_otherwise = rf"""\b{method} *[:=][^=]|['"]{method}['"]"""
    for each in classes:
        if not each or not isinstance(each.node, ast.ClassDef):
            return None
        if _method(each.node, method):
            return True
        text = modules.text(each.module)
        if "setattr(" in text or (method in text and re.search(set_otherwise, text)):
            return None
    return None if hasattr(object, method) else False


def _constructor_takes(classes: Iterable[Definition | None], keyword: str) -> bool | None:
    for each in classes:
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


def lineage(
    modules: Modules, definition: Definition | None, read: _Read = Modules.syntax, depth: int = 0
) -> Iterator[Definition | None]:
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
        found = definition_of(modules, definition.module, name, read) if is_plain else None
        yield from lineage(modules, found, read, depth + 1)


def definition_of(
    modules: Modules, module: Module, name: str, read: _Read = Modules.syntax, depth: int = 0
) -> Definition | None:
    """Return the `class` or `def` of a module's name, following re-exports. A name bound otherwise has none."""
    tree = read(modules, module) if depth <= _DEEPEST and name in modules.plain_names(module) else None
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
                    return definition_of(modules, source, alias.name, read, depth + 1) if source else None
                if alias.name == "*" and source and (found := definition_of(modules, source, name, read, depth + 1)):
                    return found
        elif name in _bound_by(node):
            return None
    return None


@lru_cache(maxsize=2048)  # each name that is looked for in a module meets the same statements
def _bound_by(statement: ast.stmt) -> set[str]:
    return Scope(ast.Module([statement], [])).names
