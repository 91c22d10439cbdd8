"""This module reads the files of installed packages, each package as a `Distribution`."""

from __future__ import annotations

import csv
import json
import os
import re
from abc import abstractmethod
from binascii import a2b_base64
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Callable, Iterator, Mapping, Sequence
from urllib.parse import quote, unquote

from unstated.base.storage import read_json, read_text
from unstated.facts.distributions.base import Content, Distribution, is_library
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.installed import distributions, metadata_folder
from unstated.model.ecosystems import PYPI
from unstated.model.facts import CONDA, Package


def record_rows(folder: Path, containing: str = "") -> Iterator[tuple[Path, str]]:
    """Yield the full path and the recorded hash of each file in a .dist-info folder's RECORD."""
    for row in csv.reader(line for line in read_text(folder / "RECORD").splitlines() if containing in line):
        if len(row) > 1:
            yield Path(os.path.normpath(folder.parent / row[0])), row[1]


def conda_record(environment: Environment, package: Package) -> dict[str, Any]:
    """Return a package's record in conda-meta, or an empty record for a package that conda has not installed."""
    return CondaRecord(package, environment.prefix, environment.site).record


def channel_of(environment: Environment, package: Package) -> str:
    """Return the address of a conda package's channel. A folder's address is quoted, or conda may misread it."""
    channel = str(conda_record(environment, package).get("url", "")).rsplit("/", 2)[0]
    return quote(unquote(channel), safe=":/") if channel.startswith("file:") else channel


def files_of(environment: Environment, package: Package) -> list[Path]:
    """Return the full paths of a package's files, from its conda-meta record or its RECORD."""
    distribution = _as_its_installer_recorded(environment, package)
    return distribution.paths() if distribution else []


def import_names(environment: Environment, package: Package) -> list[str]:
    """Return the top-level modules of an installed package.

    An editable install records no module. Its top_level.txt may name them, and otherwise the package's name stands in.
    """
    distribution = _as_its_installer_recorded(environment, package)
    if isinstance(distribution, DistInfo) and distribution.is_editable:
        return distribution.metadata_file("top_level.txt").split() or [package.name.replace("-", "_")]
    return distribution.top_level_modules if distribution else []


def _as_its_installer_recorded(environment: Environment, package: Package) -> InstalledDistribution | None:
    if package.conda_name:
        return CondaRecord(package, environment.prefix, environment.site)
    folder = metadata_folder(environment, package.name)
    return DistInfo(package, folder) if folder else None


def ownership(environment: Environment) -> Callable[[Path], bool]:
    """Return a function that tells whether any installed package lists a file as its own."""
    everything = [*conda_distributions(environment), *python_distributions(environment)]
    return {path for distribution in everything for path in distribution.paths()}.__contains__


def conda_distributions(environment: Environment) -> list[CondaRecord]:
    """Return a distribution for each record in conda-meta, under its conda name."""
    return [
        CondaRecord(Package(name, version, CONDA, build=build, conda_name=name), environment.prefix, environment.site)
        for name, version, build in conda_records(environment.prefix)
    ]


def python_distributions(environment: Environment) -> list[DistInfo]:
    """Return a distribution for each metadata folder in site-packages, whichever installer has put it there."""
    return [DistInfo(Package(name, version), folder) for name, (version, folder) in distributions(environment).items()]


def installed_distributions(environment: Environment, packages: Mapping[str, Package]) -> list[Distribution]:
    """Return the distribution of each package that `packages_of` has found.

    A conda package may stand under several PyPI names. It is returned once, by the name of its Python metadata.
    """
    folders = {name: folder for name, (_, folder) in distributions(environment).items()}
    with_metadata_last = sorted(packages.values(), key=lambda package: package.name in folders)
    by_record = {package.conda_name: package for package in with_metadata_last if package.conda_name}
    found: list[Distribution] = []
    for package in packages.values():
        folder = folders.get(package.name)
        if package.ecosystem is PYPI and folder:
            found.append(DistInfo(package, folder, is_in_a_project=environment.project is not None))
        elif by_record.get(package.conda_name) == package:
            found.append(CondaRecord(package, environment.prefix, environment.site, folder))
    return found


def mapped_by(finder: str) -> dict[str, str]:
    """Return the folder of each package that an editable install's finder maps, given the finder's source."""
    line = re.search(r"^MAPPING\b.*", finder, re.M)
    return dict(re.findall(r"'([\w.]+)': '([^']+)'", line.group())) if line else {}


class InstalledDistribution(Distribution):
    """An installed distribution has its files on disk. `folder` is its .dist-info or .egg-info, if it has one."""

    def __init__(self, package: Package, site: Path, folder: Path | None) -> None:
        super().__init__(package)
        self.folder = folder
        self._site = folder.parent if folder else site

    @abstractmethod
    def hashes(self) -> dict[Path, str]:
        """Return the full path of each file that the installer has recorded, with its SHA-256 or else ""."""

    def paths(self) -> list[Path]:
        """Return the full path of each file that the installer has recorded."""
        return list(self.hashes())

    def _files_in_record(self) -> list[str]:
        lines = self.metadata_file("RECORD").splitlines()
        # Only a quoted path needs the CSV parser, which is several times slower.
        return [next(csv.reader([line]))[0] if line[0] == '"' else line.partition(",")[0] for line in lines if line]

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def open(self, path: str) -> BinaryIO:
        return open(self.place(path), "rb", buffering=0)

    def place(self, path: str) -> str:
        return os.path.normpath(self._site / path)

    def content(self, path: str) -> Content | None:
        """Return the hash and size in RECORD, since another distribution may have overwritten the file itself."""
        row = re.search(rf"^{re.escape(path)},(\w+=[^,]*),(\d+)", self.metadata_file("RECORD"), re.MULTILINE)
        return Content(_hexadecimal(row[1]) or row[1], int(row[2])) if row else None

    def metadata_file(self, name: str) -> str:
        return read_text(self.folder / name) if self.folder else ""

    @property
    def editable_folders(self) -> list[Path]:
        folders: list[str] = []
        for name in re.findall(r"\n([^/\n]+\.pth|__editable__\w+\.py)(?=\n)", self.listing):
            if name.endswith(".pth"):
                folders += re.findall(r"^(?!import|#)\S.*", self.text(name), re.M)
            else:
                folders += mapped_by(self.text(name)).values()
        return [self._site / folder for folder in folders]


class DistInfo(InstalledDistribution):
    """This class reads a distribution that pip or uv has installed, through its metadata folder."""

    folder: Path

    def __init__(self, package: Package, folder: Path, *, is_in_a_project: bool = False) -> None:
        super().__init__(package, folder.parent, folder)
        self._is_in_a_project = is_in_a_project

    def list_files(self) -> list[str]:
        """Return the files in RECORD, or for an .egg-info both `NAME/__init__.py` and `NAME.py` of each module."""
        recorded = self._files_in_record()
        if recorded:
            return recorded
        modules = self.metadata_file("top_level.txt").split()
        return [path for module in modules for path in (f"{module}/__init__.py", f"{module}.py")]

    def hashes(self) -> dict[Path, str]:
        return {path: _hexadecimal(recorded) for path, recorded in record_rows(self.folder)}

    @property
    def installer(self) -> str:
        """Return the name of the tool that has installed the distribution, or "" if none is recorded."""
        return self.metadata_file("INSTALLER").strip()

    @property
    def was_requested(self) -> bool | None:
        """Return whether the user has asked for the package, by the project's file or else by pip's REQUESTED file.

        Outside a project, return None unless pip is the installer: uv writes REQUESTED for every distribution.
        """
        if self._is_in_a_project:
            return self.package.requested
        return (self.folder / "REQUESTED").exists() if self.installer == "pip" else None

    @property
    def is_from_a_url(self) -> bool:
        return (self.folder / "direct_url.json").exists()

    @property
    def is_editable(self) -> bool:
        return bool(read_json(self.folder / "direct_url.json").get("dir_info", {}).get("editable"))


class CondaRecord(InstalledDistribution):
    """This class reads a package that conda has installed, through its record in conda-meta."""

    def __init__(self, package: Package, prefix: Path, site: Path, folder: Path | None = None) -> None:
        super().__init__(package, site, folder)
        self._prefix = prefix
        self.record_file = prefix / "conda-meta" / f"{package.conda_name}-{package.version}-{package.build}.json"

    @cached_property
    def record(self) -> dict[str, Any]:
        """Return the parsed conda-meta record. It is large, so the much-used methods search its text instead."""
        return read_json(self.record_file)

    def list_files(self) -> list[str]:
        """Return the files in the Python metadata's RECORD, or else the record's files in site-packages."""
        recorded = self._files_in_record()
        return recorded or list(dict.fromkeys(re.findall(r'site-packages/([^"]+)"', read_text(self.record_file))))

    def hashes(self) -> dict[Path, str]:
        rows = self.record.get("paths_data", {}).get("paths", ())
        known = {row.get("_path"): row.get("sha256_in_prefix") or row.get("sha256") or "" for row in rows}
        return {self._prefix / file: known.get(file, "") for file in self.record.get("files", ())}

    @property
    def libraries(self) -> list[str]:
        """Return the libraries' paths, those in the prefix's own lib/ included."""
        found = [self._prefix / file for file in self.record.get("files", ()) if is_library(file)]
        return [Path(os.path.relpath(path, self._site)).as_posix() for path in found]

    @property
    def conda_depends(self) -> Sequence[str]:
        found = re.search(r'"depends": *(\[.*?\])\s*[,}]', read_text(self.record_file), re.S)
        with suppress(ValueError):
            return list(json.loads(found[1])) if found else []
        return []

    @property
    def is_from_a_url(self) -> bool:
        return False


def _hexadecimal(recorded: str) -> str:
    """Return a RECORD's SHA-256 in hexadecimal, which some builders write already, or "" for any other hash."""
    value = re.sub("^sha256=", "", recorded)
    if re.fullmatch(r"[\w-]{43}=?", value, re.ASCII):
        return a2b_base64(value.rstrip("=").replace("-", "+").replace("_", "/") + "=").hex()
    return value if re.fullmatch(r"[0-9a-f]{64}", value) else ""
