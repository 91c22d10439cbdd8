"""Reads what a prefix holds, with nothing run: its packages, and the files that none of them owns."""

from __future__ import annotations

import base64
import os
import re
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Iterator, Mapping, NamedTuple, Sequence

from unstated.base.console import without_secrets
from unstated.base.storage import digest, read_json, read_text, sha256_of, write_atomically
from unstated.executor.shims import PACKAGE as SHIMS
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.installed import declared_requirements, distributions, record_rows

STAMP = "unstated-setup.json"  # in a prefix that setup has made
_OURS = re.compile(rf"share/unstated|{re.escape(STAMP)}|conda-meta/history|(.*/)?(__pycache__|{SHIMS}[^/]*)")


class Holding(NamedTuple):
    """A package is installed in the prefix."""

    name: str
    version: str
    from_conda: bool
    files: Mapping[str, str]  # the SHA-256 of each path below the prefix, where its installer has recorded one
    requires: Sequence[str]

    @property
    def key(self) -> str:
        """Names it among both kinds of packages."""
        return f"conda:{self.name}" if self.from_conda else self.name

    @property
    def identity(self) -> str:
        """Tells it from another build of the same release."""
        return digest([self.version, self.files])

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Holdings:
    """Each view is read on first use. The prefix may have been moved, and its Python may be gone."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        sites = [*sorted(prefix.glob("lib/python*/site-packages")), *prefix.glob("Lib/site-packages")]
        site = next((each for each in sites if not each.parent.is_symlink()), prefix / "lib" / "site-packages")
        self.site = site.relative_to(prefix).as_posix()

    @cached_property
    def packages(self) -> dict[str, Holding]:
        """Lists them by their keys. A distribution that conda has installed counts as conda's package alone."""
        found = [*map(self._of_conda, conda_records(self.prefix))]
        condas = {path for package in found for path in package.files}
        environment = Environment(self.prefix, None, None, (self.prefix / self.site,))
        for name, (version, folder) in distributions(environment).items():
            files = {self._below(path): _hexadecimal(value) for path, value in record_rows(folder)}
            is_condas = read_text(folder / "INSTALLER").strip() in ("", "conda")
            is_condas &= any(self._below(folder / each) in condas for each in ("METADATA", "PKG-INFO", "."))
            if files and not is_condas and not folder.name.startswith(SHIMS):
                found.append(Holding(name, version, False, files, declared_requirements(folder)))
        return {package.key: package for package in found}

    @cached_property
    def unowned(self) -> list[str]:
        """Lists the files, links and empty folders that are no package's, and are not our own state."""
        owned = {path for package in self.packages.values() for path in package.files}
        return [path for path in self._walk(PurePosixPath()) if path not in owned]

    def fingerprint(self, path: str) -> str:
        """Returns a value that changes with a file's content or a link's target, and nothing if it is absent."""
        whole = self.prefix / path
        if whole.is_symlink():
            return f"link to {os.readlink(whole)}"
        return sha256_of(whole) if whole.is_file() else "folder" if whole.is_dir() else ""

    def redact_origins(self) -> None:
        """Takes the secrets out of each direct_url.json, where pip and uv keep the query of a package's address."""
        for path in (self.prefix / self.site).glob("*.dist-info/direct_url.json"):
            text = read_text(path)
            if (redacted := without_secrets(text)) != text:
                write_atomically(path, redacted)
                row = re.escape(f"{path.parent.name}/{path.name},")
                record = path.with_name("RECORD")
                write_atomically(record, re.sub(rf"(?m)^({row}).*", r"\1,", read_text(record)))

    def _walk(self, folder: PurePosixPath) -> Iterator[str]:
        with os.scandir(self.prefix / folder) as listing:
            entries = list(listing)
        yield from [folder.as_posix()] if not entries and folder.parts else []
        for entry in (each for each in entries if not _OURS.fullmatch((folder / each.name).as_posix())):
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(folder / entry.name)
            elif entry.is_symlink() or entry.is_file():
                yield (folder / entry.name).as_posix()

    def _of_conda(self, parts: tuple[str, str, str]) -> Holding:
        path = f"conda-meta/{'-'.join(parts)}.json"
        record = read_json(self.prefix / path)
        rows = record.get("paths_data", {}).get("paths", ())
        hashes = {row.get("_path"): row.get("sha256_in_prefix") or row.get("sha256") or "" for row in rows}
        files = {file: hashes.get(file, "") for file in (*record.get("files", ()), path)}
        return Holding(parts[0], parts[1], True, files, record.get("depends", ()))

    def _below(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.prefix)).as_posix()


def _hexadecimal(recorded: str) -> str:
    """Converts a RECORD's digest, of which some builders write the hexadecimal form already."""
    value = recorded.removeprefix("sha256=")
    if re.fullmatch(r"[\w-]{43}=?", value, re.ASCII):
        return base64.urlsafe_b64decode(value.rstrip("=") + "=").hex()
    return value if re.fullmatch(r"[0-9a-f]{64}", value) else ""
