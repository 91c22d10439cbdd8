"""A stand-in takes the place of a package that would be installed, and whose files are not read."""

from __future__ import annotations

from unstated.facts.distributions.base import Distribution
from unstated.model.facts import Package
from unstated.model.module_table import ModuleTable


class StandIn(Distribution):
    """A stand-in has the modules that its name and the module table suggest. Those may hold any name or submodule."""

    def __init__(self, package: Package, table: ModuleTable) -> None:
        super().__init__(package)
        self._table = table

    def list_files(self) -> list[str]:
        rows = filter(None, map(self._table.row, self._table.names))
        tabled = [row.module for row in rows if row.package and row.package.name == self.name]
        modules = dict.fromkeys([*tabled, self.name.replace("-", "_")])
        return [f"{module.replace('.', '/')}.pyc" for module in modules]  # bytecode is opaque to the checks

    def read(self, path: str) -> bytes:
        raise FileNotFoundError(self.place(path))

    def place(self, path: str) -> str:
        return f"{self.name}/{path}"


class Unread(StandIn):
    """This stand-in is for a package that has a file, which could not be fetched or opened."""
