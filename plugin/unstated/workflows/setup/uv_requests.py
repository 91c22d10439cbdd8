"""This module turns a project's requirements into requests to uv, and traces uv's locations back to their lines."""

from __future__ import annotations

import re
from typing import Any, Mapping, Sequence
from urllib.parse import urlsplit, urlunsplit

from unstated.facts.index.client import local_path
from unstated.facts.index.repositories import bare
from unstated.facts.manifests.entries import Entry
from unstated.installers.addresses import Address, location_of
from unstated.installers.uv.answers import Pin
from unstated.installers.uv.deferrals import overrides_without
from unstated.installers.uv.resolver import Answer, Request, UvResolver
from unstated.installers.uv.stand_ins import StandIns
from unstated.model.specs import canonical, name_in
from unstated.workflows.setup.requirements import Requirements


def resolve_requirements(
    uv: UvResolver, requirements: Requirements, more: Request, stand_ins: StandIns | None
) -> Answer:
    """Resolve the requirements, with `more` on top. A lock is taken as it is, and the rest is resolved around it."""
    ties = requirements.repositories.ties
    locked, loose = _lines_of(requirements, stand_ins)
    loose += more.requirements
    loose += [name for name in ties if name not in requirements.pip and name not in requirements.locked]
    constraints = [*(_constraint(entry, requirements) for entry in requirements.constraints), *more.constraints]
    settings = dict(more.settings)
    if stand_ins:
        settings["find-links"] = [stand_ins.folder.as_uri()]
    untied = stand_ins.versions if stand_ins else {}  # a tie would hide the stand-in

    def resolve(lines: Sequence[str], bounds: Sequence[str], *, no_deps: bool) -> Answer:
        is_tied = {line: name_in(line) in ties.keys() - untied.keys() and " @ " not in line for line in lines}
        plain = [line for line in lines if not is_tied[line]]
        tied = [(line, ties[name_in(line)]) for line in lines if is_tied[line]]
        return uv.resolve(Request(plain, tied, bounds, more.overrides, settings, no_deps, bool(stand_ins)))

    if not locked:
        return resolve(loose, constraints, no_deps=False)
    first = resolve(locked, constraints, no_deps=True)
    if first.failure or not loose:
        return first
    # What the lock has is not looked for again, since it may have come from a source of its own.
    held = [f"{pin.name}=={pin.version}" for pin in first.pins.values() if pin.files and pin.name not in ties]
    elsewhere = overrides_without(pin.name for pin in first.pins.values() if not pin.files or pin.name in ties)
    more = more._replace(overrides=[*more.overrides, *elsewhere])
    second = resolve(
        [line for line in loose if name_in(line) not in ties.keys() & first.pins.keys()],
        [*constraints, *held],
        no_deps=False,
    )
    if second.failure:
        return second
    return second._replace(pins={**second.pins, **first.pins})


def _lines_of(requirements: Requirements, stand_ins: StandIns | None) -> tuple[list[str], list[str]]:
    """Return uv's lines for the requirements in two lists: those that a lock has fixed, and the others."""
    keyed = [(name, entry.requirement) for name, entries in requirements.pip.items() for entry in entries]
    keyed += [(entry.location, _line(entry, requirements, stand_ins)) for entry in requirements.others]
    locked = [line for key, line in keyed if key in requirements.locked]
    loose = [line for key, line in keyed if key not in requirements.locked]
    return locked, loose


def entry_behind(pin: Pin, requirements: Requirements) -> Entry | None:
    """Return the project's line that gave a pin its location, or None if a dependency has named the location."""
    for entry in requirements.others:
        if canonical(entry.name) == pin.name:
            return entry
    place = _place_of(pin.location)
    return next(
        (e for e in requirements.others if _place_of(location_of(e, requirements.sources.project).usable) == place),
        None,
    )


def pinned_location(pin: Pin, entry: Entry, requirements: Requirements) -> Address:
    """Return an entry's location, with the commit that uv has found in place of a branch or a tag."""
    address = location_of(entry, requirements.sources.project)
    if not pin.location.startswith("git+"):
        return address
    commit = urlsplit(pin.location).path.rpartition("@")[2]
    return Address(*(_at_revision(each, commit) for each in address))


def _at_revision(address: str, revision: str) -> str:
    head, sign, fragment = address.partition("#")
    head, mark, query = head.partition("?")
    start, slashes, rest = head.partition("://")
    host, slash, path = rest.partition("/")
    repository = path.rpartition("@")[0] or path
    return f"{start}{slashes}{host}{slash}{repository}{revision and '@'}{revision}{mark}{query}{sign}{fragment}"


def _place_of(location: str) -> tuple[str, list[str]]:
    """Return a key that tells locations apart, whatever their revisions and credentials."""
    address = _at_revision(location, "") if location.startswith("git+") else location
    plain = urlunsplit(urlsplit(bare(address))._replace(query=""))
    return plain.rstrip("/").removesuffix(".git"), re.findall(r"subdirectory=([^&]+)", location)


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


def _config_settings(requirements: Requirements) -> Mapping[str, Any]:
    found: dict[str, dict[str, list[str]]] = {}
    for entry in (*requirements.others, *(entry for entries in requirements.pip.values() for entry in entries)):
        for key, _, value in (each.value.partition("=") for each in entry.options if each.name == "--config-settings"):
            found.setdefault(canonical(entry.name), {}).setdefault(key, []).append(value)
    tables = {name: {key: each[0] if len(each) == 1 else each for key, each in t.items()} for name, t in found.items()}
    return {"config-settings-package": tables} if tables else {}


def build_settings(requirements: Requirements, described: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """Return the keys of uv.toml that both a resolve and an install need: our metadata, and build settings."""
    return {"dependency-metadata": list(described), **_config_settings(requirements)}
