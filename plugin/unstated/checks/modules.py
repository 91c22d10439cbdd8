"""This module finds modules as Python's import system would, and tells which names they define."""

from __future__ import annotations

import ast
import re
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Collection, Final, Iterator, Literal, NamedTuple, Sequence

from unstated.checks.conditions import Conditions
from unstated.checks.dynamism import LISTED, OPEN, STATIC, Dynamism, declared_global, dynamism, may_be_dynamic
from unstated.checks.outline import Outline, Scope, decoded, exact_outline, parse, quick_outline
from unstated.checks.skeleton import parse_skeleton
from unstated.checks.trees import Tree, fingerprint_of
from unstated.facts.index import store
from unstated.facts.machine.host import host_platform
from unstated.model.target_python import TargetPython

ModuleKind = Literal["source", "extension", "namespace", "opaque"]
SOURCE: Final = "source"
EXTENSION: Final = "extension"
NAMESPACE: Final = "namespace"
OPAQUE: Final = "opaque"  # bytecode with no source
_OF_EVERY_MODULE = {*dir(ModuleType("")), *dir(ModuleType), "__file__", "__path__", "__cached__", "__builtins__"}
Answer = Literal["yes", "no", "perhaps"]
YES: Final = "yes"
NO: Final = "no"
PERHAPS: Final = "perhaps"


class Module(NamedTuple):
    """A module is what the import system would find for a name: a file or a folder in one of the trees on the path."""

    name: str
    kind: ModuleKind
    tree: Tree
    path: str
    folders: tuple[tuple[Tree, str], ...] = ()  # where its submodules are
    family: str = ""  # the outermost package around it that is not a namespace

    @property
    def file(self) -> str:
        """Return the name by which a message refers to the module's file."""
        return self.tree.place(self.path)

    def absolute(self, name: str) -> str:
        """Return the absolute name of a module that this module imports by a name that may begin with dots."""
        rest = name.lstrip(".")
        if rest == name:
            return name
        parts = self.name.split(".")
        keep = len(parts) + bool(self.folders) - (len(name) - len(rest))
        return ".".join(filter(None, [*parts[: max(keep, 0)], rest]))


class Modules:
    """This class finds and reads the modules in some trees, for one target Python.

    `unwatched` are the top-level modules whose names are never checked. `cache` is a folder in which outlines are kept.
    """

    def __init__(
        self,
        trees: Sequence[Tree],
        target: TargetPython | str,
        unwatched: Collection[str] = (),
        cache: Path | None = None,
    ) -> None:
        self.trees = trees
        self.conditions = Conditions(TargetPython(target, host_platform()) if isinstance(target, str) else target)
        self._unwatched = unwatched
        self._cache = cache
        self._parse = lru_cache(maxsize=32)(parse)
        self._found: dict[str, Module | None] = {}
        self._stems: dict[tuple[Tree, str], dict[str, str]] = {}
        self._outlines: dict[str, Outline | None] = {}
        self._names: dict[str, set[str]] = {}
        self._hooked: dict[str, bool] = {}
        self._answers: dict[tuple[str, str], Answer] = {}
        self._stored: dict[str, dict[str, Any]] = {}
        self._unsaved: set[str] = set()

    def find(self, name: str) -> Module | None:
        """Return the module that importing a name would load, or None if there is no such module."""
        if name not in self._found:
            self._found[name] = self._look_up(name)
        return self._found[name]

    def _look_up(self, name: str) -> Module | None:
        package, _, stem = name.rpartition(".")
        parent = self.find(package) if package else None
        if package and not parent:
            return None
        family = (parent and parent.family) or name
        portions: list[tuple[Tree, str]] = []
        places = parent.folders if parent else [(tree, "") for tree in self.trees]
        for tree, folder in places:
            inside = f"{folder}{stem}/"
            if stem in tree.entries(folder) and tree.entries(inside):
                portions.append((tree, inside))
                init = self._file(tree, inside, "__init__")
                if init:
                    return Module(name, _kind(init), tree, inside + init, (portions[-1],), family)
            file = self._file(tree, folder, stem)
            if file:
                return Module(name, _kind(file), tree, folder + file, (), family)
        family = parent.family if parent else ""
        return Module(name, NAMESPACE, *portions[0], tuple(portions), family) if portions else None

    def _file(self, tree: Tree, folder: str, stem: str) -> str:
        if (tree, folder) not in self._stems:
            entries = tree.entries(folder)
            files = [n for ending in (".pyc", ".py", (".so", ".pyd")) for n in entries if n.endswith(ending)]
            self._stems[tree, folder] = {name.partition(".")[0]: name for name in files}
        return self._stems[tree, folder].get(stem, "")

    def text(self, module: Module) -> str:
        """Return a module's source, or "" if the module is compiled or is a namespace package."""
        return decoded(module.tree.read(module.path)) if module.kind == SOURCE else ""

    def syntax(self, module: Module) -> ast.Module | None:
        """Return a module's syntax tree, or None if it has no source that parses. The last few trees are kept."""
        return self._parse(self.text(module)) if module.kind == SOURCE else None

    def skeleton(self, module: Module) -> ast.Module | None:
        """Return a module's syntax tree without the blocks of its functions, which is several times quicker."""
        return parse_skeleton(self.text(module)) if module.kind == SOURCE else None

    def outline(self, module: Module) -> Outline | None:
        """Return a module's quick outline, or None if the module is compiled or does not parse."""
        if module.name not in self._outlines:
            self._outlines[module.name] = self._quick_outline(module) if module.kind == SOURCE else None
        return self._outlines[module.name]

    def _quick_outline(self, module: Module) -> Outline | None:
        make = partial(quick_outline, conditions=self.conditions, is_watched=self.watched_by(module))
        fields = self.remembered(module, "outline", make)
        return Outline(*fields) if fields else None

    def watched_by(self, module: Module) -> Callable[[str], bool]:
        """Return the test of whether a module's uses of a top-level module are checked. Its own package's are not."""
        return lambda top: top != module.family and top not in self._unwatched

    def exact_outline(self, module: Module) -> Outline | None:
        """Return the outline made from all that a module runs on import, or None if its skeleton does not parse."""

        def make(text: str) -> Outline | None:
            tree = parse_skeleton(text)
            return exact_outline(tree, self.conditions) if tree else None

        fields = self.remembered(module, "exact", make)
        return Outline(*fields) if fields else None

    def remembered(self, module: Module, question: str, answer: Callable[[str], Any]) -> Any:
        """Return `answer(text)` for a module's source, from the cache if the same question was asked of the same bytes.

        The answer must follow from the text alone and fit into JSON, since the cache serves every environment.
        """
        stored = self._stored_for(module.family)
        key = _key(question, module.tree.fingerprint(module.path))
        if key in stored:
            return stored[key]
        data = module.tree.read(module.path)
        key = _key(question, fingerprint_of(data))  # it differs if the file could not be fetched
        if key not in stored:
            try:
                stored[key] = answer(decoded(data))
            except RecursionError:
                stored[key] = None
            self._unsaved.add(module.family)
        return stored[key]

    def _stored_for(self, family: str) -> dict[str, Any]:
        """Return the cached answers about the files of one outermost package."""
        if family not in self._stored:
            self._stored[family] = (store.load(self._cache / f"{family}.json") if self._cache else None) or {}
        return self._stored[family]

    def save(self) -> None:
        """Write the new answers into the cache, if there is a cache and it can be written."""
        if self._cache:
            for family in self._unsaved:
                store.save(self._cache / f"{family}.json", self._stored[family])
        self._unsaved.clear()

    def defines(self, module: Module, name: str) -> Answer:
        """Return whether a module defines a name, as YES, NO or PERHAPS. A submodule of that name does not count."""
        key = module.name, name
        if key not in self._answers:
            self._answers[key] = self._defines(module, name)
        return self._answers[key]

    def _defines(self, module: Module, name: str) -> Answer:
        if name in _OF_EVERY_MODULE or name in self.plain_names(module):
            return YES
        if module.kind == NAMESPACE:
            return NO
        is_listed = False
        for source in self._starred(module, set()):
            if not source or not self.outline(source):
                return PERHAPS
            text = self.text(source)
            if name in text or may_be_dynamic(text):
                kind, names = self.remembered(source, "habits", self._habits) or (OPEN, ())
                if name in names:
                    return YES
                if kind == OPEN:
                    return PERHAPS
                is_listed |= kind == LISTED
        if self.is_hooked(module):
            return PERHAPS
        spelled = rf"""['"][\w.:]*\b{name}\b|as {name}\b"""
        return PERHAPS if is_listed and (name in self.text(module) or self.mentions(module, name, spelled)) else NO

    def is_hooked(self, module: Module) -> bool:
        """Return whether a module, or a submodule that it imports, installs an import hook or replaces the module."""
        if module.name not in self._hooked:
            parts = self._parts_imported_by(module)
            pattern = rf"""meta_path\.(append|insert)|sys\.modules\[['"]{module.name}['"]\] *=[^=]"""
            texts = (text for text in map(self.text, [module, *parts]) if "meta_path" in text or "sys.modules" in text)
            self._hooked[module.name] = any(re.search(pattern, text) for text in texts)
        return self._hooked[module.name]

    def _parts_imported_by(self, package: Module) -> list[Module]:
        outline = self.outline(package)
        if not outline:
            return []
        names = []
        for name, taken in outline.imports:
            module = package.absolute(name)
            names += [module, *(f"{module}.{each}" for each in taken)]
        inside = (name for name in dict.fromkeys(names) if name.startswith(f"{package.name}."))
        return [*filter(None, map(self.find, inside))]

    def may_make(self, package: Module, name: str) -> bool:
        """Return whether a package may create a submodule lazily: it can gain any name, and quotes this name."""
        if package.kind != SOURCE or not re.search(rf"""['"]{name}['"]""", self.text(package)):
            return False
        kind, _ = self.remembered(package, "habits", self._habits) or (OPEN, ())
        return bool(kind == OPEN)

    def plain_names(self, module: Module) -> set[str]:
        """Return the names that a module's quick outline shows, with those that its star imports bring in."""
        if module.name not in self._names:
            outlines = [self.outline(source) for source in self._starred(module, set()) if source]
            self._names[module.name] = {name for outline in outlines if outline for name in outline.names}
        return self._names[module.name]

    def is_unheard_of(self, module: Module, name: str) -> bool:
        """Return whether only a `__getattr__` could supply a name, in a module whose source never spells that name."""
        outline = self.outline(module)
        return bool(outline and "__getattr__" in outline.names and not outline.stars and name not in self.text(module))

    def _habits(self, text: str) -> tuple[Dynamism, list[str]] | None:
        """Return how freely a module can gain names, and the names that it binds; or None if it does not parse."""
        tree = parse(text)
        if not tree:
            return None
        names = Scope(tree).names | declared_global(text)
        return dynamism(tree, names) if may_be_dynamic(text) else STATIC, sorted(names)

    def _starred(self, module: Module, seen: set[str]) -> Iterator[Module | None]:
        """Yield a module and every module that it imports `*` from, with None for a module that can't be found."""
        seen.add(module.name)
        yield module
        outline = self.outline(module)
        if not outline:
            return
        for name in map(module.absolute, outline.stars):
            if name not in seen:
                found = self.find(name)
                yield from self._starred(found, seen) if found else [None]

    def mentions(self, module: Module, word: str, pattern: str) -> bool:
        """Return whether any source file of a module's outermost package contains a word and matches a pattern."""
        return any(
            re.search(pattern, decoded(data)) for _, data in self.sources_beside(module) if word.encode() in data
        )

    def sources_beside(self, module: Module) -> Iterator[tuple[str, bytes]]:
        """Yield the path and bytes of each source file in a module's outermost package, and of the module itself."""
        family = self.find(module.family or module.name) or module
        if family.kind != NAMESPACE:
            for tree, folder in family.folders:
                yield from ((path, tree.read(path)) for path in tree.sources(folder))
        if module.kind == SOURCE:
            yield module.path, module.tree.read(module.path)


def _key(question: str, fingerprint: tuple[int, int]) -> str:
    size, checksum = fingerprint
    return f"{question} {size} {checksum}"


def _kind(file: str) -> ModuleKind:
    if file.endswith(".py"):
        return SOURCE
    return OPAQUE if file.endswith(".pyc") else EXTENSION
