"""This module holds what one attempt asks its installers for, with each departure from the project's file."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from unstated.base.console import without_secrets
from unstated.facts.index.files import File
from unstated.facts.index.repositories import Repositories
from unstated.facts.manifests.entries import LINE, Entry, Manifest
from unstated.facts.manifests.requirements import pip_entry
from unstated.installers.sources import Sources
from unstated.model.checks import Check
from unstated.model.source import Place
from unstated.model.specs import Spec, canonical
from unstated.model.versions import contains, overlap
from unstated.rulebook import Rulebook
from unstated.workflows.setup.build_plan import BuildPlan


def is_pin(versions: str) -> bool:
    """Return whether a range admits just one release."""
    return bool(re.fullmatch(r"===?[^,*]+", versions))


@dataclass
class Requirements:
    """The requirements are what one attempt of `setup` asks its installers for.

    `pip` and `conda` are keyed by canonical name. `others` are pip's lines for folders and addresses.
    """

    book: Rulebook
    sources: Sources
    platform: str
    pip: dict[str, list[Entry]] = field(default_factory=dict)
    conda: dict[str, Entry] = field(default_factory=dict)
    constraints: list[Entry] = field(default_factory=list)
    others: list[Entry] = field(default_factory=list)
    unresolved: list[Entry] = field(default_factory=list)  # locations whose requirements only a build would tell
    departures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # such as that an index has no dates
    lacking: list[str] = field(default_factory=list)  # the file's lines that could not be installed
    withdrawn: set[str] = field(default_factory=set)  # what an index has, and this attempt could not install
    locked: set[str] = field(default_factory=set)  # what a lock pins, with all that it depends on
    sourced: Sequence[Manifest] = ()  # the project's tables, which say where a package that we add comes from
    conda_from_later: bool = False  # years later, for want of anything nearer
    has_gpu: bool = False
    unreachable: list[Check] = field(default_factory=list)  # one for each address that was left out
    builds: BuildPlan | None = None  # of the project's own tree
    from_tree: set[str] = field(default_factory=set)  # the packages that those builds install, and no index may
    requires_hashes: bool = False  # as in pip's hash-checking mode
    announced: dict[str, list[str]] = field(default_factory=dict)  # the departures that tell of each added package

    @cached_property
    def repositories(self) -> Repositories:
        """Return this attempt's own copy of the indexes and find-links pages.

        Assigning a package to one of them does not affect other attempts.
        """
        return self.sources.repositories()

    def depart(self, what: str, entry: Entry | None = None) -> str:
        """Note a departure from the file, at the entry's line if it has one, and return the note."""
        place = f"{self.name_of(entry.place)}: " if entry and entry.place.source.text else ""
        line = without_secrets(place + what)
        if line not in self.departures:
            self.departures.append(line)
        return line

    def name_of(self, place: Place) -> str:
        """Return a place's file and line. A file of the project is named by its path from the project's folder."""
        path, project = (Path(os.path.abspath(each)) for each in (place.source.path, self.sources.project))
        return f"{path.relative_to(project).as_posix() if project in path.parents else path.name}:{place.line}"

    def hashes(self, name: str) -> set[str] | None:
        """Return the hashes that a package's file may have, and None if it may have any."""
        entries = [*self.pip.get(name, ()), *(each for each in self.constraints if canonical(each.name) == name)]
        listed = [set(entry.hashes) for entry in entries if entry.hashes]
        return set.intersection(*listed) if listed else None

    def is_firm(self, name: str) -> bool:
        """Return whether a requirement must not be loosened, since another release could be an unrelated project's."""
        if name in self.locked or name in self.repositories.ties or self.hashes(name) is not None:
            return True
        own = self.repositories.own_files(name) if len(self.repositories.shared) > 1 else {}
        return any("+" not in file.version for files in own.values() for file in files)

    def add(self, spec: Spec, like: Entry, why: str) -> bool:
        """Add a package from its index, and return whether it was added.

        A package that the project takes from an address or a folder is not added.
        """
        if spec.name in self.from_tree:
            return False
        entry = with_source(replace(like, name=spec.name, versions=spec.versions), self.sourced)
        if entry.location:
            self.depart(f"did not add {spec}, though {why}: it comes from {entry.location}, if asked for", entry)
            return False
        self.pip[spec.name] = [entry]
        self.tie(spec.name)
        self.announced.setdefault(spec.name, []).append(self.depart(f"added {spec}: {why}"))
        return True

    def bound(self, spec: Spec) -> Entry | None:
        """Narrow an installed package to a range and return the new entry, unless a pin or a source forbids that."""
        listed = [*self.pip.get(spec.name, ()), *filter(None, [self.conda.get(spec.name)])]
        is_allowed = all(overlap(entry.versions, spec.versions) for entry in listed)
        if not is_allowed or self.requires_hashes or self.is_firm(spec.name) or spec.name in self.from_tree:
            return None
        entry = pip_entry(str(spec), Place.at(self.sources.project), LINE)
        self.pip.setdefault(spec.name, []).append(entry)
        return entry

    def lift(self, bounds: Iterable[Entry]) -> None:
        """Forget entries that `bound` has added."""
        for bound in bounds:
            name = canonical(bound.name)
            if rest := [entry for entry in self.pip.pop(name, ()) if entry is not bound]:
                self.pip[name] = rest

    def take_back(self, names: Iterable[str]) -> None:
        """Forget packages that `add` has added."""
        for name in names:
            self.pip.pop(name, None)
            self.repositories.ties.pop(name, None)

    def tie(self, name: str) -> None:
        """Restrict a requested package to the index that its line names, unless that is already the only index."""
        tied = [self.sources.of_entry(entry) for entry in self.pip[name] if entry.index and not entry.marker]
        if tied and tied[:1] != self.repositories.shared:
            self.repositories.ties[name] = tied[0]

    def withdraw(self, name: str, why: str) -> None:
        """Replace the note that a package was added with a note that it could not be."""
        self.withdrawn.add(name)
        announced = self.announced.pop(name, [])
        self.departures = [line for line in self.departures if line not in announced]
        self.depart(f"could not add {name}: {why}")

    def loosen(self, name: str, why: str) -> None:
        """Drop a package's range. Drop the package itself if it has no range, or if we added it."""
        first = self.pip[name][0]
        if self.is_ours(name):
            self.take_back([name])
            self.withdraw(name, why)
        elif any(entry.versions for entry in self.pip[name]):
            self.pip[name] = [replace(first, versions="")]
            self.depart(f"unpinned {first.name}{first.versions}: {why}", first)
        else:
            self.leave_out(name, f"left out {first.name}: {why}")
            if self.repositories.files(name):
                self.withdrawn.add(name)

    def is_ours(self, name: str) -> bool:
        """Return whether a requested package is our own addition, which no file lists."""
        return not any(entry.place.source.text for entry in self.pip[name])

    def leave_out(self, name: str, departure: str) -> None:
        """Go on without a package that can't be had."""
        first = self.pip.pop(name)[0]
        if first.place.source.text:
            self.lacking.append(name)
        self.depart(departure, first)

    @property
    def has_a_line_left(self) -> bool:
        """Return whether anything that a file lists is still to be installed."""
        entries = (*self.conda.values(), *self.others, *(each for named in self.pip.values() for each in named))
        return any(entry.place.source.text for entry in entries)

    def leaves_to_conda(self, name: str, version: str) -> bool:
        """Return whether conda's release of a package will do.

        The `pip:` section may want another source or version.
        """
        is_sourced = name in self.repositories.ties or any(canonical(entry.name) == name for entry in self.others)
        return not is_sourced and all(spec.contains(version) for spec in self.specs if spec.name == name)

    @property
    def specs(self) -> list[Spec]:
        """Return the spec of each of pip's requirements that has no marker left to evaluate."""
        return [
            Spec(name, entry.versions) for name, entries in self.pip.items() for entry in entries if not entry.marker
        ]

    def pinned_files(self) -> Iterator[list[File]]:
        """Yield the index's files of each pinned release. A pin such as `==1.9.*` counts too."""
        for spec in self.specs:
            is_pinned = is_pin(spec.versions) or re.fullmatch(r"==\d+\.[\d.]+\*", spec.versions)
            if is_pinned and (files := self.files_of(spec)):
                yield files

    def files_of(self, spec: Spec) -> list[File]:
        """Return the indexes' files for the releases that a spec admits, ignoring local versions such as `+cu121`."""
        public = spec.versions.partition("+")[0]
        return [file for file in self.repositories.files(spec.name) if contains(public, file.version)]

    @cached_property
    def tabled(self) -> set[str]:
        """Return the names of the packages that the module table knows."""
        rows = map(self.book.modules.row, self.book.modules.names)
        return {row.package.name for row in rows if row and row.package}


def with_source(entry: Entry, sourced: Sequence[Manifest]) -> Entry:
    """Give a plain requirement the index or the location that another file has for its name."""
    if not entry.name or entry.index or entry.location or entry.constraint:
        return entry
    namesakes = [each for manifest in sourced for each in manifest.pip if canonical(each.name) == canonical(entry.name)]
    for other in namesakes:
        if other.location:
            return replace(other, marker=entry.marker or other.marker, extras=entry.extras or other.extras)
        if other.index and not other.marker:
            return replace(entry, index=other.index)
    return entry
