"""This module holds the indexes and find-links pages of one request in their order, and lists what each one offers."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Iterable, Literal, Mapping, NamedTuple, Sequence
from urllib.parse import urlsplit, urlunsplit

from unstated.facts.index.client import ABSENT, Index, local_path
from unstated.facts.index.files import File

# "flat" is one of uv's indexes that is a single page; "links" is pip's --find-links, which adds to every index.
Kind = Literal["simple", "flat", "links"]


class Repository(NamedTuple):
    """A repository is an index, a page or a folder that packages come from."""

    address: str  # ready for use, with any credentials
    written: str  # as the user wrote it, with a path relative to the project; it may still hold a secret
    kind: Kind = "simple"
    is_explicit: bool = False  # it serves only the packages that are tied to it
    is_default: bool = False
    is_private: bool = False  # the project names it, and it is neither the public index nor a vendor's
    absent: tuple[int, ...] = ABSENT  # any other failure is an outage

    def page(self, name: str) -> str:
        """Return the address at which the repository lists a package's files."""
        return f"{self.address.rstrip('/')}/{name}/" if self.kind == "simple" else self.address

    def is_at(self, address: str) -> bool:
        """Return whether an address names this repository, whatever credentials either of them has."""
        return bare(self.address).rstrip("/") == bare(address).rstrip("/")


class Repositories:
    """This class asks each repository of a request separately, so that an outage never passes for an absence."""

    def __init__(self, index: Index, ordered: Sequence[Repository], strategy: str) -> None:
        """Take the repositories in order, the winner of a tie first, and a value of uv's `--index-strategy`."""
        self.index, self.ordered, self.strategy = index, list(ordered), strategy
        self.ties: dict[str, Repository] = {}

    @property
    def shared(self) -> list[Repository]:
        """Return the repositories that may serve any package, and not only the packages that name them."""
        return [each for each in self.ordered if not each.is_explicit]

    def listing(self, name: str) -> Mapping[Repository, list[File]]:
        """Return a package's files, by each repository that has any and may serve it. Raise Unreachable."""
        found: dict[Repository, list[File]] = {}
        candidates = [self.ties[name]] if name in self.ties else self.shared
        for each in candidates:
            is_shadowed = self.strategy == "first-index" and any(other.kind != "links" for other in found)
            if each.kind == "links" or not is_shadowed:
                files = self.index.files_now_at(each.page(name), name, each.absent)
                if files:
                    found[each] = files
        return found

    def files(self, name: str) -> list[File]:
        """Return the files of a package that may be installed. Raise Unreachable in an outage."""
        return [file for files in self.listing(name).values() for file in files]

    def fetch(self, names: Iterable[str]) -> None:
        """Fetch the pages of several packages at once, so that later questions are quick. Raise Unreachable."""
        self.index.pip  # noqa: B018 - it reads the process's variables, so it must not be made in a thread
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.listing, dict.fromkeys(names)))

    def own_files(self, name: str) -> Mapping[Repository, list[File]]:
        """Return a package's files in each repository but the default one, less copies of the default's files."""
        listing = self.listing(name)
        defaults = [file for each, files in listing.items() if each.is_default for file in files]
        found = {each: other_than(files, defaults) for each, files in listing.items() if not each.is_default}
        return {each: files for each, files in found.items() if files}

    def with_credentials(self, address: str) -> str:
        """Return a file's address with the user name and password of a repository on the same host."""
        parts = urlsplit(address)
        logins = [each for each in self.ordered if "@" in urlsplit(each.address).netloc]
        on_host = [each for each in logins if urlsplit(bare(each.address))[:2] == parts[:2]]
        nearest = max(on_host, key=lambda each: address.startswith(bare(each.address)), default=None)
        return urlunsplit(parts._replace(netloc=urlsplit(nearest.address).netloc)) if nearest else address


def other_than(files: Iterable[File], originals: Sequence[File]) -> list[File]:
    """Return the files that are not copies of `originals`, comparing hashes, or names where an index gives no hash."""
    hashes = {file.filename: file.sha256 for file in originals}
    return [
        file
        for file in files
        if file.filename not in hashes or (file.sha256 and hashes[file.filename] not in ("", file.sha256))
    ]


def bare(address: str) -> str:
    """Return an address without its credentials and its fragment, or a path as a `file:` address."""
    path = local_path(address)
    if path:
        return path.as_uri()
    parts = urlsplit(address)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment=""))
