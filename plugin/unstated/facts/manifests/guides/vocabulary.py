"""This module tells which names in a project's instructions are packages, and what the tables know of them."""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import cached_property
from typing import Collection, Iterable, Sequence

from unstated.facts.manifests.entries import PIP, Entry
from unstated.model.specs import Need, canonical
from unstated.rulebook import Rulebook


class Vocabulary:
    """A vocabulary holds the names that the tables know, and those that one project lists or imports."""

    def __init__(self, book: Rulebook, listed: Sequence[Entry] = (), imported: Iterable[str] = ()) -> None:
        self._book = book
        self._table = book.table("instructions")
        self._listed = {self.on_the_index(entry.name) for entry in listed if entry.name}
        self._listed_for_pip = {canonical(entry.name) for entry in listed if entry.name and entry.installer == PIP}
        self._imported = {module.partition(".")[0] for module in imported}

    def package_called(self, word: str) -> str:
        """Return the package that a word of prose stands for, or "" if no table and none of the project's files has it.

        Neither an import nor a conda package will do, since the index's package of that name may be a stranger's.
        """
        name = self.on_the_index(word)
        if name == "python":
            return ""
        if name in self._listed_for_pip:
            return name
        if name in self._table["programs"] and not self.is_used(name):
            return ""
        name = name if name in self._packages else self._by_module.get(name, "")
        is_misleading = any(each.installer == "pip" and not each.versions for each in self._book.obstacles.about(name))
        return "" if is_misleading or self.is_installer(name) else name

    def on_the_index(self, name: str) -> str:
        """Return the index's name for a package that prose or a conda channel may call otherwise."""
        key = canonical(name)
        return next((meant for alias, meant in self._table["aliases"].items() if fnmatchcase(key, alias)), key)

    def is_well_known(self, name: str) -> bool:
        """Return whether a table knows a name as that of a package on the public index."""
        key = canonical(name)
        is_vendors = any(key in index.packages for index in self._book.cuda.indexes)
        return key in self._packages or is_vendors or self._book.cuda.knows(key) or bool(self._book.rules_for(key))

    def is_used(self, name: str) -> bool:
        """Return whether the project lists a package in a file, or imports it."""
        key = self.on_the_index(name)
        rows = filter(None, map(self._book.modules.row, self._imported))
        provided = {row.package.name for row in rows if row.package}
        used = {*self._listed, *map(canonical, self._imported), *provided}
        return not used.isdisjoint(self.namesakes(key))

    def namesakes(self, name: str) -> list[str]:
        """Return a package's name, and those of the packages that can take its place, as its `-gpu` build can."""
        return [name, *self._book.variants(name), f"{name}-gpu", f"{name}-cpu"]

    def is_mirror(self, address: str) -> bool:
        """Return whether an address is that of a public mirror of the package index."""
        host = address.partition("://")[2].partition("/")[0]
        return host.lower() in self._table["mirrors"] and address.rstrip("/").endswith("/simple")

    def is_installer(self, name: str) -> bool:
        return canonical(name) in self._table["installers"]

    def needs_a_gpu(self, name: str) -> bool:
        return canonical(name) in self._table["need_a_gpu"]

    def is_gpu_runtime(self, conda_name: str) -> bool:
        return _matches(conda_name, self._table["gpu_runtime"])

    def package_of_image(self, image: str) -> str:
        """Return the package whose release a base image's tag starts with, or ""."""
        return str(self._table["images"].get(image, ""))

    def needs_of(self, system_package: str) -> list[Need] | None:
        """Return the needs that a package of apt, dnf or brew meets, or None if the tables do not know the package."""
        if _matches(system_package, self._table["not_needed"]):
            return []
        rows = [row for row in self._book.providers.values() if system_package in row.system.values()]
        # Homebrew's package of the same name also has the files for building against it, which few projects need.
        named = [row.name for row in rows if row.system.get("apt") == system_package] or [row.name for row in rows]
        return [Need(name) for name in self._table["system"].get(system_package, named)] or None

    def needs_of_conda(self, conda_name: str, platform: str) -> list[Need]:
        """Return the needs that a conda package meets, if it is a program or a library and no Python package."""
        if self.on_the_index(conda_name) in self._packages:
            return []
        return [Need(row.name) for row in self._book.providers.values() if row.conda_package(platform) == conda_name]

    @cached_property
    def _by_module(self) -> dict[str, str]:
        rows = filter(None, map(self._book.modules.row, self._book.modules.names))
        return {canonical(row.module): row.package.name for row in rows if row.package and not row.removed}

    @cached_property
    def _packages(self) -> set[str]:
        return {*self._by_module.values(), *self._table["aliases"].values()}


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)
