"""The request that a command line and its files make."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import Sequence

from unstated.console import Console
from unstated.errors import InputError
from unstated.machine.host import host_platform
from unstated.manifests.entries import CONDA, PIP, Entry, Manifest
from unstated.manifests.origins import is_public
from unstated.manifests.projects import read_any
from unstated.manifests.selection import applies
from unstated.model.versions import conda_spec
from unstated.target import Machine


def requests_in(specs: Sequence[str], files: Sequence[Path], installer: str, machine: Machine) -> dict[str, list[str]]:
    """The specs for each installer, conda's first. A word that names an environment file stands for that file."""
    named = [word for word in specs if word.lower().endswith((".yml", ".yaml")) and Path(word).is_file()]
    found: dict[str, list[str]] = {CONDA: [], PIP: [], installer: [word for word in specs if word not in named]}
    python = machine.python_version or "{}.{}".format(*sys.version_info)
    uv = shutil.which(os.environ.get("UV") or "uv")
    for manifest in (read_any(path, (lambda: uv) if uv else None) for path in (*files, *map(Path, named))):
        for place, what in manifest.refusals:
            raise InputError(f"{place}: {what}")
        planned = []
        for entry in (*manifest.conda, *manifest.pip):
            if entry.fault:
                raise InputError(f"{entry.place}: {entry.fault}")
            if entry.location:
                Console().say(f"{entry.place}: {entry.location} is left out of the plan, since no index tells of it")
            elif entry.installer == CONDA:
                found[CONDA].append(conda_spec(entry.name, entry.versions))
            elif entry.name and not entry.constraint and applies(entry, machine.platform or host_platform(), python):
                planned.append(entry)
        found[PIP] += [entry.requirement for entry in planned]
        _tell_of_indexes(manifest, planned)
    if not any(found.values()):
        raise InputError("name a package, or a file with -r")
    return {name: texts for name, texts in found.items() if texts}


def _tell_of_indexes(manifest: Manifest, planned: list[Entry]) -> None:
    """A plan asks only the user's own index, where a name of the file's may mean another package."""
    for entry, option in manifest.index_options():
        if option.value and option.name != "--trusted-host" and not is_public(option.value):
            tied = list(dict.fromkeys(each.name for each in planned if each.index == option.value))
            names = ", ".join([*tied[:5], *["and more"] * (len(tied) > 5)]) or "any package"
            Console().say(f"{entry.place}: the plan does not ask {option.value}, so {names} may differ from it")
