"""A project lists its requirements in groups. This module reads the standard groups, and describes an edit to one."""

from __future__ import annotations

import re
from typing import Any, Iterable, Iterator, Literal, Mapping, NamedTuple, Sequence

from unstated.model.specs import Spec, name_in

Members = Mapping[str, bool]  # for each package of a group, whether the group has it on every Python and platform


class Group(NamedTuple):
    """A group is one list of a project's requirements. A feature of pixi counts as a group."""

    kind: Literal["main", "extra", "group"]
    name: str = ""
    member: str = ""  # the file of the workspace's member that has the group, unless that is the root


MAIN = Group("main")


class Wanted(NamedTuple):
    """A Wanted asks that a project's file lists a package, or holds the package within a range."""

    spec: Spec
    is_new: bool  # False if something in the project brings the package in already
    reason: str
    marker: str = ""
    conda_name: str = ""  # set for a conda package
    platform: str = ""  # set where the package is wanted on this platform alone
    groups: Sequence[Group] = (MAIN,)

    @property
    def line(self) -> str:
        """Return the requirement as a standard pyproject.toml lists it."""
        return f"{self.spec} ; {self.marker}" if self.marker else str(self.spec)

    @property
    def extras(self) -> list[str]:
        """Return the extras that the requirement names."""
        return re.findall(r"[\w.-]+", self.spec.written.partition("[")[2])


def standard_groups(document: Mapping[str, Any]) -> Iterator[tuple[Group, Members]]:
    """Yield the main list, the extras and the dependency groups of a pyproject.toml.

    A group is yielded once more for each group that it includes.
    """
    project = document.get("project", {})
    groups = document.get("dependency-groups", {})
    yield MAIN, members_in(project.get("dependencies", ()))
    for name, lines in project.get("optional-dependencies", {}).items():
        yield Group("extra", name), members_in(lines)
    for name in groups:
        included = [name]
        for each in included:
            lines = groups.get(each, ())
            included += {line.get("include-group") for line in lines if isinstance(line, dict)}.difference(included)
            yield Group("group", name), members_in(lines)


def standard_markers(document: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the name and the marker of each requirement in the standard lists of a pyproject.toml."""
    project = document.get("project", {})
    yield from markers_in(project.get("dependencies", ()))
    for lines in (*project.get("optional-dependencies", {}).values(), *document.get("dependency-groups", {}).values()):
        yield from markers_in(lines)


def standard_list(group: Group) -> tuple[str, ...]:
    """Return the keys of a group's list in a standard pyproject.toml."""
    if group == MAIN:
        return "project", "dependencies"
    if group.kind == "extra":
        return "project", "optional-dependencies", group.name
    return "dependency-groups", group.name


def members_in(lines: Iterable[object]) -> Members:
    """Return the packages that a list of requirements names."""
    return {name_in(line): ";" not in line for line in lines if isinstance(line, str)}


def markers_in(lines: Iterable[object]) -> Iterator[tuple[str, str]]:
    """Yield the name and the marker of each requirement in a list."""
    for line in lines:
        if isinstance(line, str):
            separator = "; " if "@" in line else ";"  # an address may hold a semicolon
            yield name_in(line), line.partition(separator)[2].strip()


def with_bound(old: str, bound: str) -> str:
    """Return a comma-separated range with those clauses of `bound` added that it lacks."""
    present = [clause.replace(" ", "") for clause in old.split(",")]
    kept = old if old.strip() != "*" else ""
    added = [clause for clause in bound.split(",") if clause not in present]
    return ",".join(filter(None, [kept, *added])) or old


def is_direct(entry: object) -> bool:
    """Return whether an entry of Poetry's or pixi's tables names a repository, a folder or a file, and no version."""
    return isinstance(entry, dict) and any(key in entry for key in ("git", "path", "url", "file"))


def plain_entry(fields: Mapping[str, object]) -> object:
    """Return an entry for Poetry's or pixi's tables: the fields that are set, or the bare version if that is all."""
    given = {key: value for key, value in fields.items() if value}
    return given if len(given) > 1 else given["version"]
