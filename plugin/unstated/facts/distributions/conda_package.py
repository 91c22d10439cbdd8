"""This module reads a conda package that is not installed as a distribution."""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO, Sequence

from unstated.base.errors import UnstatedError
from unstated.base.storage import read_json
from unstated.facts.distributions.base import Distribution
from unstated.model.facts import Package

_SITES = ("site-packages", "lib/python*/site-packages", "Lib/site-packages")  # noarch, Unix and Windows


class CondaPackage(Distribution):
    """A conda package is read from the folder into which it has been extracted. None of its scripts is run."""

    def __init__(self, package: Package, folder: Path) -> None:
        super().__init__(package)
        self._folder = folder
        self.site = next((site for pattern in _SITES for site in folder.glob(pattern)), folder / _SITES[0])

    @classmethod
    def extracted(cls, package: Package, archive: Path, folder: Path) -> CondaPackage:
        """Extract a .conda or .tar.bz2 file into a folder, and return its distribution."""
        from rattler.package_streaming import extract  # slow to import

        try:
            extract(str(archive), str(folder))
        except Exception as error:  # py-rattler's errors have no common base
            raise UnstatedError(f"{archive.name} can't be extracted: {error}") from None
        return cls(package, folder)

    def list_files(self) -> list[str]:
        paths: list[str] = []
        for root, folders, names in os.walk(self._folder):
            if Path(root) == self._folder and "info" in folders:
                folders.remove("info")
            below_site = Path(os.path.relpath(root, self.site))
            paths += [(below_site / name).as_posix() for name in names]
        return sorted(paths)

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def open(self, path: str) -> BinaryIO:
        file = Path(os.path.realpath(self.site / path))
        if self._folder.resolve() not in file.parents:  # a link must not lead to this machine's files
            raise FileNotFoundError(self.place(path))
        return file.open("rb")

    def place(self, path: str) -> str:
        return f"{self.package.conda_name or self.name}-{self.version}/{path}"

    @property
    def conda_depends(self) -> Sequence[str]:
        return list(read_json(self._folder / "info" / "index.json").get("depends", ()))
