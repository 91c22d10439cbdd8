"""This module lets a plan look for each package on the indexes that the request's files name."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Sequence

from unstated.facts.index.client import Index
from unstated.facts.index.files import File
from unstated.facts.machine.environment import Environment
from unstated.facts.manifests.entries import Manifest
from unstated.installers.sources import Sources
from unstated.model.specs import canonical
from unstated.rulebook import Rulebook


class SourcedIndex(Index):
    """A sourced index asks the indexes that some manifests name. A package that names one is looked up only there."""

    def __init__(self, manifests: Sequence[Manifest], environment: Environment, book: Rulebook) -> None:
        first = manifests[0]
        entries = [entry for each in manifests for entry in each.pip]
        whole = replace(first, pip=entries, indexes=[index for each in manifests for index in each.indexes])
        sources = Sources(whole, (), Path(first.source.path).absolute().parent, environment, book)
        super().__init__(book.settings.cache_dir, variables=sources.pip_settings())
        self._repositories = sources.repositories()
        for entry in entries:
            if entry.name and entry.index:
                self._repositories.ties[canonical(entry.name)] = sources.of_entry(entry)

    def files(self, name: str) -> list[File]:
        """Return a package's files from the repositories that may serve it, each with its credentials."""
        found = self._repositories.files(name)
        return [file._replace(url=self._repositories.with_credentials(file.url)) for file in found]
