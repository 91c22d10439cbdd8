"""This module keeps a copy of each index page that has been read, for an outage and to save reading it again."""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Mapping, NamedTuple

from unstated.base.console import without_secrets
from unstated.base.storage import digest, write_if_possible
from unstated.facts.index.files import File

_FORMAT = 1
_LONGEST_LIFE = 600  # seconds, which is what PyPI gives its pages


class SavedPage(NamedTuple):
    """A saved page has the files that a page listed, and what tells whether the page is still the same."""

    files: list[File]
    sha256: str  # of the page's body
    etag: str
    life: int  # the seconds for which the index lets the page be used without asking again
    seen: float = 0  # when the index last gave or confirmed it

    @property
    def is_fresh(self) -> bool:
        return 0 <= time.time() - self.seen < self.life

    @property
    def day(self) -> date:
        return date.fromtimestamp(self.seen)


class SavedPages:
    """The saved pages lie in one folder, each under a digest of its address. None of them holds a secret."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, address: str) -> Path:
        return self._folder / f"{digest([_FORMAT, without_secrets(address)])}.json"

    def load(self, address: str) -> SavedPage | None:
        """Return the copy of a page, or None if the copy is absent or damaged."""
        path = self._path(address)
        try:
            rows, sha256, etag, life = json.loads(path.read_bytes())
            return SavedPage([File(*row) for row in rows], sha256, etag, int(life), path.stat().st_mtime)
        except (OSError, ValueError, TypeError):
            return None

    def save(self, address: str, page: SavedPage) -> None:
        """Save a copy of a page, unless its links hold credentials."""
        urls = [file.url for file in page.files]
        telling = [*urls[:1], *urls[-1:], *(url for url in urls if "@" in url or "?" in url)]
        text = " ".join(telling)
        if without_secrets(text) == text:
            write_if_possible(self._path(address), json.dumps([page.files, page.sha256, page.etag, page.life]))

    def confirm(self, address: str) -> None:
        """Note that the index has just said that a page is as it was saved."""
        with suppress(OSError):
            os.utime(self._path(address))


def life_of(address: str, headers: Mapping[str, str], *, is_found: bool = True) -> int:
    """Return the seconds for which a page's headers let it be used without asking again.

    A page that PyPI has found has PyPI's usual life if a proxy has dropped the header.
    """
    from pip._internal.models.index import PyPI

    control = headers.get("Cache-Control", "").lower()
    if is_found and not control and address.startswith(f"{PyPI.simple_url}/"):
        return _LONGEST_LIFE
    found = re.search(r"(?<![\w-])max-age=(\d{1,10})", control)
    if not found or "no-cache" in control or "no-store" in control:
        return 0
    return min(int(found[1]), _LONGEST_LIFE)
