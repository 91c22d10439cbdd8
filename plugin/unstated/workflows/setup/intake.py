"""This module takes a file's lines into an attempt's requirements, and corrects those that are wrong as written."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Collection, Iterable, Iterator, Sequence

from unstated.base.console import expanded
from unstated.checks.project.code import Code
from unstated.facts.index.client import local_path
from unstated.facts.index.files import releases
from unstated.facts.manifests.entries import CONDA, PIP, Entry, Manifest
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.facts.manifests.requirements import pip_entry
from unstated.facts.manifests.selection import applies
from unstated.installers.addresses import location_of, name_at, refusal
from unstated.model.obstacles import Circumstances, Kind
from unstated.model.specs import Spec, canonical
from unstated.model.versions import within
from unstated.workflows.setup.command_sources import bind_command_sources
from unstated.workflows.setup.index_pins import check_pins, drop_unreachable_vendors
from unstated.workflows.setup.requirements import Requirements, is_pin, with_source

_HONOURED = ("--hash", "--editable", "--config-settings")  # of the options that may follow a requirement


def take_manifest(requirements: Requirements, manifest: Manifest, sourced: Sequence[Manifest] = ()) -> None:
    """Add a manifest's entries to the requirements, correcting the entries that are wrong as written.

    A package that the manifest lists without a source gets the source that the project's other files (`sourced`) give.
    Raise InputError for a line that can't be installed as written, and Unreachable if an index does not answer.
    """
    if manifest.refusals:
        raise refusal(*manifest.refusals[0])
    for entry in _usable_entries(requirements, [*manifest.conda, *manifest.pip]):
        _put(requirements, with_source(entry, sourced) if entry.installer == PIP else entry)
    if manifest.is_lock:
        requirements.locked = {name for name, entries in requirements.pip.items() if is_pin(entries[0].versions)}
        requirements.locked.update(entry.location for entry in requirements.others)
    has_hashes = not manifest.is_lock and any(entry.hashes for entry in manifest.pip)
    requirements.requires_hashes = has_hashes or bool(requirements.sources.index.pip.options.require_hashes)
    drop_unreachable_vendors(requirements)
    bind_command_sources(requirements)
    check_pins(requirements)
    for address in (address for address, why in requirements.sources.mirror_outages.items() if why):
        requirements.depart(f"took your index in place of the mirror {address.rstrip('/')}, which can't be reached")
    requirements.locked.update(name for name, entries in requirements.pip.items() if entries[0].is_alone)
    requirements.locked.update(entry.location for entry in requirements.others if entry.is_alone)


def take_also(requirements: Requirements, manifest: Manifest, whose: str) -> None:
    """Add the packages that the project's own package or a script requires, and that the file leaves out."""
    listed = {*requirements.pip, *(canonical(entry.name) for entry in requirements.others)}
    listed.update(key for name in requirements.conda for key in requirements.book.names.keys(name))
    listed.update(
        canonical(name_at(entry, requirements.sources.project)) for entry in requirements.others if not entry.name
    )
    for entry in _usable_entries(requirements, manifest.pip):
        if entry.name and not entry.constraint and canonical(entry.name) not in listed:
            _put(requirements, entry)
            line = requirements.depart(f"added {entry.name}, which {whose} requires", entry)
            requirements.announced.setdefault(canonical(entry.name), []).append(line)


def apply_markers(requirements: Requirements, python: str) -> None:
    """Evaluate the markers, now that the Python is known."""

    def applying(entries: Iterable[Entry]) -> list[Entry]:
        return [replace(entry, marker="") for entry in entries if applies(entry, requirements.platform, python)]

    requirements.pip = {name: kept for name, entries in requirements.pip.items() if (kept := applying(entries))}
    requirements.others = applying(requirements.others)
    requirements.constraints = applying(requirements.constraints)
    check_pins(requirements)


def move_from_conda_to_index(requirements: Requirements, code: Code) -> None:
    """Turn the conda requirements into pip requirements where their names on the index are known, and drop the rest."""
    left = []
    for entry in requirements.conda.values():
        if moved := _on_the_index(requirements, entry, code):
            put_from_conda(requirements, moved)
        elif entry.name not in ("python", "pip"):
            left.append(entry.name)
    requirements.conda.clear()
    requirements.depart("took its packages from the index, since conda's could not be solved or did not work")
    if left:
        requirements.depart(f"left out, as conda's own: {', '.join(left)}")
    check_pins(requirements)


def with_wheels_on_the_index(
    requirements: Requirements, names: Collection[str], code: Code, python: str, day: str
) -> dict[str, Entry]:
    """Return pip's lines for some conda requirements, or nothing unless all had wheels on the index by a day."""
    found = {}
    for name in map(canonical, names):
        entry = _on_the_index(requirements, requirements.conda[name], code) if name in requirements.conda else None
        files = requirements.repositories.files(entry.name) if entry else []
        wheels = [file for file in files if file.is_wheel and file.uploaded[:10] <= day]
        if not entry or not releases(wheels, requirements.platform, python, entry.versions):
            return {}
        found[name] = entry
    return found


def _on_the_index(requirements: Requirements, entry: Entry, code: Code) -> Entry | None:
    """Return a conda requirement as pip's, or None unless the index is known to have the same package."""
    if entry.name in ("python", "pip"):
        return None
    imported = {use.module.partition(".")[0] for use in code.uses}
    names = requirements.book.names
    # conda splits some packages, as seaborn into seaborn-base and the rest. The index has them whole.
    is_split = names.conda(Spec(canonical(entry.name))).startswith(f"{entry.name}-")
    key = canonical(entry.name) if is_split else names.keys(entry.name)[0]
    key = Vocabulary(requirements.book).on_the_index(key)
    is_known = key in requirements.tabled or key != canonical(entry.name) or key.replace("-", "_") in imported
    if ":" in key or not (is_known or entry.build.startswith("py")):
        return None
    return replace(entry, installer=PIP, name=key, versions=re.sub(r"(\.\d+\.\d+)\.\*$", r"\1", entry.versions))


def put_from_conda(requirements: Requirements, moved: Entry) -> None:
    """Add a line that was conda's, unless pip's own line for the package would have replaced conda's release."""
    listed = requirements.pip.get(moved.name, [])
    if all(not each.extras and within(moved.versions, each.versions) for each in listed):
        requirements.pip[moved.name] = [moved]


def _put(requirements: Requirements, entry: Entry) -> None:
    """Add an entry to the right part of the requirements: conda's, the constraints, the paths and URLs, or pip's."""
    if entry.installer == CONDA:
        requirements.conda[canonical(entry.name)] = entry
    elif entry.constraint:
        if entry.name:
            requirements.constraints.append(entry)
    elif entry.location:
        is_itself = local_path(location_of(entry, requirements.sources.project).usable) == requirements.sources.project
        if entry.is_editable and entry.location.startswith("git+"):
            requirements.depart(f"installed {entry.name or entry.location} from its commit, and not as editable", entry)
        if entry.extras or not is_itself:  # only the project's build knows its extras
            requirements.others.append(entry)
    elif entry.name:
        requirements.pip.setdefault(canonical(entry.name), []).append(entry)


def _usable_entries(requirements: Requirements, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield each entry as corrected, less those that have to be left out."""
    for entry in entries:
        if entry.installer == PIP and requirements.builds and requirements.builds.installs(entry):
            continue
        if usable := _usable(requirements, entry):
            yield usable


def _usable(requirements: Requirements, entry: Entry) -> Entry | None:
    """Return an entry as corrected, or None if it has to be left out. Raise InputError if it can't be honoured."""
    if entry.installer == PIP and entry.location == entry.text and not re.search(r"[/\\]|^\.", entry.text):
        entry = replace(pip_entry(expanded(entry.text), entry.place, entry.layout), constraint=entry.constraint)
    _refuse_what_cannot_be_honoured(entry)
    if entry.fault:
        return _repaired(requirements, entry)
    is_frozen = bool(entry.name) and requirements.book.assumptions.may_be_build_folder(entry.location)
    if is_frozen and not _is_there(entry.location):
        requirements.depart(f"took {entry.name} from the index, not from a folder on another machine", entry)
        entry = replace(entry, location="")
    return entry if entry.location else _around_obstacles(requirements, entry)


def _repaired(requirements: Requirements, entry: Entry) -> Entry | None:
    """Return an invalid line such as `name=1.2` corrected to a pin, or None if the line has to be left out."""
    meant = re.fullmatch(r"([\w.-]+) *=? *(\d[\w.]*)(=\S+)?", entry.text) if entry.installer == PIP else None
    if meant:
        requirements.depart(f"read `{entry.text}` as a pin", entry)
        return replace(entry, name=meant[1], versions=f"=={meant[2]}", fault="")
    requirements.depart(f"left out `{entry.text}`: {entry.fault}", entry)
    requirements.lacking.append(entry.text)
    return None


def _around_obstacles(requirements: Requirements, entry: Entry) -> Entry | None:
    """Return the entry, renamed if the obstacles table knows the intended package, or None if it can't install here."""
    has_own_source = bool(entry.index or entry.hashes or entry.channel)
    circumstances = Circumstances(requirements.platform)
    for obstacle in requirements.book.obstacles.judge(entry.installer, entry.name, entry.versions, circumstances):
        if obstacle.kind is Kind.OTHER_PLATFORM and not entry.marker:
            requirements.depart(f"left out {entry.name}, which is only for {' and '.join(obstacle.systems)}", entry)
            return None
        if obstacle.use and not has_own_source:
            requirements.depart(f"took {obstacle.use} for {entry.name}", entry)
            return replace(entry, name=obstacle.use, versions="")
        if obstacle.drop and not has_own_source:
            requirements.depart(f"left out {entry.name}", entry)
            return None
    return entry


def _refuse_what_cannot_be_honoured(entry: Entry) -> None:
    """Raise InputError if leaving a part of the entry out would change where or how its package is installed."""
    if entry.refusal:
        raise refusal(entry.place, entry.refusal)
    if entry.name or entry.location:
        for option in entry.options:
            if option.name not in _HONOURED or (option.name == "--config-settings" and not entry.name):
                raise refusal(entry.place, f"setup can't honour {option.name} here")
    if entry.fault and (entry.text.startswith("-") or entry.index or re.search(r"://|\s--\w", entry.text)):
        raise refusal(entry.place, entry.fault)


def _is_there(address: str) -> bool:
    """Return whether a file: address names something on this machine."""
    path = local_path(address)
    return bool(path and path.exists())
