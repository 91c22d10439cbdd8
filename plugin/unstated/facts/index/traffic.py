"""This module keeps account of one run's use of the network."""

from __future__ import annotations

import threading
import time

from unstated.base.console import Console, megabytes
from unstated.facts.index.errors import OverLimit

_SECONDS_BETWEEN_REPORTS = 3
_WORTH_A_REPORT = 10**6  # bytes


class Traffic:
    """This class counts the bytes fetched, enforces a limit on them, and remembers which servers answer.

    With a limit, it also reports its progress every few seconds.
    """

    def __init__(self, limit: int | None = None) -> None:
        self.fetched = 0
        self.answering: set[str] = set()
        self.down: dict[str, str] = {}  # the cause, by server
        self.without_ranges: set[str] = set()
        self.without_suffixes: set[str] = set()  # the servers that can't count a range from a file's end
        self._limit = limit
        self._lock = threading.Lock()
        self._reported_at = time.monotonic()
        self._reported = 0

    def expect(self, size: int, name: str) -> None:
        """Raise OverLimit if fetching so many more bytes of a file would pass the limit."""
        if self._limit is not None and self.fetched + size > self._limit:
            limit = megabytes(self._limit) if self._limit >= 10**6 else f"{self._limit:,} bytes"
            raise OverLimit(f"{name} would pass the download limit of {limit}; UNSTATED_DOWNLOAD_LIMIT raises it")

    def count(self, size: int, name: str) -> None:
        """Count some bytes of a file that have arrived. Raise OverLimit if they pass the limit."""
        with self._lock:
            self.fetched += size
            is_late = time.monotonic() > self._reported_at + _SECONDS_BETWEEN_REPORTS
            if self._limit is not None and is_late and self.fetched > self._reported + _WORTH_A_REPORT:
                Console().say(f"fetched {megabytes(self.fetched)} so far; now {name}")
                self._reported_at = time.monotonic()
                self._reported = self.fetched
        self.expect(0, name)
