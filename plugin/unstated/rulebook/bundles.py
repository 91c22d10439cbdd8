"""This module lists the bundles of rules that `rules update` has installed. The last replaces the shipped rules."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Sequence

from unstated import __version__
from unstated.base.console import Console
from unstated.base.errors import NewerFormatError
from unstated.base.state import BundleFiles
from unstated.base.storage import METADATA
from unstated.model.versions import parse_version


class Bundle(NamedTuple):
    """A bundle is a folder that is laid out like metadata/, with the version of the release that it came from."""

    folder: Path
    version: str


SHIPPED = Bundle(METADATA, __version__)


def installed() -> list[Bundle]:
    """Return the installed bundles, oldest first, less any whose folder has gone or that is older than unstated."""
    files = BundleFiles.of_user()
    rows = [row for row in files.listing.read().get("bundles") or () if isinstance(row, dict)]
    listed = [Bundle(files.folder / str(row.get("name")), str(row.get("version"))) for row in rows]
    oldest = parse_version(__version__)
    return [
        bundle for bundle in listed if (bundle.folder / "rules").is_dir() and parse_version(bundle.version) >= oldest
    ]


def in_force() -> Bundle:
    """Return the bundle that was installed last, or else the shipped rules.

    All of a user's copies of unstated share the list of bundles, so a list of a newer format must not stop installs.
    """
    try:
        return [SHIPPED, *installed()][-1]
    except NewerFormatError as error:
        _warn_once(f"{error}. Until then the shipped rules are used")
        return SHIPPED


@lru_cache(maxsize=None)
def _warn_once(message: str) -> None:
    Console().warn(message)


def save(bundles: Sequence[Bundle]) -> None:
    """Write the list of bundles. This single write is what makes an update or a rollback take effect."""
    rows = [{"name": bundle.folder.name, "version": bundle.version} for bundle in bundles]
    BundleFiles.of_user().listing.write(bundles=rows)
