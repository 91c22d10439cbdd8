"""Modules that two distributions both own, with different contents."""

from __future__ import annotations

import re
from typing import Collection, Iterator, NamedTuple

from unstated.checks.owners import NOT_PUBLIC, Owners
from unstated.model.facts import Package

_LARGEST_STUB = 1200  # bytes, for an __init__.py that a namespace's packages are meant to share
# Two builds of one project may differ in nothing but their compiled modules.
_OUTERMOST = re.compile(r"\n([A-Za-z]\w*(?:(?:/__init__)?\.py|(?:/\w+)?(?:\.[\w-]+)?\.(?:so|pyd))),(\w+=[^,]*),(\d+)")


class SharedFile(NamedTuple):
    """A path below site-packages that two packages both list, with different hashes."""

    path: str
    packages: tuple[Package, Package]


def shared_files(owners: Owners, concerning: Collection[str] | None = None) -> Iterator[SharedFile]:
    """One for each pair. Only what lies at the top is compared: two owners of a package collide there."""
    claims: dict[str, tuple[Package, str, int]] = {}
    pairs = set()
    for package in owners.packages.values():
        for path, digest, size in _OUTERMOST.findall(owners.listing(package)):
            first, theirs, their_size = claims.setdefault(path, (package, digest, int(size)))
            if theirs == digest or NOT_PUBLIC.fullmatch(re.split(r"[/.]", path)[0]) or (first, package) in pairs:
                continue
            if concerning is not None and first.name not in concerning and package.name not in concerning:
                continue
            if max(int(size), their_size) > _LARGEST_STUB or not owners.is_namespace_stub(path):
                pairs.add((first, package))
                yield SharedFile(path, (first, package))
