"""This module holds all that is particular to Poetry 1 and 2: their commands, poetry.lock and [tool.poetry]."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Collection, Iterable, Iterator, Mapping, Sequence

from packaging.requirements import InvalidRequirement, Requirement

from unstated.base.processes import query
from unstated.base.settings import Settings
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import POETRY
from unstated.installers.command_lines import ToolCommand
from unstated.installers.failures import InstallerFailure
from unstated.installers.project_tools.base import Invocation, ProjectTool, pyprojects_from
from unstated.installers.project_tools.lock import Lock
from unstated.installers.project_tools.requirements import (
    MAIN,
    Group,
    Members,
    Wanted,
    is_direct,
    plain_entry,
    standard_list,
    standard_markers,
    with_bound,
)
from unstated.model.specs import canonical, name_in

if TYPE_CHECKING:
    from unstated.installers.project_tools.document import Document, Keys

_OWN = ("tool", POETRY)
_CONDITIONS = ("markers", "python", "platform")  # the fields that limit an entry to some Pythons or platforms
_FOR_ANOTHER_PYTHON = re.compile(
    r"supported Python range .* is not compatible|current project's Python requirement .* is not compatible"
)


class Poetry(ProjectTool):
    """Poetry has no constraints, so a package that we bound becomes one of the project's dependencies."""

    name = POETRY
    installing_verbs = ("add", "install", "sync", "update")
    options_that_install_nothing = ("--dry-run", "--lock", "--only-root")

    # The user's own command

    @classmethod
    def find_manifest(cls, command: ToolCommand) -> Path | None:
        return next(iter(pyprojects_from(cls.working_folder(command) / command.value("--project"))), None)

    @classmethod
    def carried_options(cls, command: ToolCommand) -> tuple[str, ...]:
        return command.words("--no-cache", "--no-plugins")

    @classmethod
    def selection_in(cls, command: ToolCommand) -> tuple[str, ...] | None:
        return command.words("--no-directory") or None

    def environments_after(self, command: ToolCommand) -> list[Environment]:
        """Ask Poetry for its environment, which may be an active one, or under some settings the system's."""
        code = "import sys; print(sys.executable)"
        answer = query(command.program, "run", "python", "-c", code, cwd=self.project.root)
        lines = answer.stdout.splitlines()
        if not answer or not lines:
            return []
        return [Environment.of_python(Path(lines[-1]))._replace(project=self.project)]

    # Reading the file and the lock

    def _own_groups(self, own: Mapping[str, Any]) -> Iterator[tuple[Group, Members]]:
        yield MAIN, _members(own.get("dependencies", {}))
        everything = _members(own.get("dependencies", {}), with_optional=True)
        for extra, names in own.get("extras", {}).items():
            yield Group("extra", extra), {name_in(name): everything.get(name_in(name), False) for name in names}
        if "dev-dependencies" in own:
            yield Group("group", "dev"), _members(own["dev-dependencies"])
        for name, group in own.get("group", {}).items():
            yield Group("group", name), _members(group.get("dependencies", {}))

    def markers(self) -> Iterable[tuple[str, str]]:
        from unstated.facts.manifests.poetry_tables import row_marker  # the readers of manifests are slow to import

        yield from standard_markers(self.read_document())
        own = self.read_own_table()
        for group in (own, *own.get("group", {}).values()):
            for name, entry in (*group.get("dependencies", {}).items(), *group.get("dev-dependencies", {}).items()):
                for row in _rows(entry):
                    with suppress(ValueError):  # Poetry itself says what is wrong with the entry
                        yield canonical(name), row_marker(*(row.get(key, "") for key in _CONDITIONS))

    def is_for_another_extra(self, lock: Lock, name: str, version: str, extra: str) -> bool:
        for row in lock.rows(name):
            extras = re.findall(r"extra == \W+([\w.-]+)", str(row.get("markers", "")))
            if row.get("version") == version and extras and canonical(extra) not in map(canonical, extras):
                return True
        return False

    def rank_indexes(self, indexes: Sequence[str], strategy: str | None) -> list[list[str]]:
        sources = self.read_own_table().get("source", ())
        later = {row.get("url") for row in sources if row.get("priority") in ("supplemental", "secondary")}
        ranks = [[index for index in indexes if index not in later], [index for index in indexes if index in later]]
        return [rank for rank in ranks if rank]

    # Editing the file

    def want(self, document: Document, wanted: Wanted) -> None:
        # Poetry solves all groups as one, so a bound holds wherever it stands.
        narrowed = [keys for keys in dict.fromkeys(self._all_lists(document)) if _narrow(document, keys, wanted)]
        if narrowed and not wanted.is_new:
            return
        for group in wanted.groups:
            keys = self._list_of(document, group)
            if _is_poetrys_table(keys):
                _add_entry(document, keys, group, wanted)
            elif keys not in narrowed:
                document.append(keys, wanted.line, wanted.reason)

    def _list_of(self, document: Document, group: Group) -> Keys:
        """Return the keys of the standard list, or of Poetry's own table, in which the file keeps a group."""
        standard = standard_list(group)
        own = document.get(_OWN, {})
        if group.kind == "group":
            if document.get(standard) is not None:
                return standard
            if group.name == "dev" and "dev-dependencies" in own:
                return (*_OWN, "dev-dependencies")
            return (*_OWN, "group", group.name, "dependencies")
        if "dependencies" not in own:
            is_standard = document.get(["project"]) is not None
        else:
            is_standard = document.get(standard) is not None and not _is_version_1(self.project.program)
        return standard if is_standard else (*_OWN, "dependencies")

    def _all_lists(self, document: Document) -> Iterator[Keys]:
        """Yield the keys of each list or table in which the file may name a package."""
        yield self._list_of(document, MAIN)
        for name in (*document.get(["dependency-groups"], ()), *document.get((*_OWN, "group"), ())):
            yield self._list_of(document, Group("group", name))
        for name in document.get(("project", "optional-dependencies"), ()):
            yield self._list_of(document, Group("extra", name))
        yield (*_OWN, "dev-dependencies")

    # Running the tool

    def default_prefix(self) -> Path | None:
        """Return the project's .venv, or else ask Poetry, which can say only once it has made the environment."""
        root = self.project.root
        if (root / ".venv").is_dir():
            return root / ".venv"
        if not self.project.program:
            return None
        found = query(self.project.program, "-C", root, "env", "info", "--path").stdout.strip()
        return Path(found) if found else None

    def create(self) -> None:
        self._run_to_create("run", "python", "-c", "pass")

    def locking(self, environment: Environment, upgrading: Sequence[str] = ()) -> Invocation:
        if upgrading:
            return Invocation("update", ["--lock", *upgrading])
        return Invocation("lock", ["--no-update"] if _is_version_1(self.project.program) else [])

    def catching_up(
        self, environment: Environment, selection: Sequence[str], left_out: Collection[str]
    ) -> list[Invocation]:
        return [self.locking(environment), Invocation("install", ["--no-root", *selection])]

    def installing(self, groups: Sequence[Group], skipped: Sequence[str]) -> list[Invocation]:
        if not groups:
            return []
        return [Invocation("install", ["--no-root", *self.selecting(groups), *(self.project.usage.selection or ())])]

    def selecting(self, groups: Sequence[Group]) -> list[str]:
        extras = [group.name for group in groups if group.kind == "extra"]
        only = ["main"] if MAIN in groups or extras else []
        only += [group.name for group in groups if group.kind == "group"]
        return [f"--only={','.join(dict.fromkeys(only))}", *(f"--extras={name}" for name in extras)]

    @property
    def folder(self) -> Path:
        return self.project.root

    def variables(self, environment: Environment, settings: Settings) -> dict[str, str]:
        return {"VIRTUAL_ENV": str(environment.prefix)} if environment.owns_prefix else {}

    def blames_another_python(self, failure: InstallerFailure) -> bool:
        return bool(_FOR_ANOTHER_PYTHON.search(" ".join(failure.output.split())))


@lru_cache(maxsize=None)
def _is_version_1(program: str | None) -> bool:
    """Return whether a Poetry is version 1, which reads no [project] table, and upgrades everything as it locks."""
    return bool(program and re.search(r"version 1\.", query(program, "--version", "--no-ansi").stdout))


def _rows(entry: Any) -> list[Mapping[str, Any]]:
    """Return the fields of each alternative of an entry. A bare version has no fields."""
    alternatives = entry if entry and isinstance(entry, list) else [entry]
    return [each if isinstance(each, dict) else {} for each in alternatives]


def _members(table: Mapping[str, Any], *, with_optional: bool = False) -> Members:
    members = {}
    for name, entry in table.items():
        fields = _rows(entry)[0]
        if with_optional or not fields.get("optional"):
            members[canonical(name)] = not any(key in fields for key in _CONDITIONS)
    return members


def _is_poetrys_table(keys: Keys) -> bool:
    return tuple(keys[: len(_OWN)]) == _OWN


def _add_entry(document: Document, table: Keys, group: Group, wanted: Wanted) -> None:
    """Add a package to a dependency table under [tool.poetry], unless the table lists it already.

    If the group is an extra, the package's name is also added to that extra's list.
    """
    name = wanted.spec.name
    is_extra = group.kind == "extra"
    if not document.entry(table, name):
        version = wanted.spec.versions or "*"
        fields = {"version": version, "extras": wanted.extras, "markers": wanted.marker, "optional": is_extra}
        document.put((*table, name), plain_entry(fields), wanted.reason)
    if is_extra:
        document.append((*_OWN, "extras", group.name), name)


def _narrow(document: Document, keys: Keys, wanted: Wanted) -> bool:
    """Add the wanted range to a package's entries in one list or table, and return whether there are any.

    For a standard list, return False if the range has a marker, since it then needs a line of its own.
    """
    if _is_poetrys_table(keys):
        entry = document.entry(keys, wanted.spec.name)
        if entry and wanted.spec.versions:
            _narrow_entry(document, entry, wanted.spec.versions)
        return entry is not None
    if wanted.marker:  # a bound with a marker gets a line of its own
        return False
    is_named = False
    for number, line in enumerate(document.get(keys, ())):
        if isinstance(line, str) and name_in(line) == wanted.spec.name:
            document.put((*keys, number), _narrowed_line(line, wanted.spec.versions))
            is_named = True
    return is_named


def _narrow_entry(document: Document, entry: Keys, bound: str) -> None:
    value = document.get(entry)
    alternatives = [(*entry, number) for number in range(len(value))] if isinstance(value, list) else [entry]
    for keys in alternatives:
        fields = document.get(keys)
        if isinstance(fields, str):
            document.put(keys, _narrowed_range(fields, bound))
        elif not is_direct(fields):
            document.put((*keys, "version"), _narrowed_range(fields.get("version", "*"), bound))


def _narrowed_line(line: str, bound: str) -> str:
    """Return a standard requirement with a bound added, in the user's spelling. A line with an address is kept."""
    try:
        if Requirement(line).url:
            return line
    except InvalidRequirement:
        return line
    found = re.match(r"\s*[\w.-]+(?:\s*\[.*?\])?(?:\s*\()?([^;)]*?)\s*(?:[;)]|$)", line)
    assert found
    return line[: found.start(1)] + with_bound(found[1], bound) + line[found.end(1) :]


def _narrowed_range(old: str, bound: str) -> str:
    """Return a Poetry version constraint with `bound` added to each of its `||` alternatives.

    An alternative that then matches no version is dropped, unless that is true of all of them.
    """
    from poetry.core.constraints.version import parse_constraint

    alternatives = [with_bound(each.strip(), bound) for each in re.split(r"\|\|?", old)]
    with suppress(ValueError):  # Poetry itself says what is wrong with the range
        alternatives = [each for each in alternatives if not parse_constraint(each).is_empty()] or alternatives
    return " || ".join(alternatives)
