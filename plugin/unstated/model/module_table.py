"""This module gives access to metadata/modules.toml, the table of which package supplies which module."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Mapping, NamedTuple

from unstated.model.specs import Spec


class ModuleRow(NamedTuple):
    """A row names the package that supplies a module and, for a standard module, the Python that removed it."""

    module: str
    package: Spec | None  # none for a standard module that has no backport
    removed: str = ""  # the Python that removed it
    by_hand: bool = False  # large, or one of several variants: suggested and never added


class ModuleTable:
    """The module table tells which package to install for a module that is missing."""

    def __init__(self, rows: Mapping[str, Any]) -> None:
        self._rows = rows
        self.names = rows.keys()

    @cached_property
    def large(self) -> set[str]:
        """Return the names of the packages that are never added unasked."""
        rows = (self.row(module) for module, fields in self._rows.items() if not isinstance(fields, str))
        return {row.package.name for row in rows if row and row.package and row.by_hand}

    def row(self, module: str) -> ModuleRow | None:
        """Return the row of a module, or else of the nearest package around the module, or else None."""
        while module and module not in self._rows:
            module = module.rpartition(".")[0]
        if not module:
            return None
        row = self._rows[module]
        fields: Mapping[str, Any] = {"package": row} if isinstance(row, str) else row
        package = Spec.parse(fields["package"]) if "package" in fields else None
        return ModuleRow(module, package, fields.get("removed", ""), fields.get("by_hand", False))
