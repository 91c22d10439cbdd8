"""Keyword arguments and methods that a module uses of another package, and whether that package has them.

A *member* is written `Client(proxies=)` or `Client.close`.
"""

from __future__ import annotations

import ast
import builtins
import re
from typing import Iterator, Optional, Union

from unstated.checks.conditions import dotted
from unstated.checks.modules import Module, Modules
from unstated.checks.outline import FUNCTIONS, Scope, parse

_Definition = Union[ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef]
_Found = Optional["tuple[Module, _Definition]"]
_MEMBER = re.compile(r"(\w+)(?:\((\w+)=\)|\.(\w+))")
_DEEPEST = 8  # of re-exports, and of base classes


def members_used(source: str) -> list[tuple[int, str, str]]:
    """Each is a line, a module and a member. Calls under `try`, or under a test of a version, are left out."""
    tree = parse(source)
    if not tree:
        return []
    meanings = Scope(tree).modules
    classes = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef) and len(node.bases) == 1}
    aliases = {dotted(n.targets[0]): n.value for n in ast.walk(tree) if isinstance(n, ast.Assign) and dotted(n.value)}

    def target(node: ast.AST, keyword: str = "", depth: int = 0) -> str:
        """A class of the module's own stands for its base, if it hands the keyword on."""
        first, dot, rest = dotted(node).partition(".")
        if first in meanings:
            return meanings[first] + dot + rest
        if not keyword or dot or depth > _DEEPEST:
            return ""
        if first in classes:
            init = _method(classes[first], "__init__")
            hands_on = not init or (init.args.kwarg and not re.search(rf"'{keyword}'", ast.dump(init)))
            return target(classes[first].bases[0], keyword, depth + 1) if hands_on else ""
        return target(aliases[first], keyword, depth + 1) if first in aliases else ""

    found = []
    for scope in [tree, *(node for node in ast.walk(tree) if isinstance(node, FUNCTIONS))]:
        nodes = list(_unguarded(scope))
        stores = [node.id for node in ast.walk(scope) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        made = {
            dotted(n.targets[0]): n.value
            for n in nodes
            if isinstance(n, ast.Assign) and stores.count(dotted(n.targets[0])) == 1
        }
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            uses = [(target(call.func, each.arg), f"({each.arg}=)") for each in call.keywords if each.arg]
            if isinstance(call.func, ast.Attribute):
                instance = made.get(dotted(call.func.value), call.func.value)
                uses += [(target(instance.func), f".{call.func.attr}")] if isinstance(instance, ast.Call) else []
            found += [
                (call.lineno, *(whole.rpartition(".")[0], whole.rpartition(".")[2] + part))
                for whole, part in uses
                if "." in whole
            ]
    return found


def _unguarded(parent: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(parent):
        is_guard = isinstance(node, (ast.If, ast.IfExp)) and re.search(
            r"(?i)version|hasattr|signature|_(ge|gt|lt|v?\d)", ast.dump(node.test)
        )
        if not (is_guard or isinstance(node, (ast.Try, *FUNCTIONS))):
            yield node
            yield from _unguarded(node)


def is_member(name: str) -> bool:
    """Whether the text names a member, and not a plain name in a module."""
    return bool(_MEMBER.fullmatch(name))


def has_member(modules: Modules, module: Module, member: str) -> bool | None:
    """None where the source does not settle it."""
    parts = _MEMBER.fullmatch(member)
    found = parts and _definition(modules, module, parts[1])
    if not parts or not found:
        return None
    keyword, method = parts[2], parts[3]
    if not isinstance(found[1], ast.ClassDef):
        return _takes(found[1], keyword) if keyword else None
    for each in _lineage(modules, found):
        if not each or not isinstance(each[1], ast.ClassDef):
            return None
        function = _method(each[1], method or "__init__")
        if function:
            return _takes(function, keyword) if keyword else True
        is_made = each[1].keywords or _method(each[1], "__new__") or (keyword and each[1].decorator_list)
        if (keyword and is_made) or (
            method and re.search(rf"""\b{method} *[:=][^=]|['"]{method}['"]|setattr\(""", modules.text(each[0]))
        ):
            return None
    return False if method and not hasattr(object, method) else None


def _takes(function: ast.FunctionDef | ast.AsyncFunctionDef, keyword: str) -> bool | None:
    """A decorator may rename arguments."""
    if any(argument.arg == keyword for argument in (*function.args.args, *function.args.kwonlyargs)):
        return True
    return None if function.args.kwarg or function.decorator_list else False


def _method(owner: ast.ClassDef, name: str) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    return next((node for node in reversed(owner.body) if isinstance(node, FUNCTIONS) and node.name == name), None)


def _lineage(modules: Modules, found: _Found, depth: int = 0) -> Iterator[_Found]:
    """A class and its bases. None for one that can't be read."""
    yield found if depth <= _DEEPEST else None
    for base in found[1].bases if found and isinstance(found[1], ast.ClassDef) and depth <= _DEEPEST else ():
        name = dotted(getattr(base, "value", base) if isinstance(base, ast.Subscript) else base)
        if found and name.rpartition(".")[2] not in ("object", "ABC", "Generic"):
            is_plain = name.isidentifier() and not hasattr(builtins, name)
            yield from _lineage(modules, _definition(modules, found[0], name) if is_plain else None, depth + 1)


def _definition(modules: Modules, module: Module, name: str, depth: int = 0) -> _Found:
    """Through re-exports. A name that is bound in any other way has none."""
    tree = modules.syntax(module) if depth <= _DEEPEST and name in modules.plain_names(module) else None
    for node in reversed(tree.body if tree else []):
        if isinstance(node, (ast.ClassDef, *FUNCTIONS)) and node.name == name:
            return module, node
        if isinstance(node, ast.ImportFrom):
            source = modules.find(module.absolute("." * node.level + (node.module or "")))
            for alias in (alias for alias in node.names if (alias.asname or alias.name) in (name, "*")):
                found = source and _definition(modules, source, name if alias.name == "*" else alias.name, depth + 1)
                if found or alias.name != "*":
                    return found or None
        elif not isinstance(node, (ast.ClassDef, *FUNCTIONS)) and name in Scope(ast.Module([node], [])).names:
            return None
    return None
