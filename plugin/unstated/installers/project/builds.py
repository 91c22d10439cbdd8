"""This module translates a rule's build settings into those that a project's file can hold, which are uv's."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

from unstated.facts.index.client import Index
from unstated.facts.index.sdists import static_metadata
from unstated.model.facts import Package
from unstated.model.rules import PLACEHOLDER
from unstated.planner.actions import Build
from unstated.planner.plan import Plan


class UvBuild(NamedTuple):
    """This value holds a package's extra-build-dependencies, extra-build-variables and dependency-metadata for uv."""

    requires: list[object]
    variables: dict[str, str]
    metadata: Mapping[str, Any] | None
    is_whole: bool  # nothing that its rules set up is left out


def build_settings(package: Package, plan: Plan, index: Index | None) -> UvBuild:
    """Return uv's settings for a package's source build.

    uv builds a package against the locked torch only if it knows the package's own requirements without building it.
    """
    builds = [action.settings for action in plan.of(Build) if action.match.package.name == package.name]
    against = dict.fromkeys(name for build in builds for name in build.against if name in plan.facts.packages)
    metadata = static_metadata(index, package) if against and index else None
    requires: list[object] = [*dict.fromkeys(line for build in builds for line in build.requires)]
    requires += [{"requirement": name, "match-runtime": True} if metadata else name for name in against]
    variables = {key: value for build in builds for key, value in build.env.items()}
    plain = {key: value for key, value in variables.items() if not PLACEHOLDER.search(value)}
    is_whole = plain == variables and not any(build.cuda for build in builds) and bool(metadata or not against)
    return UvBuild(requires, plain, metadata, is_whole)
