"""This module reads pyproject.toml: the standard tables, and what the tables of uv, Poetry, pdm and pixi add."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Iterable, Literal, NamedTuple

from unstated.facts.manifests.dependency_tables import listed, listed_entry, marked, named_entry
from unstated.facts.manifests.entries import UNEDITABLE, DeclaredIndex, Entry, IndexStrategy, Manifest, Reading
from unstated.facts.manifests.markers import all_of, settled
from unstated.facts.manifests.origins import file_location, finished, located, refusals_of, unhonoured
from unstated.facts.manifests.other_indexes import other_indexes
from unstated.facts.manifests.pdm_tables import PdmSources
from unstated.facts.manifests.pixi import pixi_environments
from unstated.facts.manifests.poetry_tables import (
    enriched,
    installs_itself,
    poetry_entries,
    poetry_indexes,
    poetry_python,
)
from unstated.facts.manifests.requirements import included
from unstated.facts.manifests.source import check_count
from unstated.facts.manifests.toml_file import Node, TomlFile
from unstated.facts.manifests.uv_tables import UvTables
from unstated.model.source import Source
from unstated.model.specs import canonical

Tool = Literal["uv", "poetry", "pdm", "pip"]


class Part(NamedTuple):
    """A part is an extra or a dependency group of a project. An extra and a group may have the same name."""

    kind: Literal["extra", "group"]
    name: str


def read_pyproject(source: Source, reading: Reading) -> list[Manifest]:
    """Return the project's own requirements, and then each extra and group as a manifest on top of them."""
    root = TomlFile(source).root
    project = Pyproject(root, reading)
    main = project.manifest()
    check_count(len(project.parts), source)
    if root.get("tool", "pixi"):
        return pixi_environments(root.get("tool", "pixi"), replace(main, by_default=[]), project.feature, reading)
    others = (project.entries(part) for part in project.parts)
    on_top = (replace(main, pip=entries, base=main, by_default=[]) for entries in others if entries)
    return [finished(main), *map(finished, on_top)]


class Pyproject:
    """This class reads one pyproject.toml. Its `tool` is the tool that installs the project.

    The sources in every tool's table count, so that none is lost.
    """

    def __init__(self, root: Node, reading: Reading, tool: Tool | None = None) -> None:
        self.root = root
        self._reading = reading
        self._poetry = root.get("tool", "poetry")
        self.name = root.get("project", "name").text or self._poetry.get("name").text
        self.uv = UvTables(root, reading)
        self.pdm = PdmSources(root, reading)
        self._poetry_indexes, self._poetry_strategy = poetry_indexes(self._poetry)
        self.tool = tool or self._tool()
        self._own: dict[Part, list[Entry]] = {}
        self._takes_in: dict[Part, list[tuple[Part, str]]] = {}  # each with the marker under which it does
        self._gather()
        self.parts = list(self._own)

    def manifest(self) -> Manifest:
        """Return the manifest of the project's own requirements, without its extras."""
        project = self.root.get("project")
        python, refusals = poetry_python(self._poetry.get("dependencies", "python"))
        indexes, strategy = self.indexes()
        patterns = self.pdm.constraints()
        if self.tool == "pdm":
            resolution = self.root.get("tool", "pdm", "resolution")
            refusals += unhonoured(resolution, ("overrides", "excludes"), "make a lock with `pdm lock`")
        return Manifest(
            self.root.file.source,
            pip=[
                *self.requirements(),
                *self.uv.bounds(),
                *(each for each in patterns if each.name),
                *self.uv.options(),
            ],
            by_default=[*self.default_entries(), *self.own_packages()],
            indexes=indexes,
            index_strategy=strategy,
            refusals=[*refusals, *refusals_of(patterns)],
            python=",".join(dict.fromkeys(filter(None, [project.get("requires-python").text, python]))),
            is_library=not is_declared_no_package(self.root) and bool(self.root.get("build-system") or self._poetry),
            is_dated=self.uv.is_dated,
        )

    def indexes(self) -> tuple[list[DeclaredIndex], IndexStrategy]:
        """Return the project's indexes, and the strategy by which its installer chooses among them.

        An index that is declared for another installer serves only the packages that name that index as their source.
        """
        declared: dict[Tool, tuple[list[DeclaredIndex], IndexStrategy]] = {
            "uv": (self.uv.indexes, self.uv.strategy),
            "poetry": (self._poetry_indexes, self._poetry_strategy),
            "pdm": (self.pdm.indexes, self.pdm.strategy),
            "pip": other_indexes(self.root),
        }
        ranked = sorted(declared, key=lambda tool: (not declared[tool][0], tool != self.tool))
        (own, strategy), *others = (declared[tool] for tool in ranked)
        rest = (index for indexes, _ in others for index in indexes if index.address not in [i.address for i in own])
        return [*own, *(index.as_explicit() for index in rest)], strategy

    def requirements(self, extra: str = "") -> list[Entry]:
        """Return what the project always requires, with markers on extras decided as if `extra` were chosen."""
        standard = self.root.get("project", "dependencies")
        details = self._poetry.get("dependencies")
        if standard:
            own = [*enriched(listed(standard), self._details(details), extra)]
        else:
            own = poetry_entries(details, self._poetry_indexes)
        for file in self.root.get("tool", "setuptools", "dynamic", "dependencies", "file").one_or_more():
            own += included(self.root.folder / file.text, file.place, self._reading.read)
        return self._sourced(own, Part("extra", extra))

    def entries(self, part: Part) -> list[Entry]:
        """Return the packages of an extra or a group, with those of the extras and groups that it includes."""
        reached: list[tuple[Part, tuple[str, ...]]] = [(part, ())]
        seen: set[tuple[Part, frozenset[str]]] = {(part, frozenset())}
        found = []
        for each, markers in reached:
            owner = part if part.kind == each.kind else each
            found += [marked(entry, all_of(*markers)) for entry in self._sourced(self._own.get(each, []), owner)]
            for other, marker in self._takes_in.get(each, ()):
                key = (other, frozenset(filter(None, [*markers, marker])))
                if key not in seen and (other, frozenset()) not in seen:
                    reached.append((other, (*markers, marker)))
                seen.add(key)
            check_count(len(reached), self.root.file.source)
        return [replace(entry, group=part.name) for entry in found] if part.kind == "group" else found

    def feature(self, name: str) -> list[Entry]:
        """Return the packages of the extra and the dependency group called `name`, which pixi treats as one feature."""
        return [*self.entries(Part("extra", canonical(name))), *self.entries(Part("group", canonical(name)))]

    def default_groups(self) -> list[str]:
        """Return the names of the groups that the project's tool installs unless it is told otherwise."""
        names = [part.name for part in self.parts if part.kind == "group"]
        if self.tool == "poetry":
            optional = {canonical(name) for name, node in self._poetry.get("group").pairs() if node.get("optional")}
            return [name for name in names if name not in optional]
        if self.tool == "uv":
            return self.uv.default_groups(names)
        return names if self.tool == "pdm" else []

    def default_entries(self) -> list[Entry]:
        """Return the packages of the groups that the project's tool installs by default."""
        return [entry for name in self.default_groups() for entry in self.entries(Part("group", name))]

    def own_packages(self) -> list[Entry]:
        """Return the project itself if its tool installs it, or the members of a workspace that has no project."""
        if self.tool == "uv" and not self.root.get("project"):
            members = [(name, root) for name, root in self.uv.members.items() if name]
            return [replace(self._editable(name, root), is_virtual=not _is_uv_package(root)) for name, root in members]
        is_installed = {
            "uv": _is_uv_package(self.root),
            "poetry": self.tool == "poetry" and installs_itself(self.root),
            "pdm": _is_pdm_package(self.root),
            "pip": False,
        }
        return [self._editable(self.name, self.root)] if self.name and is_installed[self.tool] else []

    def _editable(self, name: str, root: Node) -> Entry:
        place = (self.root.get("project", "name") or self._poetry.get("name") or self.root.get("tool", "uv")).place
        location = file_location(Path(os.path.relpath(root.folder, self.root.folder)).as_posix())
        return located(named_entry(name, place, UNEDITABLE), location, is_editable=True)

    def _tool(self) -> Tool:
        """Return the tool that installs the project, going by its lock and then by its tables.

        A table of Poetry's or pdm's may only configure a build, so it counts only if it has keys for installing.
        """
        tools: tuple[Tool, ...] = ("uv", "poetry", "pdm")
        keys = ("dependencies", "dev-dependencies", "group", "source", "package-mode", "distribution", "resolution")
        locked = [tool for tool in tools if os.path.isfile(self.root.folder / f"{tool}.lock")]
        used = [tool for tool in tools[1:] if any(self.root.get("tool", tool, key).value is not None for key in keys)]
        return next(iter([*locked, *used]), "uv" if self.uv.is_used else "pip")

    def _details(self, table: Node) -> list[Entry]:
        return poetry_entries(table, self._poetry_indexes, optional=None)

    def _sourced(self, entries: Iterable[Entry], part: Part) -> list[Entry]:
        extra, group = (part.name, "") if part.kind == "extra" else ("", part.name)
        decided = ((entry, settled(entry.marker, [extra])) for entry in entries)
        applying = (replace(entry, marker=marker) for entry, marker in decided if marker is not None)
        sourced = self.uv.applied(applying, extra, group)
        return [entry if entry.index else self.pdm.tie(entry) for entry in sourced]

    def _gather(self) -> None:
        root, poetry = self.root, self._poetry
        details = self._details(poetry.get("dependencies"))
        for name, node in root.get("project", "optional-dependencies").pairs():
            self._add(Part("extra", canonical(name)), node, details)
        for name, node in poetry.get("extras").pairs():
            names = {*map(canonical, node.texts)}
            self._own.setdefault(Part("extra", canonical(name)), [e for e in details if canonical(e.name) in names])
        tables = {canonical(name): node for name, node in poetry.get("group").pairs()}
        for name, node in root.get("dependency-groups").pairs():
            table = tables.get(canonical(name))
            self._add(Part("group", canonical(name)), node, self._details(table.get("dependencies")) if table else [])
        for name, node in tables.items():
            part = Part("group", name)
            self._own[part] = self._own.get(part) or poetry_entries(node.get("dependencies"), self._poetry_indexes)
            others = node.get("include-groups").texts
            self._takes_in.setdefault(part, []).extend((Part("group", canonical(each)), "") for each in others)
        older = [
            ("dev", root.get("tool", "uv", "dev-dependencies")),
            *root.get("tool", "pdm", "dev-dependencies").pairs(),
        ]
        for name, node in older:
            if node:
                self._add(Part("group", canonical(name)), node, [])
        for entry in poetry_entries(poetry.get("dev-dependencies"), self._poetry_indexes):
            self._own.setdefault(Part("group", "dev"), []).append(entry)

    def _add(self, part: Part, node: Node, details: list[Entry]) -> None:
        own = self._own.setdefault(part, [])
        others = self._takes_in.setdefault(part, [])
        for item in node.items():
            if isinstance(item.value, dict):
                others.append((Part("group", canonical(item.get("include-group").text)), ""))
                continue
            entry = listed_entry(item)
            if self.name and canonical(entry.name) == canonical(self.name):
                others += [(Part("extra", canonical(extra)), entry.marker) for extra in entry.extras]
            else:
                own += enriched([entry], details, part.name if part.kind == "extra" else "")


def is_declared_no_package(root: Node) -> bool:
    """Return whether a pyproject.toml tells uv, Poetry or pdm that the project itself is not to be installed."""
    switches = [root.get("tool", "uv", "package"), root.get("tool", "poetry", "package-mode")]
    return any(switch.value is False for switch in switches) or not _is_pdm_package(root)


def _is_pdm_package(root: Node) -> bool:
    pdm = root.get("tool", "pdm")
    return pdm.get("distribution").value is not False and pdm.get("package-type").text in ("", "library")


def _is_uv_package(root: Node) -> bool:
    said = root.get("tool", "uv", "package").value
    return bool(root.get("build-system") if said is None else said)
