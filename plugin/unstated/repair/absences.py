"""This module reads from an error what some code has asked of a package in vain, and tests a release for that."""

from __future__ import annotations

import ast
import re
from typing import Iterator, Literal, NamedTuple

from unstated.checks.calls import definition_of, lineage
from unstated.checks.conditions import dotted
from unstated.checks.guards import FUNCTIONS
from unstated.checks.modules import Module, Modules
from unstated.checks.outline import parse

_ATTRIBUTE = re.compile(r"(?:'(?:[\w.]+\.)?(\w+)' object|type object '(\w+)') has no attribute '(\w+)'")
_CALLEE = r"(?:(?P<owner>\w+)\.)?(?P<function>\w+)\(\) "
_CALLS: dict[Literal["keyword", "omitted", "positions"], re.Pattern[str]] = {
    "keyword": re.compile(_CALLEE + r"got an unexpected keyword argument '(?P<detail>\w+)'"),
    "omitted": re.compile(_CALLEE + r"missing \d+ required [\w-]+ arguments?: '(?P<detail>\w+)'"),
    "positions": re.compile(_CALLEE + r"takes [\w ]{1,40} but (?P<detail>\d+) (?:positional .*)?(?:were|was) given"),
}


class Name(NamedTuple):
    """A name is a module that some code imports, with what the code takes from it, if anything."""

    module: str
    symbol: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Member(NamedTuple):
    """A member is an attribute of a class, or a way to call a function or a method."""

    kind: Literal["attribute", "keyword", "omitted", "positions"]
    owner: str  # the class, where the error names one
    name: str  # of the attribute or the function
    detail: str = ""  # the keyword that is passed, the parameter that is left out, or the number of arguments

    def __str__(self) -> str:
        name = ".".join(filter(None, [self.owner, self.name]))
        return name if self.kind == "attribute" else f"a fitting {name}()"


def member_in(error: str) -> Member | None:
    """Return the attribute or the call that an error's line says a class or a function does not support."""
    found = _ATTRIBUTE.search(error)
    if found:
        return Member("attribute", found[1] or found[2], found[3])
    for kind, pattern in _CALLS.items():
        found = pattern.search(error)
        if found:
            return Member(kind, found["owner"] or "", found["function"], found["detail"])
    return None


def guarded_imports(source: str) -> list[Name]:
    """Return what a source text imports directly under `try`, other than from its own package."""
    tree = parse(source)
    if not tree:
        return []
    names: list[Name] = []
    for statement in (each for node in ast.walk(tree) if isinstance(node, ast.Try) for each in node.body):
        if isinstance(statement, ast.Import):
            names += [Name(alias.name) for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            names += [Name(statement.module, alias.name.strip("*")) for alias in statement.names]
    return names


def holders_in(source: str, member: Member) -> list[str]:
    """Return the classes and functions at the top of a source text that may be the one that an error speaks of."""
    word = f"class {member.owner}" if member.owner else f"def {member.name}"
    tree = parse(source) if re.search(rf"{word}\b", source) else None
    if not tree:
        return []
    holders = []
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            has_method = not member.owner and any(_functions(node, member.name))
            if node.name == member.owner or has_method:
                holders.append(node.name)
        elif isinstance(node, FUNCTIONS) and node.name == member.name and not member.owner:
            holders.append(node.name)
    return holders


def class_around(source: str, line: int) -> str:
    """Return the name of the top-level class that holds a line of a source text, or nothing if none does."""
    tree = parse(source)
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)] if tree else []
    return next((node.name for node in classes if node.lineno <= line <= (node.end_lineno or 0)), "")


def bases_of(modules: Modules, place: Name) -> list[Name]:
    """Return the classes that the class at `place` inherits from, as far as they can be read."""
    module = modules.find(place.module)
    _, *bases = lineage(modules, definition_of(modules, module, place.symbol) if module else None)
    return list(dict.fromkeys(Name(base.module.name, base.node.name) for base in bases if base))


def supports(modules: Modules, place: Name, member: Member) -> bool:
    """Return whether the class or function at `place` has a member, as far as its source shows.

    A definition moves between releases, so it is also looked for in the packages around the module, which export it.
    """
    module_name = place.module
    while module_name:
        module = modules.find(module_name)
        answer = _answer(modules, module, place.symbol, member) if module else None
        if answer is not None:
            return answer
        module_name = module_name.rpartition(".")[0]
    return False


def _answer(modules: Modules, module: Module, holder: str, member: Member) -> bool | None:
    """Return whether a module's class or function has a member, or None if the module has no such definition."""
    definition = definition_of(modules, module, holder)
    if not definition:
        return None
    if not isinstance(definition.node, ast.ClassDef):
        return member.kind != "attribute" and _fits(definition.node, member)
    for each in filter(None, lineage(modules, definition)):
        if not isinstance(each.node, ast.ClassDef):
            continue
        if member.kind == "attribute":
            if _binds(each.node, member.name):
                return True
        elif functions := list(_functions(each.node, member.name)):
            return _fits(functions[-1], member)
        elif member.name == "__init__" and member.kind == "keyword" and _binds(each.node, member.detail):
            return True  # a dataclass takes its fields
    return False


def _functions(owner: ast.ClassDef, name: str) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
    return (node for node in owner.body if isinstance(node, FUNCTIONS) and node.name == name)


def _binds(owner: ast.ClassDef, name: str) -> bool:
    """Return whether a class defines a name in its body, or sets it on `self` in one of its methods."""
    definitions = (*FUNCTIONS, ast.ClassDef)
    if any(isinstance(node, definitions) and node.name == name for node in owner.body):
        return True
    in_the_body = (node for each in owner.body if not isinstance(each, definitions) for node in ast.walk(each))
    if any(isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name for node in in_the_body):
        return True
    stores = (node for node in ast.walk(owner) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return any(dotted(node) in (f"self.{name}", f"cls.{name}") for node in stores)


def _fits(function: ast.FunctionDef | ast.AsyncFunctionDef, member: Member) -> bool:
    """Return whether a function can be called in the way that an error has complained of."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    if member.kind == "positions":
        return bool(arguments.vararg) or len(positional) >= int(member.detail)
    if member.kind == "keyword":
        return bool(arguments.kwarg) or any(each.arg == member.detail for each in (*positional, *arguments.kwonlyargs))
    required = positional[: len(positional) - len(arguments.defaults)]
    required += [each for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults) if default is None]
    return all(each.arg != member.detail for each in required)
