"""This module lists the modules that are sure to be imported: by a package's users, its commands or a plugin host.

The *roots* are the packages that users import themselves.
"""

from __future__ import annotations

import re
from functools import cached_property
from typing import Collection, Iterable, Iterator, NamedTuple

from unstated.checks.judge import UNDECLARED, UNINSTALLED
from unstated.checks.modules import SOURCE, Module
from unstated.checks.survey import Survey
from unstated.model.facts import Package
from unstated.model.specs import canonical

_BARE_IMPORT = 2  # the most modules of its own that a package imports, if it is there only for its commands


class Command(NamedTuple):
    """A command is a console script for which people install its package."""

    name: str
    module: str
    function: str
    imported: Collection[str]  # the modules that it is sure to import
    is_chief: bool  # it is named after the package, or is the only one


class Start:
    """This class follows the imports that stand under no `try` and no undecided `if`."""

    def __init__(self, survey: Survey, roots: Collection[str]) -> None:
        """Take a survey, and the names of the packages that its users import."""
        self._survey = survey
        self._roots = [survey.owners.packages[name] for name in roots if name in survey.owners.packages]

    @cached_property
    def by_users(self) -> dict[str, Module]:
        """Return the modules that importing the roots runs."""
        return self._closure(module for root in self._roots for module in self._survey.entries(root))

    @cached_property
    def modules(self) -> dict[str, Module]:
        """Return the modules that importing the roots runs, and those that a root runs when it loads its plugins."""
        return {**self._closure(self._plugins()), **self.by_users}

    def modules_of(self, package: Package) -> list[Module]:
        """Return the modules of one package that are sure to be imported."""
        files = self._by_path.keys() & self._survey.owners.by_name[package.name].files
        return [module for _, module in sorted(each for path in files for each in self._by_path[path])]

    @cached_property
    def _by_path(self) -> dict[str, list[tuple[int, Module]]]:
        """Return the source modules that are sure to be imported by their paths, each after its place among them."""
        found: dict[str, list[tuple[int, Module]]] = {}
        for place, module in enumerate(self.modules.values()):
            if module.kind == SOURCE:
                found.setdefault(module.path, []).append((place, module))
        return found

    def is_run_by(self, module: Module, importer: Module) -> bool:
        """Return whether importing one module is sure to run another."""
        return module.name in self._closure([importer])

    def commands_of(self, package: Package) -> list[Command]:
        """Return the console scripts for which people install a root package.

        Those are the ones named after it, and its others too if importing it gives little. A library's incidental
        command is left out, and so is one that needs an extra.
        """
        if package not in self._roots:
            return []
        is_a_tool = self.is_only_a_tool(package)
        chief = self._survey.owners.scripts(package)
        found = []
        for name, path, function in self._scripts(package):
            is_inside = any(f"{path}.".startswith(f"{entry}.") for entry in self._survey.owners.entries(package))
            is_wanted = (is_a_tool and is_inside) or (path in chief and self._is_named_after(name, package))
            module = self._survey.modules.find(path) if is_wanted else None
            if module and not self._lacks_a_package(module, package):
                found.append(Command(name, path, function, self._closure([module]), path in chief))
        return sorted(found, key=lambda command: not command.is_chief)

    def is_only_a_tool(self, package: Package) -> bool:
        """Return whether importing a root gives so little that people must install it for its commands."""
        outlines = map(self._survey.modules.outline, self._survey.entries(package))
        is_lazy = any(not outline or "__getattr__" in outline.names for outline in outlines)
        return not is_lazy and len(self.modules_of(package)) <= _BARE_IMPORT

    def has_only_side_commands(self, package: Package) -> bool:
        """Return whether a root is a library, none of whose commands is named after it."""
        names = (name for name, _, _ in self._scripts(package))
        return not any(self._is_named_after(name, package) for name in names) and not self.is_only_a_tool(package)

    def _scripts(self, package: Package) -> list[tuple[str, str, str]]:
        """Return the name, the module and the function of each console script that needs no extra."""
        entry_points = self._survey.owners.by_name[package.name].metadata_file("entry_points.txt")
        section = entry_points.partition("[console_scripts]")[2].partition("\n[")[0]
        return re.findall(r"^(\S+) *= *([\w.]+) *: *([\w.]+) *$", section, re.MULTILINE)

    def _is_named_after(self, command: str, package: Package) -> bool:
        names = (package.name, *self._survey.owners.entries(package))
        return any(canonical(name) in canonical(command) or canonical(command) in canonical(name) for name in names)

    def _lacks_a_package(self, module: Module, package: Package) -> bool:
        return any(each.code in (UNDECLARED, UNINSTALLED) for each in self._survey.of_module(module, package))

    def _plugins(self) -> Iterator[Module]:
        owners = self._survey.owners
        for group, host in self._survey.book.table("in_use")["loaded_at_start"].items():
            if host not in owners.packages:
                continue
            for root in self._roots:
                entry_points = owners.by_name[root.name].metadata_file("entry_points.txt")
                section = entry_points.partition(f"[{group}]")[2].partition("\n[")[0]
                yield from filter(None, map(self._survey.modules.find, re.findall(r"= *([\w.]+)", section)))

    def _closure(self, first: Iterable[Module]) -> dict[str, Module]:
        modules = self._survey.modules
        found: dict[str, Module] = {}
        waiting = list(first)
        while waiting:
            module = waiting.pop()
            if module.name in found:
                continue
            found[module.name] = module
            names = [module.name.rpartition(".")[0]]
            outline = modules.outline(module)
            for written, taken in outline.imports if outline else ():
                name = module.absolute(written)
                names += [name, *self._submodules(module, name, taken)]
            waiting += filter(None, (modules.find(name) for name in names if name and name not in found))
        return found

    def _submodules(self, importer: Module, name: str, taken: list[str]) -> list[str]:
        """Return the full names of the submodules that `from name import ...` may load."""
        modules = self._survey.modules
        package = modules.find(name)
        if not package or not package.folders:
            return []
        own = () if package == importer else modules.plain_names(package)
        return [f"{name}.{each}" for each in taken if each not in own]
