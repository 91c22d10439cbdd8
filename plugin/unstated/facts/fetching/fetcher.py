"""This module opens wheels, conda packages and sdists that lie on an index or a channel, installing nothing."""

from __future__ import annotations

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Iterable, Mapping, NamedTuple

from unstated.base.errors import UnstatedError
from unstated.base.settings import load_settings
from unstated.facts.distributions.base import Distribution
from unstated.facts.fetching.conda import FetchedCondaPackage, package_caches
from unstated.facts.fetching.fetched import Fetched
from unstated.facts.fetching.sdist import FetchedSdist
from unstated.facts.fetching.wheel import FetchedWheel
from unstated.facts.index.client import Index
from unstated.facts.index.errors import OutOfTime, OverLimit, Unreachable
from unstated.facts.index.files import SDIST_ENDINGS, File
from unstated.facts.index.remote import RemoteFile
from unstated.facts.index.sdists import read_sdist
from unstated.facts.index.transport import ChannelAccess
from unstated.model.facts import CONDA, Package
from unstated.planner.resolution import PackageFile

__all__ = ["ChannelAccess", "Fetcher", "Opened"]

_LARGEST_BZ2 = 150 * 10**6  # bytes; such an archive can only be fetched and unpacked whole
_THREADS = 8


class Opened(NamedTuple):
    """This value holds the distributions that could be opened, in order, and why each other package could not be."""

    distributions: list[Distribution]
    unread: dict[str, str]


class Fetcher:
    """A fetcher opens package files as distributions, which can be read until the fetcher is closed.

    `unread` gains a cause, by the package's name, whenever `open_all` can't open a file, or a later read of it fails.
    Past `deadline`, which is on the monotonic clock, opening or reading a file raises OutOfTime.
    The index says which hosts may be asked, how much may be fetched, and where the cache is.
    """

    def __init__(
        self, index: Index, *, channels: ChannelAccess | None = None, sizes: Mapping[str, int] | None = None
    ) -> None:
        """Take the `sizes` of the files by their addresses, as an index or the repodata gives them."""
        self._index = index
        self._transport_for_conda = index.transport.for_channels(channels or ChannelAccess())
        self._stack = ExitStack()
        self._sizes = {} if sizes is None else sizes
        self._opened: dict[tuple[Package, str], Fetched] = {}
        self._in_use: set[Package] = set()
        self.deadline = math.inf
        self.unread: dict[str, str] = {}
        self.declined: set[str] = set()  # the addresses of the files that were left unread for their size

    def __enter__(self) -> Fetcher:
        self._stack.enter_context(self._index.keeping_files())
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()
        if self._index.store.has_grown:
            self._index.store.prune(load_settings().cache_limit)

    @property
    def bytes_fetched(self) -> int:
        """Return how many bytes of pages and files the index has fetched."""
        return self._index.transport.traffic.fetched

    def requirements(self, file: File) -> list[str]:
        """Return a wheel's requirements, without opening the rest of it. Raise UnstatedError if they can't be read."""
        return self._index.requirements(file)

    def open(self, package: Package, file: PackageFile | File) -> Distribution:
        """Return the distribution in a wheel, a conda package or an sdist. Raise UnstatedError if it can't be read."""
        return self._open(package, file)

    def _open(self, package: Package, file: PackageFile | File) -> Fetched:
        if (package, file.url) not in self._opened:
            size = self._sizes.get(file.url, 0)
            listed = file if isinstance(file, File) else File(file.filename, file.url, file.sha256, size)
            self._opened[package, file.url] = self._distribution(package, listed)
        return self._opened[package, file.url]

    def _keep_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime

    def _timed(self, remote: RemoteFile) -> RemoteFile:
        remote.keep_time = self._keep_time
        return remote

    def _distribution(self, package: Package, file: File) -> Fetched:
        self._keep_time()
        if file.is_wheel:
            return FetchedWheel(package, self._timed(self._index.remote(file)), self._report)
        if file.filename.endswith(".conda") or (file.filename.endswith(".tar.bz2") and package.origin == CONDA):
            if file.filename.endswith(".tar.bz2") and file.size > _LARGEST_BZ2:
                self.declined.add(file.url)
                raise OverLimit(
                    f"a .tar.bz2 of more than {_LARGEST_BZ2 // 10**6} MB is not read, as that takes minutes"
                )
            copies = [folder / Path(file.filename).name for folder in self._package_caches]
            remote = self._index.remote(file, self._transport_for_conda, copies)
            return FetchedCondaPackage(package, self._timed(remote), self._report)
        if file.filename.endswith(SDIST_ENDINGS):
            sdist = read_sdist(self._index, file)
            return FetchedSdist(package, self._timed(self._index.remote(file)), self._report, sdist)
        raise Unreachable(f"{file.filename} is neither a wheel, an sdist nor a conda package")

    @cached_property
    def _package_caches(self) -> list[Path]:
        return package_caches()

    def _report(self, package: Package, cause: str) -> None:
        name = package.name if package in self._in_use else str(package)  # another release, read to find a bound
        self.unread.setdefault(name, cause)

    def open_all(self, pairs: Iterable[tuple[Package, PackageFile | File]]) -> Opened:
        """Open several files at once, each with its Python code at hand."""

        def prepared(package: Package, file: PackageFile | File) -> Distribution:
            distribution = self._open(package, file)
            distribution.prepare()
            return distribution

        opened = Opened([], {})
        pool = ThreadPoolExecutor(_THREADS)
        futures = [(package, pool.submit(prepared, package, file)) for package, file in pairs]
        try:
            for package, future in futures:
                self._in_use.add(package)
                try:
                    opened.distributions.append(future.result())
                except OutOfTime:
                    raise
                except UnstatedError as error:
                    opened.unread[package.name] = str(error)
        finally:
            pool.shutdown(cancel_futures=True)
        self.unread.update(opened.unread)
        return opened
