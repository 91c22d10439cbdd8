"""This module finds the wheels that would spare a source build, and estimates the builds that are left."""

from __future__ import annotations

import json
import re
from typing import NamedTuple, Sequence

from unstated.base.errors import UnstatedError
from unstated.base.storage import digest, read_json, write_if_possible
from unstated.facts.index.errors import Unsound
from unstated.facts.index.files import File, releases
from unstated.facts.index.repositories import Repositories
from unstated.facts.index.sdists import SourceTree
from unstated.facts.machine.host import job_count
from unstated.model.facts import Package
from unstated.model.pythons import RELEASED
from unstated.model.slow_builds import in_minutes
from unstated.model.versions import parse_version
from unstated.rulebook import Rulebook
from unstated.workflows.setup.date_and_python import later

_SMALL_SDIST = 300_000  # bytes; so little source compiles within a minute
_NEAR = 730  # days within which a newer release is taken before an older one
_OF_A_COMPILE = re.compile(r"(?i)extension|ext[_-]modules|build_ext|cython|cffi|cmake|maturin|numpy\.distutils|skbuild")
_FORMAT = 2  # of the cached estimates


class LongBuild(NamedTuple):
    """A long build is a release that has no wheel for the environment, with an estimate in seconds."""

    package: Package
    seconds: float

    def __str__(self) -> str:
        return f"{self.package} has no wheel for this Python, and its build takes {in_minutes(self.seconds)}"


class WheelsElsewhere(UnstatedError):
    """A release would take long to build, and has wheels for other Pythons that the project allows, the best first."""

    def __init__(self, build: LongBuild, pythons: Sequence[str]) -> None:
        super().__init__(f"{build}; Python {pythons[0]} has one")
        self.pythons = pythons


class BuiltByConda(UnstatedError):
    """A release would take long to build, for a file whose packages were meant to come from conda."""

    def __init__(self, build: LongBuild) -> None:
        super().__init__(f"{build}; conda's packages of a later date come first")


def nearest_wheels(wheels: Sequence[File], version: str, day: str) -> list[File]:
    """Return the wheels to take in place of a release's sdist, the best first. `wheels` are by release, newest first.

    The release's own wheel, uploaded later, is best. Another release is offered only for a compiled package.
    """
    same = [file for file in wheels if parse_version(file.version) == parse_version(version)]
    if same or all(file.filename.endswith("-any.whl") for file in wheels):
        return same
    newer = [file for file in reversed(wheels) if parse_version(file.version) > parse_version(version)]
    older = [file for file in wheels if file not in newer]
    if newer and newer[0].uploaded < later(day, _NEAR):
        return [*newer[:1], *older[:1], *newer[1:2]]
    return [*older[:2], *newer[:1]]


def pythons_with_a_wheel(files: Sequence[File], version: str, platform: str) -> set[str]:
    """Return the Pythons for which a release has a wheel on a platform."""
    wheels = [file for file in files if file.is_wheel and parse_version(file.version) == parse_version(version)]
    return {python for python in RELEASED if releases(wheels, platform, python, f"=={version}")}


def seconds_to_build(sdist: File, repositories: Repositories, book: Rulebook) -> float:
    """Return how long an sdist takes to build: by the table of slow builds, or else by the sources that it holds."""
    table = book.slow_builds
    if sdist.name in table.names:
        return table.seconds_for(sdist.name, job_count())
    if 0 < sdist.size < _SMALL_SDIST:
        return 0
    entry = book.settings.cache_dir / "estimates" / f"{digest([_FORMAT, sdist.filename, sdist.sha256])}.json"
    known = read_json(entry).get("seconds")
    if isinstance(known, (int, float)):
        return known
    index = repositories.index
    try:
        with index.keeping_files():
            tree = SourceTree(index.remote(sdist._replace(url=repositories.with_credentials(sdist.url))))
            seconds = table.seconds_for_sources(tree.sizes) if _may_compile(tree) else 0
    except Unsound:  # its build will say what is wrong with it
        return 0
    write_if_possible(entry, json.dumps({"seconds": seconds}))
    return seconds


def _may_compile(tree: SourceTree) -> bool:
    """Return whether an sdist's build files speak of compiling. Some packages only ship sources, as data."""
    if not {"CMakeLists.txt", "Cargo.toml", "meson.build"}.isdisjoint(tree.sizes):
        return True
    return any(_OF_A_COMPILE.search(tree.text(name)) for name in ("setup.py", "setup.cfg", "pyproject.toml"))
