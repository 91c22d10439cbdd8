"""This module traces each resolved package to its repository, and checks it against its named index and hashes."""

from __future__ import annotations

import hashlib
from typing import Collection, NamedTuple, Sequence

from unstated.base.console import without_secrets
from unstated.base.errors import UnstatedError
from unstated.facts.index.files import File
from unstated.facts.index.repositories import Repositories, Repository, bare, other_than
from unstated.installers.uv.answers import Pin
from unstated.model.versions import parse_version


class Origin(NamedTuple):
    """An origin says where an installed package came from."""

    pin: Pin
    repository: Repository | None = None  # none for a location, or for an index that only uv knows of
    written: str = ""  # the package's location, as a lock is to give it
    hashes: Sequence[str] = ()  # the hashes that the project allows for the package


def repository_of(pin: Pin, repositories: Repositories) -> Repository | None:
    """Return the repository that has a pin's files, the default one if several do. Raise Unreachable in an outage."""
    if not pin.files:
        return None
    if pin.name not in repositories.ties and len(repositories.shared) == 1:
        return repositories.shared[0]
    listing = repositories.listing(pin.name)
    holders = [each for each, files in listing.items() if any(_is_same(a, b) for a in pin.files for b in files)]
    if not holders and pin.name in repositories.ties:
        where = without_secrets(repositories.ties[pin.name].written)
        raise UnstatedError(f"{pin.name} is to come from {where}, and uv has resolved it to another index's")
    return min(holders, key=lambda each: not each.is_default, default=None)


def has_rivals(pin: Pin) -> bool:
    """Return whether two repositories have offered different files under one file name for a pin."""
    return len({file.filename for file in pin.files}) < len({(file.filename, file.sha256) for file in pin.files})


def first_with(pin: Pin, repositories: Repositories) -> Repository:
    """Return the first of the repositories that have a pin's release."""
    listing = repositories.listing(pin.name)
    version = parse_version(pin.version)
    return next(each for each, files in listing.items() if any(parse_version(f.version) == version for f in files))


def matching(files: Sequence[File], hashes: Collection[str], repositories: Repositories) -> list[File]:
    """Return the files that have one of the hashes. A file is downloaded only where its index gives no such hash."""
    allowed = {each.lower() for each in hashes}
    found = [file for file in files if f"sha256:{file.sha256}" in allowed]
    algorithms = {each.partition(":")[0] for each in allowed} & hashlib.algorithms_guaranteed
    if found:
        return found
    for file in files:
        if not file.sha256 or algorithms != {"sha256"}:
            digests = _digests(file, {"sha256", *algorithms}, repositories)
            if allowed.intersection(f"{name}:{value}" for name, value in digests.items()):
                found.append(file._replace(sha256=digests["sha256"]))
    return found


def _digests(file: File, algorithms: Collection[str], repositories: Repositories) -> dict[str, str]:
    hashers = {name: hashlib.new(name) for name in algorithms}
    located = file._replace(url=repositories.with_credentials(file.url))
    with repositories.index.downloaded(located) as path, path.open("rb") as stream:
        for block in iter(lambda: stream.read(1 << 20), b""):
            for hasher in hashers.values():
                hasher.update(block)
    return {name: hasher.hexdigest() for name, hasher in hashers.items()}


def _is_same(ours: File, listed: File) -> bool:
    if ours.sha256 and listed.sha256:
        return not other_than([ours], [listed])
    return bare(ours.url) == bare(listed.url)
