"""This module works out which module, class, instance or function a term stands for, among a set of modules.

A *term* is a simplified expression, as `terms.py` defines it.
"""

from __future__ import annotations

import builtins
import sys
from dataclasses import dataclass
from typing import Callable, Iterable, Iterator, Sequence, Union

from unstated.checks.in_use.aliases import behind_an_alias
from unstated.checks.in_use.definitions import Class, Function, Source, read_source
from unstated.checks.in_use.terms import Annotated, Attribute, Global, Imported, Parameter, Result, Super, Term
from unstated.checks.modules import EXTENSION, SOURCE, Module, Modules
from unstated.checks.outline import decoded
from unstated.checks.trees import UNREADABLE

_DEEPEST = 60  # of terms that wait on one another
_EMPTY_BASES = ("abc.ABC", "typing.Generic", "typing.Protocol", "typing_extensions.Generic", "builtins.object")
_STANDARD = {*getattr(sys, "stdlib_module_names", ()), "tomllib", "zoneinfo", "annotationlib", "compression"}
_SPECIFICATIONS = ("hookspec", "hookspecs")  # the modules in which pluggy's hosts declare their hooks


@dataclass(frozen=True)
class Outside:
    """This value is something that is not among the modules, such as a part of the standard library."""

    name: str


@dataclass(frozen=True)
class Instance:
    """This value is an instance of a class."""

    of: Class
    is_exact: bool = False  # it is known not to be of a subclass
    skips_own: bool = False  # it is seen through `super()`


@dataclass(frozen=True)
class Method:
    """This value is a function whose first argument is already supplied."""

    function: Function


Value = Union[Module, Outside, Class, Instance, Function, Method, None]


class Values:
    """This class reads modules as they are needed, and evaluates their terms. What it can't tell is None.

    Only the modules that `may_read` accepts are parsed, since parsing is most of the cost.
    """

    def __init__(self, modules: Modules, may_read: Callable[[Module], bool] = lambda module: True) -> None:
        self.modules = modules
        self.may_read = may_read
        self._sources: dict[str, Source | None] = {}
        self._values: dict[tuple[Source, Term], Value] = {}
        self._lineages: dict[Class, list[Class | Outside]] = {}
        self._depth = 0
        self._asked: dict[str, dict[str, bool]] = {}  # by module, whether each one that it tries to import is absent
        self._consulted: set[str] = set()

    def forget(self) -> None:
        """Drop every value, as is needed once `may_read` answers differently. The modules stay parsed."""
        self._values.clear()
        self._lineages.clear()
        self._consulted.clear()

    def absences(self) -> dict[str, bool]:
        """Return, for each optional import consulted since the last `forget`, whether the module is absent."""
        return {top: answer for name in self._consulted for top, answer in self._asked[name].items()}

    def source(self, module: Module) -> Source | None:
        """Return a module's source, read. A compiled module has that of its stub file, if there is one."""
        if not self.may_read(module):
            return None
        self._consulted.add(module.name)
        if module.name not in self._sources:
            asked = self._asked[module.name] = {}

            def is_absent(name: str) -> bool:
                return asked.setdefault(name, self.is_absent(name))

            text = self.modules.text(module) if module.kind == SOURCE else self.stub(module)
            self._sources[module.name] = read_source(module, text, self.modules.conditions, is_absent) if text else None
        return self._sources[module.name]

    def is_absent(self, name: str) -> bool:
        """Return whether no package supplies a top-level module, which is no part of any standard library either."""
        return name not in _STANDARD and not self.modules.find(name)

    def stub(self, module: Module) -> str:
        """Return the text of the stub file beside a module, or "" if there is none."""
        if module.kind not in (SOURCE, EXTENSION):
            return ""
        folder, slash, file = module.path.rpartition("/")
        data = module.tree.read(f"{folder}{slash}{file.partition('.')[0]}.pyi")
        return "" if data == UNREADABLE else decoded(data)

    def of(self, term: Term, source: Source) -> Value:
        """Return the value of a term that is written in a module."""
        if term is None or self._depth > _DEEPEST:
            return None
        key = source, term
        if key not in self._values:
            self._values[key] = None  # a circular definition gets this
            self._depth += 1
            try:
                self._values[key] = self._evaluate(term, source)
            finally:
                self._depth -= 1
        return self._values[key]

    def _evaluate(self, term: Term, source: Source) -> Value:
        if isinstance(term, Global):
            return self._global(term.name, source)
        if isinstance(term, Imported):
            name = source.module.absolute(term.module)
            module = self.modules.find(name) or behind_an_alias(name, self.modules) or Outside(name)
            if term.name and module == source.module:
                return self.modules.find(f"{name}.{term.name}")
            return self.attribute(module, term.name) if term.name else module
        if isinstance(term, Attribute):
            return self.attribute(self.of(term.of, source), term.name)
        if isinstance(term, Result):
            return self._result(self.of(term.of, source))
        if isinstance(term, (Annotated, Super)):
            owner = self.of(term.of, source)
            return Instance(owner, skips_own=isinstance(term, Super)) if isinstance(owner, Class) else None
        specification = self.specification(term.function) if isinstance(term, Parameter) else None
        if specification and isinstance(term, Parameter):
            return self.of(specification.annotations.get(term.name), specification.source)
        return None

    def _global(self, name: str, source: Source) -> Value:
        if name in source.imported_later:
            return self.modules.find(name)
        if name in source.body.names:
            term = source.body.names[name]
            return source.definitions.get(name) if term == Global(name) else self.of(term, source)
        if hasattr(builtins, name) and not source.body.stars:
            return Outside(f"builtins.{name}")
        for star in reversed(source.body.stars):
            module = self.modules.find(source.module.absolute(star))
            starred = self.source(module) if module and name in self.modules.plain_names(module) else None
            if starred:
                return self.of(Global(name), starred)
        return Outside(f"builtins.{name}") if hasattr(builtins, name) else None

    def specification(self, hook: str) -> Function | None:
        """Return the function that declares a hook such as `host_configure`, where `host` has a module of hooks."""
        host, separator, _ = hook.partition("_")
        if not (host and separator and self.modules.find(host)):
            return None
        for name in (f"{top}.{part}" for top in (host, f"_{host}") for part in _SPECIFICATIONS):
            module = self.modules.find(name)
            source = self.source(module) if module else None
            found = source.definitions.get(hook) if source else None
            if isinstance(found, Function):
                return found
        return None

    def attribute(self, owner: Value, name: str) -> Value:
        """Return the value of an attribute of another value."""
        if isinstance(owner, Outside):
            return Outside(f"{owner.name}.{name}")
        if isinstance(owner, Module):
            return self._in_module(owner, name)
        if isinstance(owner, (Class, Instance)):
            return self._member(owner, name)
        return None

    def _in_module(self, module: Module, name: str) -> Value:
        source = self.source(module)
        if source and name in source.body.names:
            return self.of(Global(name), source)
        inner = self.modules.find(f"{module.name}.{name}") if module.folders else None
        starred = self.of(Global(name), source) if source else None
        if inner and not isinstance(starred, (Class, Function)):
            return inner
        return None if isinstance(starred, Outside) else starred

    def _member(self, owner: Class | Instance, name: str) -> Value:
        for each in self.searched(owner):
            if isinstance(each, Outside):
                return None
            member = each.members.get(name)
            if isinstance(member, Function):
                return self._as_a_member(member, is_on_instance=isinstance(owner, Instance))
            if member:
                return None if self._assigned(each, name) else self._as_a_constant(self.of(member, each.source))
            if isinstance(owner, Instance) and f"self.{name}" in each.text and self._assigned(each, name):
                return _agreed(self.of(term, each.source) for term in self._assigned(each, name))
            if name in each.members:
                return None
        return None

    def _as_a_constant(self, value: Value) -> Value:
        """Return what a class's variable gives when it is read. A descriptor gives something else than itself."""
        if not isinstance(value, Instance):
            return value if isinstance(value, (Class, Module)) else None
        is_plain = all(isinstance(each, Class) and "__get__" not in each.members for each in self.lineage(value.of))
        return value if is_plain else None

    def _assigned(self, owner: Class, name: str) -> list[Term]:
        """Return the terms that a class's methods assign to one attribute of `self`."""
        methods = (each for each in owner.methods if f"self.{name}" in each.text)
        return [term for method in methods for term in method.body.attributes.get(name, ())]

    def _as_a_member(self, function: Function, *, is_on_instance: bool) -> Value:
        if function.has_decorator("property"):
            return self._result(function) if is_on_instance else None
        if function.has_decorator("staticmethod") or function.name == "__new__":
            return function
        return Method(function) if is_on_instance or function.has_decorator("classmethod") else function

    def _result(self, callee: Value) -> Value:
        if isinstance(callee, Class):
            makes_others = any(isinstance(each, Class) and "__new__" in each.members for each in self.lineage(callee))
            return Instance(callee, is_exact=not makes_others)
        function = callee.function if isinstance(callee, Method) else callee
        if not isinstance(function, Function) or function.is_async or function.has_decorator("contextmanager"):
            return None
        if function.returns:
            return self.of(function.returns, function.source)
        if function.wrappers:
            return None
        value = _agreed(self.of(term, function.source) for term in function.body.returns)
        return value if isinstance(value, Instance) and value.of is not function.owner else None

    def searched(self, owner: Class | Instance) -> Sequence[Class | Outside]:
        """Return the classes in which an attribute of a class or an instance is looked for, in order."""
        if isinstance(owner, Class):
            return self.lineage(owner)
        return self.lineage(owner.of)[owner.skips_own :]

    def lineage(self, owner: Class) -> list[Class | Outside]:
        """Return a class and its ancestors, each before its own bases. One that can't be read is an `Outside`."""
        if owner not in self._lineages:
            self._lineages[owner] = [owner, Outside("")]  # a circular definition gets this
            found = [owner, *self._ancestors(owner)]
            self._lineages[owner] = list(reversed(dict.fromkeys(reversed(found))))
        return self._lineages[owner]

    def _ancestors(self, owner: Class) -> Iterator[Class | Outside]:
        for term in owner.bases:
            base = self.of(term, owner.source)
            if isinstance(base, Class):
                yield from self.lineage(base)
            elif not isinstance(base, Outside):
                yield Outside("")
            elif base.name not in _EMPTY_BASES:
                yield base

    def function_called(self, callee: Value) -> Function | Method | None:
        """Return the function that receives the arguments of a call: the callee itself, or a class's constructor."""
        if isinstance(callee, (Function, Method)):
            return callee
        if not isinstance(callee, Class):
            return None
        for each in self.lineage(callee):
            if isinstance(each, Outside):
                return None
            if "__init__" in each.members:
                constructor = each.members["__init__"]
                return Method(constructor) if isinstance(constructor, Function) else None
            if each.decorators:  # as with a dataclass, a decorator may write the constructor
                return None
        return None


def _agreed(values: Iterable[Value]) -> Value:
    """Return the value that all of some values are, or None if they differ."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
