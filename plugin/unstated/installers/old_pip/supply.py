"""This module answers our own resolver's questions from a request's repositories, as they were on a date."""

from __future__ import annotations

from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping

from unstated.base import budget
from unstated.facts.index.client import local_path
from unstated.facts.index.files import File
from unstated.facts.index.offers import Offer
from unstated.facts.index.pages import of_project, read_folder
from unstated.facts.index.plain_resolver import Candidate, Declared
from unstated.facts.index.repositories import Repositories, other_than
from unstated.installers.uv.packages import lenient_metadata
from unstated.model.facts import Package


class DatedSupply:
    """A dated supply offers the releases that had come out by a request's cutoffs.

    `settings` are the request's, in the keys of uv.toml. A release counts with all its files from its first upload on,
    since the wheels of the oldest releases were added years later.
    """

    def __init__(
        self,
        repositories: Repositories,
        settings: Mapping[str, Any],
        read_sdist: Callable[[File], list[str]],
        pool: Executor,
    ) -> None:
        self.given: dict[str, Declared] = {}  # what the packages require that do not come from a repository
        self.undated: set[str] = set()
        self._repositories = repositories
        self._settings = settings
        self._read_sdist = read_sdist
        self._pool = pool
        self._offers: dict[str, Offer] = {}
        self._declared: dict[File, Declared] = {}

    def offer(self, name: str) -> Offer:
        if name not in self._offers:
            self._offers[name] = Offer([*self._by_the_cutoff(name), *self._stand_ins(name)])
        return self._offers[name]

    def _by_the_cutoff(self, name: str) -> list[File]:
        listing = self._repositories.listing(name)
        files = [file for each in listing.values() for file in each]
        cutoff = self._settings.get("exclude-newer-package", {}).get(name, self._settings.get("exclude-newer"))
        if not cutoff:
            return files
        dated = [file for file in files if file.uploaded]
        undated = {
            each: other_than(listed, dated) for each, listed in listing.items()
        }  # a copy has its original's date
        if any(listed for each, listed in undated.items() if each.kind != "links"):
            self.undated.add(name)
        released = {file.version for file in dated if file.uploaded[:10] <= cutoff[:10]}
        released.update(file.version for listed in undated.values() for file in listed)
        return [file for file in files if file.version in released]

    def _stand_ins(self, name: str) -> list[File]:
        folders = [local_path(address) or Path() for address in self._settings.get("find-links", ())]
        return [file for folder in folders for file in of_project(read_folder(folder), name)]

    def declared(self, candidate: Candidate) -> Declared:
        budget.check("the resolve")
        if not candidate.file:
            return self.given.get(candidate.name, Declared())
        return self._of_file(candidate.file)

    def _of_file(self, file: File) -> Declared:
        if file not in self._declared:
            index = self._repositories.index
            located = file._replace(url=self._repositories.with_credentials(file.url))
            lines = index.requirements(located) if file.is_wheel else self._read_sdist(located)
            requires = lenient_metadata(Package(file.name, file.version), lines)["requires-dist"]
            self._declared[file] = Declared(requires, index.requires_python(located))
        return self._declared[file]

    def read_ahead(
        self, name: str, choose: Callable[[Offer], Iterable[File]], then: Callable[[Declared], None]
    ) -> None:
        """Start to read a package's page and its likely wheels. A failure is met again by whoever needs the answer."""

        def read() -> None:
            for file in choose(self.offer(name)):
                if file.is_wheel:
                    then(self._of_file(file))

        self._pool.submit(read)
