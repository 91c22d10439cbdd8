"""This module gives `setup` its uv and its virtual environment."""

from __future__ import annotations

from unstated.installers import backend_of
from unstated.installers.session import Session
from unstated.installers.uv.program import find_uv as find_uv
from unstated.model.ecosystems import PYPI


def make_venv(uv: str, python: str, session: Session) -> None:
    """Create the session's environment with the backend that claims it."""
    backend_of(session, PYPI).create(python)
