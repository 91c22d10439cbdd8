"""This module tells what a binary would link to among distributions that are not installed.

No search path exists yet, so a library counts as found if any of the distributions ships a file of its name.
"""

from __future__ import annotations

import posixpath
from collections import Counter
from functools import cached_property
from typing import BinaryIO, NamedTuple, Sequence

from unstated.base.storage import digest
from unstated.checks.owners import Owners
from unstated.facts.distributions.base import Distribution
from unstated.facts.machine.elf import BadElf, parse_elf
from unstated.rulebook import Rulebook

# The binaries of one distribution link alike and are compiled alike, so a few of them speak for the rest.
_MOST_FILES = 4
_MOST_BYTES = 12 << 20
_MOST_BYTES_IF_NEEDED = 64 << 20


class Binary(NamedTuple):
    """A binary is the summary of one compiled file. Only its marker strings are filled in unless the file is ELF."""

    words: Sequence[str] = ()  # those of the table of signatures that it holds
    needed: Sequence[str] = ()
    needed_versions: Sequence[Sequence[str]] = ()  # pairs of a soname and a symbol version
    versions: Sequence[str] = ()
    executable_stack: bool = False


class Linked(NamedTuple):
    """This is the result of linking a binary: the sonames and symbol versions that it would not get."""

    missing: list[str]
    missing_versions: list[tuple[str, str]]
    executable_stacks: list[str]  # the names of the files that ask for one


class ShippedLoader:
    """This loader links among the files of some distributions, and reads only a few binaries of each."""

    def __init__(self, owners: Owners, book: Rulebook) -> None:
        self._owners = owners
        signatures = book.table("signatures")
        self._words = sorted({word for row in signatures["binary"] for word in words_of(row)})
        self._on_every_system = tuple(signatures["system"]["libraries"])
        self._binaries: dict[tuple[str, str], Binary] = {}
        self._files_read: Counter[str] = Counter()
        self._bytes_read: Counter[str] = Counter()

    def read(self, distribution: Distribution, path: str, *, is_needed: bool = False) -> Binary:
        """Return the summary of a binary, which is empty if enough of its distribution has been read.

        `is_needed` allows more files to be read, for a question that those read so far have not settled.
        """
        name = distribution.name
        if (name, path) in self._binaries:
            return self._binaries[name, path]
        total = self._bytes_read[name] + distribution.size(path)
        is_cheap = self._files_read[name] < _MOST_FILES and total <= _MOST_BYTES
        if not is_cheap and not (is_needed and total <= _MOST_BYTES_IF_NEEDED):
            return Binary()
        self._files_read[name] += 1
        self._bytes_read[name] = total
        try:
            binary = Binary(*distribution.remembered(path, f"binary 1 {digest(self._words)}", self._digest))
        except OSError:
            binary = Binary()
        self._binaries[name, path] = binary
        return binary

    def _digest(self, file: BinaryIO) -> Binary:
        data = file.read()
        words = [word for word in self._words if word.encode() in data]
        try:
            elf = parse_elf(data)
        except BadElf:
            return Binary(words)
        needed_versions = [(name, version) for name, versions in elf.needed_versions.items() for version in versions]
        return Binary(words, elf.needed, needed_versions, sorted(elf.versions), elf.executable_stack)

    def link(self, distribution: Distribution, path: str) -> Linked:
        """Return what a binary, and the libraries of its own distribution that it needs, would not get."""
        linked = Linked([], [], [])
        queue = [path]
        for each in queue:
            binary = self.read(distribution, each)
            if binary.executable_stack:
                linked.executable_stacks.append(posixpath.basename(each))
            for soname in map(posixpath.basename, binary.needed):
                copies = self._copies.get(soname, [])
                queue += [copy for owner, copy in copies if owner is distribution and copy not in queue]
                if not copies and not soname.startswith(self._on_every_system):
                    linked.missing.append(soname)
            if distribution.package.is_wheel:  # conda's own packages state the versions that they need
                linked.missing_versions.extend(
                    (soname, version) for soname, version in binary.needed_versions if self._lacks(soname, version)
                )
        return linked

    def _lacks(self, soname: str, version: str) -> bool:
        """Return whether conda's copy of a library, which goes before the system's, lacks a symbol version."""
        for owner, path in self._copies.get(soname, ()):
            if not owner.package.is_wheel and _is_in_the_prefixes_lib(path):
                versions = self.read(owner, path, is_needed=True).versions
                return bool(versions) and version not in versions
        return False

    def has(self, soname: str) -> bool:
        """Return whether a distribution ships a library of this name, or every system has one."""
        return soname in self._copies or soname.startswith(self._on_every_system)

    @cached_property
    def _copies(self) -> dict[str, list[tuple[Distribution, str]]]:
        """Return each shipped library, with its distribution and its path, by its file's name."""
        copies: dict[str, list[tuple[Distribution, str]]] = {}
        for distribution in self._owners.by_name.values():
            for path in distribution.files:
                if ".so" in path:
                    copies.setdefault(posixpath.basename(path), []).append((distribution, path))
        return copies


def words_of(row: dict[str, Sequence[str]]) -> list[str]:
    """Return all the words that a row of the table of signatures looks for in a binary."""
    return [*row["holds"], *row["lacks"], str(row["sure"])]


def _is_in_the_prefixes_lib(path: str) -> bool:
    """Return whether a conda package's file lies in the prefix's lib folder, as seen from either kind of site."""
    return posixpath.dirname(path) in ("../lib", "../..", "../../../lib")
