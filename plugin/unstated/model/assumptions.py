"""This module types metadata/assumptions.toml, whose comments say what each key means."""

from __future__ import annotations

import re
from typing import Any, Mapping, NamedTuple, Sequence

from unstated.model.versions import contains, intersect


class Libstdcxx(NamedTuple):
    """This table tells which gcc a side prefix may take, so that its output runs with the host's libstdc++."""

    compilers: Sequence[str]
    packages: Sequence[str]
    first_gcc: Mapping[str, int]


class Assumptions(NamedTuple):
    """The assumptions are what the commands take for granted where a file or an environment does not say."""

    like_the_index: Sequence[str]
    needs_setting_up: Sequence[str]
    common: Sequence[str]
    with_python: Mapping[str, str]
    setup_py_backend: str
    setup_py_backend_since: str
    beside_torch: Sequence[str]
    easy_builds: Sequence[str]
    only_for_python_2: Sequence[str]
    tied_to_a_python: Sequence[str]
    build_folders: Sequence[str]
    build_folder_hints: Sequence[str]
    conda_compiled: Sequence[str]
    conda_releases: Sequence[Mapping[str, str]]
    capped_by: Mapping[str, Sequence[str]]
    self_capping: Mapping[str, str]
    compilers: Mapping[str, str]
    source_only: Mapping[str, Sequence[str]]
    pip_releases: Sequence[Mapping[str, str]]
    seeded_releases: Mapping[str, str]
    provides: Mapping[str, Sequence[str]]
    latest: Mapping[str, str]
    libstdcxx: Libstdcxx

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Assumptions:
        """Return the assumptions in a parsed assumptions.toml."""
        fields = {key: table[key] for key in cls._fields}
        fields["libstdcxx"] = Libstdcxx(**table["libstdcxx"])
        return cls(**fields)

    def seeded_with(self, python: str) -> list[str]:
        """Return the packages that every new environment of this Python used to have without being asked for them."""
        return [name for name, pythons in self.with_python.items() if contains(pythons, python)]

    def is_build_folder(self, location: str) -> bool:
        """Return whether a file: address is surely the folder in which conda-build made a package.

        `pip freeze` in a conda environment gives each package such an address.
        """
        return any(re.match(f"file:/+{pattern}", location) for pattern in self.build_folders)

    def may_be_build_folder(self, location: str) -> bool:
        """Return whether a file: address resembles a conda-build folder, although it could be the user's folder."""
        is_hinted = any(re.match(f"(?i)file:.*{pattern}", location) for pattern in self.build_folder_hints)
        return is_hinted or self.is_build_folder(location)

    def range_on_conda(self, name: str, python: str) -> str:
        """Return the range of a package's releases that conda-forge has for this Python. "" means all of them."""
        rows = [row for row in self.conda_releases if row["name"] == name and contains(row["python"], python)]
        return intersect(*(row["versions"] for row in rows))
