"""This module's locks let one run at a time change an environment, or fill an entry of the cache."""

from __future__ import annotations

import os
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Callable, Iterator

from unstated.base.console import Console
from unstated.base.errors import UnstatedError
from unstated.base.settings import NESTED
from unstated.installers.session import Session


@contextmanager
def locked(session: Session) -> Iterator[None]:
    """Hold the environment's lock during the block, and turn a full disk or a read-only folder into a message."""
    try:
        with _held(session):
            yield
    except OSError as error:
        where = error.filename or session.environment.prefix
        raise UnstatedError(f"{where}: {error.strerror or error}\nTo retry: {session.runner.retry}") from error


@contextmanager
def _held(session: Session) -> Iterator[None]:
    """Hold the environment's lock, unless this is a dry run or a parent process of ours holds the lock already."""
    path = session.environment.state_files.lock
    if session.dry_run or os.environ.get(NESTED) == str(path):
        yield
        return
    release = _acquired(path, session.console, f"another run in {session.environment.prefix}")
    os.environ[NESTED] = str(path)
    try:
        session.book.enter(session.environment.state)
        session.refresh()
        yield
    finally:
        del os.environ[NESTED]
        release()


@contextmanager
def turn_at(entry: Path | None, console: Console, holder: str = "the same build elsewhere") -> Iterator[None]:
    """Lock an entry of the cache during the block, so that a second run waits and then finds the work done.

    A cache that can't be locked is used all the same.
    """
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            if entry:
                stack.callback(_acquired(entry.with_suffix(".lock"), console, holder))
        yield


def _acquired(path: Path, console: Console, holder: str) -> Callable[[], None]:
    from filelock import FileLock, Timeout  # slow to import, and most installs take no lock

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        console.say(f"waiting for {holder}")
        lock.acquire()
    return lock.release
