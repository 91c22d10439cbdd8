"""This module keeps Python's garbage collector from slowing down a run that builds many small objects."""

from __future__ import annotations

import gc
from contextlib import contextmanager
from typing import Iterator

WHILE_KEEPING = 5_000_000  # new objects between two collections, for work that keeps nearly all that it builds
_NEW_OBJECTS = 300_000  # between two collections; Python's own figure is a few hundred


@contextmanager
def collecting_rarely(new_objects: int = _NEW_OBJECTS) -> Iterator[None]:
    """Raise the garbage collector's threshold during the block, so that collections are rare.

    Syntax trees and listings have no reference cycles, but allocating their many objects triggers collections.
    """
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], new_objects), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
