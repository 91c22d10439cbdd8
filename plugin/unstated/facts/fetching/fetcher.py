"""This module opens wheels, conda packages and sdists that lie on an index or a channel, installing nothing."""

from __future__ import annotations

import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Iterable, Mapping, NamedTuple

from unstated.base.errors import UnstatedError
from unstated.base.storage import scratch_folder
from unstated.facts.distributions.archives import SourceArchive, Wheel
from unstated.facts.distributions.base import Distribution
from unstated.facts.distributions.conda_package import CondaPackage
from unstated.facts.index.client import Index, Unreachable
from unstated.facts.index.files import File
from unstated.model.facts import Package
from unstated.planner.resolution import PackageFile

_THREADS = 8


class ChannelAccess(NamedTuple):
    """This value holds what the user's conda settings say about reading a channel's files."""

    logins: Mapping[str, str] = {}  # each channel's address with its credentials, by its address without them
    variables: Mapping[str, str] = {}  # http_proxy, https_proxy, and SSL_CERT_FILE or SSL_CERT_DIR
    verifies: bool = True


class Opened(NamedTuple):
    """This value holds the distributions that could be opened, in order, and why each other package could not be."""

    distributions: list[Distribution]
    unread: dict[str, str]


class Fetcher:
    """A fetcher opens package files as distributions, which can be read until the fetcher is closed.

    `unread` gains a cause, by the package's name, whenever a file or a part of one can't be read.
    """

    def __init__(
        self, index: Index, cache_dir: Path, *, limit: int | None = None, channels: ChannelAccess | None = None
    ) -> None:
        self._index = index
        self._stack = ExitStack()
        self.bytes_fetched = 0
        self.unread: dict[str, str] = {}

    def __enter__(self) -> Fetcher:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def open(self, package: Package, file: PackageFile | File) -> Distribution:
        """Return the distribution in a wheel, a conda package or an sdist. Raise UnstatedError if it can't be read."""
        path = self._stack.enter_context(self._index.downloaded(File(file.filename, file.url, file.sha256)))
        self.bytes_fetched += path.stat().st_size
        top = package.name.replace("-", "_")
        try:
            if file.filename.endswith((".conda", ".tar.bz2")) and package.conda_name:
                return CondaPackage.extracted(package, path, self._stack.enter_context(scratch_folder()))
            if file.filename.endswith(".whl"):
                return Wheel(package, self._stack.enter_context(zipfile.ZipFile(path)))
            if file.filename.endswith(".zip"):
                return SourceArchive.of_zip(package, self._stack.enter_context(zipfile.ZipFile(path)), top)
            with tarfile.open(path) as tar:
                return SourceArchive.of_tar(package, tar, top)
        except (zipfile.BadZipFile, tarfile.TarError, EOFError):
            raise Unreachable(f"{file.filename} is not a sound archive") from None

    def open_all(self, pairs: Iterable[tuple[Package, PackageFile | File]]) -> Opened:
        """Open several files at once."""
        self._index.pip  # noqa: B018 - it reads the process's variables, so it must not be made in a thread
        opened = Opened([], {})
        with ThreadPoolExecutor(_THREADS) as pool:
            futures = [(package, pool.submit(self.open, package, file)) for package, file in pairs]
        for package, future in futures:
            try:
                opened.distributions.append(future.result())
            except UnstatedError as error:
                opened.unread[package.name] = str(error)
        self.unread.update(opened.unread)
        return opened
