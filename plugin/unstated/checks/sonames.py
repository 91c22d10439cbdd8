"""This module finds the CUDA libraries that a wheel links and the loader would not find.

A library counts whether or not an import reaches it.
"""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Iterable

from unstated.checks.loader import Loader, uses_this_loader
from unstated.facts.distributions.base import Distribution
from unstated.facts.machine.dll_search import DllSearch
from unstated.facts.machine.elf import BadElf
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.gpu import find_gpu
from unstated.facts.machine.installed_files import python_distributions
from unstated.facts.machine.pe import imports_in
from unstated.model.facts import Package
from unstated.model.specs import name_in
from unstated.rulebook import Rulebook

_LIBRARY = re.compile(r"\.so(\.\d+)*$")


def with_sonames(
    packages: Iterable[Package], environment: Environment, book: Rulebook
) -> tuple[list[Package], list[str]]:
    """Return the packages that lack CUDA libraries, with the sonames filled in, and a note on each skipped file."""
    packages = [package for package in packages if not package.ecosystem.solves_needs]
    if not packages or not book.settings.infer:
        return [], []
    if uses_this_loader(environment):
        inspector = _Inspector(environment, book)
    elif environment.platform().startswith("win") and find_gpu(book):  # reading PE is too slow to do for nothing
        inspector = _WindowsInspector(environment, book)
    else:
        return [], []
    found = (package._replace(sonames=inspector.lacking(package)) for package in packages)
    return [package for package in found if package.sonames], inspector.notes


class _Inspector:
    def __init__(self, environment: Environment, book: Rulebook) -> None:
        self._book = book
        self._loader = Loader(environment.python)
        self._distributions = {each.name: each for each in python_distributions(environment)}
        self.notes: list[str] = []

    def lacking(self, package: Package) -> tuple[str, ...]:
        """Return the sonames of the CUDA libraries that a package's files link and the loader would not find."""
        distribution = self._distributions.get(package.name)
        if not distribution:
            return ()
        libraries = [Path(distribution.place(path)) for path in distribution.libraries if _LIBRARY.search(path)]
        if not libraries or not self._leaves_cuda_to_us(distribution):
            return ()
        wanted = {soname for row in self._book.cuda.libraries for soname in row.sonames}
        wanted -= {path.name for path in libraries}
        lacking: set[str] = set()
        for path in libraries:
            elf = self._loader.read(path)
            if not elf or wanted.intersection(elf.needed):
                lacking |= wanted.intersection(self._missing(path))
        return tuple(sorted(lacking))

    def _missing(self, path: Path) -> list[str]:
        try:
            return self._loader.load(path).missing
        except BadElf as error:
            self.notes.append(f"skipped {path}: {error}")
            return []

    def _leaves_cuda_to_us(self, distribution: Distribution) -> bool:
        """Return whether nothing else supplies a distribution's CUDA libraries.

        A package that the CUDA tables know has its own rules. One that requires NVIDIA's wheels, itself or through
        torch, loads those.
        """
        tables = self._book.cuda
        wheels = {row.wheel.name for row in tables.libraries}
        declared = [name_in(line) for line in distribution.requirements if "extra ==" not in line]
        declared += [spec.name for rule in self._book.rules_for(distribution.name) for spec in rule.requires]
        return not any(name in wheels or tables.knows(name) for name in [distribution.name, *declared])


class _WindowsInspector(_Inspector):
    """This inspector reads import tables, and gives each of NVIDIA's DLLs the soname that the CUDA tables know."""

    def __init__(self, environment: Environment, book: Rulebook) -> None:
        super().__init__(environment, book)
        self._search = DllSearch(environment)

    def lacking(self, package: Package) -> tuple[str, ...]:
        distribution = self._distributions.get(package.name)
        if not distribution or not distribution.libraries or not self._leaves_cuda_to_us(distribution):
            return ()
        imported: set[str] = set()
        for path in distribution.libraries:
            with suppress(OSError), distribution.open(path) as file:
                imported.update(imports_in(file))
        sonames = self._book.native.cuda
        wanted = imported.intersection(sonames) - {Path(path).name.lower() for path in distribution.libraries}
        return tuple(sorted(sonames[dll] for dll in wanted if not self._search.find(dll, self._search.searched)))
