"""A glance tells from names and times alone whether an environment has changed since its history's last look.

A `pip install` that changes nothing imports no other module of the history, so this one imports none of them.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from unstated.base.errors import NewerFormatError
from unstated.base.state import HistoryFiles, HookFiles
from unstated.base.storage import digest, read_text, stamp_of
from unstated.facts.machine.environment import Environment, conda_records
from unstated.model.specs import name_in
from unstated.model.versions import minor


class Glance:
    """A glance holds all that a look starts from. Two glances with one `digest` have seen the same environment."""

    def __init__(self, environment: Environment) -> None:
        self.prefix = prefix = environment.prefix
        self.python = minor(environment.python_version) if environment.python_version else ""
        self.records = {each: _stamp(f"{prefix}/conda-meta/{'-'.join(each)}.json") for each in conda_records(prefix)}
        self.metadata = {site: _metadata_in(site) for site in own_sites(environment)}
        self.files = rule_files_of(environment)
        self.history_size = next(iter(stamp_of(history_file(prefix))), 0)
        seen = [self.python, [*self.records.items()], [*self.metadata.values()], self.files, self.history_size]
        self.digest = digest(seen)


def is_up_to_date(environment: Environment, requested: Sequence[str]) -> bool:
    """Return whether a command that names these specs and changes nothing would add nothing to the history."""
    files = history_files(environment)
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, NewerFormatError):
        if environment.state_files.rolling_back.exists() or (files.running.exists() and os.listdir(files.running)):
            return False
        state = files.state.load()
        if state["number"] and _pins_in(requested):
            noted = files.entry(state["number"]).load().get("requested", ())
            if {*with_pins(noted, requested)} != {*noted}:
                return False
        return bool(state["glance"] == Glance(as_a_whole(environment)).digest)
    return False


def with_pins(noted: Sequence[str], specs: Sequence[str]) -> list[str]:
    """Return the specs of an entry, in which those that have a version among `specs` replace any of their names."""
    pins = _pins_in(specs)
    names = {*map(name_in, pins)}
    return [*(spec for spec in noted if name_in(spec) not in names), *pins]


def _pins_in(specs: Sequence[str]) -> list[str]:
    return [spec for spec in specs if not {*"<=>"}.isdisjoint(spec)]


def as_a_whole(environment: Environment) -> Environment:
    """Return a conda environment as conda's records describe it now, and any other as it is."""
    return Environment.at(environment.prefix) if environment.is_conda else environment


def has_history(environment: Environment) -> bool:
    """Return whether a history is kept for an environment. pip's --target and --prefix folders have none."""
    return not {"--target", "--prefix"}.intersection(environment.scheme)


def history_files(environment: Environment) -> HistoryFiles:
    """Return the files of an environment's history. Each Python has its own in a prefix such as ~/.local."""
    suffix = "" if environment.owns_prefix else f"-{minor(environment.python_version or '')}"
    return HistoryFiles(environment.state / f"history{suffix}")


def history_file(prefix: Path) -> Path:
    """Return the path of conda's history in a prefix."""
    return prefix / "conda-meta" / "history"


def own_sites(environment: Environment) -> list[Path]:
    """Return the site-packages folders that are installed into, without those of a base Python or of the user."""
    others = [site for site in environment.sites[1:2] if environment.prefix in site.parents]
    return [*environment.sites[:1], *others]


def rule_files_of(environment: Environment) -> dict[str, str]:
    """Return the text of the files that say which inferred rules are in force, by their paths in the state folder."""
    files = environment.state_files
    texts = {files.declined.name: read_text(files.declined)}
    for name in _names_in(files.rules):
        if name.endswith(".toml"):
            texts[f"{files.rules.name}/{name}"] = read_text(files.rules / name)
    return {name: text for name, text in texts.items() if text}


def _metadata_in(site: Path) -> dict[str, int]:
    """Return the stamp of each distribution's metadata by its name, except what pip has half written."""
    names = _names_in(site)
    folders = [name for name in names if name.endswith(("-info", "-link"))]
    if HookFiles(site).installing.path.name in names:
        folders = [name for name in folders if not name.endswith(".dist-info") or (site / name / "INSTALLER").exists()]
    start = os.path.join(site, "")
    return {name: _stamp(start + name) for name in folders}


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _stamp(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0
