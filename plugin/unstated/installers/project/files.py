"""A project's file is edited in its tool's own words."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, Iterable, Iterator, Mapping, NamedTuple, Sequence

from packaging.requirements import InvalidRequirement, Requirement

from unstated.base.processes import query
from unstated.facts.machine.project import PIXI, POETRY, UV, Project
from unstated.installers.declared.groups import MAIN, Group
from unstated.installers.project.document import Document, Keys
from unstated.installers.project.revisions import text_of
from unstated.model.specs import Spec, canonical, name_in
from unstated.model.versions import as_conda

_NO_INDEX = ("git", "path", "url", "file")  # an entry with one of these takes no version


class Wanted(NamedTuple):
    """The project is to have this package, or to hold it within a range."""

    spec: Spec
    is_new: bool  # or else something brings it in already
    reason: str
    marker: str = ""
    conda_name: str = ""  # set for a conda package
    platform: str = ""  # set where only this one is meant
    groups: Sequence[Group] = (MAIN,)


class ProjectFile:
    """It holds the text of one file, and what has been asked of it."""

    def __init__(self, text: str, project: Project) -> None:
        self._project, self._document = project, Document(text)
        self.wanted: list[Wanted] = []
        self._members: dict[str, ProjectFile] = {}

    @staticmethod
    def of(text: str, project: Project) -> ProjectFile:
        """Returns the editor for the project's tool."""
        return {UV: UvFile, POETRY: PoetryFile, PIXI: PixiFile}[project.tool](text, project)

    @property
    def text(self) -> str:
        """Returns the file with the edits so far."""
        return self._document.text

    @property
    def texts(self) -> dict[str, str]:
        """Returns it with any files of a workspace's members that have been edited, by their paths from the root."""
        return {self._project.manifest.name: self.text, **{path: file.text for path, file in self._members.items()}}

    def want(self, wanted: Wanted) -> None:
        """Adds a package to its groups, or bounds it."""
        self.wanted.append(wanted)
        for group in (group for group in wanted.groups if group.member and wanted.is_new):
            member = Project(self._project.tool, self._project.root / group.member)
            file = self._members.setdefault(group.member, ProjectFile.of(text_of(member.manifest) or "", member))
            file.want(wanted._replace(groups=[group._replace(member="")]))
        self._want(wanted._replace(groups=[group for group in wanted.groups if not group.member]))

    def build_with(self, name: str, requires: Iterable[object], variables: Mapping[str, str]) -> bool:
        """Sets up a package's build. It returns False where the file can't say that."""
        return False

    def describe(self, metadata: Mapping[str, Any]) -> None:
        """States a package's requirements, where the file can."""

    def take_from(self, name: str, index: str, address: str, marker: str) -> bool:
        """Ties one package to a vendor's index. It returns False where the file can't say that, or has a source."""
        return False

    def need_cuda(self, version: str, platform: str) -> None:
        """Says that the machine has a driver, where the tool does not look for itself."""

    def _want(self, wanted: Wanted) -> None:
        raise NotImplementedError

    def _entry(self, table: Keys, name: str) -> Keys | None:
        """Finds a package in a table by name, however it is spelled there."""
        return next(((*table, key) for key in self._document.get(table, ()) if canonical(key) == canonical(name)), None)

    def _list_of(self, group: Group) -> Keys:
        """Gives the keys of a group's list in a standard pyproject.toml."""
        if group == MAIN:
            return "project", "dependencies"
        table = ("project", "optional-dependencies") if group.kind == "extra" else ("dependency-groups",)
        return (*table, group.name)


def _line(wanted: Wanted) -> str:
    return f"{wanted.spec}{wanted.marker and f' ; {wanted.marker}'}"


class UvFile(ProjectFile):
    """A bound is a constraint, so the user's own lines stay as they are."""

    def _want(self, wanted: Wanted) -> None:
        lists = map(self._list_of, wanted.groups) if wanted.is_new else [("tool", UV, "constraint-dependencies")]
        for keys in lists:
            self._document.append(keys, _line(wanted), wanted.reason)

    def _list_of(self, group: Group) -> Keys:
        project = self._document.get(["project"])
        is_open = project is not None and "dependencies" not in project.get("dynamic", ())
        return super()._list_of(Group("group", "dev") if group == MAIN and not is_open else group)

    def build_with(self, name: str, requires: Iterable[object], variables: Mapping[str, str]) -> bool:
        for requirement in requires:
            self._document.append(("tool", UV, "extra-build-dependencies", name), requirement)
        keys = ("tool", UV, "extra-build-variables", name)
        if variables and self._document.get(keys) is None:
            self._document.put(keys, dict(variables))
        for key in variables.keys() - self._document.get(keys, ()):
            self._document.put((*keys, key), variables[key])
        return True

    def describe(self, metadata: Mapping[str, Any]) -> None:
        keys = ("tool", UV, "dependency-metadata")
        if all(row["name"] != metadata["name"] for row in self._document.get(keys, ())):
            self._document.append(keys, dict(metadata))

    def take_from(self, name: str, index: str, address: str, marker: str) -> bool:
        source, table = [{"index": index, "marker": marker}], ("tool", UV, "sources")
        theirs = self._entry(table, name)
        if theirs:
            return bool(self._document.get(theirs) == source)
        if all(row.get("name") != index for row in self._document.get(("tool", UV, "index"), ())):
            self._document.append(("tool", UV, "index"), {"name": index, "url": address, "explicit": True})
        self._document.put((*table, name), source)
        if name not in (spec.name for spec in self._project.requirements()):  # a source holds only for those
            self.want(Wanted(Spec(name), True, f"comes from the {index} index"))
        return True


@lru_cache(maxsize=None)
def is_poetry_1(program: str | None) -> bool:
    """Tells the Poetry that reads no [project] table, and that upgrades everything as it locks."""
    return bool(program and re.search(r"version 1\.", query(program, "--version", "--no-ansi").stdout))


class PoetryFile(ProjectFile):
    """Poetry has no constraints, so a bounded package becomes a dependency."""

    def _want(self, wanted: Wanted) -> None:
        # All groups are solved as one, so a bound holds wherever it stands.
        places = [keys for keys in dict.fromkeys(self._places()) if self._narrow(keys, wanted)]
        for group in wanted.groups if wanted.is_new or not places else ():
            keys = self._list_of(group)
            entry = self._entry(keys, wanted.spec.name) if keys[0] == "tool" else None
            if keys[0] != "tool":
                if keys not in places:
                    self._document.append(keys, _line(wanted), wanted.reason)
                continue
            if not entry:
                fields = {"version": wanted.spec.versions or "*", "extras": _extras(wanted.spec)}
                value = _plain({**fields, "markers": wanted.marker, "optional": group.kind == "extra"})
                self._document.put((*keys, wanted.spec.name), value, wanted.reason)
            if group.kind == "extra":
                self._document.append(("tool", POETRY, "extras", group.name), wanted.spec.name)

    def _list_of(self, group: Group) -> Keys:
        standard, own = super()._list_of(group), self._document.get(("tool", POETRY), {})
        if group.kind == "group":
            if self._document.get(standard) is not None:
                return standard
            if group.name == "dev" and "dev-dependencies" in own:
                return "tool", POETRY, "dev-dependencies"
            return "tool", POETRY, "group", group.name, "dependencies"
        if "dependencies" not in own:
            is_standard = self._document.get(["project"]) is not None
        else:
            is_standard = self._document.get(standard) is not None and not is_poetry_1(self._project.program)
        return standard if is_standard else ("tool", POETRY, "dependencies")

    def _places(self) -> Iterator[Keys]:
        yield self._list_of(MAIN)
        for table in (("dependency-groups",), ("tool", POETRY, "group")):
            yield from (self._list_of(Group("group", name)) for name in self._document.get(table, ()))
        for name in self._document.get(("project", "optional-dependencies"), ()):
            yield self._list_of(Group("extra", name))
        yield "tool", POETRY, "dev-dependencies"

    def _narrow(self, keys: Keys, wanted: Wanted) -> bool:
        """Bounds the entries that a list or a table has for the package, and tells whether there are any."""
        document, spec = self._document, wanted.spec
        if keys[0] != "tool":
            lines = enumerate(() if wanted.marker else document.get(keys, ()))
            found = [(number, line) for number, line in lines if isinstance(line, str) and name_in(line) == spec.name]
            for number, line in found:
                document.put((*keys, number), _narrowed_line(line, spec.versions))
            return bool(found)
        entry = self._entry(keys, spec.name)
        if entry and spec.versions:
            value = document.get(entry)
            for row in [(*entry, number) for number in range(len(value))] if isinstance(value, list) else [entry]:
                fields = document.get(row)
                if isinstance(fields, str):
                    document.put(row, _poetry_range(fields, spec.versions))
                elif not any(key in fields for key in _NO_INDEX):
                    document.put((*row, "version"), _poetry_range(fields.get("version", "*"), spec.versions))
        return entry is not None


def _narrowed_line(line: str, versions: str) -> str:
    """The user's spelling stays, and so does a line that names an address."""
    try:
        if Requirement(line).url:
            return line
    except InvalidRequirement:
        return line
    found = re.match(r"\s*[\w.-]+(?:\s*\[.*?\])?(?:\s*\()?([^;)]*?)\s*(?:[;)]|$)", line)
    assert found
    return line[: found.start(1)] + _with_bound(found[1], versions) + line[found.end(1) :]


def _with_bound(old: str, versions: str) -> str:
    have = [part.replace(" ", "") for part in old.split(",")]
    more = [part for part in versions.split(",") if part not in have]
    return ",".join(filter(None, [old if old.strip() != "*" else "", *more])) or old


def _poetry_range(old: str, versions: str) -> str:
    """Each alternative is bounded. One that is then empty goes, unless none would be left."""
    from poetry.core.constraints.version import parse_constraint

    alternatives = [_with_bound(each.strip(), versions) for each in re.split(r"\|\|?", old)]
    try:
        return " || ".join([each for each in alternatives if not parse_constraint(each).is_empty()] or alternatives)
    except ValueError:  # Poetry says what is wrong with it
        return " || ".join(alternatives)


class PixiFile(ProjectFile):
    """Its tables stand at the top of a pixi.toml, and under tool.pixi in a pyproject.toml."""

    @property
    def _own(self) -> Keys:
        return ("tool", PIXI) if self._project.manifest.name != "pixi.toml" else ()

    @property
    def _platforms(self) -> Keys:
        return (*self._own, "workspace" if self._document.get((*self._own, "workspace")) else "project", "platforms")

    def _want(self, wanted: Wanted) -> None:
        document, name = self._document, wanted.conda_name or wanted.spec.name
        kind = "dependencies" if wanted.conda_name else "pypi-dependencies"
        is_for_one = wanted.platform and len(document.get(self._platforms, ())) > 1
        for group in wanted.groups:
            feature = (*self._own, *(() if group == MAIN else ("feature", group.name)))
            table = (*feature, *(("target", wanted.platform) if is_for_one else ()), kind)
            entry = self._entry(table, name)
            general = self._entry((*feature, kind), name)  # a target's entry stands in for it
            if not entry:
                start = document.get(general) if general and not self._is_direct(general) else "*"
                document.put((*table, name), _pixi_entry(start, wanted), wanted.reason)
            targets = () if is_for_one else document.get((*feature, "target"), ())
            for keys in filter(None, [entry, *(self._entry((*feature, "target", n, kind), name) for n in targets)]):
                self._narrow(keys, wanted)

    def _narrow(self, keys: Keys, wanted: Wanted) -> None:
        old = self._document.get(keys)
        new = old if self._is_direct(keys) else _pixi_entry(old, wanted)
        for at, value in [((*keys, key), new[key]) for key in new] if isinstance(old, dict) else [(keys, new)]:
            self._document.put(at, value)

    def _is_direct(self, entry: Keys) -> bool:
        value = self._document.get(entry)
        return isinstance(value, dict) and any(key in value for key in _NO_INDEX)

    def need_cuda(self, version: str, platform: str) -> None:
        # Every pixi reads system-requirements, and only the newer ones read a platform that is a table.
        platforms, keys = self._document.get(self._platforms, ()), (*self._own, "system-requirements", "cuda")
        if all(isinstance(each, str) for each in platforms):
            self._document.put(keys, self._document.get(keys, version))
            return
        rows = [each if isinstance(each, dict) else {"platform": each} for each in platforms]
        here = [number for number, row in enumerate(rows) if row.get("platform", row.get("name")) == platform]
        if here and not any("cuda" in rows[number] for number in here):
            keys = (*self._platforms, here[0])
            if isinstance(platforms[here[0]], dict):
                self._document.put((*keys, "cuda"), version)
            else:
                self._document.put(keys, {"platform": platform, "cuda": version})


def _pixi_entry(old: Any, wanted: Wanted) -> Any:
    fields, spec = dict(old) if isinstance(old, dict) else {"version": old}, wanted.spec
    versions, theirs = as_conda(spec.versions) if wanted.conda_name else spec.versions, fields.get("version", "*")
    # In conda's syntax a comma binds more tightly than a bar.
    alternatives = [f"({theirs})"] if "(" in theirs else theirs.split("|")
    fields["version"] = "|".join(_with_bound(each, versions) for each in alternatives) if versions else theirs
    fields = {**fields, "build": fields.get("build", spec.build), "extras": fields.get("extras", _extras(spec))}
    return {key: value for key, value in fields.items() if value} if isinstance(old, dict) else _plain(fields)


def _extras(spec: Spec) -> list[str]:
    return re.findall(r"[\w.-]+", spec.written.partition("[")[2])


def _plain(fields: Mapping[str, object]) -> object:
    """A version alone stands for itself."""
    given = {key: value for key, value in fields.items() if value}
    return given if len(given) > 1 else given["version"]
