"""This module works out where each of a file's pip commands looks for packages, and reads them from there."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Callable, Iterable

from unstated.base.console import expanded, without_secrets
from unstated.facts.index.client import ABSENT, ABSENT_AT_A_VENDOR, HostNotAllowed, Unreachable
from unstated.facts.index.files import File
from unstated.facts.index.hosts import host_of
from unstated.facts.index.offers import Offer, Taste
from unstated.facts.index.pip_places import PipPlaces
from unstated.facts.index.plain_resolver import Candidate, Declared
from unstated.facts.index.repositories import Kind, Repository
from unstated.facts.index.shelf import Search, Stock
from unstated.facts.manifests.entries import BLOCK, FLOW, LINE, Entry
from unstated.model.specs import canonical
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.network import Network

NOTHING_CACHED = "the run is offline, and nothing is in the cache"
_ALL = ":all:"


class Supplies:
    """This class holds a `CommandSupply` for each of a file's pip commands. They serve every Python."""

    def __init__(self, install: Install, network: Network, deadline: float) -> None:
        self._install = install
        self._network = network
        self._deadline = deadline
        self._by_step: dict[int, CommandSupply] = {}

    def at(self, step: int) -> CommandSupply:
        """Return the supply of the command that is a script's step. Any other file is one command, at step 0."""
        if step not in self._by_step:
            self._by_step[step] = CommandSupply(self._install, self._network, step, self._deadline)
        return self._by_step[step]

    def offer_for(self, entry: Entry, name: str = "") -> Offer | None:
        """Return what a line's command finds of its package, or of another `name`, or None if that is not known."""
        with suppress(Unreachable, TimeoutError):
            return self.at(entry.step).offer(name or canonical(entry.name))
        return None


class CommandSupply:
    """A supply gives the resolver the files and the metadata that one pip command would find on its indexes."""

    def __init__(self, install: Install, network: Network, step: int, deadline: float) -> None:
        self._install = install
        self._network = network
        self._deadline = deadline
        own = [entry for entry in install.manifest.pip if entry.step == step]
        self._ties = {canonical(entry.name): entry for entry in own if entry.index}
        own_lines = (entry for entry in own if not entry.name and not entry.location)
        self._options = [(entry, option) for entry in own_lines for option in entry.options]
        self._hashes: dict[str, frozenset[str]] = {}
        for entry in own:
            digests = {each.removeprefix("sha256:") for each in entry.hashes}
            if digests and all(each.startswith("sha256:") for each in entry.hashes):
                name = canonical(entry.name)
                self._hashes[name] = self._hashes.get(name, frozenset()) | digests

    def offer(self, name: str) -> Offer:
        """Return what the command's indexes have of a package. Raise Unreachable if that is not known."""
        if self._network.has_nothing:
            raise Unreachable(NOTHING_CACHED)
        search = self._search(name)
        return self._network.shelf.offer(name, search, self._deadline)

    def declared(self, candidate: Candidate) -> Declared:
        """Return what a candidate's file declares. A candidate with no file declares nothing."""
        if not candidate.file:
            return Declared()
        if self._network.has_nothing:
            return Declared(doubt=NOTHING_CACHED, is_outage=True)
        return self._network.shelf.declared(candidate.file, self._deadline)

    def read_ahead(
        self, name: str, choose: Callable[[Offer], Iterable[File]], then: Callable[[Declared], None]
    ) -> None:
        """Start to read a package's offer and the chosen files' metadata, and call `then` with each in a thread."""
        if self._network.has_nothing:
            return
        with suppress(Unreachable):
            search = self._search(name)
            shelf = self._network.shelf

            def read_files() -> None:
                for file in choose(shelf.offer(name, search)):
                    shelf.in_background(lambda file=file: then(shelf.declared(file)))  # type: ignore[misc]

            shelf.in_background(read_files)

    def taste(self, name: str) -> Taste:
        """Return the options by which the command chooses among a package's files."""
        only_binary, no_binary = self._formats
        return Taste(
            takes_prereleases=self._has("--pre") or bool(self._settings and self._settings.pre),
            takes_wheels=name in only_binary or no_binary.isdisjoint((name, _ALL)),
            takes_sdists=name in no_binary or only_binary.isdisjoint((name, _ALL)),
            prefers_wheels=self._has("--prefer-binary"),
            hashes=self._hashes.get(name, ()),
        )

    def _has(self, flag: str) -> bool:
        return any(option.name == flag for _, option in self._options)

    @cached_property
    def _formats(self) -> tuple[set[str], set[str]]:
        named: dict[str, set[str]] = {"--only-binary": set(), "--no-binary": set()}
        for _, option in self._options:
            if option.name in named:
                named[option.name].update(map(canonical, option.value.split(",")))
        return named["--only-binary"], named["--no-binary"]

    @cached_property
    def _settings(self) -> PipPlaces | None:
        with suppress(Unreachable):
            return None if self._network.has_nothing else self._network.pip_places
        return None

    def _search(self, name: str) -> Search:
        manifest = self._install.manifest
        shared = self._shared
        if tie := self._ties.get(name):
            is_flat = any(index.is_flat and index.address == tie.index for index in manifest.indexes)
            shared = (self._stock(tie.index, "links" if is_flat else "simple", tie.place.source.path),)
        return Search(shared, manifest.index_strategy == "first-index", self._install.as_of)

    @cached_property
    def _shared(self) -> tuple[Stock, ...]:
        """Return the places in which the command looks for any package, as pip combines its settings and options."""
        settings = self._network.pip_places
        indexes = [Stock(Repository(address, address)) for address in settings.indexes]
        links = [Stock(Repository(address, address, "links")) for address in settings.find_links]
        for entry, option in self._options:
            path = entry.place.source.path
            if option.name == "--index-url":
                # In a requirements file this also drops the extra indexes that came before.
                kept = [] if entry.layout in (LINE, BLOCK, FLOW) else indexes[1:]
                indexes = [self._stock(option.value, "simple", path), *kept]
            elif option.name == "--extra-index-url":
                indexes.append(self._stock(option.value, "simple", path))
            elif option.name == "--find-links":
                links.append(self._stock(option.value, "links", path))
        searched = [index for index in self._install.manifest.indexes if not index.is_explicit]
        if any(index.is_default for index in searched):
            indexes = indexes[1:]
        declared = [
            self._stock(index.address, "links" if index.is_flat else "simple", index.place.source.path)
            for index in sorted(searched, key=lambda index: index.is_default)
        ]
        return (*links, *([] if self._has("--no-index") else [*declared, *indexes]))

    def _stock(self, written: str, kind: Kind, file: Path) -> Stock:
        """Return a place that the file names, with the reason if it must not be asked."""
        hosts = self._network.hosts
        address = hosts.expand(written) if hosts else expanded(written)
        vendor = next((each for each in self._install.book.cuda.indexes if each.base in address), None)
        only_has = frozenset([*vendor.packages, *vendor.companions]) if vendor else None
        refusal = ""
        if hosts and not hosts.admits(address):
            refusal = str(HostNotAllowed(host_of(without_secrets(address))))
        elif "$" in address:
            refusal = f"{without_secrets(written)} holds a variable that is not filled in"
        elif not re.match(r"[\w+]+://|file:", address):
            beside = file.absolute().parent / address
            address = str(beside if beside.exists() else Path(address).absolute())
            if self._install.manifest.image or not Path(address).exists():
                refusal = f"the folder {written} is not at hand"
        absent = ABSENT_AT_A_VENDOR if vendor else ABSENT
        return Stock(Repository(address, written, kind, absent=absent), only_has, refusal)
