"""A solve of conda packages ends in records, which have one form whether conda, mamba or py-rattler has solved."""

from __future__ import annotations

import re
from typing import Collection, Iterable, NamedTuple

from unstated.facts.index.files import File
from unstated.model.facts import CONDA, Package
from unstated.model.tables import Names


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
    """Return the records as packages, under each name by which the rules know them."""
    return {
        key: Package(key, record.version, CONDA, key in requested, record.build, record.name)
        for record in records
        for key in names.keys(record.name)
    }
