"""This module copies what the user has added to an environment into its replacement, or else saves it in a folder."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Collection, Iterable, Mapping, NamedTuple

from unstated._compat import InvalidRequirement, Requirement
from unstated.base.console import some_of
from unstated.base.state import SET_ASIDE_FOLDER
from unstated.facts.index.files import marker_values
from unstated.facts.machine.host import host_platform
from unstated.facts.manifests.conda_specs import conda_entry
from unstated.facts.manifests.entries import LINE
from unstated.model.source import Place
from unstated.model.specs import canonical
from unstated.model.versions import contains
from unstated.workflows.setup.inventory import InstalledPackage, Inventory

_OF_ANY_VENV = re.compile(r"pyvenv\.cfg|lib64|\.lock|\.gitignore|CACHEDIR\.TAG|bin/python[\d.]*|.*/_virtualenv\.p\w+")
_ACTIVATION = re.compile(r"(bin|Scripts)/(de)?activate[\w.]*|bin/pydoc\.bat")
_COMPILED = re.compile(r"\.(so|pyd)$")
_NAMED = 8  # at most, in one note


class SetupRecord(NamedTuple):
    """This class records what `setup` has put into a prefix. Everything else in the prefix is the user's."""

    packages: Mapping[str, str]  # the identity by the key; in a stamp of format 1, the version by the name
    files: Mapping[str, str] | None  # the fingerprints of those that no package owns, which format 1 lacks
    time: float
    edited: Collection[str] = ()  # the files of its packages that held the user's edits at that time already

    def has(self, package: InstalledPackage) -> bool:
        """Return whether `setup` installed this very package."""
        if self.files is None:
            return self.packages.get(package.name) == package.version
        return self.packages.get(package.key) == package.identity

    def as_json(self) -> dict[str, Any]:
        """Return the record as it is stored in the stamp."""
        return {"packages": self.packages, "files": self.files, "time": self.time, "edited": self.edited}


class UserContent:
    """This class holds the packages, files and edits that the user has put into an environment, which it only reads."""

    def __init__(self, earlier: Inventory, made: SetupRecord) -> None:
        self._earlier = earlier
        self._made = made
        self._packages = [each for each in earlier.packages.values() if not made.has(each)]
        self._files = [path for path in earlier.unowned if not self._is_ours(path)]
        self._edits = {
            path: package
            for package in filter(made.has, earlier.packages.values())
            for path, recorded in package.files.items()
            if self._is_edited(path, recorded)
        }
        self.carried: dict[str, InstalledPackage] = {}  # the packages, by their keys
        self.carried_files: set[str] = set()

    def carry_over(self, prefix: Path, python: str) -> None:
        """Copy into the new environment all of the user's packages, files and edits that fit there."""
        new = Inventory(prefix)
        self.carried = self._fitting(new, python)
        self.carried_files = set()
        for package in self.carried.values():
            self._copy({path: self._moved(path, new) for path in package.files}, prefix)
        changed = self._folders_that_changed(new)
        for path in (*self._files, *self._edits):
            target = self._moved(path, new)
            if self._fits(path, new, changed):
                self._copy({path: target}, prefix)
                self.carried_files.add(target)

    def set_the_rest_aside(self, prefix: Path) -> list[str]:
        """Copy the user's content that the new environment lacks into a folder there, and return notes on that."""
        new = Inventory(prefix)

        def lacking(paths: Iterable[str]) -> list[str]:
            there = (path for path in paths if os.path.lexists(self._earlier.prefix / path))
            return [
                path for path in there if self._earlier.fingerprint(path) != new.fingerprint(self._moved(path, new))
            ]

        kept = [each for each in self.carried.values() if _version_in(new, each.key) == each.version]
        lost = [
            each
            for each in self._packages
            if each not in kept
            if _version_in(new, each.key) != each.version or lacking(self._code_of(each))
        ]
        files = lacking(
            path for path in (*self._files, *self._edits) if self._moved(path, new) not in self.carried_files
        )
        gone = [path for path in self.carried_files if not os.path.lexists(prefix / path)]
        files += [path for path in (*self._files, *self._edits) if self._moved(path, new) in gone]
        mine = [self._moved(path, new) for path in (*self._files, *self._edits) if path not in files]
        notes = []
        if mine:
            notes.append(f"kept your files in the environment: {some_of(_outermost(mine, new), _NAMED)}")
        if lost or files:
            folder = next(path for n in count(1) if not (path := prefix / SET_ASIDE_FOLDER / str(n)).exists())
            paths = [*files, *(path for package in lost for path in package.files)]
            self._copy({path: (folder / path).relative_to(prefix).as_posix() for path in paths}, prefix)
            what = [some_of(names, _NAMED) for names in ([*map(str, lost)], files) if names]
            notes.append(f"set aside in {folder} what does not fit the new environment: {'; '.join(what)}")
        return notes

    def _is_ours(self, path: str) -> bool:
        """Return whether `setup` made a file that no package owns, and the file is unchanged since."""
        if self._made.files is not None:
            return path in self._made.files and self._made.files[path] == self._earlier.fingerprint(path)
        is_untouched = (self._earlier.prefix / path).lstat().st_mtime <= self._made.time
        return is_untouched and bool(_OF_ANY_VENV.fullmatch(path) or _ACTIVATION.fullmatch(path))

    def _is_edited(self, path: str, recorded: str) -> bool:
        """Return whether a package's file differs from its `recorded` hash. Only files written since setup are read."""
        whole = self._earlier.prefix / path
        with suppress(OSError):
            is_later = whole.stat().st_mtime > self._made.time or path in self._made.edited
            can_tell = bool(recorded) and not whole.is_symlink() and not path.endswith(".pyc")
            return is_later and can_tell and self._earlier.fingerprint(path) != recorded
        return False

    def _fitting(self, new: Inventory, python: str) -> dict[str, InstalledPackage]:
        """Return the user's packages that overwrite nothing, and whose requirements the new environment still meets."""
        owned = {path for package in new.packages.values() for path in package.files}
        found = {}
        for package in self._packages:
            if package.key in new.packages or owned.intersection(self._moved(path, new) for path in package.files):
                continue
            is_for_one_python = package.from_conda or any(map(_COMPILED.search, package.files))
            if is_for_one_python and new.site != self._earlier.site:
                continue
            if not package.from_conda or (new.prefix / "conda-meta").is_dir():
                found[package.key] = package
        before = self._earlier.packages
        while True:  # a package that is left behind may be one that another requires
            after = {**new.packages, **found}
            broken = [key for key, each in found.items() if _unmet(each, after, python) - _unmet(each, before, python)]
            if not broken:
                return found
            for key in broken:
                del found[key]

    def _folders_that_changed(self, new: Inventory) -> set[str]:
        """Return the top folders in site-packages of each package that has gone, or has another version now."""
        now = {**new.packages, **self.carried}
        changed = (each for key, each in self._earlier.packages.items() if _version_of(now, key) != each.version)
        return {self._top(path) for package in changed for path in package.files} - {""}

    def _fits(self, path: str, new: Inventory, changed: Collection[str]) -> bool:
        """Return whether one of the user's files or edits can go into the new environment.

        `changed` has the top folders of the packages that have gone, or that have another version now.
        """
        target = new.prefix / self._moved(path, new)
        if self._top(path) and new.site != self._earlier.site and _COMPILED.search(path):
            return False
        if path in self._edits:
            return _version_in(new, self._edits[path].key) == self._edits[path].version
        if _ACTIVATION.fullmatch(path):
            return target.is_file()
        is_blocked = any(each.is_symlink() or each.is_file() for each in target.parents if new.prefix in each.parents)
        return not (is_blocked or os.path.lexists(target) or _OF_ANY_VENV.fullmatch(path) or self._top(path) in changed)

    def _code_of(self, package: InstalledPackage) -> list[str]:
        """Return a package's files without its metadata, scripts and bytecode, which differ between installs."""
        return [path for path in package.files if not re.search(r"\.dist-info/|^(bin|conda-meta)/|\.pyc$", path)]

    def _top(self, path: str) -> str:
        """Return the folder directly below site-packages that holds a file, or nothing if there is no such folder."""
        below = path.removeprefix(f"{self._earlier.site}/")
        return below.partition("/")[0] if below != path and "/" in below else ""

    def _moved(self, path: str, new: Inventory) -> str:
        """Return the path of a file in the new environment, whose site-packages may be that of another Python."""
        below = path.removeprefix(f"{self._earlier.site}/")
        return path if below == path else f"{new.site}/{below}"

    def _copy(self, paths: Mapping[str, str], prefix: Path) -> None:
        """Link or copy files of the earlier environment to their new paths under `prefix`.

        A hard link costs neither time nor space. A RECORD may list files that are gone or lie outside the prefix, and
        those are skipped.
        """
        for path, moved in paths.items():
            source = self._earlier.prefix / path
            target = prefix / moved
            if path.startswith("../") or not os.path.lexists(source):
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir() and not source.is_symlink():
                target.mkdir(exist_ok=True)
                continue
            target.unlink(missing_ok=True)
            try:
                os.link(source, target, follow_symlinks=False)
            except (OSError, NotImplementedError):
                shutil.copy2(source, target, follow_symlinks=False)


def made_in(
    inventory: Inventory, users_packages: Collection[str], users_files: Collection[str], now: float
) -> SetupRecord:
    """Return a record of all that the prefix holds, less the user's packages, given by key, and the user's files."""
    packages = {key: each.identity for key, each in inventory.packages.items() if key not in users_packages}
    ours = (
        path for path in inventory.unowned if path not in users_files and not path.startswith(f"{SET_ASIDE_FOLDER}/")
    )
    edited = sorted(path for package in inventory.packages.values() for path in package.files if path in users_files)
    return SetupRecord(packages, {path: inventory.fingerprint(path) for path in ours}, now, edited)


def by_hand(inventory: Inventory, made: SetupRecord) -> list[str]:
    """Return a note on the packages that the user has added or changed, or no note if there are none."""
    added = [str(each) for each in inventory.packages.values() if not made.has(each)]
    if not added:
        return []
    return [f"kept what was installed by hand, which the lock does not have: {some_of(added, _NAMED)}"]


def _version_in(inventory: Inventory, key: str) -> str:
    return _version_of(inventory.packages, key)


def _version_of(packages: Mapping[str, InstalledPackage], key: str) -> str:
    return packages[key].version if key in packages else ""


def _unmet(package: InstalledPackage, packages: Mapping[str, InstalledPackage], python: str) -> set[str]:
    """Return the requirements of `package` that `packages` do not meet."""
    found = set()
    for line in package.requires:
        if package.from_conda:
            entry = conda_entry(line, Place.at(Path()), LINE)
            version = _version_of(packages, f"conda:{entry.name}")
            if not (version and contains(entry.versions, version)):
                found.add(line)
            continue
        with suppress(InvalidRequirement):
            needed = Requirement(line)
            name = canonical(needed.name)
            version = _version_of(packages, name) or _version_of(packages, f"conda:{name}")
            applies = not needed.marker or needed.marker.evaluate(
                {**marker_values(host_platform(), python), "extra": ""}
            )
            if applies and not (version and contains(str(needed.specifier), version)):
                found.add(line)
    return found


def _outermost(paths: Iterable[str], inventory: Inventory) -> list[str]:
    """Return the paths shortened to two levels below the prefix, or to one level below site-packages."""
    depth = inventory.site.count("/") + 2
    return sorted({"/".join(path.split("/")[: depth if path.startswith(inventory.site) else 2]) for path in paths})
