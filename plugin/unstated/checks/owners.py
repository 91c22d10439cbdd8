"""This module tells which package owns which files, what each requires, and which modules its users import."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Iterable

from unstated.facts.distributions.base import Distribution
from unstated.model.facts import Package
from unstated.model.specs import canonical, name_in
from unstated.rulebook import Rulebook

NOT_PUBLIC = re.compile(
    r"_.*|.*\._.*|tests?|testing|docs?|examples?|samples?|bench(marks?)?|scripts|tools|setup|conftest|site(customize)?"
)


class Owners:
    """This class answers questions about a set of distributions that are, or would be, installed together."""

    def __init__(self, distributions: Iterable[Distribution], book: Rulebook) -> None:
        self._book = book
        self.by_name = {distribution.name: distribution for distribution in distributions}
        self.packages = {name: distribution.package for name, distribution in self.by_name.items()}
        self.distributions: dict[str, tuple[str, Path]] = {}

    def listing(self, package: Package) -> str:
        return self.by_name[package.name].listing

    def owner(self, path: str, file: str = "") -> Package | None:
        """Return the package that has a path below site-packages, or else the editable install that holds `file`."""
        namesake = canonical(re.split(r"[/.]", path)[0])
        likely_first = sorted(self.by_name.values(), key=lambda distribution: distribution.name != namesake)
        for distribution in likely_first:
            if distribution.has(path):
                return distribution.package
        for distribution in likely_first:
            if any(folder in Path(file).parents for folder in distribution.editable_folders):
                return distribution.package
        return None

    def ships(self, text: str) -> bool:
        """Return whether any package has a file with the text in its path. A line break stands for the path's end."""
        return any(text in each.listing or text in each.listing.lower() for each in self.by_name.values())

    def has_python_files(self, package: Package) -> bool:
        """Return whether a package has files in site-packages, which a conda package of a C library has not."""
        return any(not path.startswith("../") for path in self.by_name[package.name].files)

    def is_from_a_url(self, package: Package) -> bool:
        """Return whether a package is here, and comes from an address or a folder instead of an index."""
        return package.name in self.by_name and self.by_name[package.name].is_from_a_url

    def entries(self, package: Package) -> list[str]:
        """Return the modules that a package's users import: its namesake, or else all its public outermost modules."""
        distribution = self.by_name.get(package.name)
        if not distribution:
            return []
        names = distribution.outermost_modules
        namesakes = [name for name in names if _bare(name) == _bare(package.name) and "._" not in name]
        if namesakes:
            return namesakes
        public = [name for name in names if not NOT_PUBLIC.fullmatch(name)]
        if not public and distribution.editable_folders:
            return [package.name.replace("-", "_")]
        if len(public) < 2:
            return public
        return [name for name in public if self._is_tabled_for(name, package)] or public

    def _is_tabled_for(self, module: str, package: Package) -> bool:
        row = self._book.modules.row(module)
        return bool(row and row.package and row.package.name == package.name)

    def scripts(self, package: Package) -> list[str]:
        """Return the module of each console script that is named after the package, or of its only script."""
        distribution = self.by_name.get(package.name)
        entry_points = distribution.metadata_file("entry_points.txt") if distribution else ""
        section = entry_points.partition("[console_scripts]")[2].partition("\n[")[0]
        commands = re.findall(r"^(\S+) *= *([\w.]+)[\w:. ]*$", section, re.M)
        if len(commands) < 2:
            return [module for _, module in commands]
        names = {_bare(name) for name in (package.name, *self.entries(package))}
        return [module for command, module in commands if _bare(command) in names]

    def declared(self, package: Package) -> list[str]:
        """Return the requirements in a package's Python metadata, with their markers."""
        return self.by_name[package.name].requirements if package.name in self.by_name else []

    def requires(self, package: Package) -> set[str]:
        """Return the names of the packages here that a package depends on, in an extra or not."""
        if package.name not in self.by_name:
            return set()
        names = {name_in(line) for line in self.declared(package)}
        for spec in self.by_name[package.name].conda_depends:
            names.update(self._book.names.keys(re.split(r"[^\w.-]", spec)[0]))
        return (names & self.packages.keys()) - {package.name}

    def always_requires(self, name: str) -> set[str]:
        """Return the names that a package requires with no extra and no marker."""
        return {name_in(line) for line in self.by_name[name].requirements if ";" not in line}

    @cached_property
    def dependents(self) -> dict[str, set[str]]:
        """Return the names of the packages that directly require each package."""
        found: dict[str, set[str]] = {name: set() for name in self.packages}
        for package in self.packages.values():
            for name in self.requires(package):
                found[name].add(package.name)
        return found

    def is_named(self, package: Package) -> bool:
        """Return whether the user asked for a package. Where no record says, one that nothing requires counts."""
        if package.name not in self.by_name:
            return package.requested
        was_requested = self.by_name[package.name].was_requested
        if was_requested is None:
            return not self.dependents[package.name]
        return was_requested

    def wanted(self) -> list[str]:
        """Return the names of the packages that are there for their own sake."""
        return [name for name, package in self.packages.items() if self.is_wanted(package)]

    def is_wanted(self, package: Package) -> bool:
        """Return whether a package is there for its own sake: the user has named it, or nothing requires it."""
        return self.is_named(package) or not self.dependents[package.name]


def _bare(name: str) -> str:
    """Return a name without its punctuation and its "py" or "python", so that PyYAML and yaml compare equal."""
    return re.sub(r"^(python|py)|(python|py)$", "", re.sub(r"[^a-z0-9]", "", name.lower())) or name
