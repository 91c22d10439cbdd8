"""This module types the table of the shared libraries of Windows and macOS, metadata/native.toml."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, Mapping

from unstated.model.tables import Provider

ENDINGS = (".dll", ".dylib")  # of every need that the table has


class NativeTable:
    """This table says which package has a DLL or a dylib, and which of them come with the system."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self._rows = {name: row for row in table["library"] for name in row["names"]}
        self._given = {"win": table["windows"]["given"], "osx": table["macos"]["given"]}
        self.providers = {
            name: Provider.of(name, {**row, "kind": "library", "names": [name]}) for name, row in self._rows.items()
        }
        self.cuda: Mapping[str, str] = table["cuda"]  # the soname of each of NVIDIA's DLLs
        self.of_drivers = frozenset(table["windows"]["drivers"])
        self.of_windows = frozenset(table["windows"]["system"])

    def is_given(self, name: str, system: str) -> bool:
        """Return whether a library is there whenever Python runs on a system, which is win or osx."""
        return any(fnmatchcase(name, pattern) for pattern in self._given[system])

    def is_system_wide(self, name: str) -> bool:
        """Return whether a DLL's usual place is System32, and not a folder that a package might add to the search."""
        return bool(self._rows.get(name, {}).get("system"))

    def what(self, name: str) -> str:
        """Return the words for a library, such as "the Visual C++ runtime", or "" if the table lacks it."""
        return str(self._rows.get(name, {}).get("what", ""))

    def advice(self, name: str) -> str:
        """Return what to do about a library that no package has, or "" if the table does not say."""
        return str(self._rows.get(name, {}).get("advice", ""))
