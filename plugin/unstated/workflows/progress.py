"""This module tells the user what a slow run is doing. A quick run says nothing."""

from __future__ import annotations

import shutil
import sys
import threading
from contextlib import AbstractContextManager, contextmanager
from typing import Callable, Iterator

from unstated.base.console import Console

_SECONDS_BETWEEN_REPORTS = 5
_SECONDS_BETWEEN_UPDATES = 0.5


def reporting(describe: Callable[[], str]) -> AbstractContextManager[None]:
    """Say every few seconds what `describe` returns, for as long as the block takes."""
    return _repeating(lambda: Console().say(describe()), _SECONDS_BETWEEN_REPORTS)


@contextmanager
def status_line(describe: Callable[[], str]) -> Iterator[None]:
    """Keep what `describe` returns on one line of the terminal during the block, and then clear that line.

    Nothing is written unless stderr is a terminal. No escape code is used, since an old Windows console knows none.
    """
    width = 0

    def show(text: str) -> None:
        nonlocal width
        text = text[: shutil.get_terminal_size().columns - 1]
        print(f"{text:{width}}", end="\r", file=sys.stderr, flush=True)
        width = len(text)

    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    try:
        with _repeating(lambda: show(f"unstated: {describe()}"), _SECONDS_BETWEEN_UPDATES):
            yield
    finally:
        if width:
            show("")


@contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
