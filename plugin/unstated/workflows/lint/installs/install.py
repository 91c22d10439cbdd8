"""An install is one environment that a file describes, taken for one platform and one Python."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from unstated.facts.index.offers import Interpreter
from unstated.facts.manifests.entries import PIP, Entry, Manifest
from unstated.facts.manifests.selection import applies
from unstated.model.specs import canonical
from unstated.model.versions import intersect
from unstated.rulebook import Rulebook
from unstated.workflows.lint.installs.image import Container
from unstated.workflows.lint.installs.pythons import ChosenPython


class CudaIndex(NamedTuple):
    """A CUDA index is an index or a find-links page whose address names a build, such as cu118, cu12 or cpu."""

    entry: Entry
    url: str
    variant: str


@dataclass
class Install:
    """An install knows which of a file's lines count on its machine, and what they ask for. It reads no index."""

    manifest: Manifest
    book: Rulebook
    platform: str
    chosen_python: ChosenPython
    driver: str | None = None
    cards: str | None = None
    as_of: date | None = None  # no release from after this day counts

    @property
    def python(self) -> str:
        """Return the minor version of the Python that the file is judged for."""
        return self.chosen_python.python

    @property
    def allowed_pythons(self) -> list[str]:
        """Return the Pythons that the file may be installed on, newest first."""
        return list(self.chosen_python.allowed)

    @property
    def is_python_named(self) -> bool:
        """Return whether the user or the project has said which Python it is, or allows only old ones."""
        return self.chosen_python.is_named

    @cached_property
    def container(self) -> Container:
        return Container(self.manifest, self.book)

    @cached_property
    def interpreter(self) -> Interpreter:
        return Interpreter(self.platform, self.chosen_python.in_full, self.container.is_musl)

    def key(self, entry: Entry) -> str:
        """Return the name under which the rules know an entry's package, or "" if the entry names no package."""
        if entry.installer != PIP:
            return self.book.names.keys(entry.name)[0] if entry.name else ""
        return (self.book.package_at(entry.location) if entry.location else None) or canonical(entry.name)

    def counts(self, entry: Entry) -> bool:
        """Return whether an entry is valid, and its marker holds on this machine."""
        return applies(entry, self.platform, self.chosen_python.in_full)

    @cached_property
    def entries(self) -> list[Entry]:
        """Return the entries whose packages count on this machine, conda's first."""
        return [entry for entry in [*self.manifest.conda, *self.manifest.pip] if self.key(entry) and self.counts(entry)]

    @cached_property
    def conda_entries(self) -> list[Entry]:
        """Return the entries that count on this machine and that conda is asked to install."""
        return [entry for entry in self.entries if entry.installer != PIP and not entry.constraint]

    @cached_property
    def pip_entries(self) -> list[Entry]:
        """Return the entries that count on this machine and that pip is asked to install."""
        return [entry for entry in self.entries if entry.installer == PIP and not entry.constraint]

    @cached_property
    def listed(self) -> dict[str, list[Entry]]:
        """Return the entries by package.

        Where conda and pip both list a package, only pip's count, since pip runs last.
        """
        found: dict[str, list[Entry]] = {}
        for entry in self.entries:
            keys = [self.key(entry)] if entry.installer == PIP else self.book.names.keys(entry.name)
            for key in keys:
                if key in found and found[key][0].installer != entry.installer:
                    del found[key]
                found.setdefault(key, []).append(entry)
        return found

    def asked(self, key: str) -> str:
        """Return the range of versions to which the file's lines confine a package."""
        return intersect(*dict.fromkeys(entry.versions for entry in self.listed.get(key, ())))

    def is_pinned(self, key: str) -> bool:
        """Return whether a line of the file, or its lock, names the very release of a package."""
        lines = self.listed.get(key, ())
        return key in self.manifest.locked or any(re.fullmatch(_ONE_RELEASE, entry.versions) for entry in lines)

    def is_optional(self, entry: Entry) -> bool:
        """Return whether an extra or a group lists the entry, on top of the main list."""
        return self.manifest.base is not None and entry not in self._inherited

    @cached_property
    def _inherited(self) -> set[Entry]:
        return set(self.manifest.base.pip if self.manifest.base else ())

    def first_channel(self, entry: Entry) -> str:
        """Return the channel from which conda will take a package that a vendor's GPU channel also builds."""
        vendor = self.book.cuda.gpu_channel
        having = (channel for channel in self.manifest.channels if channel in (vendor.channel, *vendor.rivals))
        return entry.channel or next(having, "")

    @cached_property
    def cuda_indexes(self) -> list[CudaIndex]:
        """Return each of the file's indexes whose address names a build."""
        found = []
        for entry, option in self.manifest.index_options():
            named = re.search(r"(?<![a-z])(?:cu|cuda-)(\d{2,3})(?!\d)|[/+](cpu)\b", option.value.replace("%2B", "+"))
            if named:
                found.append(CudaIndex(entry, option.value, named[2] or f"cu{named[1]}"))
        return found


_ONE_RELEASE = r"===?[^,*]+|==\d+\.\d+\.\d+\.\*"  # the second is conda's `=1.2.3`
