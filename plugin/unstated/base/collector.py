"""This module keeps Python's collector of cycles from taking much of a run that builds many small objects."""

from __future__ import annotations

import gc
from contextlib import contextmanager
from typing import Iterator

_NEW_OBJECTS = 300_000  # between two collections; Python's own figure is a few hundred


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Let the collector run only seldom during the block. Syntax trees and listings have no cycles, yet set it off."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], _NEW_OBJECTS), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
