"""This module reads what an environment holds now. A package that is unchanged since the last look costs one stat."""

from __future__ import annotations

import csv
import hashlib
import os
import re
from pathlib import Path
from typing import Any, Iterator, Mapping

from unstated.base.console import json_without_secrets, without_secrets
from unstated.base.storage import read_json, read_text
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.glance import Glance
from unstated.model.history import Installed, is_direct_url
from unstated.model.specs import canonical

Origins = Mapping[str, Mapping[str, Any]]  # fields of `Installed` that only the installer knows, by `origin_key`

_PROVIDED = r"(?m)site-packages/([^/\n]+\.(?:dist|egg)-info)(?:/METADATA|/PKG-INFO)?$"


def origin_key(name: str, version: str) -> str:
    """Return the key under which an installer notes where a release has come from."""
    return f"{canonical(name)} {version}"


def name_of(folder: str) -> str:
    """Return the canonical name of the package that a metadata folder in site-packages belongs to."""
    return canonical(folder.partition("-")[0].partition(".egg-info")[0])


def contents_of(environment: Environment, known: Mapping[str, Installed], origins: Origins) -> dict[str, Installed]:
    """Return conda's and pip's packages by key. `known` is the result of the last look."""
    return packages_in(Glance(environment), known, origins)


def packages_in(glance: Glance, known: Mapping[str, Installed], origins: Origins) -> dict[str, Installed]:
    """Return the packages that a glance has seen, reading only those that differ from the known ones."""
    condas = list(_conda_packages(glance, known))
    owners = {folder: package for package in condas for folder in package.provides}
    unchanged = {(package.folder, package.stamp): package for package in known.values()}
    intact: set[str] = set()
    found: dict[str, Installed] = {}
    for site, stamps in glance.metadata.items():
        for folder, stamp in stamps.items():
            package = unchanged.get((folder, stamp))
            if not package:
                if _is_condas(site, folder, stamp, owners.get(folder)):
                    intact.add(folder)
                    continue
                name, version = _release_in(folder)
                if not name:
                    continue
                package = _with_origin(_python_package(name, version, site / folder, stamp), known.get(name), origins)
            if package.name not in found or found[package.name].stamp < stamp:  # the later of two has the files
                found[package.name] = package
    for package in condas:
        is_overwritten = bool(package.provides and glance.metadata) and intact.isdisjoint(package.provides)
        is_news = is_overwritten != package.is_overwritten
        found[package.key] = package._replace(is_overwritten=is_overwritten) if is_news else package
    return found


def _release_in(folder: str) -> tuple[str, str]:
    """Return the canonical name and the version in the name of a metadata folder, or two empty texts."""
    stem, _, suffix = folder.rpartition(".")
    name, _, version = stem.partition("-")
    if suffix == "dist-info" and name[:1].isalnum() and version[:1].isdecimal() and "-" not in version:
        return canonical(name), version  # the standard form, for which the pattern is not worth compiling
    parts = re.fullmatch(r"(\w.*?)(?:-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info|\.egg-link)", folder)
    return (canonical(parts[1]), parts[2] or "") if parts else ("", "")


def _conda_packages(glance: Glance, known: Mapping[str, Installed]) -> Iterator[Installed]:
    for (name, version, build), stamp in glance.records.items():
        earlier = known.get(f"conda:{name}")
        if earlier and (earlier.version, earlier.build, earlier.stamp) == (version, build, stamp):
            yield earlier
            continue
        record = read_json(glance.prefix / "conda-meta" / f"{name}-{version}-{build}.json")
        if record:  # else a transaction is writing it, or was cut off
            url = without_secrets(str(record.get("url") or ""))
            provides = re.findall(_PROVIDED, "\n".join(map(str, record.get("files") or ())))
            package = Installed(name, version, True, build, url, str(record.get("sha256") or ""), stamp=stamp)
            yield package._replace(provides=sorted(set(provides)))


def _is_condas(site: Path, folder: str, stamp: int, owner: Installed | None) -> bool:
    """Return whether a metadata folder is as conda has linked it. conda writes its record after a package's files."""
    if owner and stamp <= owner.stamp:
        return True
    installer = read_text(site / folder / "INSTALLER").strip()
    return installer == "conda" or (owner is not None and not installer)


def _python_package(name: str, version: str, path: Path, stamp: int) -> Installed:
    package = Installed(name, version, stamp=stamp, folder=path.name)
    if path.suffix == ".egg-link":  # from `setup.py develop`; it names the folder of the code, and the way to the root
        folder = Path(os.path.normpath(Path(*read_text(path).splitlines()[:2]).absolute()))
        return package._replace(requested=True, direct={"url": folder.as_uri(), "dir_info": {"editable": True}})
    content, code = digests_of(read_text(path / "RECORD"))
    direct = read_json(path / "direct_url.json")
    return package._replace(
        build=tags_in(read_text(path / "WHEEL")),
        requested=(path / "REQUESTED").exists(),
        direct=json_without_secrets(direct) if is_direct_url(direct) else {},
        content=content,
        code=code,
    )


def _with_origin(package: Installed, earlier: Installed | None, origins: Origins) -> Installed:
    """Add what the installer has noted of a package's source, or else what was known of the same files before."""
    origin = origins.get(origin_key(package.name, package.version))
    if origin is not None:
        return package._replace(**origin)
    if earlier and earlier.is_same(package):
        return earlier._replace(stamp=package.stamp, folder=package.folder, requested=package.requested)
    return package


def tags_in(wheel_file: str) -> str:
    """Return the tags that the text of a WHEEL file lists, sorted and with spaces between them."""
    return " ".join(
        sorted(tag for line in wheel_file.split("\n") if line[:4] == "Tag:" for tag in line[4:].split()[:1])
    )


def digests_of(record: str) -> tuple[str, str]:
    """Return digests of the hashes that a RECORD gives for files in site-packages: of all, and of the Python files.

    A wheel's own RECORD gives the same digests as the one that pip or uv writes on installing that wheel.
    """
    rows = []
    for line in record.splitlines():
        if line.endswith(",,"):
            continue
        cells = next(csv.reader([line])) if line[:1] == '"' else line.split(",")
        path = cells[0]
        if ".data/" in path or "-info/" in path or path[:1] in "./":
            path = _in_site(path)
        if path and len(cells) > 1 and cells[1] and path[-4:] != ".pyc":
            rows.append(f"{cells[1].rstrip('=')} {path}")
    rows.sort()
    return _digest(rows), _digest([row for row in rows if row[-3:] == ".py"])


def _in_site(path: str) -> str:
    """Return where a RECORD's file lies in site-packages, or "" if it is metadata or is installed elsewhere."""
    path = re.sub(r"^[^/]+\.data/(?:purelib|platlib)/", "", path) if ".data/" in path else path
    top, slash, _ = path.partition("/")
    return "" if slash and (top in ("", "..") or top[1:].endswith((".data", ".dist-info"))) else path


def _digest(rows: list[str]) -> str:
    return hashlib.sha256("\n".join(rows).encode(errors="replace")).hexdigest()[:24]
