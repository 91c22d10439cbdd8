"""This module finds the faults of extension modules, and of modules that open a shared library themselves."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Mapping, Sequence

from unstated.checks.faults import (
    EXECUTABLE_STACK,
    INCOMPATIBLE,
    MISSING_LIBRARY,
    MISSING_MODULE,
    MISSING_SYMBOL,
    SYMBOL_VERSION,
    Fault,
    FaultKind,
)
from unstated.checks.loader import Loaded, Loader, uses_this_loader
from unstated.checks.lookups import Lookup
from unstated.checks.modules import Module
from unstated.checks.owners import Owners
from unstated.checks.shipped_loader import ShippedLoader, words_of
from unstated.facts.distributions.base import Distribution
from unstated.facts.machine.elf import BadElf
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import refuses_executable_stacks
from unstated.facts.machine.journal import Journal
from unstated.facts.machine.needs import Needs, host_library, loader_cache
from unstated.model.facts import Facts
from unstated.model.specs import Need, name_in
from unstated.model.versions import contains
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.checks.native_loader import NativeLoader

_SONAME = re.compile(r"lib.+\.so(\.\d+)*")
_LARGEST_SEARCHED = 64 << 20
_OF_THE_DRIVER = ("cuda", "nvidia-ml")


class Libraries:
    """This class finds what would stop a module's shared libraries from loading, without loading them.

    With no environment, a library is missing if no distribution ships it, whatever the target's system may add.
    """

    def __init__(self, environment: Environment | None, book: Rulebook, facts: Facts, owners: Owners) -> None:
        self._book = book
        self._packages = facts.packages
        self._is_linux = facts.on("linux")
        self._shipped = None if environment else ShippedLoader(owners, book)
        self._up_to_date: set[tuple[str, str]] = set()  # a distribution, and a package whose new interface it knows
        self._owners = owners
        self._environment = environment if environment and uses_this_loader(environment) else None
        self._installed = self._environment  # the one whose shims count
        self._loader = Loader(environment.python if environment else None)
        self._loaded: dict[object, Loaded] = {}
        self._native: NativeLoader | None = None
        if facts.on("win") or (facts.on("osx") and not environment):
            from unstated.checks import native_loader  # Linux has no use for it

            self._native = native_loader.NativeLoader(owners, book, facts.platform, environment)
            self._installed = environment

    def of_extension(self, module: Module) -> Iterator[Fault]:
        """Yield what would stop an extension module from loading."""
        yield from self._marks(module)
        if self._native:
            yield from self._of_native(module, module.path, "ImportError")
        if self._shipped and self._is_linux:
            yield from self._of_uninstalled(module, self._shipped)
        loaded = self._load(Path(module.file)) if self._environment else None
        if not loaded:
            return
        for soname in loaded.missing:
            if not self._is_cudas(soname) and not self._is_preloaded(module, soname):
                # What a wheel ships, some earlier import may have loaded.
                sure = not self._owners.ships(f"/{soname}")
                yield Fault(MISSING_LIBRARY, module, 0, soname, self._rows.get(soname, ""), sure=sure)
        for soname, version in dict(loaded.missing_versions).items():
            if not self._is_preloaded(module, soname):
                yield Fault(SYMBOL_VERSION, module, 0, soname, version, sure=not self._owners.ships(f"/{soname}"))
        for path in [Path(module.file), *loaded.found.values()]:
            elf = self._loader.read(path)
            if elf and elf.executable_stack and refuses_executable_stacks():
                yield Fault(EXECUTABLE_STACK, module, 0, path.name)

    def of_opener(self, module: Module) -> Iterator[Fault]:
        """Yield what would stop a module that opens libraries from loading its package's own, on Windows or macOS."""
        distribution = self._distribution_of(module) if self._native else None
        if self._native and distribution:
            for path in self._native.namesakes(distribution, module.family):
                yield from self._of_native(module, path, "OSError")

    def _of_native(self, module: Module, path: str, raises: str) -> Iterator[Fault]:
        """Yield the DLLs, dylibs and symbols that a binary of a module's distribution would not get."""
        distribution = self._distribution_of(module)
        for lack in self._native.link(distribution, path) if self._native and distribution else ():
            if self._is_preloaded(module, lack.library) and not self._is_gone(lack.library):
                continue
            kind: FaultKind = MISSING_SYMBOL if lack.symbol else MISSING_LIBRARY
            name = lack.symbol or self._need_for(lack.library)
            yield Fault(kind, module, 0, lack.library, name, raises, lack.sure, needer=lack.needer, copy=lack.copy)

    def _is_gone(self, library: str) -> bool:
        """Return whether a DLL of the table is nowhere that a shim could load it from, as after an uninstall."""
        is_tabled = library in self._book.native.providers
        return bool(self._installed and is_tabled and not Needs(self._installed, self._book).met(Need(library)))

    def _need_for(self, library: str) -> str:
        """Return the provider table's key for a DLL or a dylib, or "" if no package's copy would be taken."""
        name = library.rpartition("/")[2]
        provider = self._book.find_provider(self._rows.get(name, name))
        is_to_be_had = provider and (provider.wheel or provider.conda or provider.system)
        return provider.name if provider and is_to_be_had and not library.startswith("/") else ""

    def _of_uninstalled(self, module: Module, loader: ShippedLoader) -> Iterator[Fault]:
        """Yield what an extension module would not get from the distributions. The target's glibc is unknown."""
        distribution = self._distribution_of(module)
        if not distribution:
            return
        linked = loader.link(distribution, module.path)
        for soname in linked.missing:
            if library_stem(soname) not in _OF_THE_DRIVER:
                yield Fault(MISSING_LIBRARY, module, 0, soname, self._rows.get(soname, ""))
        for soname, version in dict(linked.missing_versions).items():
            yield Fault(SYMBOL_VERSION, module, 0, soname, version)
        for name in linked.executable_stacks:
            yield Fault(EXECUTABLE_STACK, module, 0, name, sure=False)

    def _distribution_of(self, module: Module) -> Distribution | None:
        package = self._owners.owner(module.path)
        return self._owners.by_name[package.name] if package else None

    def _load(self, path: Path) -> Loaded | None:
        """Return what loading a library would find and miss.

        The answer is shared by the files that link in the same way.
        """
        elf = self._loader.read(path)
        if not elf:
            return None
        key = elf.needed, repr(elf.needed_versions), elf.rpath, elf.runpath, elf.path_strings and path.parent
        try:
            if key not in self._loaded:
                self._loaded[key] = self._loader.load(path)
        except BadElf:
            return None
        return self._loaded[key]

    def _marks(self, module: Module) -> Iterator[Fault]:
        """Yield the incompatibilities that the table of signatures recognises by the strings in a binary."""
        rows = [row for row in self._book.table("signatures")["binary"] if self._may_apply(row, module)]
        held = self._words_in(module, rows) if rows else set()
        for row in rows:
            other = self._packages.get(row["package"])
            if held.issuperset(row["holds"]) and not other and row["sure"] in held:
                yield Fault(MISSING_MODULE, module, 0, row["package"])
            elif held.issuperset(row["holds"]) and other and held.isdisjoint(row["lacks"]):
                yield Fault(INCOMPATIBLE, module, 0, row["package"], row["code"], "ValueError", row["sure"] in held)

    def _may_apply(self, row: Mapping[str, Any], module: Module) -> bool:
        other = self._packages.get(row["package"])
        return module.family != row["package"] and (not other or contains(row["versions"], other.version))

    def _words_in(self, module: Module, rows: Sequence[dict[str, Any]]) -> set[str]:
        """Return the marker strings of some signature rows that a module's file holds.

        A row's other strings count only if the file holds the row's first.
        """
        if self._shipped:
            return self._words_in_uninstalled(module, rows, self._shipped)
        data = module.tree.read(module.path) if module.tree.size(module.path) <= _LARGEST_SEARCHED else b""
        begun = [row for row in rows if row["holds"][0].encode() in data]
        return {word for word in {word for row in begun for word in words_of(row)} if word.encode() in data}

    def _words_in_uninstalled(self, module: Module, rows: Sequence[dict[str, Any]], loader: ShippedLoader) -> set[str]:
        """Return the marker strings that a module's file holds, or none if the file is not worth fetching.

        More files are fetched while the distribution requires a row's package, and no file has shown which release of
        that package it was built for.
        """
        distribution = self._distribution_of(module)
        if not distribution:
            return set()
        required = set(map(name_in, distribution.requirements)).intersection(self._packages)
        open_rows = [row for row in rows if (distribution.name, row["package"]) not in self._up_to_date]
        is_needed = any(row["package"] in required for row in open_rows)
        held = set(loader.read(distribution, module.path, is_needed=is_needed).words)
        self._up_to_date.update((distribution.name, row["package"]) for row in rows if held.intersection(row["lacks"]))
        return held

    def of_lookup(self, module: Module, lookup: Lookup) -> Iterator[Fault]:
        """Yield a fault if a module opens a library by name, and the loader would find none of the names."""
        known = [n for n in lookup.names if (n in self._rows and ".dylib" not in n) or _SONAME.fullmatch(n)]
        is_knowable = self._environment or (self._shipped and self._is_linux)
        if not is_knowable or not known or any(map(self._is_cudas, known)):
            return
        if any(self._is_there(name, module) for name in lookup.names if name in known or len(lookup.names) < 6):
            return
        name = next((name for name in known if name in self._rows), known[0])
        is_namesake = library_stem(name) in module.family.lower() and len(library_stem(name)) > 2
        sure = lookup.at_import or (lookup.insistent and is_namesake and name in self._rows)
        if sure or name in self._rows:
            yield Fault(MISSING_LIBRARY, module, lookup.line, name, self._rows.get(name, ""), "OSError", sure)

    def _is_there(self, name: str, module: Module) -> bool:
        sonames: Sequence[str] = [name]
        if not _SONAME.fullmatch(name):
            listed = self._book.providers[self._rows[name]].names if name in self._rows else ()
            cached = () if self._shipped else loader_cache()
            sonames = [*listed, f"lib{name}.so", *(each for each in cached if each.startswith(f"lib{name}.so"))]
        if self._shipped:
            if any(map(self._shipped.has, sonames)):
                return True
        elif any(self._is_preloaded(module, soname) for soname in sonames) or host_library(sonames):
            return True
        if self._environment and Needs(self._environment, self._book).own_library(sonames):
            return True
        return self._owners.ships(f"/lib{library_stem(name)}")

    @cached_property
    def _rows(self) -> dict[str, str]:
        """Return the provider table's key for each library, by its soname and by the name that `find_library` takes."""
        rows = [
            (name, row.name) for row in self._book.providers.values() if row.kind == "library" for name in row.names
        ]
        short = {re.sub(r"^lib|\.so.*", "", name): key for name, key in reversed(rows) if ".so" in name}
        return {**short, **{re.sub(r"(?<=\.so).*", "", name): key for name, key in rows}, **dict(rows)}

    def _is_cudas(self, name: str) -> bool:
        """Return whether a library is CUDA's.

        Those come with the driver or by the CUDA rules, and are not checked here.
        """
        return library_stem(name) in self._cuda_stems

    @cached_property
    def _cuda_stems(self) -> set[str]:
        return {
            *_OF_THE_DRIVER,
            *(library_stem(soname) for row in self._book.cuda.libraries for soname in row.sonames),
        }

    def _is_preloaded(self, module: Module, soname: str) -> bool:
        """Return whether one of our shims loads a library before the module's package is imported."""
        return any(
            module.name.partition(".")[0] == target.partition(".")[0] and os.path.basename(argument) == soname
            for entry in self._shims.values()
            for target, _, action, argument in entry.get("actions", ())
            if action == "preload"
        )

    @cached_property
    def _shims(self) -> dict[str, Any]:
        return Journal(self._installed).shims if self._installed else {}


def library_stem(name: str) -> str:
    """Return a library's bare name in lower case: libGL.so.1 gives gl, and libgtk-3.so.0 gives gtk."""
    return re.sub(r"^lib|(-[\d.]+)?(\.so.*)?$", "", name).lower()
