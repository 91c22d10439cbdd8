"""Finds a conda, and asks it what it would do."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Collection, Mapping, NamedTuple, Sequence

from unstated.base.console import without_secrets
from unstated.base.errors import InputError
from unstated.base.processes import query
from unstated.base.storage import read_json, read_text
from unstated.model.facts import CONDA, Package
from unstated.model.tables import Names

RUNS_IN_CONDA = bool(importlib.util.find_spec("conda")) and (Path(sys.prefix) / "conda-meta").is_dir()


class DryRun(NamedTuple):
    """conda's answer."""

    solved: bool
    actions: Mapping[str, list[dict[str, Any]]]  # records, under FETCH, LINK and UNLINK
    error: str  # in conda's words
    error_class: str
    prefix: str = ""

    @property
    def reason(self) -> str:
        """The error on one line."""
        return " ".join(self.error.partition("Current channels")[0].split())[:600]

    def versions(self, action: str) -> set[tuple[str, str]]:
        return {(record["name"], record["version"]) for record in self.actions.get(action, ())}

    def packages(self, names: Names, requested: Collection[str]) -> dict[str, Package]:
        """What it would install."""
        return {
            key: Package(key, record["version"], CONDA, key in requested, build, record["name"])
            for record in self.actions.get("LINK", ())
            for build in [record.get("build_string") or record.get("build", "")]
            for key in names.keys(record["name"])
        }


def conda_command(prefix: Path | None = None) -> list[str] | None:
    """The conda that we run in, else the one that made the environment, else any."""
    if RUNS_IN_CONDA:
        return [sys.executable, "-I", "-m", "conda"]
    history = read_text(prefix / "conda-meta" / "history") if prefix else ""
    creators = [
        name for name in re.findall(r"^# cmd: (\S+)", history, re.M) if re.search(r"(conda|mamba)(\.exe)?$", name)
    ]
    names = [os.environ.get("CONDA_EXE"), *creators[-1:], os.environ.get("MAMBA_EXE"), "conda", "mamba", "micromamba"]
    return next(([found] for found in map(shutil.which, filter(None, names)) if found), None)


def named_prefix(name: str) -> Path:
    """The folder of the conda environment with this name."""
    conda = conda_command()
    info: dict[str, Any] = {}
    with suppress(ValueError):
        info = json.loads(query(*conda, "info", "--json").stdout) if conda else {}
    if name == "base":
        places = [Path(info[key]) for key in ("root_prefix", "base environment") if key in info]
    else:
        places = [Path(folder, name) for folder in info.get("envs_dirs") or info.get("envs directories") or ()]
    for place in places:
        if (place / "conda-meta").is_dir():
            return place
    raise InputError(f"found no conda environment called {name}; give its folder with -p")


def forget_logins(packages: Path) -> None:
    """Removes from a package cache of ours the index of each channel that conda has filed under its credentials."""
    for record in packages.glob("cache/*.info.json"):
        address = str(read_json(record).get("url", ""))
        if without_secrets(address) != address:
            with suppress(OSError):  # another solve has been quicker, or has the file open
                shards = [path for path in record.parent.glob("*.db*") if address.encode() in path.read_bytes()]
                for path in [*shards, *record.parent.glob(f"{record.name.partition('.')[0]}.*")]:
                    path.unlink(missing_ok=True)


def dry_run(argv: Sequence[str], variables: Mapping[str, str], seconds: float | None = None) -> DryRun:
    """What a conda command would do."""
    result = query(*argv, "--dry-run", "--json", variables={**os.environ, **variables}, seconds=seconds)
    try:
        answer = json.loads(result.stdout)
    except ValueError:
        answer = {}
    error = answer.get("message") or "\n".join(answer.get("solver_problems", ())) or result.stderr
    return DryRun(
        bool(answer.get("success")),
        answer.get("actions", {}),
        without_secrets(error),
        answer.get("exception_name", ""),
        answer.get("prefix", ""),
    )
