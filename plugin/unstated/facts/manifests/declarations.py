"""This module answers what the file and the lock of a project of uv, Poetry or pixi declare, for `fix` and `exec`."""

from __future__ import annotations

from unstated.facts.machine.host import host_platform
from unstated.facts.machine.project import PIXI, UV, Project
from unstated.facts.manifests.entries import Entry, Reading
from unstated.facts.manifests.locks import versions_in
from unstated.facts.manifests.pixi import every_pixi_entry
from unstated.facts.manifests.pyproject import Pyproject
from unstated.facts.manifests.source import read_source
from unstated.facts.manifests.toml_file import toml_at
from unstated.model.facts import Facts
from unstated.model.specs import Spec, canonical
from unstated.rulebook import Rulebook


def requirements_of(project: Project) -> list[Spec]:
    """Return what the project's file requires, in every extra, group and feature.

    A requirement with a marker is returned without its range, which may be meant for another machine.
    """
    return [_spec(entry) for entry in _entries(project)]


def main_requirements_of(project: Project) -> set[str]:
    """Return the names that every environment of a uv or Poetry project has, whatever its extras and platform."""
    if project.tool == PIXI:
        return set()
    entries = _pyproject(project).requirements()
    return {canonical(entry.name) for entry in entries if entry.name and not entry.marker and not entry.constraint}


def tied_names(project: Project) -> set[str]:
    """Return the packages that the project's file takes from a certain index, a repository, a folder or an address."""
    names = [entry.name for entry in _entries(project) if entry.index or entry.location]
    if project.tool == UV:  # a member of the workspace may be the one that requires them
        names += [name for name, _ in toml_at(project.manifest).get("tool", UV, "sources").pairs()]
    return set(map(canonical, names))


def locked_versions(project: Project) -> dict[str, list[str]] | None:
    """Return the versions of each package in the project's lock, or None if there is no lock to compare with.

    pixi's lock counts as none, since pixi keeps the environment just as the lock has it.
    """
    if project.tool == PIXI or not project.lock.is_file():
        return None
    locked = versions_in(project.lock, _reading())
    return {name: [version or "0" for version in versions] for name, versions in locked.items()} or None


def with_requested(facts: Facts, project: Project, book: Rulebook) -> Facts:
    """Return the facts with a package marked as requested only if the project's file lists that package.

    The environment itself can't show what was requested: uv, Poetry and pixi keep no history, and may mark every
    package as requested.
    """
    listed = {key for spec in requirements_of(project) for key in (spec.name, *book.names.keys(spec.name))}
    packages = {name: package._replace(requested=name in listed) for name, package in facts.packages.items()}
    return facts._replace(packages=packages)


def _entries(project: Project) -> list[Entry]:
    """Return each package that the project's file requires, other than Python."""
    entries: list[Entry] = []
    if project.manifest.name == "pixi.toml":
        entries += every_pixi_entry(toml_at(project.manifest))
    else:
        pyproject = _pyproject(project)
        entries += pyproject.requirements()
        entries += [entry for part in pyproject.parts for entry in pyproject.entries(part)]
        if project.tool == PIXI:
            entries += every_pixi_entry(pyproject.root.get("tool", PIXI))
    return [entry for entry in entries if entry.name not in ("", "python") and not entry.constraint]


def _spec(entry: Entry) -> Spec:
    versions = "" if entry.marker or entry.fault else entry.versions
    written = f"{entry.name}[{','.join(entry.extras)}]" if entry.extras else entry.name
    return Spec(canonical(entry.name), versions, written)


def _pyproject(project: Project) -> Pyproject:
    return Pyproject(toml_at(project.manifest), _reading())


def _reading() -> Reading:
    return Reading(read_source, host_platform())
