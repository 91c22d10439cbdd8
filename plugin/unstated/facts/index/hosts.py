"""This module decides which addresses may be asked on behalf of a file that anybody may have written."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import cached_property
from typing import Iterable, NamedTuple, Sequence
from urllib.parse import unquote, urlsplit

from unstated.base.console import expanded
from unstated.base.errors import InputError
from unstated.facts.index.errors import Unreachable
from unstated.facts.index.pip_places import users_pip_places
from unstated.facts.machine.indexes import users_uv_addresses
from unstated.rulebook import Rulebook

_PORTS = {"http": 80, "https": 443}
# URL parsers disagree on what else may stand before the path, so they could disagree on the host.
_AUTHORITY = re.compile(r"(?:[^\\/?#\s]*@)?(?:[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?")
_SHARE = re.compile(r"[/\\]{2}")  # Windows opens such a path on another machine
_VARIABLE = re.compile(r"\$\{[A-Z0-9_]+\}")


class _Site(NamedTuple):
    """A site is an HTTP server, with the folder on it to which an address points."""

    scheme: str
    host: str
    port: int
    path: str  # it ends in a slash

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port

    def holds(self, other: _Site) -> bool:
        """Return whether another site lies in this one's folder."""
        return self.origin == other.origin and other.path.startswith(self.path)

    def secured(self) -> _Site:
        """Return the site as HTTPS reaches it, if it is given with plain HTTP on the usual port."""
        return self._replace(scheme="https", port=443) if (self.scheme, self.port) == ("http", 80) else self


class Hosts:
    """This class holds the allowed hosts: the user's configured and allowed ones, the public defaults and vendors'.

    A folder on this machine is always allowed. The files that a trusted index lists are allowed one by one.
    """

    def __init__(
        self,
        book: Rulebook,
        *,
        allowed: Sequence[str] = (),
        channels: Iterable[str] = (),
        public_channels: Iterable[str] = (),
    ) -> None:
        """Take the values of --allow-host, and the addresses of the user's own channels and of conda's default ones.

        Raise InputError for a value that is no host.
        """
        self._book = book
        self._allowed = [_allowed_host(each) for each in (*book.settings.allow_hosts, *allowed)]
        self._channels = list(channels)
        self._public_channels = _sites(public_channels)
        self._listed: set[str] = set()

    @cached_property
    def _public_indexes(self) -> list[_Site]:
        from pip._internal.models.index import PyPI

        return _sites([PyPI.simple_url, *(vendor.base for vendor in self._book.cuda.indexes)])

    @cached_property
    def _public(self) -> list[_Site]:
        """Return the public indexes, with the servers to which anybody can upload, whose pages vouch for nothing."""
        from pip._internal.models.index import PyPI

        return [*self._public_indexes, *self._public_channels, *_sites([f"https://{PyPI.file_storage_domain}"])]

    @cached_property
    def _own_addresses(self) -> list[str]:
        settings = self._book.settings
        of_pip = []
        with suppress(Unreachable):
            places = users_pip_places(settings.cache_dir)
            of_pip = [*places.named_indexes, *places.find_links]
        return [*of_pip, *users_uv_addresses(), *settings.mirrors.values(), *self._channels]

    @cached_property
    def _own(self) -> set[tuple[str, str, int]]:
        """Return the servers in the user's settings, less the public ones, on which strangers have pages too."""
        return {site.origin for site in _sites(self._own_addresses)} - {site.origin for site in self._public}

    @cached_property
    def _own_folders(self) -> list[_Site]:
        return _sites(self._own_addresses)

    def admits(self, url: str) -> bool:
        """Return whether an address or a path may be read."""
        if is_on_this_machine(url) or self._is_listed(url) or self.is_own(url):
            return True
        site = _site(url)
        return site is not None and self._is_known_by_https(site)

    def _is_known_by_https(self, site: _Site) -> bool:
        return any(each.holds(site.secured()) for each in (*self._public, *self._own_folders))

    def _is_listed(self, url: str) -> bool:
        return url in self._listed or (url.endswith(".whl.metadata") and url.rpartition(".")[0] in self._listed)

    def is_own(self, url: str) -> bool:
        """Return whether the user has configured or allowed an address's server, which may then be sent credentials."""
        site = _site(url)
        if not site:
            return False
        is_allowed = any(host == site.host and port in (None, site.port) for host, port in self._allowed)
        return is_allowed or site.origin in self._own

    def expand(self, address: str) -> str:
        """Fill in the `${NAME}`s of an address from a file, but only if the result leads to a server of the user's."""
        filled = expanded(address) if _VARIABLE.search(address) else address
        return filled if filled == address or self.is_own(filled) or is_on_this_machine(filled) else address

    def as_sent(self, url: str) -> str:
        """Return an allowed address in the form in which it is requested.

        A public server is asked over HTTPS, and is not sent a login that comes from a linted file.
        """
        site = _site(url)
        if not site or self._is_listed(url) or self.is_own(url) or not self._is_known_by_https(site):
            return url
        return urlsplit(url)._replace(scheme="https", netloc=site.host).geturl()

    def admit_listed(self, page: str, urls: Iterable[str]) -> None:
        """Admit the files that a page lists, if the page is the user's own, PyPI's or a vendor's."""
        if self._vouches(page):
            self._listed.update(urls)

    def _vouches(self, page: str) -> bool:
        site = _site(page)
        if site:
            return self.is_own(page) or any(each.holds(site.secured()) for each in self._public_indexes)
        if ".." in re.split(r"[/\\]", unquote(page)):
            return False
        folders = (each.rstrip("/") for each in self._own_addresses if _is_absolute(each))
        return any(f"{page}/".startswith(f"{folder}/") for folder in folders)


def host_of(url: str) -> str:
    """Return an address's host, with its port if it names one, as --allow-host takes it."""
    authority = re.split(r"[/?#]", url.partition("://")[2] or url.lstrip("/\\"))[0]
    return authority.rpartition("@")[2]


def is_on_this_machine(url: str) -> bool:
    """Return whether an address is a path or a `file:` address, and names no other machine."""
    if url.lower().startswith("file:"):
        path = re.sub(r"(?i)^file:(//(localhost)?(?=/))?", "", url)
        return not _SHARE.match(unquote(path))
    return "://" not in url and not _SHARE.match(url)


def _is_absolute(address: str) -> bool:
    """Return whether an address names a folder that does not depend on the working folder, which may be a project's."""
    return address.startswith("file:/") or os.path.isabs(address)


def _site(url: str) -> _Site | None:
    """Return the site of an HTTP address, or None for any other address and for one that could be read in two ways."""
    found = re.match(r"(?i)(https?)://([^/?#]*)([^?#]*)", url)
    if not found or not _AUTHORITY.fullmatch(found[2]) or re.search(r"[\x00-\x1f]", url):
        return None
    scheme, path = found[1].lower(), unquote(found[3])
    if ".." in re.split(r"[/\\]", path):
        return None
    try:
        parts = urlsplit(url)
        return _Site(scheme, parts.hostname or "", parts.port or _PORTS[scheme], f"{path.rstrip('/')}/")
    except ValueError:
        return None


def _sites(addresses: Iterable[str]) -> list[_Site]:
    return [site for site in map(_site, addresses) if site]


def _allowed_host(text: str) -> tuple[str, int | None]:
    """Return the host and the port, if any, in a value of --allow-host, which may also be a whole address."""
    address = text if "://" in text else f"https://{text}"
    site = _site(address)
    if not site:
        raise InputError(f"can't allow {text!r}; expected a host such as pypi.example.org, with or without a port")
    return site.host, urlsplit(address).port
