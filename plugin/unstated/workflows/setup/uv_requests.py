"""This module turns a project's requirements into requests to the uv backend."""

from __future__ import annotations

from typing import Iterator

from unstated.facts.index.client import local_path
from unstated.facts.manifests.entries import Entry
from unstated.installers.addresses import location_of
from unstated.installers.uv.locked import resolve_around_lock
from unstated.installers.uv.resolver import Answer, Request, Resolver
from unstated.installers.uv.stand_ins import StandIns
from unstated.model.specs import canonical
from unstated.workflows.setup.requirements import Requirements


def resolve_requirements(uv: Resolver, requirements: Requirements, more: Request, stand_ins: StandIns | None) -> Answer:
    """Resolve the requirements together with the request `more`. Locked packages stay fixed while the rest resolves."""
    ties = requirements.repositories.ties
    locked, loose = _lines_of(requirements, stand_ins)
    loose += more.requirements
    loose += [name for name in ties if name not in requirements.pip and name not in requirements.locked]
    constraints = [*(_constraint(entry, requirements) for entry in requirements.constraints), *more.constraints]
    return resolve_around_lock(uv, locked, more._replace(requirements=loose, constraints=constraints), ties, stand_ins)


def _lines_of(requirements: Requirements, stand_ins: StandIns | None) -> tuple[list[str], list[str]]:
    """Return uv's lines for the requirements in two lists: those that a lock has fixed, and the others."""
    keyed = [(name, entry.requirement) for name, entries in requirements.pip.items() for entry in entries]
    keyed += [(entry.location, _line(entry, requirements, stand_ins)) for entry in requirements.others]
    locked = [line for key, line in keyed if key in requirements.locked]
    loose = [line for key, line in keyed if key not in requirements.locked]
    return locked, loose


def _line(entry: Entry, requirements: Requirements, stand_ins: StandIns | None) -> str:
    """Return uv's requirement line for an entry that has a location."""
    address = location_of(entry, requirements.sources.project).usable
    extras = f"[{','.join(entry.extras)}]" if entry.extras else ""
    path = local_path(address)
    if path and path.is_dir():
        if stand_ins:
            project = stand_ins.for_folder(path)
            return f"{project.name}{extras}=={project.version}"
        return f"{'-e ' if entry.is_editable else ''}{address}{extras}"
    # uv makes no editable of a git repository.
    address = requirements.repositories.with_credentials(address)
    return f"{entry.name}{extras} @ {address}" if entry.name else f"{address}{extras}"


def _constraint(entry: Entry, requirements: Requirements) -> str:
    if entry.location:
        return f"{entry.name} @ {location_of(entry, requirements.sources.project).usable}"
    return entry.name + entry.versions


def config_settings_of(requirements: Requirements) -> Iterator[tuple[str, str]]:
    """Yield the package's name and the `KEY=VALUE` text of each `--config-settings` option in the requirements."""
    named = [entry for entries in requirements.pip.values() for entry in entries]
    for entry in (*requirements.others, *named):
        for option in entry.options:
            if option.name == "--config-settings":
                yield canonical(entry.name), option.value
