"""A project lists its packages in groups and extras, of which an environment has only some."""

from __future__ import annotations

from typing import Any, Iterable, Iterator, Literal, Mapping, NamedTuple, Sequence

from unstated.base.storage import read_text
from unstated.facts.machine.project import PIXI, POETRY, UV, Project, read_toml
from unstated.installers.declared.locks import Lock
from unstated.installers.session import Session
from unstated.model.specs import canonical, name_in

_CONDITIONS = ("markers", "python", "platform")


class Group(NamedTuple):
    """It is one list of a project's requirements. A feature of pixi's counts as a group."""

    kind: Literal["main", "extra", "group"]
    name: str = ""
    member: str = ""  # the file of the workspace's member that has it, if that is not the root


MAIN = Group("main")
SEEDS = ("pip", "setuptools", "wheel")  # a new environment may have these
Members = Mapping[str, bool]  # for each name, whether it is there on every Python and platform


def groups_of(project: Project, environment: str) -> dict[Group, Members]:
    """Reads them from the project's file. Under pixi, they are those of the environment with this name."""
    document = read_toml(project.manifest)
    own = document if project.manifest.name == "pixi.toml" else document.get("tool", {}).get(project.tool, {})
    found: dict[Group, dict[str, bool]] = {MAIN: {}}
    for group, members in (*_standard(document), *{UV: _uvs, POETRY: _poetrys, PIXI: _pixis}[project.tool](own)):
        is_feature = project.tool == PIXI and group != MAIN
        found.setdefault(Group("group", group.name) if is_feature else group, {}).update(members)
    itself = canonical(document.get("project", {}).get("name") or own.get("name", ""))
    for names in found.values():
        names.pop("python", None)
        names.pop(itself, None)
    if project.tool != PIXI:
        return dict(found)
    entry = own.get("environments", {}).get(environment, [])
    entry = entry if isinstance(entry, dict) else {"features": entry}
    used = [] if entry.get("no-default-feature") else [MAIN]
    used += [Group("group", name) for name in entry.get("features", ())]
    return {group: found.get(group, {}) for group in used}


def installed_groups(session: Session, project: Project, lock: Lock) -> list[Group]:
    """Tells them by their packages, since no tool notes what it was told to install."""
    packages = session.snapshot.facts.packages
    present = {*packages, *session.snapshot.journal.builds}
    found: list[Group] = []
    rivals = [
        {
            Group("extra" if "extra" in row else "group", canonical(row.get("extra") or row.get("group", "")))
            for row in rows
        }
        for rows in read_toml(project.manifest).get("tool", {}).get(UV, {}).get("conflicts", ())
    ]
    for group, members in groups_of(project, session.environment.prefix.name).items():
        there = [packages[name] for name in members if name in packages]
        if not present.intersection(members) or any(sure and name not in present for name, sure in members.items()):
            continue
        if group.kind == "extra" and any(lock.is_for_another_extra(p.name, p.version, group.name) for p in there):
            continue
        taken = {_normal(each) for each in found}
        if not any(_normal(group) in each and taken & each for each in rivals):
            found.append(group)
    return found


def with_dependents(name: str, session: Session) -> list[str]:
    """Returns an installed package's name, and those of all that bring it in."""
    above = [name]
    for each in above:
        above += session.snapshot.owners.dependents.get(each, set()).difference(above)
    return above


def groups_with(name: str, session: Session, project: Project) -> tuple[Group, ...]:
    """Returns the groups that bring an installed package in. The main one stands for all, as it is in every install."""
    above = with_dependents(name, session)
    groups, keys = groups_of(project, session.environment.prefix.name), session.book.names.keys
    found = [group for group, members in groups.items() if any({n, *keys(n)}.intersection(above) for n in members)]
    # Each member of a workspace can be installed alone, so it has to list what it needs.
    found += [
        group._replace(member=file)
        for file in Lock(read_text(project.lock) if project.tool == UV else "").member_files()
        for group, members in groups_of(Project(UV, project.root / file), "").items()
        if members.keys() & above
    ]
    return fewest(found or list(groups)[:1])


def fewest(groups: Sequence[Group]) -> tuple[Group, ...]:
    """Returns these groups without any that a main one stands for."""
    with_main = {group.member for group in groups if group.kind == "main"}
    return tuple(group for group in dict.fromkeys(groups) if group.kind == "main" or group.member not in with_main)


def _normal(group: Group) -> Group:
    return group._replace(name=canonical(group.name))


def _members(lines: Iterable[object]) -> Members:
    return {name_in(line): ";" not in line for line in lines if isinstance(line, str)}


def _standard(document: Mapping[str, Any]) -> Iterator[tuple[Group, Members]]:
    project, groups = document.get("project", {}), document.get("dependency-groups", {})
    yield MAIN, _members(project.get("dependencies", ()))
    for name, lines in project.get("optional-dependencies", {}).items():
        yield Group("extra", name), _members(lines)
    for name in groups:
        included = [name]
        for lines in (groups.get(each, ()) for each in included):
            others = {line.get("include-group") for line in lines if isinstance(line, dict)}
            included += others.difference(included)
            yield Group("group", name), _members(lines)


def _uvs(own: Mapping[str, Any]) -> Iterator[tuple[Group, Members]]:
    if "dev-dependencies" in own:
        yield Group("group", "dev"), _members(own["dev-dependencies"])


def _poetrys(own: Mapping[str, Any]) -> Iterator[tuple[Group, Members]]:
    def members(table: Mapping[str, Any], *, optional: bool = False) -> Members:
        rows = {canonical(name): _rows(value) for name, value in table.items()}
        return {
            name: not any(key in each[0] for key in _CONDITIONS)
            for name, each in rows.items()
            if optional or not each[0].get("optional")
        }

    yield MAIN, members(own.get("dependencies", {}))
    everything = members(own.get("dependencies", {}), optional=True)
    for extra, names in own.get("extras", {}).items():
        yield Group("extra", extra), {name_in(name): everything.get(name_in(name), False) for name in names}
    if "dev-dependencies" in own:
        yield Group("group", "dev"), members(own["dev-dependencies"])
    for name, group in own.get("group", {}).items():
        yield Group("group", name), members(group.get("dependencies", {}))


def _rows(value: Any) -> Sequence[Mapping[str, Any]]:
    return [
        each if isinstance(each, dict) else {} for each in (value if value and isinstance(value, list) else [value])
    ]


def _pixis(own: Mapping[str, Any]) -> Iterator[tuple[Group, Members]]:
    features = {MAIN: own, **{Group("group", name): table for name, table in own.get("feature", {}).items()}}
    for group, feature in features.items():
        for table in (feature, *feature.get("target", {}).values()):
            names = (*table.get("dependencies", ()), *table.get("pypi-dependencies", ()))
            yield group, {canonical(name): table is feature for name in names}
