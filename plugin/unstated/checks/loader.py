"""This module is a model of glibc's dynamic loader, after ld.so(8)."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Iterator, NamedTuple

from unstated.facts.machine.elf import BadElf, Elf, read_elf
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import can_run
from unstated.facts.machine.needs import loader_cache

_DEFAULT_FOLDERS = ("/lib/*-linux-gnu*", "/usr/lib/*-linux-gnu*", "/lib64", "/usr/lib64", "/lib", "/usr/lib")


def uses_this_loader(environment: Environment) -> bool:
    """Return whether an environment is for Linux and runs on this machine, whose libraries the model searches."""
    platform = environment.platform()
    return platform.startswith("linux") and can_run(platform)


class Loaded(NamedTuple):
    """This is the result of opening a library: the libraries found, and the sonames and symbol versions missing."""

    found: dict[str, Path]  # by the name asked for
    missing: list[str]
    missing_versions: list[tuple[str, str]]  # a soname, and the version that its file lacks


class Loader:
    """The loader finds libraries as glibc would. `program` is the executable, whose DT_RPATH is searched too."""

    def __init__(self, program: Path | None = None) -> None:
        self._files: dict[Path, Elf | None] = {}
        self._program = program.resolve() if program else None

    def read(self, path: Path) -> Elf | None:
        """Return a file's dynamic section, or None if the file is absent or is not valid ELF."""
        if path not in self._files:
            try:
                self._files[path] = read_elf(path) if path.is_file() else None
            except BadElf:
                self._files[path] = None
        return self._files[path]

    def load(self, path: Path) -> Loaded:
        """Return what opening a library would find and miss.

        Raise BadElf if it is cut short, or is for another machine.
        """
        root = read_elf(path)
        program = self.read(self._program) if self._program else None
        if program and program.kind != root.kind:
            raise BadElf("it is for another kind of machine")
        inherited = []
        if program and self._program and program.runpath is None:
            inherited = _folders(program.rpath, self._program)
        loaded = Loaded({root.soname: path} if root.soname else {}, [], [])
        queue = [(path, root, inherited)]
        for file, elf, rpath in queue:  # breadth first; a name is looked up once, by the first to ask
            if elf.runpath is None:  # an object with a RUNPATH uses no RPATH, but passes its loaders' on
                rpath = [*_folders(elf.rpath, file), *rpath]
            for name in elf.needed:
                if name in loaded.found:
                    continue
                library = next((each for each in self._places(name, file, elf, rpath) if self._fits(each, root)), None)
                found = self.read(library) if library else None
                if library and found:
                    loaded.found[name] = library
                    loaded.found.setdefault(found.soname or name, library)
                    queue.append((library, found, rpath))
                elif name not in loaded.missing:
                    loaded.missing.append(name)
        for _, elf, _ in queue:
            loaded.missing_versions.extend(self._missing_versions(elf, loaded.found))
        loaded.found.pop(root.soname, None)
        return loaded

    def _missing_versions(self, elf: Elf, found: dict[str, Path]) -> Iterator[tuple[str, str]]:
        """Yield each soname and symbol version that an object needs, and that the library found for it lacks."""
        for name, versions in elf.needed_versions.items():
            provider = self.read(found[name]) if name in found else None
            if provider and provider.versions:  # a library with no versions at all only earns a warning
                yield from ((name, version) for version in versions if version not in provider.versions)

    def _fits(self, path: Path, root: Elf) -> bool:
        elf = self.read(path)
        return elf is not None and elf.kind == root.kind

    def _places(self, name: str, file: Path, elf: Elf, rpath: list[Path]) -> Iterator[Path]:
        if "/" in name:
            yield from _folders((name,), file)
            return
        if elf.runpath is None:
            yield from (folder / name for folder in rpath)
        yield from (Path(folder, name) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder)
        yield from (folder / name for folder in _folders(elf.runpath or (), file))
        yield from filter(None, [loader_cache().get(name)])
        yield from (folder / name for folder in self._default_folders)

    @cached_property
    def _default_folders(self) -> list[Path]:
        return [folder for pattern in _DEFAULT_FOLDERS for folder in Path("/").glob(pattern[1:])]


def _folders(entries: tuple[str, ...], file: Path) -> list[Path]:
    origin = str(file.parent)
    return [Path(entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)) for entry in entries if entry]
