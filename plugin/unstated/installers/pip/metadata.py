"""This module edits what an installer has written about a package: where it came from, and whether it is there."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import json
import shutil
from pathlib import Path
from typing import Collection

from unstated.base.storage import read_text, write_atomically
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.contents import name_of
from unstated.facts.machine.history.glance import own_sites
from unstated.model.history import Installed


def folders_of(environment: Environment, names: Collection[str]) -> list[Path]:
    """Return the .dist-info folders of these packages, of any version."""
    found = (folder for site in own_sites(environment) for folder in site.glob("*.dist-info"))
    return [folder for folder in found if name_of(folder.name) in names]


def restore_origin(folder: Path, package: Installed) -> None:
    """Make a .dist-info folder tell of the package's own source, and not of our copy that it was installed from."""
    contents = {
        "direct_url.json": json.dumps(package.direct, sort_keys=True).encode() if package.direct else None,
        "REQUESTED": b"" if package.requested else None,
        "uv_cache.json": None,  # the time of our copy
    }
    paths = {f"{folder.name}/{name}": data for name, data in contents.items()}
    rows = [row for row in csv.reader(read_text(folder / "RECORD").splitlines()) if row and row[0] not in paths]
    for path, data in paths.items():
        if data is None:
            (folder.parent / path).unlink(missing_ok=True)
        else:
            write_atomically(folder.parent / path, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            rows.append([path, f"sha256={digest}", str(len(data))])
    text = io.StringIO()
    csv.writer(text).writerows(sorted(rows))
    write_atomically(folder / "RECORD", text.getvalue())


def delete_scratch(environment: Environment, since: int) -> None:
    """Delete what a killed installer has made since a time in nanoseconds: pip's stashes, and uv's half-made copies."""
    for site in own_sites(environment):
        stashes = [path for path in site.rglob("~*") if path.is_dir()]
        for path in [*stashes, *site.rglob(".tmp??????")]:
            if not path.exists() or path.stat().st_ctime_ns < since:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
