"""This module tells the user what a slow run is doing. A quick run says nothing."""

from __future__ import annotations

import threading
from contextlib import contextmanager
from typing import Callable, Iterator

from unstated.base.console import Console

_SECONDS_BETWEEN_REPORTS = 5


@contextmanager
def reporting(describe: Callable[[], str]) -> Iterator[None]:
    """Say every few seconds what `describe` returns, for as long as the block takes."""
    has_ended = threading.Event()

    def report() -> None:
        while not has_ended.wait(_SECONDS_BETWEEN_REPORTS):
            Console().say(describe())

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
