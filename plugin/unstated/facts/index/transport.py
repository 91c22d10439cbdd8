"""This module makes the HTTP requests for indexes' pages and for packages' files."""

from __future__ import annotations

import re
import threading
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Callable, Collection, ContextManager, Iterator, Mapping, NamedTuple

from unstated.base.console import without_secrets
from unstated.facts.index.errors import HostNotAllowed, OverLimit, Unreachable
from unstated.facts.index.hosts import Hosts, host_of
from unstated.facts.index.traffic import Traffic

if TYPE_CHECKING:
    from unstated.facts.index.pip_session import PipSettings

_TO_CONNECT = 5  # seconds; the wait for the next bytes is pip's own --timeout
_TO_FIRST_ANSWER = 10  # seconds for which `lint` waits on a server that it has not yet heard from
_LARGEST_PAGE = 128 * 2**20
# These are pip's own headers, so that the two share entries of the HTTP cache. `max-age=0` has the index confirm a
# cached page on every use, so an outage is never answered from that cache.
_PAGE_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01",
    "Cache-Control": "max-age=0",
}
_SETTING_UP = threading.Lock()


class ChannelAccess(NamedTuple):
    """This value holds what the user's conda settings say about reading a channel's files."""

    logins: Mapping[str, str] = {}  # each channel's address with its credentials, by its address without them
    variables: Mapping[str, str] = {}  # http_proxy, https_proxy, and SSL_CERT_FILE or SSL_CERT_DIR
    verifies: bool = True

    def with_login(self, url: str) -> str:
        """Return a file's address with the credentials of the channel that it lies in."""
        channel = max((each for each in self.logins if url.startswith(f"{each.rstrip('/')}/")), key=len, default="")
        return self.logins[channel].rstrip("/") + url[len(channel.rstrip("/")) :] if channel else url

    def arguments(self) -> dict[str, Any]:
        """Return the proxies and the certificates as the arguments of a request."""
        proxies = {name.partition("_")[0]: value for name, value in self.variables.items() if name.endswith("_proxy")}
        bundle = self.variables.get("SSL_CERT_FILE") or self.variables.get("SSL_CERT_DIR")
        return {"proxies": proxies, "verify": (bundle or True) if self.verifies else False}


class Transport:
    """A transport makes requests with the user's pip settings, or with their conda settings if `channels` is given.

    With `hosts`, it requests only the addresses that `hosts` allows. With `is_hasty`, it does not ask a server again
    once that server has been found to be down.
    """

    def __init__(
        self,
        pip: Callable[[], PipSettings],
        hosts: Hosts | None,
        traffic: Traffic,
        *,
        offline: bool,
        is_hasty: bool,
        channels: ChannelAccess | None = None,
    ) -> None:
        self._pip = pip
        self._hosts = hosts
        self.traffic = traffic
        self.offline = offline
        self._is_hasty = is_hasty
        self._channels = channels
        self._channel_session: Any = None

    def for_channels(self, channels: ChannelAccess) -> Transport:
        """Return a transport for conda's channels, with the same hosts and the same account of traffic."""
        return Transport(
            self._pip, self._hosts, self.traffic, offline=self.offline, is_hasty=self._is_hasty, channels=channels
        )

    def require_admitted(self, url: str) -> None:
        """Raise HostNotAllowed if an address may not be read."""
        if self._hosts and not self._hosts.admits(url):
            raise HostNotAllowed(host_of(without_secrets(url)))

    def get(self, url: str, absent: Collection[int] = (), **headers: str) -> ContextManager[Any]:
        """Yield the response for a file. Raise Unreachable for any failure but a status that is in `absent`."""
        return self._response(url, absent, False, {"Accept-Encoding": "identity", **headers})

    def get_page(self, url: str, absent: Collection[int], headers: Mapping[str, str]) -> ContextManager[Any]:
        """Yield the response for an index page, as `get` does for a file."""
        return self._response(url, absent, True, {**_PAGE_HEADERS, **headers})

    @contextmanager
    def _response(self, url: str, absent: Collection[int], is_page: bool, headers: Mapping[str, str]) -> Iterator[Any]:
        self.require_admitted(url)
        if self.offline:
            raise Unreachable(f"{without_secrets(url)} can't be fetched offline")
        try:
            with self._send(url, is_page, headers) as response:
                if not response.ok and response.status_code not in absent:
                    raise Unreachable(f"{without_secrets(url)} answered {response.status_code} {response.reason}")
                yield response
        except Exception as error:
            if not _is_pips(error):
                raise
            status = _status_in(error)
            if status:
                raise Unreachable(f"{without_secrets(url)} answered {status}") from None
            raise Unreachable(f"can't reach {without_secrets(url)} ({type(error).__name__})") from None

    def _send(self, url: str, is_page: bool, headers: Mapping[str, str]) -> Any:
        server = host_of(url)
        if server in self.traffic.down:
            raise Unreachable(f"can't reach {without_secrets(url)} ({self.traffic.down[server]})")
        # A mirror may be slow to start on a file that it must fetch itself, so only a dead network cuts that wait.
        is_doubted = server not in self.traffic.answering and (is_page or not self.traffic.answering)
        try:
            return self._try(url, is_page, headers, is_brief=self._is_hasty and is_doubted)
        except Exception as error:
            if not self._is_hasty or not _is_an_outage(error):  # otherwise pip's session has tried again by itself
                raise
            if server not in self.traffic.answering or server in self.traffic.down:
                self.traffic.down[server] = type(error).__name__
                raise
        try:
            return self._try(url, is_page, headers, is_brief=False)
        except Exception as error:
            if _is_an_outage(error):
                self.traffic.down[server] = type(error).__name__
            raise

    def _try(self, url: str, is_page: bool, headers: Mapping[str, str], *, is_brief: bool) -> Any:
        response = self._request(url, is_page, headers, is_brief)
        self.traffic.answering.add(host_of(url))
        return response

    def _request(self, url: str, is_page: bool, headers: Mapping[str, str], is_brief: bool) -> Any:
        with _SETTING_UP:  # pip's settings are read from the process's variables, which two threads must not do at once
            pip = self._pip()
            if self._channels and not self._channel_session:
                from unstated.facts.index.pip_session import plain_session

                self._channel_session = plain_session(self._channels.arguments()["verify"])
        sent = self._hosts.as_sent(url) if self._hosts else url
        patience = min(pip.timeout, _TO_FIRST_ANSWER) if is_brief else pip.timeout
        arguments = {
            "headers": headers,
            "stream": True,
            "timeout": (min(_TO_CONNECT, pip.timeout), patience),
        }
        if self._channels:
            return self._channel_session.get(self._channels.with_login(sent), **arguments, **self._channels.arguments())
        session = pip.caching_session if is_page and without_secrets(url) == url else pip.session
        return session.get(sent, **arguments)

    def chunks(self, response: Any, name: str) -> Iterator[bytes]:
        """Yield the body of a response, which counts towards the download limit."""
        length = response.headers.get("Content-Length", "")
        self.traffic.expect(int(length) if length.isdecimal() else 0, name)
        for chunk in response.iter_content(1 << 18):
            self.traffic.count(len(chunk), name)
            yield chunk

    def body(self, response: Any, name: str) -> bytes:
        """Return the whole body of a page or a metadata file. Raise OverLimit if it is too large to be one."""
        body = bytearray()
        for chunk in self.chunks(response, name):
            body += chunk
            if len(body) > _LARGEST_PAGE:
                raise OverLimit(f"{name} is larger than {_LARGEST_PAGE >> 20} MB, which no index page is")
        return bytes(body)


def _is_pips(error: Exception) -> bool:
    return type(error).__module__.startswith("pip.")  # its classes differ from release to release


def _status_in(error: Exception) -> str:
    """Return the HTTP status with which a server answered every try, or "" if the error is of another kind."""
    found = re.search(r"too many (\d+) error", str(error))
    return found[1] if found else ""


def _is_an_outage(error: Exception) -> bool:
    """Return whether an error is about reaching a server at all, and not about one address on that server."""
    is_on_the_way = re.search("Connect|Timeout|Proxy|SSL", type(error).__name__)
    return _is_pips(error) and bool(is_on_the_way) and not _status_in(error)
