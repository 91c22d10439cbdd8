"""This module is the one reader of what uv answers when a resolve succeeds. installers/uv_errors.py reads the rest."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence
from urllib.parse import unquote, urlsplit

from unstated._compat import parse_toml
from unstated.facts.index.files import SDIST_ENDINGS, File
from unstated.model.facts import SOURCE, Package
from unstated.model.specs import canonical
from unstated.model.versions import NEWEST, parse_version
from unstated.planner.resolution import PackageFile


class Pin(NamedTuple):
    """A pin is a release that uv has chosen from an index, or has found at a location."""

    name: str
    version: str
    files: Sequence[File] = ()  # the files on an index that the release may be installed from
    location: str = ""  # as pip writes it: a folder's or a file's address, or `git+URL@COMMIT`
    is_editable: bool = False

    @property
    def has_wheel(self) -> bool:
        """Return whether the release can be installed without a build."""
        return any(file.is_wheel for file in self.files) or urlsplit(self.location).path.endswith(".whl")

    @property
    def line(self) -> str:
        """Return the requirement line for a pin that has a location."""
        return f"-e {self.location}" if self.is_editable else f"{self.name} @ {self.location}"

    @property
    def file(self) -> PackageFile | None:
        """Return the file that uv would install: the most specific wheel, or else the sdist. A folder has none."""
        if self.files:
            best = max(self.files, key=_specificity)
            return PackageFile(best.filename, best.url, best.sha256)
        filename = _filename_in(self.location)
        if filename.endswith((".whl", *SDIST_ENDINGS)):
            return PackageFile(filename, self.location.partition("#")[0])
        return None


def compiled_pins(pylock: str) -> dict[str, Pin]:
    """Return the pins in the pylock.toml that `uv pip compile` has printed, by name."""
    return {pin.name: pin for pin in map(_pin_of, parse_toml(pylock).get("packages", ()))}


def planned_pins(output: str) -> dict[str, Pin]:
    """Return what `uv pip install --dry-run` says that it would install, by name. That output lists no files."""
    pins = {}
    for name, version, rest in re.findall(r"(?m)^ [+~] ([\w.-]+)(?:==(\S+))?( [@(].*)?$", output):
        location = re.sub(r"^ @ |^ \((?:from )?|\)$", "", rest)
        pins[canonical(name)] = Pin(canonical(name), version or "0", location=location)
    return pins


def would_download(output: str) -> bool:
    """Return whether a dry run has found that uv's cache lacks any package."""
    return "\nWould download " in output


def seconds_to_resolve(output: str) -> float:
    """Return how long uv says that it has taken to resolve, or 0 if it does not say."""
    found = re.search(r"(?m)^Resolved \d+ packages? in (?:(\d+)m )?([\d.]+)(m?)s$", output)
    return int(found[1] or 0) * 60 + float(found[2]) / (1000 if found[3] else 1) if found else 0


def undated_packages(output: str) -> set[str]:
    """Return the packages of which uv has passed over a file, because the index gives no upload time for it."""
    return {canonical(name) for name in re.findall(r"(?m)^warning: (\S+?)-\d\S* is missing an upload date", output)}


def malformed_releases(output: str) -> list[Package]:
    """Return each package's first release that uv has passed over for a requirement such as `pytz>=2011k`."""
    found = re.findall(r"([\w.-]+)==([\w.!+]+)`? has (?:an )?invalid (?:metadata|package format)", output)
    return [Package(name, version) for name, version in dict(reversed(found)).items()]


def unfinished_build(output: str, settings: Mapping[str, Any]) -> Package | None:
    """Return the first release that a stopped uv was still building, and of which its settings had no metadata."""
    built = set(re.findall(r"(?m)^(?: *Built|DEBUG Prepared metadata for:) ([\w.-]+)==(\S+)$", output))
    described = {row["name"] for row in settings.get("dependency-metadata", ())}
    for name, version in re.findall(r"(?m)^(?: *Building|DEBUG Preparing metadata for:) ([\w.-]+)==(\S+)$", output):
        if (name, version) not in built and canonical(name) not in described:
            return Package(canonical(name), version, SOURCE)
    return None


def _specificity(file: File) -> tuple[bool, bool, object]:
    if not file.is_wheel:
        return False, False, parse_version("0")
    return True, not file.filename.endswith("-any.whl"), parse_version(file.glibc or "0")


def _pin_of(row: Mapping[str, Any]) -> Pin:
    """Return the pin that one `[[packages]]` table of a pylock.toml describes."""
    from unstated.facts.machine.sources import read_project  # slow to import

    # uv gives no version for a folder, since that may change.
    stated = read_project(Path(row["directory"]["path"])).version if "directory" in row else NEWEST
    pin = Pin(canonical(row["name"]), row.get("version", stated))
    place = row.get("vcs") or row.get("archive") or row.get("directory")
    if not place:
        tables = list(row.get("wheels", ()))
        if "sdist" in row:
            tables.append(row["sdist"])
        return pin._replace(files=[_file_of(table) for table in tables])
    location = _address_of(place)
    if "vcs" in row:
        location = f"{place['type']}+{location}@{place['commit-id']}"
    if "subdirectory" in place:
        location += f"#subdirectory={place['subdirectory']}"
    return pin._replace(location=location, is_editable=bool(place.get("editable")))


def _file_of(table: Mapping[str, Any]) -> File:
    address = _address_of(table)
    return File(table.get("name") or _filename_in(address), address, table.get("hashes", {}).get("sha256", ""))


def _address_of(table: Mapping[str, Any]) -> str:
    return table.get("url") or Path(os.path.abspath(table["path"])).as_uri()


def _filename_in(address: str) -> str:
    return unquote(urlsplit(address).path.rpartition("/")[2])
