"""This module lists a package's files on an index, reads a wheel's requirements, and downloads files."""

from __future__ import annotations

import io
import json
import re
import zipfile
from contextlib import ExitStack, contextmanager
from datetime import date, timezone
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Collection, Iterator, Mapping, Sequence
from urllib.parse import urlsplit
from urllib.request import url2pathname

from unstated.base.console import Console, without_secrets
from unstated.base.errors import UnstatedError
from unstated.base.storage import digest, scratch_folder, sha256_of, write_if_possible
from unstated.facts.distributions.base import requirements_in
from unstated.facts.index.files import File
from unstated.facts.index.pages import of_project, read_folder, read_page
from unstated.model.versions import intersect
from unstated.planner.cuda.vendors import Vendors

if TYPE_CHECKING:
    from unstated.facts.index.hosts import Hosts
    from unstated.facts.index.pip_session import PipSettings

SMALL = 2_000_000  # bytes: fetching all of such a file is quicker than asking for parts
ABSENT = (404, 410)
ABSENT_AT_A_VENDOR = (403, *ABSENT)  # their indexes are buckets, which forbid what they lack
_TO_CONNECT = 5  # seconds; the wait for the next bytes is pip's own --timeout
# These are pip's own headers, so that the two share entries of the HTTP cache. `max-age=0` has the index confirm a
# cached page on every use, so an outage is never answered from that cache.
_PAGE_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01",
    "Cache-Control": "max-age=0",
}


class Unreachable(UnstatedError):
    """This error means that an index gave no usable answer."""


class NotAnIndex(Unreachable):
    """This error means that an address answered with another kind of page, such as a proxy's login form."""


class HostNotAllowed(Unreachable):
    """This error means that only a linted file names an address's host, so the address was not asked."""

    def __init__(self, url: str) -> None:
        from unstated.facts.index.hosts import host_of

        self.host = host_of(without_secrets(url))
        super().__init__(f"{self.host} is not in your own settings; --allow-host {self.host} lets it be read")


class Index:
    """An index client asks the indexes of the user's pip settings, with `options` and `variables` of pip's on top.

    Offline, it knows only the pages that earlier runs have saved. With `hosts`, the options and variables are taken
    for a stranger's: only those count that say where packages are, and only the admitted addresses are asked.
    """

    def __init__(
        self,
        cache_dir: Path,
        *,
        offline: bool = False,
        options: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        prefix: Path | None = None,
        hosts: Hosts | None = None,
    ) -> None:
        self.hosts = hosts
        self._cache = cache_dir / "index"
        self._offline = offline
        self._arguments = options, variables or {}, prefix
        self._files: dict[str, list[File]] = {}
        self._pages: dict[str, list[File]] = {}
        self._reported: set[str] = set()  # the hosts whose outage the user has been warned of

    @cached_property
    def pip(self) -> PipSettings:
        """Return the settings and the HTTP sessions that `pip install` would use. Raise Unreachable if pip fails."""
        from unstated.facts.index.pip_session import PipChanged, pip_settings  # slow, and most runs ask no index

        options, variables, prefix = self._arguments
        try:
            if self.hosts:
                return pip_settings(self.hosts.safe_options(options), self.hosts.safe_variables(variables), None)
            return pip_settings(options, variables, prefix)
        except SystemExit:
            raise Unreachable("pip rejects its own settings; `pip config debug` shows them") from None
        except PipChanged as error:
            raise Unreachable(str(error)) from None

    def vendors(self, mirrors: Mapping[str, str]) -> Vendors:
        """Return which vendors' indexes may be used, given the user's own index settings and mirrors."""
        return Vendors(mirrors, not self.pip.indexes, self.pip.is_default)

    def versions(self, asked: str = "") -> str:
        """Return the range to pass to `releases`: `asked`, made to admit pre-releases under pip's --pre."""
        return intersect(asked, ">=0.dev0" if self.pip.pre else "")

    def exists(self, url: str) -> bool:
        """Return whether there is a file at an address. Raise Unreachable if the server does not say."""
        with self._get(url, ABSENT_AT_A_VENDOR, Range="bytes=0-0") as response:
            return bool(response.ok)

    def files(self, name: str) -> list[File]:
        """Return the files of a package that pip would consider, from all of its indexes and find-links pages."""
        if name not in self._files:
            pip = self.pip
            pages = [*(f"{url.rstrip('/')}/{name}/" for url in pip.indexes), *pip.find_links]
            self._files[name] = self._allowed(self.files_at(pages, name, ABSENT), name)
        return self._files[name]

    def files_now_at(self, page: str, name: str, absent: Collection[int]) -> list[File]:
        """Return a package's files on one page. Raise Unreachable in an outage, and never use a saved copy."""
        if page not in self._pages:
            self._pages[page] = self._page(page, absent)
        return self._allowed(of_project(self._pages[page], name), name)

    def _allowed(self, files: list[File], name: str) -> list[File]:
        pip = self.pip
        if pip.only_binary & {":all:", name}:
            files = [file for file in files if file.is_wheel]
        if pip.uploaded_prior_to:
            cutoff = pip.uploaded_prior_to.astimezone(timezone.utc).isoformat()
            files = [file for file in files if file.uploaded < cutoff]
        return files

    def files_at(self, pages: Sequence[str], name: str, absent: Collection[int] = ABSENT_AT_A_VENDOR) -> list[File]:
        """Return a project's files on these pages. Raise Unreachable if a page fails and no page has any file.

        As pip does, go on with the pages that answer. For a page that is out of reach, use the copy that an earlier
        run has saved, if any. Either way, warn that the answer may not be current.
        """
        found: list[File] = []
        failures: dict[str, Unreachable] = {}
        for page in pages:
            try:
                found += of_project(self._page(page, absent), name)
            except HostNotAllowed:
                raise  # no namesake on another page may stand in for what that host has
            except Unreachable as failure:
                saved = [] if isinstance(failure, NotAnIndex) else self._saved_files(page, name, failure)
                found += saved
                if not saved:
                    failures[page] = failure
        for page, cause in failures.items():
            if not found:
                raise cause
            self._warn_of_outage(page, f"{cause}; going on without the releases that it may have")
        return found

    def _saved_files(self, page: str, name: str, failure: Unreachable) -> list[File]:
        """Return a project's files in the saved copy of a page that can't be reached, and warn of the copy's age."""
        copy = self._page_copy(page)
        try:
            files = of_project([File(*fields) for fields in json.loads(copy.read_bytes())], name)
            day = date.fromtimestamp(copy.stat().st_mtime)
        except (OSError, ValueError, TypeError):
            return []
        if files:
            self._admit(page, files)
            self._warn_of_outage(page, f"{failure}; going by what it listed on {day}, which may be out of date")
        return files

    def _warn_of_outage(self, page: str, message: str) -> None:
        """Warn once for each host. Offline, the user has asked for what was seen before, so there is no outage."""
        host = urlsplit(page).netloc
        if not self._offline and host not in self._reported:
            self._reported.add(host)
            Console().warn(message)

    def _page(self, address: str, absent: Collection[int]) -> list[File]:
        """Return the files that a page or a folder lists now, and save a copy of a page for use in an outage."""
        self._require_admitted(address)
        path = local_path(address)
        if path:
            return self._admit(address, _read_local(path))
        files: list[File] = []
        try:
            with self._get(address, absent, is_page=True) as response:
                if response.ok:
                    files = read_page(response.text, re.sub(r"//[^/]*@", "//", response.url, count=1))
        except (ValueError, KeyError, TypeError):
            shown = without_secrets(address)
            raise NotAnIndex(f"{shown} answered with something that is not a package index page") from None
        if all(without_secrets(file.url) == file.url for file in (*files[:1], *files[-1:])):
            write_if_possible(self._page_copy(address), json.dumps(files))
        return self._admit(address, files)

    def _admit(self, page: str, files: list[File]) -> list[File]:
        """Let the files that a trusted page lists be fetched, wherever they lie, and return them."""
        if self.hosts:
            self.hosts.admit_listed(page, (file.url for file in files))
        return files

    def _require_admitted(self, url: str) -> None:
        if self.hosts and not self.hosts.admits(url) and not self.hosts.admits(re.sub(r"\.metadata$", "", url)):
            raise HostNotAllowed(url)

    def _page_copy(self, address: str) -> Path:
        return self._cache / f"{digest(without_secrets(address))}.json"

    def known_requirements(self, file: File) -> list[str] | None:
        """Return a wheel's requirements if an earlier run has cached them, and otherwise None."""
        try:
            return list(json.loads(self._requirements_copy(file).read_bytes()))
        except (OSError, ValueError):
            return None

    def requirements(self, file: File) -> list[str]:
        """Return a wheel's requirements, or none for an sdist, whose requirements only a build can tell.

        They come from the PEP 658 metadata file if it is served, else by HTTP ranges, else from the whole wheel.
        """
        known = self.known_requirements(file) if file.is_wheel else []
        if known is not None:
            return known
        if file.has_metadata and not local_path(file.url):
            with self._get(f"{file.url}.metadata") as response:
                text = response.content
        else:
            try:
                with self.opened(file) as stream, zipfile.ZipFile(stream) as wheel:
                    text = wheel.read(
                        next(n for n in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
                    )
            except (zipfile.BadZipFile, StopIteration):
                raise Unreachable(f"{file.filename} is not a sound wheel") from None
        found = requirements_in(text.decode(errors="replace"))
        write_if_possible(self._requirements_copy(file), json.dumps(found))
        return found

    def _requirements_copy(self, file: File) -> Path:
        return self._cache / f"{digest([file.filename, file.sha256 or file.url, file.size])}.json"

    @contextmanager
    def opened(self, file: File) -> Iterator[IO[bytes]]:
        """Yield a file of the index as a seekable stream. A large file is read by HTTP ranges, if they are served."""
        total = ""
        if not local_path(file.url) and not 0 < file.size < SMALL:
            with self._get(file.url, Range="bytes=0-0") as response:
                total = response.headers.get("Content-Range", "").rpartition("/")[2]
        if total.isdigit():
            yield io.BufferedReader(_Ranges(self, file.url, int(total)), 1 << 17)
        else:
            with self.downloaded(file) as path, path.open("rb") as stream:
                yield stream

    def read_range(self, url: str, first: int, last: int) -> bytes:
        """Return the bytes of a remote file from offset `first` up to and including offset `last`."""
        with self._get(url, Range=f"bytes={first}-{last}") as response:
            return bytes(response.content)

    @contextmanager
    def downloaded(self, file: File) -> Iterator[Path]:
        """Yield the path of a whole file of the index, once it has been checked against the index's hash."""
        self._require_admitted(file.url)
        with scratch_folder() as folder:
            path = local_path(file.url)
            if not path:
                path = Path(folder, file.filename)
                with self._get(file.url) as response, path.open("wb") as output:
                    output.writelines(response.iter_content(1 << 20))
            if file.sha256 and sha256_of(path) != file.sha256:
                raise Unreachable(f"{file.filename} does not have the hash that its index lists")
            yield path

    @contextmanager
    def _get(self, url: str, absent: Collection[int] = (), *, is_page: bool = False, **headers: str) -> Iterator[Any]:
        """Yield the response for an address. Raise Unreachable for any failure but a status that is in `absent`."""
        self._require_admitted(url)
        shown = without_secrets(url)
        if self._offline:
            raise Unreachable(f"{shown} can't be fetched offline")
        timeout = min(_TO_CONNECT, self.pip.timeout), self.pip.timeout
        session = self.pip.caching_session if is_page and shown == url else self.pip.session
        headers = _PAGE_HEADERS if is_page else headers
        with ExitStack() as stack:
            try:
                response = stack.enter_context(session.get(url, headers=headers, stream=True, timeout=timeout))
                if not response.ok and response.status_code not in absent:
                    raise Unreachable(f"{shown} answered {response.status_code} {response.reason}")
                yield response
            except Exception as error:
                if not type(error).__module__.startswith("pip."):  # its classes differ from release to release
                    raise
                cause = re.search(r"too many (\d+) error", str(error))
                if cause:
                    raise Unreachable(f"{shown} answered {cause[1]}") from None
                raise Unreachable(f"can't reach {shown} ({type(error).__name__})") from None


class _Ranges(io.RawIOBase):
    """This stream reads a remote file by HTTP ranges, so that zipfile can seek in it."""

    def __init__(self, index: Index, url: str, size: int) -> None:
        self._index = index
        self._url = url
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        data = self._index.read_range(self._url, self._position, end - 1) if end > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _read_local(path: Path) -> list[File]:
    """Return the files that an HTML file or a folder on this machine lists. A folder's index.html goes first."""
    page = path / "index.html" if path.is_dir() else path
    if page.suffix == ".html" and page.is_file():
        return read_page(page.read_text(encoding="utf-8-sig"), page.as_uri())
    return read_folder(path) if path.is_dir() else []


def local_path(address: str) -> Path | None:
    """Return the path that a `file:` address or a plain path names, and None for any other address."""
    if address.startswith("file:"):
        return Path(url2pathname(urlsplit(address).path))
    return None if "://" in address else Path(address).absolute()
