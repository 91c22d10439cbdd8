"""This module has moved to installers/rattler/driver.py."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from unstated.installers.rattler.driver import Rattler, Request
from unstated.installers.session import Session


class Fetch(NamedTuple):
    """These specs are to be installed into the prefix."""

    specs: list[str]
    prefix: Path


def fetch(session: Session, request: Fetch) -> None:
    """Install the request."""
    Rattler(session.runner).create(request.prefix, Request(request.specs))
