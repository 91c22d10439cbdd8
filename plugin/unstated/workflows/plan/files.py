"""This module reads the requirements that `plan` or `export` is given, as arguments and in files."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple, Sequence

from unstated.base.console import Console
from unstated.base.errors import InputError
from unstated.facts.index.client import Index, Unreachable, local_path
from unstated.facts.machine.host import host_platform
from unstated.facts.manifests.entries import CONDA, PIP, Entry, Manifest
from unstated.facts.manifests.projects import read_any
from unstated.facts.manifests.selection import applies
from unstated.installers.uv.exporting import lock_exporter
from unstated.model.facts import Facts
from unstated.model.specs import Spec, canonical
from unstated.model.versions import conda_spec
from unstated.workflows.target import Machine


class Requests(NamedTuple):
    """Requests are the specs that a command's words and files ask of each installer."""

    specs: dict[str, list[str]]  # for each installer, conda's first
    sourced: list[Manifest]  # the files that say more than specs can: where packages come from, or constraints


def requests_in(specs: Sequence[str], files: Sequence[Path], installer: str, machine: Machine) -> Requests:
    """Return what a command's specs and files ask for. A spec that names an environment file stands for that file."""
    sourced = []
    named = [word for word in specs if word.lower().endswith((".yml", ".yaml")) and Path(word).is_file()]
    found: dict[str, list[str]] = {CONDA: [], PIP: [], installer: [word for word in specs if word not in named]}
    python = machine.python_version or "{}.{}".format(*sys.version_info)
    uv = shutil.which(os.environ.get("UV") or "uv")
    export_uv_lock = lock_exporter(lambda: uv) if uv else None
    for path in (*files, *map(Path, named)):
        manifest = read_any(path, export_uv_lock=export_uv_lock)
        for name, text in _specs_in(manifest, machine.platform or host_platform(), python):
            found[name].append(text)
        says_more = any(entry.constraint or entry.location for entry in manifest.pip)
        if says_more or manifest.index_options():
            sourced.append(manifest)
    if not any(found.values()):
        raise InputError("name a package, or a file with -r")
    return Requests({name: texts for name, texts in found.items() if texts}, sourced)


def _specs_in(manifest: Manifest, platform: str, python: str) -> Iterator[tuple[str, str]]:
    """Yield the installer and the spec of each line that applies to a machine. Raise InputError for a faulty line."""
    for place, what in manifest.refusals:
        raise InputError(f"{place}: {what}")
    for entry in (*manifest.conda, *manifest.pip):
        if entry.fault:
            raise InputError(f"{entry.place}: {entry.fault}")
        if entry.location:
            Console().say(f"{entry.place}: {entry.location} is left out of the plan, since no index tells of it")
        elif entry.installer == CONDA:
            yield CONDA, conda_spec(entry.name, entry.versions)
        elif entry.name and not entry.constraint and applies(entry, platform, python):
            yield PIP, entry.requirement


def constraints_in(entries: Iterable[Entry], facts: Facts) -> list[Spec]:
    """Return the version ranges of the lines whose markers hold on the target machine."""
    holding = (each for each in entries if each.name and applies(each, facts.platform, facts.python or ""))
    return [Spec(canonical(each.name), each.versions) for each in holding if each.versions]


def pips_constraints(index: Index | None) -> list[Entry]:
    """Return the lines of the constraints files in pip's settings, such as PIP_CONSTRAINT."""
    try:
        addresses = index.pip.options.constraints if index else ()
    except Unreachable:  # the plan has a note on that
        return []
    entries = []
    for address in addresses:
        path = local_path(address)
        if path:
            entries += read_any(path).pip
        else:
            Console().say(f"the constraints at {address} are left out of the plan, since they are on the network")
    return entries
