"""This module lists a package's files on an index, reads a wheel's requirements, and downloads files."""

from __future__ import annotations

import hashlib
import io
import json
import re
import threading
from contextlib import contextmanager, nullcontext
from datetime import date, timezone
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Collection, Iterator, Mapping, NamedTuple, Sequence

from unstated.base.console import Console, without_secrets
from unstated.base.settings import load_settings
from unstated.base.storage import digest, write_if_possible
from unstated.facts.distributions.base import requirements_in
from unstated.facts.index.errors import HostNotAllowed, NotAnIndex, Unreachable, Unsound
from unstated.facts.index.files import File
from unstated.facts.index.hosts import Hosts, host_of
from unstated.facts.index.pages import of_project, read_folder, read_page
from unstated.facts.index.remote import RemoteFile, local_path, without_login
from unstated.facts.index.saved_pages import SavedPage, SavedPages, life_of
from unstated.facts.index.store import Store
from unstated.facts.index.traffic import Traffic
from unstated.facts.index.transport import Transport
from unstated.facts.index.zips import RemoteZip
from unstated.model.versions import intersect
from unstated.planner.cuda.vendors import Vendors

if TYPE_CHECKING:
    from unstated.facts.index.pip_session import PipSettings

__all__ = [
    "ABSENT",
    "ABSENT_AT_A_VENDOR",
    "SMALL",
    "HostNotAllowed",
    "Index",
    "NotAnIndex",
    "Unreachable",
    "local_path",
]

SMALL = 2_000_000  # bytes: fetching all of such a file is quicker than asking for parts
ABSENT = (404, 410)
ABSENT_AT_A_VENDOR = (403, *ABSENT)  # their indexes are buckets, which forbid what they lack
_PARTIAL = 206
_NOT_MODIFIED = 304


class _Metadata(NamedTuple):
    """This value holds what a resolver needs of a wheel's METADATA."""

    requirements: list[str]
    requires_python: str


class Index:
    """An index client asks the indexes of the user's pip settings, with pip's `options` and `variables` on top.

    Offline, it knows only the pages that earlier runs have saved. With `hosts`, it asks only the addresses that `hosts`
    allows, and goes by the user's own settings alone, since a file's options could name a proxy or a keyring.

    With `hosts` or `only_reads`, it serves a run that reads much and installs nothing. It then caches the parts of
    files that it fetches, stays within the download limit, and gives up quickly on a server that is down. The caller
    must then report the hosts in `saved`, for which saved pages have stood in. With `reuses_pages`, it also uses a page
    for as long as the index allows.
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
        only_reads: bool = False,
        reuses_pages: bool = False,
    ) -> None:
        self.hosts = hosts
        self.saved: dict[str, date] = {}  # the hosts for which saved pages stood in, each with the oldest page's day
        self._only_reads = bool(hosts) or only_reads
        traffic = Traffic(load_settings().download_limit if self._only_reads else None)
        self.transport = Transport(lambda: self.pip, hosts, traffic, offline=offline, is_hasty=self._only_reads)
        self.store = Store(cache_dir if self._only_reads else None)
        self._cache = cache_dir / "index"
        self._saved_pages = SavedPages(self._cache)
        self._reuses_pages = reuses_pages
        self._arguments = ((), {}, None) if hosts else (options, variables or {}, prefix)
        self._files: dict[str, list[File]] = {}
        self._pages: dict[str, list[File]] = {}
        self._listed: dict[tuple[str, str], list[File]] = {}  # a package's files, by page and name
        self._remotes: dict[tuple[str, str], RemoteFile] = {}
        self._keepers = 0
        self._locks: dict[str, threading.Lock] = {}
        self._reported: set[str] = set()  # the hosts whose outage the user has been warned of

    @cached_property
    def pip(self) -> PipSettings:
        """Return the settings and the HTTP sessions that `pip install` would use. Raise Unreachable if pip fails."""
        from unstated.facts.index.pip_session import PipChanged, pip_settings  # slow, and most runs ask no index

        try:
            return pip_settings(*self._arguments, is_hasty=self._only_reads)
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
        with self.transport.get(url, ABSENT_AT_A_VENDOR, Range="bytes=0-0") as response:
            return bool(response.ok)

    def files(self, name: str) -> list[File]:
        """Return the files of a package that pip would consider, from all of its indexes and find-links pages."""
        if name not in self._files:
            pip = self.pip
            pages = [*(f"{url.rstrip('/')}/{name}/" for url in pip.indexes), *pip.find_links]
            self._files[name] = self._allowed(self.files_at(pages, name, ABSENT), name)
        return self._files[name]

    def files_now_at(self, page: str, name: str, absent: Collection[int]) -> list[File]:
        """Return a package's files on one page. Raise Unreachable in an outage, and never use an outdated copy."""
        if (page, name) not in self._listed:
            self._listed[page, name] = self._allowed(of_project(self._page_once(page, absent), name), name)
        return self._listed[page, name]

    def _page_once(self, page: str, absent: Collection[int]) -> list[File]:
        with self._locks.setdefault(page, threading.Lock()):
            if page not in self._pages:
                self._pages[page] = self._page(page, absent)
            return self._pages[page]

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
        read = self._page_once if self._only_reads else self._page
        for page in pages:
            try:
                found += of_project(read(page, absent), name)
            except HostNotAllowed:
                raise  # no namesake on another page may stand in for what that host has
            except Unreachable as failure:
                saved = None if isinstance(failure, NotAnIndex) else self._saved_files(page, name, failure)
                if saved is None:
                    failures[page] = failure
                else:
                    found += saved
        for page, cause in failures.items():
            if not found:
                raise cause
            self._warn_of_outage(page, f"{cause}; going on without the releases that it may have")
        return found

    def _saved_files(self, page: str, name: str, failure: Unreachable) -> list[File] | None:
        """Return a project's files in the saved copy of a page that can't be reached, or None if no copy will do."""
        copy = self._saved_pages.load(page)
        files = of_project(copy.files, name) if copy else []
        if not copy or not (files or self._only_reads):
            return None
        host = host_of(without_secrets(page))
        self.saved[host] = min(copy.day, self.saved.get(host, copy.day))
        if not self._only_reads:
            self._warn_of_outage(page, f"{failure}; going by what it listed on {copy.day}, which may be out of date")
        return self._admit(page, files)

    def _warn_of_outage(self, page: str, message: str) -> None:
        """Warn once for each host. Offline, the user has asked for what was seen before, so there is no outage."""
        host = host_of(page)
        if not self.transport.offline and host not in self._reported:
            self._reported.add(host)
            Console().warn(message)

    def _page(self, address: str, absent: Collection[int]) -> list[File]:
        """Return the files that a page or a folder lists now."""
        self.transport.require_admitted(address)
        path = local_path(address)
        try:
            return self._admit(address, _read_local(path) if path else self._remote_page(address, absent))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            shown = without_secrets(address)
            raise NotAnIndex(f"{shown} answered with something that is not a package index page") from None
        except OSError as error:
            raise Unreachable(f"{address} can't be read: {error.strerror}") from None

    def _remote_page(self, address: str, absent: Collection[int]) -> list[File]:
        """Return the files that a page on a server lists, and save a copy of the page."""
        copy = self._saved_pages.load(address) if self._reuses_pages else None
        if copy and copy.is_fresh and not self.transport.offline:
            return copy.files
        condition = {"If-None-Match": copy.etag} if copy and copy.etag else {}
        with self.transport.get_page(address, absent, condition) as response:
            body = self.transport.body(response, without_secrets(address))
        sha256 = hashlib.sha256(body).hexdigest() if response.ok else ""
        if copy and (response.status_code == _NOT_MODIFIED or sha256 == copy.sha256):
            self._saved_pages.confirm(address)
            return copy.files
        text = body.decode("utf-8-sig", errors="replace")
        files = read_page(text, without_login(response.url)) if response.ok else []
        life = life_of(address, response.headers, is_found=response.ok)
        page = SavedPage(files, sha256, response.headers.get("ETag", ""), life)
        self._saved_pages.save(address, page)
        return files

    def _admit(self, page: str, files: list[File]) -> list[File]:
        """Let the files that a trusted page lists be fetched, wherever they lie, and return the page's files.

        A server must not make us read this machine's files, so its links to them are dropped.
        """
        if not self.hosts:
            return files
        if not local_path(page):
            files = [file for file in files if file.url.startswith(("https://", "http://"))]
        self.hosts.admit_listed(page, (file.url for file in files))
        return files

    def known_requirements(self, file: File) -> list[str] | None:
        """Return a wheel's requirements if an earlier run has cached them, and otherwise None."""
        known = self._known_metadata(file)
        return known.requirements if known else None

    def has_requirements_at_hand(self, file: File) -> bool:
        """Return whether a wheel's requirements can be read without downloading all of a large file."""
        if file.has_metadata or 0 < file.size <= SMALL or local_path(file.url) or self._known_metadata(file):
            return True
        with self.transport.get(file.url, (), Range="bytes=0-0") as response:
            length = response.headers.get("Content-Length", "")
            return response.status_code == _PARTIAL or (length.isdecimal() and int(length) <= SMALL)

    def requirements(self, file: File) -> list[str]:
        """Return a wheel's requirements, or none for an sdist, whose requirements only a build can tell."""
        return self._metadata(file).requirements if file.is_wheel else []

    def requires_python(self, file: File) -> str:
        """Return the Pythons that a file is for, as its page says, or else as a wheel's own metadata says."""
        return file.requires_python or (self._metadata(file).requires_python if file.is_wheel else "")

    def _known_metadata(self, file: File) -> _Metadata | None:
        try:
            return _Metadata(**json.loads(self._metadata_copy(file).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def _metadata(self, file: File) -> _Metadata:
        """Return a wheel's metadata: from the cache, else from its PEP 658 file, else from the wheel."""
        self.transport.require_admitted(file.url)
        known = self._known_metadata(file)
        if known:
            return known
        text = self._served_metadata(file)
        if text is None:
            with nullcontext() if self._only_reads else self.keeping_files():  # the wheel may be opened next
                wheel = RemoteZip(self.remote(file))
                names = [name for name in wheel.members if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
                if not names:
                    raise Unsound(file.filename)
                text = wheel.read(names[0])
        headers = text.decode(errors="replace").replace("\r\n", "\n").partition("\n\n")[0]
        pythons = re.search(r"^Requires-Python: *(.*)", headers, re.MULTILINE)
        found = _Metadata(requirements_in(headers), pythons[1].strip() if pythons else "")
        write_if_possible(self._metadata_copy(file), json.dumps(found._asdict()))
        return found

    def _served_metadata(self, file: File) -> bytes | None:
        """Return a wheel's PEP 658 file, or None if there is none. A mirror may announce one that it does not have."""
        if not file.has_metadata or local_path(file.url):
            return None
        with self.transport.get(f"{file.url}.metadata", ABSENT_AT_A_VENDOR) as response:
            return self.transport.body(response, file.filename) if response.ok else None

    def _metadata_copy(self, file: File) -> Path:
        """Return where a wheel's metadata is cached.

        An index can state any hash for a file, so the file's address is part of the key too.
        """
        if self._only_reads and (not file.sha256 or local_path(file.url)):
            return self.remote(file).folder / "metadata.json"
        place = without_login(file.url).partition("?")[0] if file.sha256 else file.url
        return self._cache / f"{digest([place, file.filename, file.sha256 or file.size])}.json"

    def remote(self, file: File, transport: Transport | None = None, copies: Sequence[Path] = ()) -> RemoteFile:
        """Return a file for reading in parts. All who ask for the same file share what is fetched of it."""
        with self._locks.setdefault(file.url, threading.Lock()):
            if (file.url, file.sha256) not in self._remotes:
                self._remotes[file.url, file.sha256] = RemoteFile(file, transport or self.transport, self.store, copies)
            return self._remotes[file.url, file.sha256]

    @contextmanager
    def keeping_files(self) -> Iterator[None]:
        """Keep the downloads that are not for the cache until this block, and every other such block, has ended."""
        lock = self._locks.setdefault("", threading.Lock())
        with lock:
            self._keepers += 1
        try:
            yield
        finally:
            with lock:
                self._keepers -= 1
                if not self._keepers:
                    self._remotes.clear()
                    self.store.clear_scratch()

    @contextmanager
    def opened(self, file: File) -> Iterator[IO[bytes]]:
        """Yield a file of the index as a seekable stream. A large file is read by HTTP ranges, if they are served."""
        with self.keeping_files():
            yield io.BufferedReader(self.remote(file).stream(), 1 << 17)

    @contextmanager
    def downloaded(self, file: File) -> Iterator[Path]:
        """Yield the path of a whole file of the index, once it has been checked against the index's hash."""
        store = Store(None)
        try:
            yield RemoteFile(file, self.transport, store).whole()
        finally:
            store.clear_scratch()


def _read_local(path: Path) -> list[File]:
    """Return the files that an HTML file or a folder on this machine lists. A folder's index.html goes first."""
    page = path / "index.html" if path.is_dir() else path
    if page.suffix == ".html" and page.is_file():
        return read_page(page.read_text(encoding="utf-8-sig"), page.as_uri())
    return read_folder(path) if path.is_dir() else []
