"""One run at a time changes a project's file and lock, whichever of its environments the run is about."""

from __future__ import annotations

import os
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator

from unstated.base.console import Console
from unstated.base.storage import digest
from unstated.facts.machine.project import Project

_HELD = "UNSTATED_IN_PROJECT"  # tells our child processes that they share our turn, and must not wait for it


@contextmanager
def turn_in(project: Project, cache_dir: Path, console: Console) -> Iterator[None]:
    """Wait until no other run is changing a project, and keep others waiting until the block ends.

    A caller that also needs an environment's lock must take that first. The lock file is in the cache, so that nothing
    is left in the project. If the file can't be locked, the run goes on without it.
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
