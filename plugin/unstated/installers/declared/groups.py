"""This module relates a project's groups and extras to the packages that an environment really has."""

from __future__ import annotations

from typing import Sequence

from unstated.checks.snapshot import Snapshot
from unstated.installers.project_tools.base import ProjectTool
from unstated.installers.project_tools.lock import Lock
from unstated.installers.project_tools.requirements import Group
from unstated.model.specs import canonical

SEEDS = ("pip", "setuptools", "wheel")  # a new environment may have these


def installed_groups(snapshot: Snapshot, tool: ProjectTool, lock: Lock) -> list[Group]:
    """Return the project's groups that are installed in an environment, judging by the installed packages.

    This has to be inferred, since uv, Poetry and pixi do not record which groups they were told to install.
    """
    packages = snapshot.facts.packages
    present = {*packages, *snapshot.journal.builds}
    rivals = tool.rival_groups()
    found: list[Group] = []
    for group, members in tool.groups(snapshot.environment.prefix.name).items():
        unconditional = {name for name, is_everywhere in members.items() if is_everywhere}
        if present.isdisjoint(members) or not unconditional <= present:
            continue
        if group.kind == "extra":
            installed = [packages[name] for name in members if name in packages]
            if any(tool.is_for_another_extra(lock, each.name, each.version, group.name) for each in installed):
                continue
        taken = {_canonical(each) for each in found}
        if not any(_canonical(group) in rival and taken & rival for rival in rivals):
            found.append(group)
    return found


def with_dependents(name: str, snapshot: Snapshot) -> list[str]:
    """Return an installed package's name, and the names of all packages that depend on it, even indirectly."""
    above = [name]
    for each in above:
        above += snapshot.owners.dependents.get(each, set()).difference(above)
    return above


def groups_with(name: str, snapshot: Snapshot, tool: ProjectTool) -> tuple[Group, ...]:
    """Return the groups that bring an installed package in, or else the environment's first group."""
    above = set(with_dependents(name, snapshot))
    groups = tool.groups(snapshot.environment.prefix.name)
    found = []
    for group, members in groups.items():
        if any(above & {member, *snapshot.book.names.keys(member)} for member in members):
            found.append(group)
    # Each member of a workspace can be installed alone, so it has to list what it needs.
    found += [group for group, members in tool.member_groups().items() if members.keys() & above]
    return fewest(found or list(groups)[:1])


def fewest(groups: Sequence[Group]) -> tuple[Group, ...]:
    """Return these groups without repeats. If a file's main list is among them, drop that file's other groups.

    They are not needed, since every install includes the main list.
    """
    with_main = {group.member for group in groups if group.kind == "main"}
    return tuple(group for group in dict.fromkeys(groups) if group.kind == "main" or group.member not in with_main)


def _canonical(group: Group) -> Group:
    return group._replace(name=canonical(group.name))
