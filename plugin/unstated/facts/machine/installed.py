"""This module reads what an environment holds: its packages, and each package as a `Distribution`."""

from __future__ import annotations

import ast
import csv
import json
import os
import re
from abc import abstractmethod
from binascii import a2b_base64
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Callable, Iterator, Mapping, Sequence
from urllib.parse import quote, unquote

from unstated._compat import InvalidRequirement, Requirement
from unstated.base.errors import UnstatedError
from unstated.base.storage import read_json, read_text
from unstated.facts.distributions.base import Content, Distribution, is_library, requirements_in
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.host import is_offline
from unstated.model.cuda import CUSTOM
from unstated.model.ecosystems import PYPI
from unstated.model.facts import CONDA, SOURCE, WHEEL, Facts, Gpu, Package
from unstated.model.specs import Spec, canonical, name_in
from unstated.model.versions import minor
from unstated.rulebook import Rulebook

if TYPE_CHECKING:
    from unstated.facts.machine.needs import Needs


def facts_of(environment: Environment, book: Rulebook) -> Facts:
    """Return what the planner needs to know of an environment.

    The host and the GPU are looked at only when asked for, and the code for that is imported only then.
    """

    @lru_cache(maxsize=None)
    def needs() -> Needs:
        from unstated.facts.machine.needs import Needs

        return Needs(environment, book)

    return Facts(
        platform=environment.platform(),
        python=environment.python_version,
        packages=packages_of(environment, book),
        in_conda=environment.is_conda,
        host_has=lambda need: needs().met(need),
        gpu=partial(_gpu, book),
        amd_cards=partial(_amd_cards, book),
        side_prefix=environment.can_have_side and book.settings.system != "never" and not is_offline(),
        declared=partial(_declared_in, environment),
    )


def _gpu(book: Rulebook, **where: bool) -> Gpu | None:
    from unstated.facts.machine.gpu import find_gpu

    return find_gpu(book, **where)


def _amd_cards(book: Rulebook) -> tuple[str, ...]:
    from unstated.facts.machine.gpu import find_amd_cards

    return find_amd_cards(book)


def _declared_in(environment: Environment) -> Iterator[tuple[Package, Spec]]:
    """Yield each installed distribution with each requirement that applies to its Python, ignoring extras."""
    python = environment.python_version
    markers = {"extra": ""}
    if python:
        markers.update(python_version=minor(python), python_full_version=python)
    for name, (version, folder) in distributions(environment).items():
        for text in declared_requirements(folder):
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                if not requirement.marker or requirement.marker.evaluate(markers):
                    yield Package(name, version), Spec.parse(f"{requirement.name}{requirement.specifier}")


def on_another_platform(facts: Facts, platform: str, book: Rulebook) -> Facts:
    """Return the facts for a machine of another platform.

    That machine is taken to have none of this host's programs and libraries, and a GPU only if the settings or
    CONDA_OVERRIDE_CUDA name one.
    """
    is_named = book.settings.cuda or book.settings.gpu or os.environ.get("CONDA_OVERRIDE_CUDA")
    return facts._replace(
        platform=platform,
        host_has=lambda need: False,
        side_prefix=False,
        gpu=lambda: _gpu(book, is_here=False) if is_named else None,
        amd_cards=facts.amd_cards if book.settings.gpu else tuple,
    )


def packages_of(environment: Environment, book: Rulebook) -> dict[str, Package]:
    """Return conda's and pip's packages by PyPI name. If pip has overwritten conda's version, return pip's."""
    packages: dict[str, Package] = {}
    records = conda_records(environment.prefix)
    asked = {name_in(spec.rpartition("::")[2]) for spec in history_specs(environment.prefix)} if records else set()
    is_conda = environment.is_conda
    for name, version, build in records:
        for key in book.names.keys(name):
            packages[key] = Package(key, version, CONDA, canonical(name) in asked, build, name)
    for name, (version, folder) in distributions(environment).items():
        ours = packages.get(name)
        if is_conda and read_text(folder / "INSTALLER").strip() == "conda":
            packages.setdefault(name, Package(name, version, CONDA))
        elif not ours or (ours.version != version and (folder / "INSTALLER").exists()):
            packages[name] = _pip_package(name, version, folder) if book.rules_for(name) else Package(name, version)
            if book.cuda.probe(name):
                packages[name] = packages[name]._replace(variant=_variant(folder.parent / book.cuda.probe(name), book))
            elif _is_custom(packages[name], folder.parent, environment, book):
                packages[name] = packages[name]._replace(variant=CUSTOM)
    return packages


def _is_custom(package: Package, site: Path, environment: Environment, book: Rulebook) -> bool:
    """Return whether a wheel with no local version is built for another CUDA or ROCm than the index's wheel is.

    JetPack's wheels are an example.
    """
    file = book.cuda.version_file(package.name)
    text = read_text(site / file) if file and "+" not in package.version else ""
    stated = re.search(r"^(cuda|hip)\b.*= *['\"](\d+\.\d+)", text, re.MULTILINE) if text else None
    build = book.cuda.build_of(package, environment.platform()) if stated else None
    return stated is not None and (not build or stated.groups() != ("cuda", build.cuda))


def _variant(library: Path, book: Rulebook) -> str:
    from unstated.facts.machine.elf import BadElf, read_elf

    try:
        major = book.cuda.major_of(read_elf(library).needed)
    except BadElf:
        return ""
    return f"cu{major}" if major else ""


def _pip_package(name: str, version: str, folder: Path) -> Package:
    # No index takes a wheel with a plain linux tag, so it was built where it is used.
    home_built = re.search(r"^Tag: .*-linux_", read_text(folder / "WHEEL"), re.MULTILINE)
    return Package(name, version, SOURCE if home_built else WHEEL, (folder / "REQUESTED").exists())


def history_specs(prefix: Path) -> list[str]:
    """Return the specs of every conda command that has changed a prefix, the oldest first."""
    specs: list[str] = []
    for line in re.findall(r"^# (?:update|install|create) specs: (.*)", read_text(prefix / "conda-meta/history"), re.M):
        with suppress(ValueError, SyntaxError):
            specs += map(str, ast.literal_eval(line))
    return specs


def distributions(environment: Environment) -> dict[str, tuple[str, Path]]:
    """Return the version and the metadata folder of each Python distribution, going by the folders' names alone."""
    found: dict[str, tuple[str, Path]] = {}
    for site in environment.sites:
        with suppress(OSError):
            for entry in sorted(os.listdir(site)):
                parts = re.fullmatch(r"(\w.*?)-(\d[^-]*)(-py.*)?\.(?:dist|egg)-info", entry)
                if parts:
                    found.setdefault(canonical(parts.group(1)), (parts.group(2), site / entry))
    return found


def _metadata_folder(environment: Environment, name: str) -> Path | None:
    _, folder = distributions(environment).get(name, ("", None))
    return folder


def source_of(environment: Environment, package: Package) -> list[str]:
    """Return pip's arguments for reinstalling a package from its original source (PEP 610)."""
    folder = _metadata_folder(environment, package.name)
    file = folder / "direct_url.json" if folder else None
    if not file or not file.exists():
        return [f"{package.name}=={package.version}"]
    origin = read_json(file)
    if "url" not in origin:
        raise UnstatedError(f"{package} has a damaged direct_url.json; install it again from where it came")
    url = origin["url"]
    vcs = origin.get("vcs_info")
    if vcs:
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return ["-e", url] if origin.get("dir_info", {}).get("editable") else [url]


def was_requested(environment: Environment, name: str) -> bool:
    """Return whether an installed distribution has the REQUESTED file, which marks a package that the user named."""
    folder = _metadata_folder(environment, name)
    return folder is not None and (folder / "REQUESTED").exists()


def declared_requirements(folder: Path) -> list[str]:
    """Return the Requires-Dist lines of a .dist-info folder, with their markers."""
    return requirements_in(read_text(folder / "METADATA"))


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
    folder = _metadata_folder(environment, package.name)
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
