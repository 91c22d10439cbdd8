"""This module orders the files that the indexes offer of one package as pip does, for any target machine."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import Collection, Iterable, Iterator, NamedTuple

from packaging.specifiers import InvalidSpecifier
from packaging.tags import Tag, compatible_tags, cpython_tags, mac_platforms

from unstated.facts.index.files import File, abi_tag
from unstated.model.versions import clauses, contains, minor, parse_version

# The target's system is taken to be new enough for every wheel.
_NEWEST_GLIBC = 43
_NEWEST_MUSL = 2
_NEWEST_MACOS = (27, 0)
_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class Interpreter(NamedTuple):
    """An interpreter is a CPython on a platform, which is given as a conda subdir."""

    platform: str
    python: str  # in full; 3.11.99 stands for the last release of 3.11
    is_musl: bool = False

    def rank(self, file: File) -> int | None:
        """Return how far down pip's list of tags a file is, or None if pip does not take it. An sdist comes last."""
        ranks = _ranks(self.platform, minor(self.python), self.is_musl)
        rank = min((ranks[tag] for tag in file.tags if tag in ranks), default=None) if file.is_wheel else len(ranks)
        return rank if rank is not None and self.meets(file.requires_python) else None

    def meets(self, requires_python: str) -> bool:
        """Return whether a Requires-Python admits this Python. pip ignores one that is malformed."""
        with suppress(InvalidSpecifier):
            return contains(requires_python, self.python)
        return True


class Taste(NamedTuple):
    """A taste holds those of pip's options that decide which of one package's files it considers."""

    takes_prereleases: bool = False
    takes_wheels: bool = True
    takes_sdists: bool = True
    prefers_wheels: bool = False
    hashes: Collection[str] = ()  # SHA-256 digests, of which the file must have one

    def takes(self, file: File) -> bool:
        """Return whether a file is of a form, and has a hash, that the options allow."""
        has_hash = not self.hashes or not file.sha256 or file.sha256 in self.hashes
        return has_hash and (self.takes_wheels if file.is_wheel else self.takes_sdists)


class Offer:
    """An offer is all that the indexes list of one package.

    `doubt`, if set, says why the indexes may have more files than these. With `lacks_a_vendor`, the doubt is only that
    a vendor's index was not read. Such an index may have wheels of a release that has none elsewhere; its other files
    are only copies.
    """

    def __init__(self, files: Iterable[File], doubt: str = "", *, lacks_a_vendor: bool = False) -> None:
        self.doubt = doubt
        self.lacks_a_vendor = lacks_a_vendor
        by_version: dict[str, list[File]] = {}
        for file in files:
            by_version.setdefault(file.version, []).append(file)
        self.releases = {version: by_version[version] for version in sorted(by_version, key=parse_version)[::-1]}

    def is_in_doubt(self, versions: str) -> bool:
        """Return whether an index may have a wheel in a range that is not listed here."""
        if self.lacks_a_vendor:
            return not any(file.is_wheel for file in self.files_in(versions))
        return bool(self.doubt)

    def files_in(self, versions: str) -> Iterator[File]:
        """Yield every file of the releases in a range, whatever machine it is for, the newest release first."""
        for version, files in self.releases.items():
            if contains(versions, version):
                yield from files

    def choices(self, versions: str, interpreter: Interpreter, taste: Taste = Taste()) -> Iterator[File]:  # noqa: B008
        """Yield the file that pip would take of each release in a range, in the order in which it tries them.

        A pre-release counts only if the range names one or holds nothing else, and a yanked file only if it is pinned
        and there is no other.
        """
        if taste.prefers_wheels:
            yield from self.choices(versions, interpreter, taste._replace(prefers_wheels=False, takes_sdists=False))
            yield from self.choices(versions, interpreter, taste._replace(prefers_wheels=False, takes_wheels=False))
            return
        bounds = list(clauses(versions))
        names_prerelease = any(sign != "!=" and parse_version(version).is_prerelease for sign, version in bounds)
        is_pinned = any(sign == "==" and not version.endswith("*") for sign, version in bounds)
        prereleases, yanked = [], []
        has_yielded = False
        for file in self._best_of_each(versions, interpreter, taste):
            if file.yanked:
                yanked.append(file)
            elif parse_version(file.version).is_prerelease and not (taste.takes_prereleases or names_prerelease):
                prereleases.append(file)
            else:
                has_yielded = True
                yield file
        if not has_yielded:
            yield from prereleases or (yanked if is_pinned else ())

    def _best_of_each(self, versions: str, interpreter: Interpreter, taste: Taste) -> Iterator[File]:
        for version, files in self.releases.items():
            if not contains(versions, version):
                continue
            ranked = [(file, interpreter.rank(file)) for file in files if taste.takes(file)]
            usable = {file: (file.yanked, rank, -_build_number(file)) for file, rank in ranked if rank is not None}
            if usable:
                yield min(usable, key=usable.__getitem__)


def _build_number(file: File) -> int:
    found = re.fullmatch(r"[^-]+-[^-]+-(\d+)[^-]*(-[^-]+){3}\.whl", file.filename)
    return int(found[1]) if found else -1


@lru_cache(maxsize=None)
def _ranks(platform: str, python: str, is_musl: bool) -> dict[Tag, int]:
    number = tuple(map(int, python.split(".")))
    abis = [abi_tag(python, platform)]
    platforms = _platform_tags(platform, is_musl)
    tags = [*cpython_tags(number, abis, platforms), *compatible_tags(number, f"cp{number[0]}{number[1]}", platforms)]
    return {tag: rank for rank, tag in enumerate(dict.fromkeys(tags))}


def _platform_tags(platform: str, is_musl: bool) -> list[str]:
    """Return the platform tags of the wheels that run on a conda subdir, the most specific first."""
    system, _, machine = platform.partition("-")
    if system == "win":
        return [{"64": "win_amd64", "32": "win32"}.get(machine, f"win_{machine}")]
    machine = {"64": "x86_64", "32": "i686"}.get(machine, machine)
    if system == "osx":
        return list(mac_platforms(_NEWEST_MACOS, machine))
    if is_musl:
        names = [f"musllinux_1_{number}" for number in range(_NEWEST_MUSL, -1, -1)]
    else:
        names = []
        for number in range(_NEWEST_GLIBC, 4, -1):
            names += [f"manylinux_2_{number}", *filter(None, [_LEGACY_MANYLINUX.get(number)])]
    return [f"{name}_{machine}" for name in (*names, "linux")]
