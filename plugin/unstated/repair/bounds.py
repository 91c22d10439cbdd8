"""This module reads a package's other releases, to find a bound under which it has what others import from it."""

from __future__ import annotations

import time
from contextlib import AbstractContextManager
from typing import Callable, Protocol, Sequence

from packaging.requirements import InvalidRequirement, Requirement

from unstated.checks.calls import has_member, is_member
from unstated.checks.modules import PERHAPS, SOURCE, YES, Modules
from unstated.checks.trees import Tree
from unstated.facts.index.client import Unreachable
from unstated.installers.protocol import Release
from unstated.model.bisection import bound_at, first_working, nearest_working
from unstated.model.facts import Package
from unstated.model.specs import Spec, canonical
from unstated.model.target_python import TargetPython
from unstated.model.versions import contains, parse_version

_PATIENCE = 90  # seconds for one package


class Releases(Protocol):
    """This is a source of a package's other releases, such as an environment's catalog."""

    def releases(self, package: Package) -> list[Release]:
        """Return a package's releases, oldest first."""

    def tree(self, release: Release, top: str) -> AbstractContextManager[Tree]:
        """Open the files of a release. `top` is a top-level module that it should hold."""


def loosest_bound(
    package: Package,
    wanted: Sequence[tuple[str, str]],
    ranges: Sequence[str],
    catalog: Releases,
    python: TargetPython | str,
) -> Spec | None:
    """Return the loosest bound under which a package has the wanted modules and names, or None if no release has.

    Each item of `wanted` is a module and a name in it, which may be empty. Only releases within one of `ranges` count.
    Raise Unreachable if the releases can't be read in time.
    """

    def has_them(release: Release) -> bool:
        with catalog.tree(release, wanted[0][0].partition(".")[0]) as tree:
            modules = Modules([tree], python)
            return all(_has(modules, module, name) for module, name in wanted)

    return bound_where(has_them, package, ranges, catalog.releases(package))


def bound_where(
    holds: Callable[[Release], bool], package: Package, ranges: Sequence[str], releases: Sequence[Release]
) -> Spec | None:
    """Return the loosest bound under which a test holds for a package's releases, which are listed oldest first."""
    if not releases:
        raise Unreachable(f"no index lists a release of {package.name}")
    usable = {
        release.version: release
        for release in releases
        if release.usable and any(contains(each, release.version) for each in ranges)
    }
    deadline = time.monotonic() + _PATIENCE

    def works(version: str) -> bool:
        if time.monotonic() > deadline:
            raise Unreachable(f"reading the releases of {package.name} takes too long")
        return holds(usable[version])

    installed = parse_version(package.version)
    newer = [version for version in usable if parse_version(version) > installed]
    older = [version for version in reversed(usable) if parse_version(version) < installed]
    found = first_working(newer, works) if newer and works(newer[-1]) else nearest_working(older, works)
    if not found:
        return None
    return Spec(package.name, bound_at(found, package.version, [release.version for release in releases]))


def _has(modules: Modules, subject: str, name: str) -> bool:
    module = modules.find(subject)
    outline = modules.outline(module) if module else None
    if not module or (outline and outline.refuses_import):
        return False
    if is_member(name):
        return has_member(modules, module, name) is True
    if not name or modules.find(f"{subject}.{name}"):
        return True
    answer = modules.defines(module, name)
    if answer == PERHAPS and module.kind == SOURCE and not (outline and outline.stars):
        return name in modules.text(module) or modules.mentions(module, name, rf"""['"]{name}['"]""")
    return answer in (YES, PERHAPS)


def ranges_in_extras(declared: Sequence[str], package: Package) -> list[str]:
    """Return the ranges in which a dependent's extras ask for a package, if the installed release is outside them all.

    Otherwise return `[""]`, a single range that admits every release.
    """
    found = []
    for line in declared:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if canonical(requirement.name) == package.name:
            found.append(str(requirement.specifier))
    return found if found and not any(contains(each, package.version) for each in found) else [""]
