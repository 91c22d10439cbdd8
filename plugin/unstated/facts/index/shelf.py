"""This module reads index pages and releases' metadata in threads, ahead of a resolver's need, and each only once."""

from __future__ import annotations

import math
import re
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any, Callable, Hashable, NamedTuple, Sequence, TypeVar

from unstated.base.errors import UnstatedError
from unstated.facts.index.client import Index, Unreachable
from unstated.facts.index.files import File
from unstated.facts.index.hosts import host_of
from unstated.facts.index.offers import Offer
from unstated.facts.index.plain_resolver import Declared
from unstated.facts.index.repositories import Repository
from unstated.facts.index.sdists import read_sdist

_THREADS = 16
T = TypeVar("T")


class Stock(NamedTuple):
    """A stock is a repository, with what is known of it without asking."""

    repository: Repository
    only_has: frozenset[str] | None = None  # of a vendor's: its own packages; it has only copies of any others
    refusal: str = ""  # why it must not be asked

    def may_have(self, name: str) -> bool:
        """Return whether the repository may have files of a package that no other has."""
        return self.only_has is None or name in self.only_has


class Search(NamedTuple):
    """A search says where pip, or a tool like it, looks for one package."""

    stocks: tuple[Stock, ...]
    stops_at_first: bool = False  # the first index that has the package hides the others
    as_of: date | None = None


class Shelf:
    """A shelf remembers what it has read for as long as it is open."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._pool = ThreadPoolExecutor(_THREADS)
        self._lock = threading.Lock()
        self._answers: dict[Hashable, Future[Any]] = {}

    def __enter__(self) -> Shelf:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def offer(self, name: str, search: Search, deadline: float = math.inf) -> Offer:
        """Return what a search finds of a package. Raise Unreachable if a repository that may have it is not read."""
        return self._once((name, search), partial(self._read_offer, name, search), deadline)

    def declared(self, file: File, deadline: float = math.inf) -> Declared:
        """Return what a wheel or an sdist requires, as far as that can be read without running it."""
        return self._once(file, partial(self._read_declared, file), deadline)

    def in_background(self, task: Callable[[], object]) -> None:
        """Run a task in a thread. Whoever needs its result asks again, and then meets any error."""
        with suppress(RuntimeError):  # the shelf is being closed
            self._pool.submit(task)

    def _once(self, key: Hashable, read: Callable[[], T], deadline: float) -> T:
        """Return the result of `read`, which only the first caller with a key runs. The others wait for it."""
        with self._lock:
            is_first = key not in self._answers
            answer: Future[T] = self._answers.setdefault(key, Future()) if is_first else self._answers[key]
        if is_first:
            try:
                answer.set_result(read())
            except BaseException as error:
                answer.set_exception(error)
        while not answer.done():
            if time.monotonic() > deadline:
                raise TimeoutError
            with suppress(Exception):
                answer.exception(timeout=0.5)
        return answer.result()

    def _read_offer(self, name: str, search: Search) -> Offer:
        for stock in search.stocks:
            if stock.refusal and stock.may_have(name):
                raise Unreachable(stock.refusal)  # first of all, so that no other index learns a private name
        files: list[File] = []
        failures: list[Unreachable] = []
        saved = ""
        has_answer = False
        for stock in search.stocks:
            repository = stock.repository
            if files and search.stops_at_first and repository.kind == "simple":
                continue
            try:
                files += self._listed(name, stock)
            except Unreachable as failure:
                if stock.may_have(name):
                    raise Unreachable(_cause(failure, stock)) from None
                failures.append(Unreachable(_cause(failure, stock)))
            else:
                has_answer |= repository.kind == "simple"
                saved = saved or self.staleness_of(host_of(repository.address))
        if failures and not has_answer:
            raise failures[0]
        doubt = str(failures[0]) if failures else saved
        return Offer(_until(files, search.as_of), doubt, lacks_a_vendor=bool(failures) and not saved)

    def _listed(self, name: str, stock: Stock) -> list[File]:
        if stock.refusal:
            raise Unreachable(stock.refusal)
        return self._index.files_at([stock.repository.page(name)], name, stock.repository.absent)

    def staleness_of(self, host: str) -> str:
        """Return a remark if pages in the cache have stood in for a host, and otherwise ""."""
        day = self._index.saved.get(host)
        return f"{host} was not read, and what it listed on {day} may be out of date" if day else ""

    @property
    def count(self) -> int:
        """Return how many packages' offers and releases' metadata have been asked for."""
        return len(self._answers)

    def _read_declared(self, file: File) -> Declared:
        try:
            if file.is_wheel:
                return Declared(self._index.requirements(file), self._index.requires_python(file))
            sdist = read_sdist(self._index, file)
        except (UnstatedError, OSError) as error:
            return Declared(doubt=str(error), is_outage=True)
        doubt = "only a build can tell all that it requires" if sdist.requires is None else ""
        return Declared(sdist.likely_requires, sdist.requires_python, doubt)


def _cause(failure: Unreachable, stock: Stock) -> str:
    """Return a failure in words that are the same for each package of a repository."""
    if stock.refusal or stock.repository.kind != "simple":
        return str(failure)
    return re.sub(r"(://\S+/)[^/\s]+/(?=\s|$)", r"\1", str(failure))


def _until(files: Sequence[File], day: date | None) -> Sequence[File]:
    """Return the files that had been uploaded by the end of a day. Undated ones count only if no file has a date."""
    if not day or not any(file.uploaded for file in files):
        return files
    last = day.isoformat()
    return [file for file in files if file.uploaded and file.uploaded[: len(last)] <= last]
