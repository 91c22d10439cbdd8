"""This module lists what a prefix holds, with nothing run: its packages, and the files that no package owns."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Iterator, Mapping, NamedTuple, Sequence

from unstated.base.console import without_secrets
from unstated.base.state import SETUP_STAMP, SHIMS_PACKAGE, STATE_FOLDER
from unstated.base.storage import digest, read_text, sha256_of, write_atomically
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed_files import (
    CondaRecord,
    InstalledDistribution,
    conda_distributions,
    python_distributions,
)

_OURS = re.compile(
    rf"{STATE_FOLDER}|{re.escape(SETUP_STAMP)}|conda-meta/history|(.*/)?(__pycache__|{SHIMS_PACKAGE}[^/]*)"
)


class InstalledPackage(NamedTuple):
    """This record describes one package in a prefix, with the hashes of its files."""

    name: str
    version: str
    from_conda: bool
    files: Mapping[str, str]  # the SHA-256 of each path below the prefix, where its installer has recorded one
    requires: Sequence[str]

    @property
    def key(self) -> str:
        """Return a name that tells the package from every other, conda's and pip's alike."""
        return f"conda:{self.name}" if self.from_conda else self.name

    @property
    def identity(self) -> str:
        """Return a digest that tells the package from another build of the same release."""
        return digest([self.version, self.files])

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Inventory:
    """An inventory reads a prefix on first use. The prefix may have been moved, and its Python may be gone."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        sites = [*sorted(prefix.glob("lib/python*/site-packages")), *prefix.glob("Lib/site-packages")]
        site = next((each for each in sites if not each.parent.is_symlink()), prefix / "lib" / "site-packages")
        self.site = site.relative_to(prefix).as_posix()

    @cached_property
    def packages(self) -> dict[str, InstalledPackage]:
        """Return the packages by their keys. A Python distribution that conda has installed counts only as conda's."""
        environment = Environment(self.prefix, None, None, (self.prefix / self.site,))
        found = [self._of_conda(each) for each in conda_distributions(environment)]
        condas_files = {path for package in found for path in package.files}
        for each in python_distributions(environment):
            metadata = {self._below(each.folder / name) for name in ("METADATA", "PKG-INFO", ".")}
            is_condas = each.installer in ("", "conda") and not metadata.isdisjoint(condas_files)
            files = self._files(each)
            if files and not is_condas and not each.folder.name.startswith(SHIMS_PACKAGE):
                found.append(InstalledPackage(each.name, each.version, False, files, each.requirements))
        return {package.key: package for package in found}

    @cached_property
    def unowned(self) -> list[str]:
        """Return the files, links and empty folders that belong to no package, and are not our own state."""
        owned = {path for package in self.packages.values() for path in package.files}
        return [path for path in self._walk(PurePosixPath()) if path not in owned]

    def fingerprint(self, path: str) -> str:
        """Return a value that changes with a file's content or a link's target, or "" if nothing is at the path."""
        whole = self.prefix / path
        if whole.is_symlink():
            return f"link to {os.readlink(whole)}"
        if whole.is_file():
            return sha256_of(whole)
        return "folder" if whole.is_dir() else ""

    def redact_origins(self) -> None:
        """Remove the secrets from each direct_url.json, where pip and uv keep the query of a package's address."""
        for path in (self.prefix / self.site).glob("*.dist-info/direct_url.json"):
            text = read_text(path)
            if (redacted := without_secrets(text)) != text:
                write_atomically(path, redacted)
                row = re.escape(f"{path.parent.name}/{path.name},")
                record = path.with_name("RECORD")
                write_atomically(record, re.sub(rf"(?m)^({row}).*", r"\1,", read_text(record)))

    def _walk(self, folder: PurePosixPath) -> Iterator[str]:
        """Yield each file, link and empty folder below a folder of the prefix, less our own state and bytecode."""
        with os.scandir(self.prefix / folder) as listing:
            entries = list(listing)
        if not entries and folder.parts:
            yield folder.as_posix()
        for entry in entries:
            if _OURS.fullmatch((folder / entry.name).as_posix()):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(folder / entry.name)
            elif entry.is_symlink() or entry.is_file():
                yield (folder / entry.name).as_posix()

    def _of_conda(self, distribution: CondaRecord) -> InstalledPackage:
        files = {**self._files(distribution), self._below(distribution.record_file): ""}
        return InstalledPackage(distribution.name, distribution.version, True, files, distribution.conda_depends)

    def _files(self, distribution: InstalledDistribution) -> dict[str, str]:
        return {self._below(path): sha256 for path, sha256 in distribution.hashes().items()}

    def _below(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.prefix)).as_posix()
