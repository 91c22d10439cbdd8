"""The bundles of rules that `unstated rules update` has installed. The last stands in for the shipped rules."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple, Sequence

from unstated import __version__
from unstated._compat import platformdirs
from unstated.base.storage import METADATA, read_json, write_atomically
from unstated.model.versions import parse_version

FORMAT = 1
FILE = "bundles.json"


class Bundle(NamedTuple):
    """A folder that is laid out like metadata/, and the release that it came from."""

    folder: Path
    version: str


SHIPPED = Bundle(METADATA, __version__)


def home() -> Path:
    """Not in the cache, which may be shared or deleted."""
    return Path(platformdirs.user_data_dir("unstated", appauthor=False), "bundles")


def installed() -> list[Bundle]:
    """Oldest first. One is passed over once its folder has gone, or unstated itself is newer."""
    document = read_json(home() / FILE)
    rows = document.get("bundles") if document.get("format") == FORMAT else None
    found = (
        Bundle(home() / str(row.get("name")), str(row.get("version"))) for row in rows or () if isinstance(row, dict)
    )
    oldest = parse_version(__version__)
    return [each for each in found if (each.folder / "rules").is_dir() and parse_version(each.version) >= oldest]


def in_force() -> Bundle:
    """The last that was installed, or else the shipped one."""
    return [SHIPPED, *installed()][-1]


def save(bundles: Sequence[Bundle]) -> None:
    """This one write puts an update or a rollback in force."""
    rows = [{"name": each.folder.name, "version": each.version} for each in bundles]
    write_atomically(home() / FILE, json.dumps({"format": FORMAT, "bundles": rows}, indent=1))
