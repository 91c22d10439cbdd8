"""This module tries imports on the spare cores while the doctor is still reading files."""

from __future__ import annotations

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import Callable, Sequence

from unstated.base import budget
from unstated.checks.imports import Import, ImportCheck
from unstated.facts.machine.host import job_count
from unstated.installers.session import Session
from unstated.model.findings import Finding


class Trials:
    """Trials are imports that run in the background, each in a process of its own. Leaving the block ends them."""

    def __init__(self, session: Session, seconds: float) -> None:
        self._session = session
        self._seconds = seconds
        cores = job_count()
        self._pool = ThreadPoolExecutor(cores)
        self._spare_cores = threading.Semaphore(cores - 1)
        self._is_reading = True
        self._triers: dict[str, Callable[[Import], Finding | None]] = {}
        self._started: dict[tuple[str, ...], Future[Finding | None]] = {}
        self.ended = 0

    def __enter__(self) -> Trials:
        return self

    def __exit__(self, *_: object) -> None:
        is_cut_short = not all(each.done() for each in self._started.values())
        with budget.limit(0) if is_cut_short else nullcontext():  # that kills the processes, as after Ctrl-C
            self._spare_cores.release()
            self._pool.shutdown(cancel_futures=True)

    def __len__(self) -> int:
        return len(self._started)

    def start(self, job: Import, stamp: str) -> Future[Finding | None]:
        """Queue an import, unless it is queued already. One that has passed under the same `stamp` is not run again."""
        key = stamp, job.package.name, *job.modules
        if stamp not in self._triers:
            session = self._session
            check = ImportCheck(session.environment, session.book, session.runner.variables)
            self._triers[stamp] = check.trier(self._seconds, stamp or None)
        if key not in self._started:
            self._started[key] = self._pool.submit(self._try, job, stamp)
        return self._started[key]

    def _try(self, job: Import, stamp: str) -> Finding | None:
        with self._spare_cores:
            failure = self._triers[stamp](job)
        self.ended += 1
        return failure

    def failures(self, imports: Sequence[Import], stamp: str) -> list[Finding]:
        """Wait for some imports, and return a finding for each that fails. They get this process's core too."""
        if self._is_reading:
            self._is_reading = False
            self._spare_cores.release()
        running = [self.start(job, stamp) for job in imports]
        while wait(running, 0.5).not_done:  # on Windows, Ctrl-C does not end a wait that has no time limit
            pass
        return list(filter(None, (each.result() for each in running)))
