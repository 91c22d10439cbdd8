"""One run at a time changes a project's file and lock, whichever of its environments the run is about."""

from __future__ import annotations

import os
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator

from unstated.base.console import Console
from unstated.base.storage import digest
from unstated.facts.machine.project import Project

_HELD = "UNSTATED_IN_PROJECT"  # tells the commands that we start that the turn is theirs too


@contextmanager
def turn_in(project: Project, cache_dir: Path, console: Console) -> Iterator[None]:
    """Waits for any other run. Whoever also needs an environment's lock takes that first.

    The lock's file is in the cache, so that nothing is left in the project. If it can't be had, the run goes on.
    """
    from filelock import FileLock, Timeout

    key = digest(str(project.manifest.resolve()))
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            if os.environ.get(_HELD) != key:
                (cache_dir / "projects").mkdir(parents=True, exist_ok=True)
                lock = FileLock(cache_dir / "projects" / f"{key}.lock")
                try:
                    stack.enter_context(lock.acquire(timeout=0))
                except Timeout:
                    console.say(f"waiting for another run in {project.root}")
                    stack.enter_context(lock.acquire())
                os.environ[_HELD] = key
                stack.callback(os.environ.pop, _HELD, None)
        yield
