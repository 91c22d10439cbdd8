"""This module describes the files that an index lists, and chooses those that suit a platform and a Python."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import Iterable, Iterator, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier
from packaging.tags import Tag, compatible_tags, cpython_tags, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from unstated.model.specs import Spec
from unstated.model.versions import clauses, contains, minor, parse_version

# pip also lists .tlz, .tar.lz and .tar.lzma, which Python's tarfile can't open.
SDIST_ENDINGS = (".tar.gz", ".tgz", ".tar", ".zip", ".tar.bz2", ".tbz", ".tar.xz", ".txz")
_MAC_FORMATS = {"x86_64": "x86_64|intel|fat64|fat32?|universal2?", "arm64": "arm64|universal2"}
_MACHINES = {"64": "x86_64", "32": "i686"}
_LEGACY_GLIBC = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}


class File(NamedTuple):
    """A file is a wheel or an sdist that an index lists. Its name, version and tags are read from its file name."""

    filename: str
    url: str
    sha256: str = ""
    size: int = 0
    requires_python: str = ""
    yanked: bool = False
    has_metadata: bool = False
    uploaded: str = ""  # an ISO date and time, where the index tells

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def name(self) -> str:
        return _parsed(self.filename).name

    @property
    def version(self) -> str:
        return _parsed(self.filename).version

    @property
    def tags(self) -> frozenset[Tag]:
        return _parsed(self.filename).tags

    @property
    def glibc(self) -> str:
        """Return the oldest glibc that the wheel runs on, or "" if its tags do not say."""
        found = (re.match(r"manylinux_(\d+)_(\d+)|(manylinux\d+)", tag.platform) for tag in self.tags)
        floors = [_LEGACY_GLIBC.get(part[3], "2.17") if part[3] else f"{part[1]}.{part[2]}" for part in found if part]
        return min(floors, key=parse_version, default="")

    def suits(self, platform: str, python: str) -> bool:
        """Return whether pip would accept the file on a platform, given as a conda subdir, and a Python version."""
        with suppress(InvalidSpecifier):
            if not contains(self.requires_python, python if python.count(".") > 1 else f"{python}.99"):
                return False
        usable = _usable_tags(python, platform)
        return not self.is_wheel or any(
            (t.interpreter, t.abi) in usable and _runs_on(t.platform, platform) for t in self.tags
        )


class _FileName(NamedTuple):
    name: str
    version: str
    tags: frozenset[Tag] = frozenset()


@lru_cache(maxsize=1 << 17)
def _parsed(filename: str) -> _FileName:
    if filename.endswith(".whl"):
        name, version, *build, interpreter, abi, platform = filename[: -len(".whl")].split("-")
        if len(build) > 1 or (build and not build[0][:1].isdigit()):
            raise ValueError(f"{filename} is not a wheel's name")
        return _FileName(*_release(name, version), _tags(f"{interpreter}-{abi}-{platform}"))
    ending = next((each for each in SDIST_ENDINGS if filename.endswith(each)), None)
    if not ending or (ending == ".zip" and "macosx10" in filename):
        raise ValueError(f"{filename} is not an sdist")
    stem = filename[: -len(ending)]
    # As in `lib-1.0-1` and `lib-1.0-beta`, an old version may hold a dash. So may a name, before a digit too.
    for dash in re.finditer("-", stem):
        with suppress(InvalidVersion):
            return _FileName(str(canonicalize_name(stem[: dash.start()])), str(Version(stem[dash.end() :])))
    raise ValueError(f"{filename} has no version")


# A project's thousands of wheels share a few versions and tags, so each of those is parsed once.
_tags = lru_cache(maxsize=1 << 12)(parse_tag)


@lru_cache(maxsize=1 << 12)
def _release(name: str, version: str) -> tuple[str, str]:
    if "__" in name or not re.fullmatch(r"[\w.]+", name):
        raise ValueError(f"{name} is not a project's name")
    return str(canonicalize_name(name)), str(Version(version))


@lru_cache(maxsize=None)
def _usable_tags(python: str, platform: str) -> set[tuple[str, str]]:
    number = tuple(map(int, minor(python).split(".")))
    interpreter = f"cp{number[0]}{number[1]}"
    tags = [*cpython_tags(number, [abi_tag(python, platform)], ["any"]), *compatible_tags(number, interpreter, ["any"])]
    return {(tag.interpreter, tag.abi) for tag in tags}


def abi_tag(python: str, platform: str = "") -> str:
    """Return the ABI tag of a CPython version, such as cp312. Before 3.8 the tag ended in `m`."""
    tag = f"cp{minor(python).replace('.', '')}"
    if tag == "cp27" and platform.startswith("linux"):  # conda's and the distributions' builds have wide characters
        return "cp27mu"
    return f"{tag}m" if contains("<3.8", minor(python)) else tag


def _runs_on(tag: str, platform: str) -> bool:
    system, _, machine = platform.partition("-")
    if system == "win":
        return tag in ("any", {"64": "win_amd64", "32": "win32"}.get(machine, f"win_{machine}"))
    machine = _MACHINES.get(machine, machine)
    pattern = f"macosx_.*_({_MAC_FORMATS.get(machine, machine)})" if system == "osx" else f"(many)?linux(.*)_{machine}"
    return tag == "any" or bool(re.fullmatch(pattern, tag))


def releases(files: Iterable[File], platform: str, python: str, versions: str = "") -> list[File]:
    """Return the file that pip would take of each release in the range, newest first.

    Every choice of a version starts here. A wheel goes before an sdist, and the least demanding wheel first. As with
    pip, a yanked release counts only if it is pinned, and a pre-release only if the range names a pre-release or holds
    nothing else.
    """
    bounds = list(clauses(versions))
    is_pinned = any(operator == "==" and not version.endswith("*") for operator, version in bounds)
    best: dict[str, File] = {}
    for file in sorted(files, key=lambda file: (file.yanked, not file.is_wheel, parse_version(file.glibc or "99"))):
        if (is_pinned or not file.yanked) and contains(versions, file.version) and file.suits(platform, python):
            best.setdefault(file.version, file)
    found = sorted(best.values(), key=lambda file: parse_version(file.version), reverse=True)
    if any(operator != "!=" and parse_version(version).is_prerelease for operator, version in bounds):
        return found
    return [file for file in found if not parse_version(file.version).is_prerelease] or found


def marker_values(platform: str, python: str) -> dict[str, str]:
    """Return the values of the PEP 508 environment markers for a conda subdir and a Python version."""
    system, _, machine = platform.partition("-")
    return {
        "python_version": minor(python),
        "python_full_version": python if python.count(".") > 1 else f"{python}.0",
        "implementation_version": python if python.count(".") > 1 else f"{python}.0",
        "sys_platform": {"osx": "darwin", "win": "win32"}.get(system, system),
        "platform_system": {"osx": "Darwin", "win": "Windows"}.get(system, "Linux"),
        "os_name": "nt" if system == "win" else "posix",
        "platform_machine": "AMD64" if platform == "win-64" else _MACHINES.get(machine, machine),
    }


def applicable(
    requirements: Iterable[str], platform: str, python: str | None, extras: Iterable[str] = ()
) -> Iterator[Spec]:
    """Yield the requirements whose markers hold on a machine. Malformed lines, which old releases have, are skipped."""
    markers = marker_values(platform, python or "")
    for text in requirements:
        with suppress(InvalidRequirement):
            requirement = Requirement(text)
            marker, requirement.marker, requirement.url = requirement.marker, None, None
            if not marker or any(marker.evaluate({**markers, "extra": extra}) for extra in ["", *extras]):
                yield Spec.parse(str(requirement))
