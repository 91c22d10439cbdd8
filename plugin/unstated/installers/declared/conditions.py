"""A project may ask for a package only on some platforms or Pythons, and what that package needs then follows it."""

from __future__ import annotations

from contextlib import suppress
from typing import Iterable, Iterator

from unstated.facts.machine.project import PIXI, POETRY, Project, read_toml
from unstated.facts.manifests.markers import any_of, is_valid
from unstated.facts.manifests.poetry_tables import row_marker
from unstated.installers.declared.groups import groups_of, with_dependents
from unstated.installers.session import Session
from unstated.model.specs import canonical, name_in


def marker_of(names: Iterable[str], session: Session, project: Project) -> str:
    """Returns the marker under which the project's file brings in any of these installed packages."""
    lines = [*_markers(project)]
    markers: list[str] = []
    for name in names:
        above = with_dependents(name, session)
        markers += [marker for each, marker in lines if each in above] or [""]
    marker = any_of(markers) or ""
    return marker if is_valid(marker) and "extra" not in marker else ""


def is_for_some_targets(names: Iterable[str], session: Session, project: Project) -> bool:
    """Tells whether a pixi project brings in these installed packages through its `target` tables alone."""
    if project.tool != PIXI:
        return False
    above = {each for name in names for each in with_dependents(name, session)}
    groups, keys = groups_of(project, session.environment.prefix.name).values(), session.book.names.keys
    everywhere = [sure for members in groups for name, sure in members.items() if above & {name, *keys(name)}]
    return bool(everywhere) and not any(everywhere)


def _markers(project: Project) -> Iterator[tuple[str, str]]:
    """Yields the name and the marker of each requirement. A workspace's members and pixi's features go unread."""
    document = read_toml(project.manifest)
    standard, own = document.get("project", {}), document.get("tool", {}).get(project.tool, {})
    if project.tool == PIXI or "workspace" in own:
        return
    lists = [standard.get("dependencies", ()), *standard.get("optional-dependencies", {}).values()]
    lists += [
        *document.get("dependency-groups", {}).values(),
        () if project.tool == POETRY else own.get("dev-dependencies", ()),
    ]
    for line in (line for each in lists for line in each if isinstance(line, str)):
        yield name_in(line), line.partition("; " if "@" in line else ";")[2].strip()
    tables = [own, *own.get("group", {}).values()] if project.tool == POETRY else []
    for table in (each.get(key, {}) for each in tables for key in ("dependencies", "dev-dependencies")):
        for name, value in table.items():
            for row in value if isinstance(value, list) else [value]:
                fields = row if isinstance(row, dict) else {}
                with suppress(ValueError):  # Poetry says what is wrong with it
                    yield canonical(name), row_marker(*(fields.get(k, "") for k in ("markers", "python", "platform")))
