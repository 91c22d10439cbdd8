"""This module judges one use: whether the module, class or function that it relies on supports it."""

from __future__ import annotations

import builtins
import re
from enum import Enum
from typing import Iterator, Mapping, NamedTuple, Sequence

from unstated.checks.guards import catches
from unstated.checks.in_use.aliases import behind_an_alias
from unstated.checks.in_use.bodies import named_text
from unstated.checks.in_use.dead_ends import error_of_a_retired, left_abstract
from unstated.checks.in_use.definitions import Class, Function, Source
from unstated.checks.in_use.terms import Annotated, Arguments, Attribute, Defaulted, Global, Imported, Term, Use
from unstated.checks.in_use.values import Instance, Method, Outside, Value, Values
from unstated.checks.modules import EXTENSION, NO, SOURCE, YES, Module

_LONGEST_RELAY = 6  # of functions that pass their `**kwargs` on
_LARGEST_BINARY = 20_000_000  # bytes, of a compiled module that is searched for a name
_GIVES_ANY_METHOD = re.compile(r"__getattr(ibute)?__|__class__ *=[^=]|setattr\(\s*(self|cls)\b[^\n]*getattr\(")
_SETS_ANY_NAME = re.compile(
    rf"{_GIVES_ANY_METHOD.pattern}|setattr\((self|cls)\b|__dict__(\.update|\[| *=[^=])|vars\(self\)"
)
_MOVES_MODULES = re.compile(r"meta_path|__path__|sys\.modules")


class Fit(Enum):
    """This enum is the verdict on a use with no clash: it is either known to be supported, or undecided."""

    FITS = "fits"
    UNKNOWN = "unknown"


class Clash(NamedTuple):
    """A clash says how a module fails to support a use."""

    module: Module  # whose release decides it
    symbol: str  # a name, `Class.member` or `function(keyword=)`; "" if a submodule is missing
    what: str  # completes "The package ...", where `{}` stands for the other package
    raises: str
    is_firm: bool = True  # if not, a decorator or a metaclass may make up for it
    direct: Term = None  # the term that was used, spelled from where it is defined
    subject: str = ""  # the missing submodule
    relayed: Arguments | None = None  # what reaches `direct`, if the call's keywords are handed on to there
    is_abstract: bool = False  # a class lacks a method that its base demands


class Judge:
    """The judge compares uses with what a set of modules defines."""

    def __init__(self, values: Values, removed: Mapping[tuple[str, str], object]) -> None:
        """Take the evaluator of the modules' expressions, and the names that are known to be gone.

        The keys of `removed` are the (module, name) pairs that the table of removed names rules out.
        """
        self._values = values
        self._modules = values.modules
        self._removed = removed
        self._searches: dict[tuple[str, str], bool] = {}

    def verdict(self, use: Use, source: Source) -> Clash | Fit:
        """Return how a use in a module clashes with another package, or else whether it is known to fit."""
        found = self._existence(use.term, source, is_called=use.arguments is not None)
        if isinstance(found, Clash) or not use.arguments:
            return found
        callee = self._values.of(use.term, source)
        found = self._call(callee, use.arguments, source)
        if isinstance(callee, Class) and not isinstance(found, Clash):
            abstract = self.of_instances(callee, source)
            found = abstract if isinstance(abstract, Clash) else found
        return Fit.UNKNOWN if isinstance(found, Clash) and self._may_be_overridden(use.term, source) else found

    def _may_be_overridden(self, term: Term, source: Source) -> bool:
        """Return whether a method is called on an object that may be of a subclass with other parameters."""
        owner = self._values.of(term.of, source) if isinstance(term, Attribute) else None
        if not isinstance(term, Attribute) or not isinstance(owner, Instance) or owner.is_exact or owner.skips_own:
            return False
        is_own = owner.of.source.module.family == source.module.family
        return not is_own and self._has(source.module, term.name, rf"def {term.name}\(")

    def _existence(self, term: Term, source: Source, *, is_called: bool) -> Clash | Fit:
        if isinstance(term, Imported):
            return self._import(source.module.absolute(term.module), term.name, source)
        if not isinstance(term, Attribute):
            return Fit.UNKNOWN
        owner = self._values.of(term.of, source)
        if isinstance(owner, Module):
            return self._in_module(owner, term.name, source, "AttributeError")
        if isinstance(owner, (Class, Instance)):
            return self._in_class(owner, term.name, source, is_called=is_called)
        return Fit.UNKNOWN

    def _is_foreign(self, module: Module, source: Source) -> bool:
        return bool(module.family) and module.family != source.module.family and self._values.may_read(module)

    def _import(self, name: str, taken: str, source: Source) -> Clash | Fit:
        module = self._modules.find(name) or behind_an_alias(name, self._modules)
        if module:
            return self._in_module(module, taken, source, "ImportError") if taken else Fit.FITS
        parts = name.split(".")
        parents = [self._modules.find(".".join(parts[:length])) for length in range(1, len(parts))]
        known = [each for each in parents if each]
        if not known or not known[-1].folders or not self._is_foreign(known[-1], source):
            return Fit.UNKNOWN
        parent = known[-1]
        stem = parts[len(known)]
        if self._modules.is_hooked(parent) or self._modules.may_make(parent, stem):
            return Fit.UNKNOWN
        if any(_MOVES_MODULES.search(self._modules.text(each)) for each in known):
            return Fit.UNKNOWN
        missing = f"{parent.name}.{stem}"
        return Clash(parent, "", f"imports {missing}, which {{}} does not have", "ImportError", subject=missing)

    def _in_module(self, module: Module, name: str, source: Source, raises: str) -> Clash | Fit:
        if not self._is_foreign(module, source):
            return Fit.UNKNOWN
        verb = "imports" if raises == "ImportError" else "uses"
        clash = Clash(module, name, f"{verb} {module.name}.{name}, which {{}} does not have", raises)
        if (module.name, name) in self._removed:
            return clash
        if module.folders and self._modules.find(f"{module.name}.{name}"):
            if raises == "ImportError" or self._may_be_loaded(module, name, source):
                return Fit.FITS
            return clash._replace(
                what=f"uses {module.name}.{name}, which {{}} does not import by itself", is_firm=False
            )
        if module.kind == EXTENSION:
            return self._in_extension(module, name, clash)
        answer = self._modules.defines(module, name)
        if answer != NO or module.kind != SOURCE:
            return Fit.FITS if answer == YES else Fit.UNKNOWN
        if re.search(rf"""['"]{name}['"]|sys\.modules\[""", self._modules.text(module)):
            return Fit.UNKNOWN  # it may hand a table of names to a helper, or put another object in its own place
        stem = module.name.rpartition(".")[2]
        assigns = rf"""\b{stem}\.{name} *=[^=]|setattr\([^,()]+, *['"]{name}['"]"""
        is_supplied = re.search(rf"\b{name}\b", self._values.stub(module)) or self._has(module, name, assigns)
        return Fit.UNKNOWN if is_supplied or self._has(source.module, name, rf"\.{name} *=[^=]") else clash

    def _may_be_loaded(self, package: Module, name: str, source: Source) -> bool:
        """Return whether a package, or a module that uses it, may import one of the package's submodules."""
        if package.kind != SOURCE or self._modules.defines(package, name) != NO:
            return True
        imports = rf"\n\s*(from|import) +([\w.]*\.{name}\b|[\w.]+ +import +(\([^)]*|[^\n]*)\b{name}\b)"
        is_searchable = any(True for tree, folder in package.folders for _ in tree.sources(folder))
        return not is_searchable or self._has(source.module, name, imports) or self._has(package, name, imports)

    def _in_extension(self, module: Module, name: str, clash: Clash) -> Clash | Fit:
        """Judge a name of a compiled module by the module's stub file, and then by the strings in the binary."""
        stub = self._values.stub(module)
        if re.search(rf"\b{name}\b", stub):
            return Fit.FITS
        if not stub or name.startswith("__") or module.tree.size(module.path) > _LARGEST_BINARY:
            return Fit.UNKNOWN
        return Fit.UNKNOWN if name.encode() in module.tree.read(module.path) else clash._replace(is_firm=False)

    def _in_class(self, owner: Class | Instance, name: str, source: Source, *, is_called: bool) -> Clash | Fit:
        searched = self._values.searched(owner)
        classes = [each for each in searched if isinstance(each, Class)]
        foreign = [each for each in classes if self._is_foreign(each.source.module, source)]
        if not foreign or (name.startswith("__") and not name.endswith("__")):
            return Fit.UNKNOWN
        is_super = isinstance(owner, Instance) and owner.skips_own
        if any(name in each.members for each in classes):
            return Fit.FITS
        assigns = rf"\b(self|cls)\.{name}\b *(:[^=\n]+)?=[^=]"
        if not is_super and any(f".{name}" in each.text and re.search(assigns, each.text) for each in classes):
            return Fit.FITS
        # A class that sets attributes by computed names, as from its options or a pickle, does not get methods so.
        dynamism = _GIVES_ANY_METHOD if is_called else _SETS_ANY_NAME
        if any(_may_have(each, name, dynamism) for each in searched) or hasattr(type, name) or name == "__weakref__":
            return Fit.UNKNOWN
        if not is_super and self._is_set_elsewhere(owner, name, [source, *(each.source for each in classes)]):
            return Fit.UNKNOWN
        first = foreign[0]
        what = f"uses {first.name}.{name}, which {{}} does not have"
        is_firm = not any(each.decorators or _has_odd_metaclass(each) for each in classes)
        direct = Attribute(Annotated(Imported(first.source.module.name, first.name)), name)
        return Clash(first.source.module, f"{first.name}.{name}", what, "AttributeError", is_firm, direct)

    def _is_set_elsewhere(self, owner: Class | Instance, name: str, sources: Sequence[Source]) -> bool:
        """Return whether the packages of `sources` may set an object's attribute, from outside or in a subclass."""
        pattern = rf"""\.{name}\b(, [\w., ]+)? *(:[^=\n]+)?=[^=]|(?<!attr\(self, )['"]{name}['"]"""
        user, *others = sources
        if isinstance(owner, Instance) and not owner.is_exact:
            in_subclass = rf"{pattern}|def {name}\(|\n +{name} *[:=][^=]"
            is_own = owner.of.source.module.family == user.module.family
            return any(
                self._has(each.module, name, in_subclass if each is user or not is_own else pattern) for each in sources
            )
        return any(self._has(each.module, name, pattern) for each in (user, *others))

    def _has(self, module: Module, word: str, pattern: str) -> bool:
        """Return whether a module matches a pattern, or another module of its package does."""
        key = module.family, pattern
        if key not in self._searches:
            self._searches[key] = self._modules.mentions(module, word, pattern)
        return self._searches[key] or bool(re.search(pattern, self._modules.text(module)))

    def _call(self, callee: Value, arguments: Arguments, source: Source, relays: int = 0) -> Clash | Fit:
        called = self._values.function_called(callee)
        if not called:
            return Fit.UNKNOWN
        function = called.function if isinstance(called, Method) else called
        signature = function.signature.bound() if isinstance(called, Method) else function.signature
        strays = signature.unknown_keywords(arguments)
        if strays and signature.more_keywords:
            return self._relayed(function, strays, signature.supplied(arguments), source, relays)
        if not self._is_foreign(function.source.module, source) or function.has_decorator("overload"):
            return Fit.UNKNOWN
        if signature.accepts(arguments):
            error = error_of_a_retired(function, self._values)
            what = f"calls {function.full_name}(), which {{}} has only so as to raise {error}"
            return Clash(function.source.module, function.full_name, what, error) if error else Fit.FITS
        owner = callee if isinstance(callee, Class) else function.owner
        is_firm = not function.wrappers and function.source.module.kind == SOURCE
        if isinstance(callee, Class) and self._is_made_otherwise(callee):
            is_firm = False
        name = function.full_name
        if isinstance(owner, Class) and function.name == "__init__" and self._is_foreign(owner.source.module, source):
            name = owner.name
        clash = Clash(function.source.module, name, "", "TypeError", is_firm, _direct(called))
        if strays:
            if relays:
                clash = clash._replace(relayed=Arguments(0, (strays[0],), is_open=True))
            if not is_firm and self._is_spelled_around(function, strays[0]):
                return Fit.UNKNOWN
            what = f"passes {strays[0]}= to {name}(), which {{}} does not take"
            return clash._replace(symbol=f"{name}({strays[0]}=)", what=what)
        if not is_firm:
            return Fit.UNKNOWN
        if signature.is_overfilled(arguments):
            room = len(signature.positional)
            return clash._replace(what=f"passes {name}() more positional arguments than the {room} that {{}} takes")
        return clash._replace(what=f"calls {name}() without {signature.unfilled(arguments)[0]}, which {{}} requires")

    def of_instances(self, owner: Class, source: Source) -> Clash | Fit:
        """Judge whether a package's own class has all the methods that its bases in another package leave abstract."""
        if self._is_foreign(owner.source.module, source) or not owner.bases:
            return Fit.UNKNOWN
        classes = (each for each in self._values.lineage(owner) if isinstance(each, Class))
        if not any(self._is_foreign(each.source.module, source) for each in classes):
            return Fit.UNKNOWN
        abstract = left_abstract(owner, self._values)
        if not abstract:
            return Fit.UNKNOWN if abstract is None else Fit.FITS
        if not all(self._is_foreign(each.source.module, source) for each in abstract):
            return Fit.UNKNOWN  # the class is meant to be abstract
        first = abstract[0]
        what = f"has a class {owner.name} without the method {first.name}(), which {{}} makes abstract"
        return Clash(first.source.module, first.full_name, what, "TypeError", is_abstract=True)

    def _is_made_otherwise(self, owner: Class) -> bool:
        """Return whether a call of a class may not go straight to the class's `__init__`."""
        classes = (each for each in self._values.lineage(owner) if isinstance(each, Class))
        return any(each.decorators or _has_odd_metaclass(each) or "__new__" in each.members for each in classes)

    def _is_spelled_around(self, function: Function, keyword: str) -> bool:
        """Return whether a keyword appears as a string near a function or its decorators, which may rename it."""
        decorators = (self._values.of(named_text(name), function.source) for name in function.wrappers)
        sources = [function.source, *(each.source for each in decorators if isinstance(each, (Function, Class)))]
        return any(re.search(rf"""['"]{keyword}['"]|@.*\b{keyword}=""", each.text) for each in sources)

    def _relayed(
        self, function: Function, keywords: Sequence[str], supplied: set[str], source: Source, relays: int
    ) -> Clash | Fit:
        """Judge the keywords that a function gathers in `**kwargs`, by the one call to which it hands them all on.

        `supplied` names the parameters to which the function's caller gives a value.
        """
        gathered = function.signature.more_keywords
        text = function.text
        if relays > _LONGEST_RELAY or function.wrappers or text.count(f"**{gathered}") < 2:
            return Fit.UNKNOWN
        if len(re.findall(rf"[(,]\s*\*\*{gathered}\b", text)) > 2:
            return Fit.UNKNOWN  # it has a choice of calls, of which some may be unknown
        onward = [use for use in function.body.uses if use.arguments and use.arguments.passes_on == gathered]
        edits = rf"""\b{gathered}( *=[^=]|\.(pop\([^'"]|items|keys|clear))|del {gathered}\[[^'"]|[(,] *{gathered}[,)]"""
        if len(onward) != 1 or onward[0].is_guarded or onward[0].caught or re.search(edits, text):
            return Fit.UNKNOWN
        left = tuple(keyword for keyword in keywords if not re.search(rf"""['"]{keyword}['"]""", text))
        if not left:
            return Fit.UNKNOWN
        term = onward[0].term
        if isinstance(term, Defaulted) and term.name not in supplied:
            term = term.of
        callee = self._values.of(term, function.source)
        return self._call(callee, Arguments(0, left, is_open=True), source, relays + 1)

    def of_definition(self, function: Function) -> Clash | Fit:
        """Return how a function clashes with the way in which another package calls it, as a hook or an override."""
        if function.owner and function.name == "__init__":
            found = self.of_instances(function.owner, function.source)
            return Fit.UNKNOWN if isinstance(found, Clash) and self._is_a_base(function.owner) else found
        return self._of_override(function) if function.owner else self._of_hook(function)

    def _is_a_base(self, owner: Class) -> bool:
        return self._has(owner.source.module, owner.name, rf"class \w+\([^)]*\b{owner.name}\b")

    def _of_hook(self, hook: Function) -> Clash | Fit:
        """Judge a hook as pluggy does, which refuses one that asks for an argument that the host does not offer."""
        specification = self._values.specification(hook.name)
        if not specification or not self._is_foreign(specification.source.module, hook.source):
            return Fit.UNKNOWN
        asked = hook.signature.required.intersection(hook.signature.positional)
        strays = sorted(asked.difference(specification.signature.positional))
        if not strays:
            return Fit.FITS
        if any(not name.endswith("hookimpl") for name in hook.wrappers):
            return Fit.UNKNOWN
        what = f"has a hook {hook.name}() that asks for {strays[0]}, which {{}} does not pass"
        return Clash(specification.source.module, f"{hook.name}({strays[0]}=)", what, "PluginValidationError")

    def _of_override(self, method: Function) -> Clash | Fit:
        """Return how a method clashes with the calls that its base classes in another package make of the method."""
        if not method.owner or method.name.startswith("__") or method.decorators:
            return Fit.UNKNOWN
        source = method.source
        ancestors = [each for each in self._values.lineage(method.owner) if isinstance(each, Class)]
        foreign = [each for each in ancestors if self._is_foreign(each.source.module, source)]
        original = next((each.members[method.name] for each in foreign if method.name in each.members), None)
        if not isinstance(original, Function) or original.wrappers:
            return Fit.UNKNOWN
        signature = method.signature.bound()
        if signature == original.signature.bound():
            return Fit.FITS
        for caller, use in self._calls_of(method.name, ancestors, foreign):
            if use.arguments and not signature.accepts(use.arguments):
                name = original.full_name
                what = f"overrides {name}() with other parameters than {{}} passes to it in {caller.full_name}()"
                return Clash(original.source.module, name, what, "TypeError")
        return Fit.FITS

    def _calls_of(
        self, name: str, ancestors: Sequence[Class], foreign: Sequence[Class]
    ) -> Iterator[tuple[Function, Use]]:
        """Yield each unguarded call of a method on `self`, in those methods of the foreign bases that are inherited."""
        for base in foreign:
            earlier = ancestors[: ancestors.index(base)]
            wanted = Attribute(Annotated(Global(base.name)), name)
            for caller in base.methods:
                if f"self.{name}(" in caller.text and not any(_replaces(each, caller.name) for each in earlier):
                    calls = (use for use in caller.body.uses if use.term == wanted and not use.is_guarded)
                    yield from ((caller, use) for use in calls if not catches(use.caught, "TypeError"))


def _replaces(owner: Class, name: str) -> bool:
    """Return whether a class has a member of a name that does not call on the inherited member."""
    member = owner.members.get(name)
    return name in owner.members and not (isinstance(member, Function) and f".{name}(" in member.text)


def _may_have(owner: Class | Outside, name: str, dynamism: re.Pattern[str]) -> bool:
    """Return whether a class may have an attribute that its statement does not show."""
    if isinstance(owner, Outside):
        module, _, builtin = owner.name.partition(".")
        return module != "builtins" or hasattr(getattr(builtins, builtin, None), name)
    return bool(dynamism.search(owner.text))


def _has_odd_metaclass(owner: Class) -> bool:
    return bool(owner.metaclass) and not owner.metaclass.endswith("ABCMeta")


def _direct(called: Function | Method) -> Term:
    function = called.function if isinstance(called, Method) else called
    if not function.owner:
        return Imported(function.source.module.name, function.name)
    owner = Imported(function.source.module.name, function.owner.name)
    return Attribute(Annotated(owner) if isinstance(called, Method) else owner, function.name)
