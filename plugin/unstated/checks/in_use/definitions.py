"""This module reads the classes and functions of a module. A function's own statements are read on first use."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from functools import cached_property
from typing import Any, Iterator, Sequence

from unstated.checks.conditions import Conditions, dotted
from unstated.checks.dynamism import declared_global
from unstated.checks.in_use.bodies import Body, IsAbsent, annotated, named_term
from unstated.checks.in_use.terms import Annotated, Global, Parameter, Signature, Term
from unstated.checks.modules import Module
from unstated.checks.skeleton import parse_function, parse_skeleton

# These decorators leave a function's parameters as they are written.
_PLAIN = ("staticmethod", "classmethod", "abstractmethod", "final", "override", "lru_cache", "cache", "contextmanager")


class Source:
    """A source holds what one module defines and binds, and what it uses when it is imported."""

    def __init__(
        self, module: Module, text: str, tree: ast.Module, conditions: Conditions, is_absent: IsAbsent
    ) -> None:
        self.module = module
        self.text = text
        self.conditions = conditions
        self.is_absent = is_absent
        self.definitions: dict[str, Function | Class | None] = {}  # None where branches define a name differently
        self.body = Body(conditions, is_absent, define=self._define)
        self.body.read(tree.body)

    @cached_property
    def lines(self) -> list[str]:
        """Return the lines of the text, as Python's parser counts them."""
        return self.text.split("\n")

    @cached_property
    def imported_later(self) -> set[str]:
        """Return the modules that a function imports on first need, into a global variable of the same name."""
        if "global " not in self.text:
            return set()
        return declared_global(self.text).intersection(re.findall(r"\n +import (\w+)\n", self.text))

    @property
    def classes(self) -> list[Class]:
        """Return the classes at the top level."""
        return [each for each in self.definitions.values() if isinstance(each, Class)]

    @property
    def functions(self) -> Iterator[Function]:
        """Yield the functions at the top level, and the methods of the classes there."""
        yield from (each for each in self.definitions.values() if isinstance(each, Function))
        for owner in self.classes:
            yield from owner.methods

    def _define(self, node: Any, is_guarded: bool) -> None:
        earlier = self.definitions.get(node.name)
        if is_guarded and node.name in self.body.names and (earlier is None or earlier.is_guarded):
            self.definitions[node.name] = None
        elif isinstance(node, ast.ClassDef):
            self.definitions[node.name] = Class(self, node, is_guarded)
        elif not (is_guarded and earlier):
            self.definitions[node.name] = Function(self, node, None, is_guarded)


class Class:
    """A class holds the bases and the members that its statement gives it."""

    def __init__(self, source: Source, node: ast.ClassDef, is_guarded: bool) -> None:
        self.source = source
        self.name = node.name
        self.line = node.lineno
        self.is_guarded = is_guarded
        self.bases = [named_term(each.value if isinstance(each, ast.Subscript) else each) for each in node.bases]
        self.decorators = _decorators(node)
        self.metaclass = "".join(dotted(each.value) or "?" for each in node.keywords if each.arg == "metaclass")
        self._span = slice(node.lineno - 1, node.end_lineno)
        self._methods: dict[str, Function | None] = {}
        body = Body(source.conditions, source.is_absent, define=self._define)
        body.read(node.body)
        self.uses = body.uses  # those of the statement itself, which run along with it
        self.members: dict[str, Function | Term] = dict(body.names)
        for name, method in self._methods.items():
            self.members[name] = method if body.names.get(name) == Global(name) else None

    @property
    def methods(self) -> list[Function]:
        """Return the methods that the class's statement defines."""
        return [each for each in self._methods.values() if each]

    @cached_property
    def text(self) -> str:
        """Return the text of the class's statement."""
        return "\n".join(self.source.lines[self._span])

    def _define(self, node: Any, is_guarded: bool) -> None:
        if isinstance(node, ast.ClassDef) or (is_guarded and node.name in self._methods):
            self._methods[node.name] = None
        elif not any(name.endswith((".setter", ".deleter")) for name in map(dotted, node.decorator_list)):
            self._methods[node.name] = Function(self.source, node, self, is_guarded or self.is_guarded)


class Function:
    """A function holds the signature of a `def` statement, and reads the statement's block when asked."""

    def __init__(
        self, source: Source, node: ast.FunctionDef | ast.AsyncFunctionDef, owner: Class | None, is_guarded: bool
    ) -> None:
        self.source = source
        self.owner = owner
        self.name = node.name
        self.line = node.lineno
        self.is_guarded = is_guarded
        self.is_async = isinstance(node, ast.AsyncFunctionDef)
        self.signature = _signature(node.args)
        self.decorators = _decorators(node)
        self.returns = annotated(node.returns)
        self.annotations = {each.arg: annotated(each.annotation) for each in _parameters(node.args) if each.annotation}
        self._span = slice(node.lineno - 1, node.end_lineno)

    @property
    def full_name(self) -> str:
        """Return the function's name, after that of its class. A constructor goes by its class's name alone."""
        if not self.owner:
            return self.name
        return self.owner.name if self.name == "__init__" else f"{self.owner.name}.{self.name}"

    @property
    def text(self) -> str:
        """Return the text of the statement, without its decorators."""
        return "\n".join(self.source.lines[self._span])

    @property
    def wrappers(self) -> list[str]:
        """Return the decorators that may change which arguments the function takes."""
        return [name for name in self.decorators if name.rpartition(".")[2] not in _PLAIN]

    def has_decorator(self, ending: str) -> bool:
        """Return whether the function has a decorator whose name ends with `ending`."""
        return any(name.endswith(ending) for name in self.decorators)

    @cached_property
    def body(self) -> Body:
        """Return the function's block, read. Only the lines are kept until then, since syntax trees are large."""
        node = parse_function(self.text, self.line)
        owner = Global(self.owner.name) if self.owner else None
        names = self._parameter_terms(owner)
        defaults = _constant_defaults(node.args) if node else {}
        source = self.source
        body = Body(
            source.conditions, source.is_absent, names=names, defaults=defaults, owner=owner, flags=source.body.flags
        )
        if node:
            with suppress(RecursionError):  # what was read before the deep expression still counts
                body.read_function(node.body)
        return body

    def _parameter_terms(self, owner: Term) -> dict[str, Term]:
        signature = self.signature
        names: dict[str, Term] = {"args": None, signature.more_keywords: None}
        for name in (*signature.positional, *signature.keyword_only):
            names[name] = self.annotations.get(name, Parameter(self.name, name))
        if owner and signature.positional and not self.has_decorator("staticmethod"):
            is_of_the_class = self.has_decorator("classmethod") or signature.positional[0] != "self"
            names[signature.positional[0]] = None if is_of_the_class else Annotated(owner)
        return names


def read_source(module: Module, text: str, conditions: Conditions, is_absent: IsAbsent) -> Source | None:
    """Return a module's source, read, or None if it does not parse or is nested too deeply to read."""
    tree = parse_skeleton(text)
    try:
        return Source(module, text, tree, conditions, is_absent) if tree else None
    except RecursionError:
        return None


def _decorators(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> list[str]:
    return [dotted(each.func if isinstance(each, ast.Call) else each) or "?" for each in node.decorator_list]


def _parameters(arguments: ast.arguments) -> Sequence[ast.arg]:
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]


def _defaults(arguments: ast.arguments) -> dict[str, ast.expr]:
    positional = reversed([*arguments.posonlyargs, *arguments.args])
    pairs = [*zip(positional, reversed(arguments.defaults)), *zip(arguments.kwonlyargs, arguments.kw_defaults)]
    return {parameter.arg: default for parameter, default in pairs if default}


def _constant_defaults(arguments: ast.arguments) -> dict[str, Any]:
    return {name: node.value for name, node in _defaults(arguments).items() if isinstance(node, ast.Constant)}


def _signature(arguments: ast.arguments) -> Signature:
    return Signature(
        positional=tuple(each.arg for each in (*arguments.posonlyargs, *arguments.args)),
        positional_only=len(arguments.posonlyargs),
        keyword_only=tuple(each.arg for each in arguments.kwonlyargs),
        required=frozenset(each.arg for each in _parameters(arguments)).difference(_defaults(arguments)),
        takes_more_positional=arguments.vararg is not None,
        more_keywords=arguments.kwarg.arg if arguments.kwarg else "",
    )
