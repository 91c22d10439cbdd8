"""This module finds the platforms and Pythons to which a project's file limits a package.

A requirement that we add for that package is limited to the same ones.
"""

from __future__ import annotations

from typing import Iterable

from unstated.checks.snapshot import Snapshot
from unstated.facts.manifests.markers import any_of, is_valid
from unstated.installers.declared.groups import with_dependents
from unstated.installers.project_tools.base import ProjectTool


def marker_of(names: Iterable[str], snapshot: Snapshot, tool: ProjectTool) -> str:
    """Return the marker under which the project's file brings in any of these installed packages."""
    lines = list(tool.markers())
    markers: list[str] = []
    for name in names:
        above = with_dependents(name, snapshot)
        markers += [marker for listed, marker in lines if listed in above] or [""]
    marker = any_of(markers) or ""
    return marker if is_valid(marker) and "extra" not in marker else ""


def is_for_some_targets(names: Iterable[str], snapshot: Snapshot, tool: ProjectTool) -> bool:
    """Return whether the project requires these installed packages only in platform-specific tables.

    pixi's `target` tables are an example. Indirect requirements count too.
    """
    if not tool.has_targets:
        return False
    above = {each for name in names for each in with_dependents(name, snapshot)}
    is_brought_in = False
    for members in tool.groups(snapshot.environment.prefix.name).values():
        for name, is_everywhere in members.items():
            if above & {name, *snapshot.book.names.keys(name)}:
                if is_everywhere:
                    return False
                is_brought_in = True
    return is_brought_in
