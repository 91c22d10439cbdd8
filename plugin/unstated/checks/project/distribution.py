"""This module presents the user's own project as a distribution, without building or installing the project."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Sequence

from unstated.checks.project.code_files import is_notebook, list_files
from unstated.checks.project.layout import Layout
from unstated.checks.project.own_modules import OwnModules
from unstated.facts.distributions.base import Distribution
from unstated.model.facts import THE_COMMAND, Package
from unstated.model.versions import NEWEST


class ProjectDistribution(Distribution):
    """A project's files are its Python sources, by the paths under which they are imported: src/ is left off.

    `requirements` are those that the project's files declare, as far as the caller has read them. `code_files` are
    the scripts and notebooks that count, the shallowest first; by default, all in the folder.
    """

    def __init__(self, folder: Path, requirements: Sequence[str] = (), code_files: list[Path] | None = None) -> None:
        self.folder = folder  # as the user has named it
        self.root = Path(os.path.abspath(folder))
        self.modules = OwnModules()
        self.layout = Layout(self.root, self.modules)
        self.listing_errors: list[OSError] = []
        self.code_files = list_files(self.root, self.listing_errors) if code_files is None else code_files
        self._requirements = list(requirements)
        super().__init__(Package(self.layout.name or THE_COMMAND, NEWEST, requested=True, is_direct=True))

    @cached_property
    def _sources(self) -> dict[str, Path]:
        innermost_first = self.layout.homes(self.root)[::-1]
        sources: dict[str, Path] = {}
        for file in self.code_files:
            if not is_notebook(file):
                home = next(home for home in innermost_first if home in file.parents)
                sources.setdefault(file.relative_to(home).as_posix(), file)
        return sources

    def list_files(self) -> list[str]:
        return list(self._sources)

    def read(self, path: str) -> bytes:
        file = self._sources.get(path)
        if not file or not file.is_file():  # reading a pipe would never end
            raise FileNotFoundError(self.place(path))
        return file.read_bytes()

    def place(self, path: str) -> str:
        return str(self._sources.get(path, self.root / path))

    @property
    def requirements(self) -> list[str]:
        return self._requirements
