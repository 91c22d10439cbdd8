"""This module compares an environment with a lock, by their records alone."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple
from urllib.parse import unquote, urlsplit

from unstated.base.state import SetupFiles
from unstated.base.storage import read_json
from unstated.facts.index.client import local_path
from unstated.facts.index.files import SDIST_ENDINGS, File
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.installed import distributions
from unstated.facts.manifests.entries import Entry
from unstated.facts.manifests.selection import applies
from unstated.installers.addresses import location_of, name_at
from unstated.model.specs import canonical
from unstated.model.versions import contains, minor
from unstated.workflows.setup.inventory import Inventory
from unstated.workflows.setup.lock_file import Lock, content_of
from unstated.workflows.setup.own_pip import PIP
from unstated.workflows.setup.prefix import Prefix
from unstated.workflows.setup.user_content import SetupRecord


class Differences(NamedTuple):
    """These are the ways in which an environment differs from a lock, each in words."""

    unmet: list[str]  # what the lock has, and the environment lacks or has in another release
    extra: list[str]  # what only the environment has
    unlisted: set[str]  # the names of the index's packages that the lock does not list


def differences(lock: Lock, environment: Environment, project: Path) -> Differences:
    """Compare an environment with a lock. Its pip, and what is built from the project's own tree, are never extra."""
    found = Differences([], [], set())
    python = minor(environment.python_version or "0.0")
    if lock.head.python not in ("", python):
        found.unmet.append(f"it has Python {python}, and the lock has {lock.head.python}")
    _compare_conda(lock, environment, found)
    installed = distributions(environment)
    origins = {name: origin_of(folder) for name, (_, folder) in installed.items()}
    listed = {PIP}
    for entry in lock.manifest.pip:
        if entry.constraint or not (entry.name or entry.location) or not applies(entry, environment.platform(), python):
            continue
        name = _installed_from(entry, origins, project) or name_of(entry, project)
        listed.add(name)
        if name in installed:
            found.unmet.extend(_mismatch(entry, name, installed[name][0], origins[name]))
        elif not _is_linked(entry, environment, project):
            found.unmet.append(f"it lacks {name + entry.versions or entry.location}")
    made = _made_with(lock, environment)
    for package in Inventory(environment.prefix).packages.values():
        if package.from_conda or package.name in listed:
            continue
        found.unlisted.add(package.name)
        folder = folder_of(origins.get(package.name, {}))
        if not (made and made.has(package)) and not (folder and folder.is_relative_to(project.resolve())):
            found.extra.append(f"it has {package}, which the lock lacks")
    return found


def _made_with(lock: Lock, environment: Environment) -> SetupRecord | None:
    """Return what `setup` has installed, if it did so with this very lock. A lock omits some local builds."""
    has_stamp = SetupFiles(environment.prefix).stamp.exists()
    stamp = Prefix(environment.prefix).stamp() if has_stamp else None
    return stamp.made if stamp and stamp.lock == content_of(lock.path) else None


def origin_of(metadata_folder: Path) -> Mapping[str, Any]:
    """Return the direct_url.json of an installed distribution, or nothing if the distribution is from an index."""
    return read_json(metadata_folder / "direct_url.json")


def folder_of(origin: Mapping[str, Any]) -> Path | None:
    """Return the folder that a direct_url.json names, if it names a folder."""
    path = local_path(str(origin.get("url", ""))) if "dir_info" in origin else None
    return path.resolve() if path else None


def name_of(entry: Entry, project: Path) -> str:
    """Return the name of the package that a line of a lock installs, or "" if only a build would tell."""
    if entry.name:
        return canonical(entry.name)
    file = _file_of(entry)
    if file:
        return file.name
    return "" if "${" in entry.location else canonical(name_at(entry, project))


def _file_of(entry: Entry) -> File | None:
    filename = unquote(urlsplit(entry.location).path.rpartition("/")[2])
    return File(filename, entry.location) if filename.endswith((".whl", *SDIST_ENDINGS)) else None


def _path_of(entry: Entry, project: Path) -> Path | None:
    path = local_path(location_of(entry, project).usable) if entry.location and "${" not in entry.location else None
    return path.resolve() if path else None


def _installed_from(entry: Entry, origins: Mapping[str, Mapping[str, Any]], project: Path) -> str:
    """Return the name of the distribution that was installed from a line's path, if any was."""
    path = _path_of(entry, project)
    for name, origin in origins.items():
        source = local_path(origin["url"]) if path and "url" in origin else None
        if source and source.resolve() == path:
            return name
    return ""


def _is_linked(entry: Entry, environment: Environment, project: Path) -> bool:
    """Return whether a line's folder was installed by `setup.py develop`, which leaves only an .egg-link."""
    path = _path_of(entry, project)
    targets = (Path(link.read_text().partition("\n")[0]) for link in environment.site.glob("*.egg-link"))
    return path is not None and any(target.resolve().is_relative_to(path) for target in targets)


def _mismatch(entry: Entry, name: str, version: str, origin: Mapping[str, Any]) -> Iterator[str]:
    """Yield how an installed distribution differs from its line in the lock, if it does."""
    file = _file_of(entry)
    versions = f"=={file.version}" if file and file.is_wheel else entry.versions
    if not contains(versions, version):
        yield f"it has {name} {version}, and the lock has {name}{versions}"
    commit = re.search(r"@([0-9a-f]{40})\b", entry.location) if entry.location.startswith("git+") else None
    installed = origin.get("vcs_info", {}).get("commit_id")
    if commit and installed and installed != commit[1]:
        yield f"it has {name} at the commit {installed[:10]}, and the lock has {commit[1][:10]}"


def _compare_conda(lock: Lock, environment: Environment, found: Differences) -> None:
    """Add the differences in conda's packages to `found`."""
    records = {record.name: record for record in conda_records(environment.prefix)}
    for entry in lock.manifest.conda:
        record = records.pop(entry.name.lower(), None)
        if not record:
            found.unmet.append(f"it lacks {entry.text}")
            continue
        exact = re.search(r"=([^=*<>,|]+)=([^=*\[]+)(\[.*)?$", entry.text)
        if entry.location:
            is_same = f"{'-'.join(record)}." in unquote(entry.location)
        elif exact:
            is_same = (exact[1], exact[2]) == (record.version, record.build)
        else:
            is_same = contains(entry.versions, record.version)
        if not is_same:
            found.unmet.append(f"it has {'='.join(record)}, and the lock has {entry.text}")
    if lock.manifest.conda:
        found.extra.extend(f"it has {'='.join(record)}, which the lock lacks" for record in records.values())
