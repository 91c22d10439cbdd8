"""This module reads what an environment holds now. A package that is unchanged since the last look costs one stat."""

from __future__ import annotations

import csv
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping

from unstated.base.console import json_without_secrets, without_secrets
from unstated.base.state import HookFiles
from unstated.base.storage import read_json, read_text
from unstated.facts.machine.environment import Environment, conda_records
from unstated.model.history import Installed, is_direct_url
from unstated.model.specs import canonical

Origins = Mapping[str, Mapping[str, Any]]  # fields of `Installed` that only the installer knows, by `origin_key`

_METADATA = re.compile(r"(\w.*?)(?:-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info|\.egg-link)")
_PROVIDED = re.compile(r"(?m)site-packages/([^/\n]+\.(?:dist|egg)-info)(?:/METADATA|/PKG-INFO)?$")
_IN_SITE = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")
_NOT_IN_SITE = re.compile(r"\.\./|/|[^/]+\.(?:data|dist-info)/")


def origin_key(name: str, version: str) -> str:
    """Return the key under which an installer notes where a release has come from."""
    return f"{canonical(name)} {version}"


def name_of(folder: str) -> str:
    """Return the canonical name of the package that a metadata folder in site-packages belongs to."""
    return canonical(folder.partition("-")[0].partition(".egg-info")[0])


def own_sites(environment: Environment) -> list[Path]:
    """Return the site-packages folders that are installed into, without those of a base Python or of the user."""
    others = [site for site in environment.sites[1:2] if environment.prefix in site.parents]
    return [*environment.sites[:1], *others]


def contents_of(environment: Environment, known: Mapping[str, Installed], origins: Origins) -> dict[str, Installed]:
    """Return conda's and pip's packages by key. `known` is the result of the last look."""
    condas = list(_conda_packages(environment.prefix, known))
    owners = {folder: package for package in condas for folder in package.provides}
    intact: set[str] = set()
    found: dict[str, Installed] = {}
    for name, version, path, stamp in _metadata_in(own_sites(environment)):
        earlier = known.get(name)
        if earlier and (earlier.folder, earlier.stamp) == (path.name, stamp):
            package = earlier
        elif _is_condas(path, stamp, owners.get(path.name)):
            intact.add(path.name)
            continue
        else:
            package = _with_origin(_python_package(name, version, path, stamp), earlier, origins)
        if name not in found or found[name].stamp < stamp:  # of two that have one name, the later has the files
            found[name] = package
    for package in condas:
        is_overwritten = bool(package.provides and environment.sites) and intact.isdisjoint(package.provides)
        found[package.key] = package._replace(is_overwritten=is_overwritten)
    return found


def _conda_packages(prefix: Path, known: Mapping[str, Installed]) -> Iterator[Installed]:
    for name, version, build in conda_records(prefix):
        path = f"{prefix}/conda-meta/{name}-{version}-{build}.json"
        stamp = _stamp(path)
        earlier = known.get(f"conda:{name}")
        if earlier and (earlier.version, earlier.build, earlier.stamp) == (version, build, stamp):
            yield earlier
            continue
        record = read_json(Path(path))
        if record:  # else a transaction is writing it, or was cut off
            url = without_secrets(str(record.get("url") or ""))
            provides = _PROVIDED.findall("\n".join(map(str, record.get("files") or ())))
            package = Installed(name, version, True, build, url, str(record.get("sha256") or ""), stamp=stamp)
            yield package._replace(provides=sorted(set(provides)))


def _metadata_in(sites: Iterable[Path]) -> Iterator[tuple[str, str, Path, int]]:
    """Yield the name, version, path and stamp of each distribution's metadata, except what pip has half written."""
    for site in sites:
        names: list[str] = []
        with suppress(OSError):
            names = os.listdir(site)
        is_being_written = HookFiles(site).installing.path.name in names
        for entry in names:
            parts = _METADATA.fullmatch(entry) if entry.endswith(("-info", "-link")) else None
            if not parts:
                continue
            path = site / entry
            if not (is_being_written and path.suffix == ".dist-info" and not (path / "INSTALLER").exists()):
                yield canonical(parts[1]), parts[2] or "", path, _stamp(path)


def _stamp(path: Path | str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def _is_condas(folder: Path, stamp: int, owner: Installed | None) -> bool:
    """Return whether a metadata folder is as conda has linked it. conda writes its record after a package's files."""
    if owner and stamp <= owner.stamp:
        return True
    installer = read_text(folder / "INSTALLER").strip()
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
    return " ".join(sorted(re.findall(r"(?m)^Tag: *(\S+)", wheel_file)))


def digests_of(record: str) -> tuple[str, str]:
    """Return digests of the hashes that a RECORD gives for files in site-packages: of all, and of the Python files.

    A wheel's own RECORD gives the same digests as the one that pip or uv writes on installing that wheel.
    """
    rows = []
    for line in record.splitlines():
        if line.endswith(",,"):
            continue
        path, value, *_ = [*(next(csv.reader([line])) if line[:1] == '"' else line.split(",")), "", ""]
        path = _IN_SITE.sub("", path) if ".data/" in path else path
        if value and not path.endswith(".pyc") and not _NOT_IN_SITE.match(path):
            rows.append(f"{value.rstrip('=')} {path}")
    rows.sort()
    return _digest(rows), _digest([row for row in rows if row.endswith(".py")])


def _digest(rows: list[str]) -> str:
    return hashlib.sha256("\n".join(rows).encode(errors="replace")).hexdigest()[:24]


def rule_files_of(environment: Environment) -> dict[str, str]:
    """Return the text of the files that say which inferred rules are in force, by their paths in the state folder."""
    files = environment.state_files
    paths = [files.declined, *files.rules.glob("*.toml")]
    texts = {path.relative_to(environment.state).as_posix(): read_text(path) for path in paths}
    return {name: text for name, text in texts.items() if text}
