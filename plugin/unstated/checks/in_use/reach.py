"""This module tells how near a line of a package lies to what the package's users call."""

from __future__ import annotations

import re
from collections import deque
from enum import IntEnum
from functools import cached_property
from typing import Iterator, NamedTuple

from unstated.checks.guards import catches
from unstated.checks.in_use.code import PackageCode
from unstated.checks.in_use.definitions import Class, Function, Source
from unstated.checks.in_use.terms import Arguments, Attribute, Imported, Use
from unstated.checks.in_use.values import Method, Values
from unstated.checks.modules import Module

_MOST_CALLERS = 60  # that are followed up from one line
_MOST_SHOWN = 2
_MOST_MODULES = 12  # that are searched for the callers of one function
_SELF_TEST = re.compile(r"(self_?)?test|demo")
_FOR_SOME_RELEASES = re.compile(r"(?<![a-z])(v?\d|old|legacy|deprecated)|[a-z]{2}\d+x?(\.|$)|compat")


class Nearness(IntEnum):
    """This enum says how likely a line is to run, from the least likely to the most."""

    UNREACHED = 0  # no public function is seen to lead to it
    BRANCH = 1  # a public function may lead to it
    PART = 2  # importing a public submodule runs it
    PUBLIC = 3  # a public function runs it, when called with its defaults
    MAIN = (
        4  # the same, and the function is the package's namesake, leads its README, or is a hook or the chief command
    )
    IMPORT = 5  # importing the package runs it, or starting its chief command does


class Reach(NamedTuple):
    """A reach gives a line's nearness, and the function or module that leads to the line."""

    nearness: Nearness
    entry: str = ""
    sure_entries: tuple[str, ...] = ()  # the public functions and modules that were seen to be sure to run the line
    is_prominent: bool = False  # one of those is exported by the package, or is shown in its README


class Way(NamedTuple):
    """A way is a chain of calls from the top of a function or a module to a line."""

    place: Function | Source
    is_usual: bool
    assumes: tuple[str, ...] = ()  # the parameters whose defaults it takes
    sure_calls: int = 0  # through how many calls an import may lead to it, and still be taken as sure to run it


class Reaches:
    """This class follows calls backwards through one package."""

    def __init__(self, code: PackageCode, values: Values) -> None:
        self._code = code
        self._values = values
        self._callers: dict[Function, list[tuple[Function | Source, Use]]] = {}

    def of(self, first: Way, raises: str) -> Reach:
        """Return how a line is most likely to be reached. Callers that catch the exception `raises` do not count."""
        best = Reach(Nearness.UNREACHED)
        waiting = deque([first])
        seen = {(first.place, first.is_usual)}
        sure: list[Function | Source] = []
        while waiting and len(seen) < _MOST_CALLERS and best.nearness < Nearness.MAIN:
            way = waiting.popleft()
            reach = self._as_an_entry(way.place, is_usual=way.is_usual)
            if reach.nearness is Nearness.IMPORT and way.sure_calls < 0:
                reach = reach._replace(nearness=Nearness.MAIN)
            if reach.nearness >= Nearness.PART:
                sure.append(way.place)
            best = max(best, reach, key=lambda each: each.nearness)
            for step in self._steps_back(way, raises):
                if (step.place, step.is_usual) not in seen:
                    seen.add((step.place, step.is_usual))
                    waiting.append(step)
        names = tuple(f"{each.full_name}()" if isinstance(each, Function) else each.module.name for each in sure)
        return best._replace(sure_entries=names, is_prominent=any(map(self._is_prominent, sure)))

    def _is_prominent(self, place: Function | Source) -> bool:
        if isinstance(place, Source):
            is_shown = f"{place.module.name} import" in self._code.readme
            return is_shown or bool(self._code.subpackage_importing(place.module))
        if place.owner and not place.name.startswith("__"):
            return self._code.exports(place.owner.name) and place.name in self._called_in_readme
        outermost = place.owner.name if place.owner else place.name
        return self._code.exports(outermost) or outermost in self._called_in_readme

    def _steps_back(self, way: Way, raises: str) -> Iterator[Way]:
        """Yield the call chains that begin one call earlier than `way`.

        A call that overrides a default may take another branch.
        """
        function = way.place
        if not isinstance(function, Function):
            return
        is_bound = function.owner is not None and not function.has_decorator("staticmethod")
        signature = function.signature.bound() if is_bound else function.signature
        for caller, use in self._callers_of(function):
            if use.is_guarded or catches(use.caught, raises):
                continue
            arguments = use.arguments or Arguments()
            is_usual = way.is_usual and use.is_usual and signature.supplied(arguments).isdisjoint(way.assumes)
            assumes = (*use.assumes, *(name for name in way.assumes if name in arguments.defaulted))
            yield Way(caller, is_usual, assumes, way.sure_calls - 1)

    def _as_an_entry(self, place: Function | Source, *, is_usual: bool) -> Reach:
        if isinstance(place, Source):
            return self._of_a_module(place.module, is_usual=is_usual)
        for command in self._code.commands:
            if is_usual and (command.module, command.function) == (place.source.module.name, place.full_name):
                return Reach(Nearness.MAIN if command.is_chief else Nearness.PUBLIC, command.name)
        entry = f"{place.full_name}()"
        is_hook = not place.owner and self._values.specification(place.name) is not None
        is_hook = is_hook and self._code.is_imported(place.source.module)
        if place.is_guarded or not (is_hook or self._is_public(place)):
            return Reach(Nearness.UNREACHED)
        if not is_usual or self._is_for_some_releases(place.source.module):
            return Reach(Nearness.BRANCH, entry)
        return Reach(Nearness.MAIN if is_hook or self._is_main(place) else Nearness.PUBLIC, entry)

    def _of_a_module(self, module: Module, *, is_usual: bool) -> Reach:
        entry = f"import {module.name}"
        if not is_usual:
            return Reach(Nearness.BRANCH, entry)
        if self._code.is_imported(module):
            return Reach(Nearness.IMPORT, entry)
        command = self._code.command_importing(module)
        if command:
            return Reach(Nearness.IMPORT if command.is_chief else Nearness.PUBLIC, command.name)
        is_public = "._" not in module.name and not self._is_for_some_releases(module)
        if not is_public:
            return Reach(Nearness.BRANCH, entry)
        return Reach(Nearness.PART, f"import {self._code.subpackage_importing(module) or module.name}")

    def _is_for_some_releases(self, module: Module) -> bool:
        """Return whether a module is named like one that its package loads only beside some releases of another."""
        return not self._code.is_imported(module) and bool(_FOR_SOME_RELEASES.search(module.name.partition(".")[2]))

    def _is_public(self, function: Function) -> bool:
        """Return whether users may call a function, or another package may call it as a method of its own class."""
        outermost = function.owner.name if function.owner else function.name
        is_special = function.name.startswith("__") and function.name.endswith("__")
        if function.name.startswith("_") and not is_special:
            return self._overrides_another_package(function)
        if _SELF_TEST.fullmatch(outermost):
            return False
        if outermost.startswith("_"):
            return function.owner is not None and function.name != "__init__"  # a public class may inherit it
        return "._" not in function.source.module.name or self._code.exports(outermost) or function.owner is not None

    def _overrides_another_package(self, method: Function) -> bool:
        ancestors = self._values.lineage(method.owner) if method.owner else []
        family = method.source.module.family
        return any(
            isinstance(each, Class) and each.source.module.family != family and method.name in each.members
            for each in ancestors
        )

    def _is_main(self, function: Function) -> bool:
        outermost = function.owner.name if function.owner else function.name
        if not self._code.exports(outermost) or not (
            self._code.is_namesake(outermost) or outermost in self._shown_first
        ):
            return False
        if not function.owner:
            return True
        return function.name in ("__init__", "__call__", "__enter__") or function.name in self._called_in_readme

    @cached_property
    def _called_in_readme(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"(?<!\w)(\w+)\(", self._code.readme)))

    @cached_property
    def _shown_first(self) -> list[str]:
        """Return the package's first few classes and functions that its README calls. Later ones are only features."""
        return [name for name in self._called_in_readme if self._code.exports(name)][:_MOST_SHOWN]

    def _callers_of(self, function: Function) -> list[tuple[Function | Source, Use]]:
        if function not in self._callers:
            self._callers[function] = list(self._find_callers(function))
        return self._callers[function]

    def _find_callers(self, function: Function) -> Iterator[tuple[Function | Source, Use]]:
        word = function.owner.name if function.owner and function.name == "__init__" else function.name
        for source in self._code.sources_with(word, function.source, _MOST_MODULES):
            places: list[Function | Source] = [source]
            wanted = (word, function.name)
            places += [each for each in source.functions if any(name in each.text for name in wanted)]
            for place in places:
                for use in place.body.uses:
                    if place is not function and (found := self._as_a_call(use, source, function)):
                        yield place, found

    def _as_a_call(self, use: Use, source: Source, function: Function) -> Use | None:
        """Return `use` if it may call `function`. It stays marked as usual only if it is sure to call that one."""
        is_named = isinstance(use.term, Attribute) and use.term.name == function.name
        if not (is_named or use.arguments or not isinstance(use.term, Attribute)):
            return None
        value = self._values.of(use.term, source)
        called = self._values.function_called(value)
        found = called.function if isinstance(called, Method) else called
        if found is function:
            if use.arguments:
                return use
            is_passed_around = not isinstance(value, Class) and not isinstance(use.term, Imported)
            return use._replace(is_usual=False) if is_passed_around else None
        if not is_named or function.name == "__init__":
            return None
        if function.has_decorator("property") or value is None:
            return use._replace(is_usual=False)
        is_overridden = found and found.owner and function.owner and found.owner in self._values.lineage(function.owner)
        return use._replace(is_usual=False) if is_overridden else None
