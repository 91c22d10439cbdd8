"""This module lets a dry run resolve without a build: an empty wheel stands in for each sdist and folder."""

from __future__ import annotations

import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Callable, Collection, Sequence

from unstated._compat import InvalidRequirement
from unstated._compat import Requirement as Pep508
from unstated.facts.index.files import File
from unstated.facts.index.repositories import Repositories
from unstated.facts.index.sdists import metadata_in
from unstated.facts.machine.sources import Project, read_project
from unstated.installers.uv.resolver import Answer
from unstated.model.specs import canonical
from unstated.model.versions import parse_version


class StandIns:
    """Stand-ins are empty wheels, each with the requirements that can be read from its source with nothing run."""

    def __init__(self, folder: Path, repositories: Repositories) -> None:
        self.folder = folder
        self._repositories = repositories
        self.versions: dict[str, set[str]] = {}

    def for_folder(self, source: Path) -> Project:
        """Make the stand-in for a project's folder, and return that project's name and version."""
        project = read_project(source)
        project = project._replace(name=canonical(project.name or re.sub(r"[^A-Za-z0-9]+", "-", source.name)))
        self._write(project)
        return project

    def supply(self, answer: Answer, candidates: Callable[[str], Sequence[File]], asked: Collection[str]) -> bool:
        """Make a stand-in for each sdist that uv would have considered, and return whether there were any.

        `candidates` lists the best file of each release that may be taken, the newest first. uv stops at the first
        package that has no wheel, so all the `asked` ones that have none are then supplied together.
        """
        listed = [pin for pin in answer.pins.values() if pin.files]
        self._repositories.fetch(pin.name for pin in listed)
        due = [
            file
            for pin in listed
            for file in candidates(pin.name)[:1]
            if parse_version(file.version) > parse_version(pin.version) and self._is_due(file)
        ]
        if answer.failure and answer.failure.conflict:
            for name, versions in answer.failure.conflict.without_wheels.items():
                files = [file for file in candidates(name) if self._is_due(file)]
                named = [file for file in files if file.version in versions]
                due += (named or files)[:1]
            if due:
                self._repositories.fetch(asked)
                due += [file for name in asked for file in candidates(name)[:1] if self._is_due(file)]
        for file in dict.fromkeys(due):
            located = file._replace(url=self._repositories.with_credentials(file.url))
            self._write(
                Project(file.name, file.version, metadata_in(self._repositories.index, located)["requires-dist"])
            )
        return bool(due)

    def _is_due(self, file: File) -> bool:
        return not file.is_wheel and file.version not in self.versions.get(file.name, ())

    def _write(self, project: Project) -> None:
        """Write an empty wheel with a project's metadata, less each requirement that is malformed or has a URL."""
        requires = []
        for line in project.requires:
            with suppress(InvalidRequirement):
                if not Pep508(line).url:
                    requires.append(line)
        stem = f"{project.name.replace('-', '_')}-{project.version}"
        with zipfile.ZipFile(self.folder / f"{stem}-py2.py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", project._replace(requires=tuple(requires)).metadata())
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
        self.versions.setdefault(project.name, set()).add(project.version)
