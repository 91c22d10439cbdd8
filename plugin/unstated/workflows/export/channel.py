"""This module writes a local conda channel of empty packages, through which any solver keeps the rules.

planner/guards.py tells how that works.
"""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
from pathlib import Path
from typing import Any

from unstated.base.console import command_line
from unstated.base.errors import InputError
from unstated.base.storage import channel_url, write_atomically
from unstated.model.versions import repodata_spec
from unstated.planner.effects import requirements_of
from unstated.planner.guards import Guard, guard_records
from unstated.workflows.export.formats import Export
from unstated.workflows.export.plan import ExportPlan

PACKAGE = "unstated-needs"


def write_channel(export: ExportPlan, folder: Path, request: list[str], channels: list[str]) -> Export:
    """Write the plan's guards as a channel in `folder`, which must be new, empty or an earlier export."""
    plan = export.plan
    book = export.book
    old = [path for path in folder.rglob("*") if path.is_file()] if folder.is_dir() else []
    if folder.is_file() or not all(path.name == "repodata.json" or path.name.startswith(PACKAGE) for path in old):
        raise InputError(f"{folder} holds something else; name a new folder, or one that an earlier export wrote")
    kept = [match for match in plan.matches if match not in [action.match for action in plan.given_up]]
    guards = [Guard(match, requirements_of(match, plan.facts, book), plan.facts, family=PACKAGE) for match in kept]
    records = guard_records(
        [guard for guard in guards if guard.actions and not guard.match.package.is_wheel], book, PACKAGE
    )
    records[0]["constrains"] = [repodata_spec(book.names.conda(spec), spec.versions) for spec in export.detours]
    packages = {}
    for record in records:
        index = {**record, "subdir": "noarch", "noarch": "generic"}
        data = _empty_package(index)
        name = "{name}-{version}-{build}.tar.bz2".format(**record)
        write_atomically(folder / "noarch" / name, data)
        hashes = {
            "md5": hashlib.md5(data, usedforsecurity=False).hexdigest(),
            "sha256": hashlib.sha256(data).hexdigest(),
        }
        packages[name] = {**index, **hashes, "size": len(data)}
    for subdir, listed in (("noarch", packages), (plan.facts.platform, {})):
        repodata = {"info": {"subdir": subdir}, "packages": listed, "packages.conda": {}, "repodata_version": 1}
        write_atomically(folder / subdir / "repodata.json", json.dumps(repodata, indent=1))
    sources = [word for channel in (channel_url(folder), *channels) for word in ("-c", channel)]
    use = command_line(["micromamba", "create", "-n", "NAME", *sources, *request, PACKAGE])
    unsaid = [
        f"bring {package} from the Python package index" for package in plan.facts.packages.values() if package.is_wheel
    ]
    return Export("", f"{use}; for pixi, add that channel and {PACKAGE}", unsaid, "-n NAME")


def _empty_package(index: dict[str, Any]) -> bytes:
    files = {"index.json": json.dumps(index), "files": "", "paths.json": '{"paths": [], "paths_version": 1}'}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"info/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()
