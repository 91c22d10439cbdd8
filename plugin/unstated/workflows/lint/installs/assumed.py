"""This module says what a line is taken to install where its index or channel could not be asked."""

from __future__ import annotations

from unstated.facts.manifests.entries import PIP, Entry
from unstated.model.facts import CONDA, SOURCE, WHEEL, Package
from unstated.model.versions import NEWEST, contains, intersect, newest_in, parse_version
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.solution import Pin


def assumed_pins(install: Install, entries: list[Entry]) -> dict[str, Pin]:
    """Return a pin for each package that some lines name, and for what a vendor's conda build is known to bring."""
    pins = {}
    vendor = install.book.cuda.gpu_channel
    for entry in entries:
        keys = [install.key(entry)] if entry.installer == PIP else install.book.names.keys(entry.name)
        for key in keys:
            pins[key] = Pin(assumed_package(install, key, entry), None, entry)
        if entry.installer != PIP and entry.name == vendor.package and install.first_channel(entry) == vendor.channel:
            pins.setdefault(vendor.brings, Pin(Package(vendor.brings, NEWEST, CONDA), None, entry, parent=keys[0]))
    return pins


def assumed_package(install: Install, key: str, entry: Entry, version: str = "") -> Package:
    """Return the release that a line is taken to bring in, at `version` or else at the likely one."""
    if key not in install.listed or install.listed[key][0].installer == entry.installer:
        asked = install.asked(key)
    else:
        asked = entry.versions
    if not version or version == newest_in(asked):
        version = assumed_version(install, key, asked)
    is_named = key in install.listed
    if entry.installer != PIP:
        return Package(key, version, CONDA, is_named, entry.build, entry.name)
    if entry.location and install.key(entry) == key:
        return Package(key, version, WHEEL if ".whl" in entry.location else SOURCE, is_named)
    with_wheels = install.book.assumptions.source_only.get(key)
    is_built = with_wheels is not None and install.platform not in with_wheels
    return with_variant(install, Package(key, version, SOURCE if is_built else WHEEL, is_named))


def assumed_version(install: Install, key: str, asked: str) -> str:
    """Return the version in a range that the lock has, or else one that stands for the newest there is."""
    locked = [version for version in install.manifest.locked.get(key, ()) if contains(asked, version)]
    if locked:
        return max(locked, key=parse_version)
    assumptions = install.book.assumptions
    latest = assumptions.latest.get(key)
    if latest and contains(asked, latest):
        return latest
    return newest_in(intersect(asked, offered_by_conda(install, key, key))) or newest_in(asked) or NEWEST


def offered_by_conda(install: Install, key: str, wanted_by: str) -> str:
    """Return the versions of the package `key` that can be had for this Python, if conda installs `wanted_by`."""
    if not install.manifest.conda or any(entry.installer == PIP for entry in install.listed.get(wanted_by, ())):
        return ""
    return install.book.assumptions.range_on_conda(key, install.python)


def with_variant(install: Install, package: Package) -> Package:
    """Return a package as the build that the file's index of its vendor has, if the file names such an index."""
    vendor = install.book.cuda.index_of(package.name) if install.cuda_indexes else None
    offered = [index.variant for index in install.cuda_indexes if vendor and vendor.base in index.url]
    variants = install.book.cuda.variants(package, install.platform) if offered else []
    return package._replace(variant=next((variant for variant in offered if variant in variants), ""))


def assumed_pip(install: Install) -> str:
    """Return a version that stands for the newest pip that the file, its Python and its date admit."""
    ranges = [install.asked("pip")]
    for row in install.book.assumptions.pip_releases:
        is_too_late = install.as_of is not None and install.as_of.isoformat() < row["date"]
        if is_too_late or not contains(row["python"], install.python):
            ranges.append(f"<{row['version']}")
    return newest_in(intersect(*ranges)) or newest_in(ranges[0]) or NEWEST
