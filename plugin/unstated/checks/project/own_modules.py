"""This module finds a project's own modules as Python would, by the folders on the path of the running script."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Sequence

from unstated.facts.manifests.extensions import read_extensions
from unstated.facts.manifests.source import Unreadable

_COMPILED = re.compile(r"(\w+)(\.pyx|\.pyc|(\.[\w-]+)?\.(so|pyd))")
_MOST_DOTS = 5  # in the name of an extension module


class Found(NamedTuple):
    """This record says where in the project an import leads."""

    files: list[Path]  # the sources that it runs: each package's `__init__.py`, and then the module
    module: Path | None = None  # the source of the module that it names
    lacking: Path | None = None  # where a part of the name should be, and is not


class OwnModules:
    """This class finds the project's modules. It lists each folder once, and only when an import leads there."""

    def __init__(self) -> None:
        self._names: dict[Path, frozenset[str]] = {}
        self._compiled: dict[Path, set[str]] = {}
        self._declared: dict[Path, set[Path]] = {}

    def names(self, folder: Path) -> frozenset[str]:
        """Return the names in a folder, or no names if the path is not a folder that can be listed."""
        if folder not in self._names:
            try:
                self._names[folder] = frozenset(os.listdir(folder))
            except (OSError, ValueError):
                self._names[folder] = frozenset()
        return self._names[folder]

    def is_package(self, folder: Path) -> bool:
        """Return whether a folder is a regular package."""
        return "__init__.py" in self.names(folder)

    def find(self, importer: Path, module: str, name: str, path: Sequence[Path]) -> Found | None:
        """Return the files that `from module import name` runs, or None if the module is not the project's.

        A folder with no `__init__.py` yields to any installed package of its name, so it counts only for what is in it.
        """
        parts = [part for part in module.split(".") if part]
        if level := len(module) - len(module.lstrip(".")):
            folder = importer.parents[min(level, len(importer.parents)) - 1]
            return self._below(folder, parts, name, [folder / "__init__.py"] if self.is_package(folder) else [])
        top = parts[0]
        portions = []
        for folder in path:
            if top in self.names(folder) and self.is_package(folder / top):
                return self._below(folder, parts, name, [])
            if self._has_module(folder, top) and folder / f"{top}.py" != importer:
                return self._below(folder, parts, name, [])
            if top in self.names(folder):
                portions.append(folder)
        for found in (self._below(folder, parts, name, []) for folder in portions):
            if found.files or (not found.lacking and self._is_inside(portions, parts, name)):
                return found
        return None

    def _is_inside(self, folders: Sequence[Path], parts: Sequence[str], name: str) -> bool:
        """Return whether an import names a compiled module, or a folder of code, below a namespace package."""
        candidates = [[*parts, name], parts] if name else [parts]
        for *above, last in candidates:
            for folder in (each.joinpath(*above) for each in folders if above):
                if self._has_submodule(folder, last) or any(n.endswith(".py") for n in self.names(folder / last)):
                    return True
        return False

    def _below(self, folder: Path, parts: Sequence[str], name: str, files: list[Path]) -> Found:
        """Return what is found by following the parts of a module's name, and then `name`, down from a folder."""
        module = files[-1] if files else None
        steps = [*parts, name] if name else parts
        for number, part in enumerate(steps):
            is_named = number < len(parts)
            is_folder = part in self.names(folder) and bool(self.names(folder / part))
            if not (is_folder and self.is_package(folder / part)) and self._has_submodule(folder, part):
                source = folder / f"{part}.py" if f"{part}.py" in self.names(folder) else None
                return Found([*files, source] if source else files, source if is_named else module)
            if not is_folder:
                return Found(files, None, folder / part) if is_named else Found(files, module)
            folder /= part
            source = folder / "__init__.py" if self.is_package(folder) else None
            if source:
                files = [*files, source]
            if is_named:
                module = source
        return Found(files, module)

    def _has_submodule(self, folder: Path, name: str) -> bool:
        """Return whether a folder has a module, or will have it once a setup.py there or above has run in place."""
        if self._has_module(folder, name):
            return True
        return any(folder / name in self._declared_in(each) for each in (folder, *folder.parents[:_MOST_DOTS]))

    def _declared_in(self, folder: Path) -> set[Path]:
        """Return the paths, without a suffix, of the extension modules that a folder's setup.py declares."""
        if folder not in self._declared:
            self._declared[folder] = set()
            with suppress(Unreadable):
                modules = read_extensions(folder, "setup.py").modules if "setup.py" in self.names(folder) else ()
                self._declared[folder] = {folder.joinpath(*name.split(".")) for name in modules}
        return self._declared[folder]

    def _has_module(self, folder: Path, name: str) -> bool:
        if folder not in self._compiled:
            self._compiled[folder] = {found[1] for each in self.names(folder) if (found := _COMPILED.fullmatch(each))}
        return f"{name}.py" in self.names(folder) or name in self._compiled[folder]
