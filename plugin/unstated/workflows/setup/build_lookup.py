"""This module finds the part of a project's tree that provides what an import asks for. Nothing is run."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Collection, Sequence

from unstated.checks.project.imported import Imported
from unstated.checks.standard_library import is_standard
from unstated.facts.manifests.entries import Manifest
from unstated.facts.manifests.extensions import Cuda
from unstated.model.module_table import ModuleTable
from unstated.model.specs import canonical
from unstated.workflows.setup.source_tree import Part, SourceTree


class BuildLookup:
    """A lookup matches imports with parts of a tree. Where several would do, it prefers one that is planned."""

    def __init__(
        self,
        tree: SourceTree,
        imports: Sequence[Imported],
        manifest: Manifest,
        table: ModuleTable,
        planned: Collection[Part],
    ) -> None:
        """Prepare for a project's imports. `planned` is the plan's own collection, which grows as the plan is made."""
        self._tree = tree
        self._table = table
        self._planned = planned
        self._listed = {canonical(entry.name) for entry in (*manifest.pip, *manifest.conda) if not entry.constraint}
        self._compiles_as_it_runs = any(each.module[:1] == ("pyximport",) for each in imports)

    def compiler_of(self, imported: Imported) -> Part | None:
        """Return the part that compiles a module of the project's own, which has no .py file."""
        for words in _names_of(imported):
            beside = [
                path for path in self._cython_files.get(words[-1], ()) if words[-2:-1] in ((), (path.parent.name,))
            ]
            has_source = imported.has_source and words == imported.module
            if has_source or any(path.with_suffix(".py").exists() for path in beside):
                continue
            declaring = [part for part in self._compiling if _declares(part, words)]
            if beside:
                return self._compiler_of_file(max(beside, key=lambda path: _nearness(path, imported.file)), declaring)
            if declaring:
                return max(declaring, key=lambda part: self._fitness(part, imported.file))
        return None

    def package_of(self, imported: Imported) -> Part | None:
        """Return the one package of the tree that has a module, unless the module is meant to come from elsewhere."""
        if imported.is_own or not imported.module or is_standard(imported.module[0]):
            return None
        having = next(filter(None, (self._providers.get(words) for words in _names_of(imported))), [])
        having = [part for part in having if part in self._planned] or having
        if len(having) != 1:
            return None
        [part] = having
        if part in self._planned:
            return part
        row = self._table.row(".".join(imported.module))
        meant = row.package.name if row and row.package else ""
        is_listed = not self._listed.isdisjoint({part.name, meant, canonical(imported.module[0])} - {""})
        is_a_namesake = meant and meant != part.name and not self._is_a_sibling(part)
        is_a_copy = meant and self._tree.is_aside(part) and not self._is_a_sibling(part)
        return None if is_listed or is_a_namesake or is_a_copy else part

    def _compiler_of_file(self, path: Path, declaring: Sequence[Part]) -> Part | None:
        """Return the part that compiles a .pyx file, or else a part for the file alone.

        Of the parts above the file, one that declares its module goes first.
        """
        holding = [part for part in self._compiling if part.folder in path.parents and part.extensions.names_cython]
        holding = [part for part in holding if part in declaring] or holding
        if holding:
            return max(holding, key=lambda part: self._fitness(part, path))
        if self._compiles_as_it_runs:
            return None
        alone = (part for part in self._planned if part.folder / part.file == path)
        return next(alone, Part(path.parent, path.name, [path]))

    def _fitness(self, part: Part, path: Path) -> tuple[bool, int, bool, bool]:
        """Rank the parts that compile one module: a planned one, the nearest, one for the CPU, and then a setup.py."""
        runs_anywhere = part.extensions.cuda is not Cuda.REQUIRED
        return part in self._planned, _nearness(part.folder, path), runs_anywhere, part.is_package

    def _is_a_sibling(self, part: Part) -> bool:
        """Return whether a package shares its top-level name, as a namespace, with one that is planned."""
        tops = {words[0] for words in part.modules}
        return any(words[0] in tops for other in self._planned for words in other.modules)

    @cached_property
    def _compiling(self) -> list[Part]:
        return [part for part in self._tree.parts if part.extensions.compiles]

    @cached_property
    def _cython_files(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in self._tree.cython_files:
            found.setdefault(path.stem, []).append(path)
        return found

    @cached_property
    def _providers(self) -> dict[tuple[str, ...], list[Part]]:
        """Return the packages that provide each module. The top's package provides only its extension modules."""
        found: dict[tuple[str, ...], list[Part]] = {}
        for part in (part for part in self._tree.parts if part.is_package):
            compiled = {tuple(name.split(".")) for name in part.extensions.modules}
            for words in compiled if part.folder == self._tree.root else part.modules:
                found.setdefault(words, []).append(part)
        return found


def needs_compiling(imported: Imported, part: Part) -> bool:
    """Return whether an import of a package needs that package's build to have compiled."""
    is_from_outside = part.extensions.compiles and part.folder not in imported.file.parents
    return is_from_outside or any(_declares(part, words) for words in _names_of(imported))


def needs_cuda_module(imported: Imported, part: Part) -> bool:
    """Return whether an import asks for one of a part's modules that have CUDA code."""
    return any(_agrees(name, words) for name in part.extensions.cuda_modules for words in _names_of(imported))


def _names_of(imported: Imported) -> list[tuple[str, ...]]:
    """Return the modules that an import may ask for: what it takes from a package, and then the package."""
    names = [(*imported.module, imported.name)] if imported.name else []
    return [*names, imported.module] if imported.module else names


def _declares(part: Part, words: tuple[str, ...]) -> bool:
    """Return whether a part declares an extension module that may have these words for a name."""
    return any(_agrees(name, words) for name in part.extensions.modules)


def _agrees(module: str, words: tuple[str, ...]) -> bool:
    """Return whether a dotted name and some words are the same, as far back from their ends as both go."""
    declared = tuple(module.split("."))
    shared = min(len(declared), len(words))
    return declared[-shared:] == words[-shared:]


def _nearness(folder: Path, path: Path) -> int:
    """Return how many folders two paths have in common."""
    return len(Path(os.path.commonpath([folder, path])).parts)
