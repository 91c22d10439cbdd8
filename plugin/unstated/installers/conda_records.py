"""A solve of conda packages ends in records, which have one form whether conda, mamba or py-rattler has solved."""

from __future__ import annotations

import re
from typing import Collection, Iterable, NamedTuple, Sequence

from unstated.facts.index.files import File
from unstated.model.facts import CONDA, Package
from unstated.model.tables import Names
from unstated.planner.resolution import PackageFile, Resolved
from unstated.planner.search import Requirement


class Record(NamedTuple):
    """A record describes one build of a conda package, and the file that holds the build."""

    name: str
    version: str
    build: str
    file: File  # its address has no credentials
    depends: tuple[str, ...] = ()  # match specs; conda lists them only for a package that it has still to download

    @property
    def dependencies(self) -> list[str]:
        """Return the names of the packages that the build depends on."""
        return [re.split(r"[\s<>=!~\[]", spec)[0] for spec in self.depends]


def as_packages(records: Iterable[Record], names: Names, requested: Collection[str]) -> dict[str, Package]:
    """Return the records as packages by name. A package that rules know by several names appears under each."""
    return {
        key: Package(key, record.version, CONDA, key in requested, record.build, record.name)
        for record in records
        for key in names.keys(record.name)
    }


def as_resolved(
    records: Sequence[Record], names: Names, requested: Collection[str], added: Sequence[Requirement]
) -> Resolved:
    """Return the result of a resolve that would install all of these records."""
    packages = as_packages(records, names, requested)
    files = {record.name: PackageFile(record.file.filename, record.file.url, record.file.sha256) for record in records}
    return Resolved(
        packages, frozenset(packages), added, files={key: files[each.conda_name] for key, each in packages.items()}
    )
