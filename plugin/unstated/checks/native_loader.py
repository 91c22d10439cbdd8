"""This module tells which DLLs or dylibs a binary for Windows or macOS would not get.

A process holds one library of each name, and a package may load its own or widen the search before its import. Reading
can't follow that, so a library counts as found wherever such code may be at work.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, Callable, Iterator, NamedTuple, Sequence

from unstated.checks.owners import Owners
from unstated.facts.distributions.base import Distribution
from unstated.facts.machine.dll_search import DllSearch
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.journal import Journal
from unstated.facts.machine.macho import dylibs_in
from unstated.facts.machine.needs import toolkits
from unstated.facts.machine.pe import exports_in, imports_in
from unstated.model.rules import CudaTopic
from unstated.model.specs import name_in
from unstated.rulebook import Rulebook

# So much of one distribution is fetched, where it is not installed.
_MOST_FILES = 12
_MOST_BYTES = 24 << 20
_WIDENS_THE_SEARCH = re.compile(r"""add_dll_directory|(Add|Set)DllDirectory|(C|Win)DLL\(|LoadLibrary|['"]PATH['"]""")
_OF_DELVEWHEEL = re.compile(r"^def _delvewheel_\w+\(\):\n(?:[ \t].*\n|\n)*", re.MULTILINE)  # adds only its own folder


class Shipped(NamedTuple):
    """This is one file of a distribution."""

    distribution: Distribution
    path: str

    @property
    def place(self) -> str:
        """Return the name by which a message refers to the file."""
        return self.distribution.place(self.path)


class Lack(NamedTuple):
    """A lack is a library that a binary would not get, or a symbol that the library which it gets does not have."""

    library: str  # a DLL's name in lower case, or a dylib's install name
    needer: str  # the name of the file that asks for it
    symbol: str = ""
    copy: str = ""  # the file that lacks the symbol, or one that lies where it is not looked for
    sure: bool = True


class NativeLoader:
    """This loader links the binaries of some distributions as Windows or macOS would.

    With an `environment`, which must be for Windows, the folders that its Python searches are read too.
    """

    def __init__(self, owners: Owners, book: Rulebook, platform: str, environment: Environment | None) -> None:
        self._owners = owners
        self._book = book
        self._platform = platform
        self._system = platform.partition("-")[0]
        self._environment = environment
        self._search = DllSearch(environment) if environment else None
        self._answers: dict[tuple[str, str], Any] = {}
        self._files_read: Counter[str] = Counter()
        self._bytes_read: Counter[str] = Counter()
        self._widens: dict[str, bool] = {}
        self._required: dict[str, list[str]] = {}

    def link(self, distribution: Distribution, path: str) -> Iterator[Lack]:
        """Yield what a binary, and the libraries of its own distribution that it needs, would not get."""
        root = Shipped(distribution, path)
        queue = [root]
        for file in queue:
            for name, symbols in self._imports(file).items():
                if self._book.native.is_given(name, self._system):
                    continue
                own = [copy for copy in self._copies_of(name) if copy.distribution is distribution]
                if distribution.package.is_wheel and not self._may_reach(own, name, root):
                    own = []
                own.sort(key=lambda copy: posixpath.dirname(copy.path) != posixpath.dirname(file.path))
                if not own:
                    yield from self._from_outside(name, symbols, file, root)
                elif own[0] not in queue:
                    queue.append(own[0])

    def namesakes(self, distribution: Distribution, family: str) -> list[str]:
        """Return the path of the library that a distribution ships under its package's name, as lib_lightgbm.dll is."""
        ending = "dll" if self._system == "win" else "dylib"
        name = re.escape(re.sub("^py", "", family.lower()))
        pattern = re.compile(rf"(lib_?)?(py)?{name}(-?64)?\.{ending}")
        paths = (path for path in distribution.files if path.endswith(ending))
        found = [path for path in paths if pattern.fullmatch(posixpath.basename(path).lower())]
        return found if len(found) == 1 else []  # of several builds, the package's code chooses one

    def _from_outside(self, name: str, symbols: Sequence[str], file: Shipped, root: Shipped) -> Iterator[Lack]:
        """Yield the lack of a library that a binary's own distribution does not ship, or of one of its symbols."""
        table = self._book.native
        lack = Lack(name, posixpath.basename(file.path))
        copies: list[Shipped | Path] = [each for each in self._copies_of(name) if self._serves(each, name, root)]
        copies += filter(None, [self._on_disk(name, file, root)])
        is_listed = name in table.of_windows
        if copies and not is_listed:
            yield from self._lacking_symbol(lack, symbols, copies)
        if copies or ((is_listed or name in table.of_drivers) and not (self._search and self._search.system)):
            return
        if name in table.cuda and self._book.cuda.knows(root.distribution.name):  # it has CUDA rules of its own
            return
        unsearched = self._search and self._search.find(name, [*self._search.supplied, *self._search.on_path])
        is_sure = name not in table.of_drivers and not (self._search and self._may_look_further(name, root))
        yield lack._replace(copy=str(unsearched or ""), sure=is_sure)

    def _may_reach(self, own: Sequence[Shipped], name: str, root: Shipped) -> bool:
        """Return whether a wheel may get its own copy of a library, which it can't if that is outside its package."""
        is_outside = bool(own) and all(copy.path.startswith("../") for copy in own)
        return not (is_outside and self._is_tabled(name)) or self._may_look_further(name, root)

    def _serves(self, copy: Shipped, name: str, root: Shipped) -> bool:
        """Return whether another distribution's copy of a library may be the one that a binary gets."""
        owner = copy.distribution
        if not owner.package.is_wheel:
            return not name.startswith("/")  # conda's Python searches its prefix, for a name that is no full path
        if not self._is_tabled(name):
            return True
        # Many wheels bundle a runtime. Such a copy helps only if its package happens to be imported first.
        is_required = owner is not root.distribution and owner.name in self._requirements_of(root.distribution)
        is_loaded_by_its_owner = is_required and bool(owner.outermost_modules) and name not in self._book.native.cuda
        return is_loaded_by_its_owner or self._may_look_further(name, root)

    def _on_disk(self, name: str, file: Shipped, root: Shipped) -> Path | None:
        """Return the copy of a DLL that an installed binary would get from a folder."""
        if not self._search:
            return None
        folders = [Path(root.place).parent, Path(file.place).parent, *self._search.searched]
        if self._may_look_further(name, root) and not self._search.find(name, folders):
            folders = [*self._search.supplied, *self._toolkit_folders, *self._search.on_path]
        return self._search.find(name, folders)

    def _lacking_symbol(self, lack: Lack, symbols: Sequence[str], copies: Sequence[Shipped | Path]) -> Iterator[Lack]:
        """Yield the lack of a symbol, if no copy of a library that the binary might get has all that it imports."""
        absent: list[str] = []
        for copy in reversed(copies):
            exports = self._exports(copy) if symbols else None
            absent = [] if exports is None else [symbol for symbol in symbols if symbol not in exports]
            if not absent:
                return
        first = copies[0]
        yield lack._replace(symbol=absent[0], copy=first.place if isinstance(first, Shipped) else str(first))

    def _is_tabled(self, name: str) -> bool:
        leaf = posixpath.basename(name)
        return leaf in self._book.native.providers or leaf in self._book.native.cuda

    def _may_look_further(self, name: str, root: Shipped) -> bool:
        """Return whether a package's code, or our shim for CUDA, may add folders in which a DLL is then found."""
        distribution = root.distribution
        if self._system != "win" or self._book.native.is_system_wide(name) or name in self._book.native.of_windows:
            return False
        if name in self._book.native.cuda and CudaTopic.LIBRARIES.rule_id(distribution.name) in self._shims:
            return True
        if distribution.name not in self._widens:
            sources = (path for path in distribution.files if path.endswith((".py", ".pth")) and "/tests/" not in path)
            texts = (_OF_DELVEWHEEL.sub("", distribution.text(path)) for path in sources)
            self._widens[distribution.name] = any(map(_WIDENS_THE_SEARCH.search, texts))
        return self._widens[distribution.name]

    def _requirements_of(self, distribution: Distribution) -> list[str]:
        """Return the names of the packages that a distribution brings with no extra, directly or not."""
        if distribution.name not in self._required:
            names = [distribution.name]
            for each in filter(None, map(self._owners.by_name.get, names)):
                names += {name_in(line) for line in each.requirements if "extra" not in line}.difference(names)
            self._required[distribution.name] = names
        return self._required[distribution.name]

    def _imports(self, file: Shipped) -> dict[str, list[str]]:
        """Return the symbols that a binary takes from each library. Those of a dylib are not read."""
        if self._system == "win":
            return self._answer(file, "imports 1", imports_in, file.distribution.size(file.path)) or {}
        names = self._answer(file, f"dylibs 1 {self._platform}", partial(dylibs_in, platform=self._platform), 0)
        return {name: [] for name in names or ()}

    def _exports(self, copy: Shipped | Path) -> frozenset[str] | None:
        key = "export set", copy.place if isinstance(copy, Shipped) else str(copy)
        if key not in self._answers:
            names = None
            if isinstance(copy, Shipped):
                names = self._answer(copy, "exports 1", exports_in, copy.distribution.size(copy.path))
            else:
                with suppress(OSError), copy.open("rb") as file:
                    names = exports_in(file)
            self._answers[key] = None if names is None else frozenset(names)
        exports: frozenset[str] | None = self._answers[key]
        return exports

    def _answer(self, file: Shipped, question: str, read: Callable[[BinaryIO], Any], cost: int) -> Any:
        """Return what `read` makes of a file, or None if it can't be read or enough of its distribution has been."""
        key = question, file.place
        name = file.distribution.name
        if key not in self._answers:
            self._answers[key] = None
            is_cheap = self._files_read[name] < _MOST_FILES and self._bytes_read[name] + cost <= _MOST_BYTES
            if is_cheap or self._environment:
                self._files_read[name] += 1
                self._bytes_read[name] += cost
                with suppress(OSError):
                    self._answers[key] = file.distribution.remembered(file.path, question, read)
        return self._answers[key]

    def _copies_of(self, name: str) -> list[Shipped]:
        return self._copies.get(posixpath.basename(name).lower(), [])

    @cached_property
    def _copies(self) -> dict[str, list[Shipped]]:
        """Return each shipped file that may be a library, by its name in lower case. A framework's has no ending."""
        copies: dict[str, list[Shipped]] = {}
        for distribution in self._owners.by_name.values():
            for path in distribution.files:
                if not path.endswith((".py", ".pyc", ".pyi", ".h")):
                    copies.setdefault(posixpath.basename(path).lower(), []).append(Shipped(distribution, path))
        return copies

    @cached_property
    def _toolkit_folders(self) -> list[Path]:
        return [toolkit / below for toolkit in toolkits() for below in ("bin", "bin/x64")]

    @cached_property
    def _shims(self) -> dict[str, Any]:
        return Journal(self._environment).shims if self._environment else {}
