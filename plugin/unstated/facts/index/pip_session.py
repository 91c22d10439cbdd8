"""This module borrows pip's settings and HTTP session, with its credentials, keyring, trust store and proxies."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from inspect import signature
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

from pip import __version__ as PIP_VERSION
from pip._internal import configuration
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
from pip._internal.network import session as network
from pip._internal.utils.filesystem import check_path_owner
from pip._vendor import certifi, requests
from pip._vendor.urllib3.util.ssl_ import create_urllib3_context

from unstated import __version__

_RETRIES = 2
_PASSING = (500, 502, 503)  # the statuses that are worth another try
_CONNECTIONS = 32


class PipChanged(Exception):
    """This error means that the installed pip no longer has the private method by which we get its HTTP session."""


class PipSettings(NamedTuple):
    """This class holds the settings that `pip install` would go by, and the HTTP sessions that it would use."""

    indexes: list[str]
    is_default: bool  # the user has set no index of their own
    find_links: list[str]
    timeout: float
    pre: bool
    only_binary: frozenset[str]
    uploaded_prior_to: datetime | None
    session: Any  # it has no cache, since a cached file would be the wrong answer to a request for a part of it
    caching_session: Any  # it shares pip's own HTTP cache, unless the user has switched that off
    options: Any  # all that pip's parser has read


def pip_settings(
    arguments: Sequence[str], variables: Mapping[str, str], prefix: Path | None, *, is_hasty: bool = False
) -> PipSettings:
    """Return the settings of `pip install` with these arguments and variables, and with the pip.conf of `prefix`.

    With `is_hasty`, the session has no HTTP cache, does not try a failed connection again, and serves many threads.
    Raise SystemExit if pip rejects a setting, and PipChanged if pip can't make us a session.
    """
    command = create_command("install")
    with _as_if(variables, prefix):
        options, _ = command.parse_args(list(arguments))
        cache = os.path.abspath(options.cache_dir) if options.cache_dir else None
        # Under sudo, pip too leaves the user's cache alone.
        may_cache = cache and not is_hasty and check_path_owner(cache)
        caching_session = _build_session(command, options, cache) if may_cache else None
        session = _build_session(command, options, cache=None)
    session.auth.prompting = False
    if is_hasty:
        _hasten(session)
    caching_session = caching_session or session
    caching_session.auth = session.auth
    indexes = [] if options.no_index else [options.index_url, *options.extra_index_urls]
    handed_over = variables.get("PIP_UPLOADED_PRIOR_TO")  # by a pip that may be newer than ours
    cutoff = datetime.fromisoformat(handed_over) if handed_over else getattr(options, "uploaded_prior_to", None)
    return PipSettings(
        indexes=indexes,
        is_default=[url.rstrip("/") for url in indexes] == [PyPI.simple_url.rstrip("/")],
        find_links=options.find_links,
        timeout=options.timeout,
        pre=options.pre,
        only_binary=frozenset(options.format_control.only_binary),
        uploaded_prior_to=cutoff,
        session=session,
        caching_session=caching_session,
        options=options,
    )


def plain_session(verify: str | bool) -> Any:
    """Return an HTTP session that has none of pip's settings. Like conda's session, it reads .netrc.

    It has no HTTP cache, does not try a failed connection again, and serves many threads. Each of its requests must be
    given the same `verify`.
    """
    session = requests.Session()
    for adapter in session.adapters.values():
        adapter.max_retries = adapter.max_retries.new(total=_RETRIES, status_forcelist=_PASSING, backoff_factor=0.25)
    context = create_urllib3_context() if verify else None
    if context:
        _load_certificates_once(context)
        if verify is True:  # some releases of requests load none into a context that they are given
            context.load_verify_locations(certifi.where(), None, None)
    _hasten(session, **({"ssl_context": context} if context else {}))
    return session


def _hasten(session: Any, **pool_options: object) -> None:
    for adapter in session.adapters.values():
        if hasattr(adapter, "max_retries"):
            quick = {"connect": 0, "read": 0, "other": 0, "respect_retry_after_header": False}
            adapter.max_retries = adapter.max_retries.new(**quick)
            adapter.init_poolmanager(_CONNECTIONS, _CONNECTIONS, **pool_options)
            if context := adapter.poolmanager.connection_pool_kw.get("ssl_context"):
                _load_certificates_once(context)


def _load_certificates_once(context: Any) -> None:
    """Make a TLS context read each bundle of certificates only once, and not again for each new connection."""
    context = getattr(context, "_ctx", context)  # truststore's context hands on to a plain one
    if "load_verify_locations" not in vars(context):
        context.load_verify_locations = _once(context.load_verify_locations)
        context.set_default_verify_paths = _once(context.set_default_verify_paths)


def _once(function: Callable[..., None]) -> Callable[..., None]:
    """Return a function that calls another only once for the same arguments, even from several threads."""
    lock = threading.Lock()
    remembering = lru_cache(maxsize=None)(function)

    def call(*arguments: object, **keywords: object) -> None:
        with lock:
            remembering(*arguments, **keywords)

    return call


def users_options() -> Any:
    """Return the options of a plain `pip install`. Raise SystemExit if pip rejects its settings."""
    return create_command("install").parse_args([])[0]


def configuration_files() -> list[str]:
    """Return every file in which pip looks for settings, whether or not it exists, or none if pip does not tell."""
    try:
        usual = [file for files in configuration.get_configuration_files().values() for file in files]
    except (AttributeError, TypeError):
        return []
    return [*usual, *filter(None, [os.environ.get("PIP_CONFIG_FILE")])]


def _build_session(command: Any, options: Any, cache: str | None) -> Any:
    """Return pip's HTTP session for these options. Raise PipChanged if pip's private method for that has changed."""
    try:
        build = command._build_session
        signature(build).bind(options, retries=_RETRIES)
    except (AttributeError, TypeError):
        raise PipChanged(
            f"pip {PIP_VERSION} has changed _build_session, through which unstated reaches an index. "
            f"Update unstated, or install an earlier pip for {sys.executable}"
        ) from None
    options.cache_dir = cache
    with _plain_user_agent():
        return build(options, retries=_RETRIES)


@contextmanager
def _plain_user_agent() -> Iterator[None]:
    """Keep pip from running `rustc` for its User-Agent during the block.

    rustup would go by a rust-toolchain.toml in the working folder, which can name a program of the project's.
    """
    own = getattr(network, "user_agent", None)
    network.user_agent = lambda: f"pip/{PIP_VERSION} unstated/{__version__}"
    try:
        yield
    finally:
        network.user_agent = own


@contextmanager
def _as_if(variables: Mapping[str, str], prefix: Path | None) -> Iterator[None]:
    """Set environment variables and `sys.prefix` during the block, since pip reads both from the process."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    own_prefix = sys.prefix
    os.environ.update(variables)
    sys.prefix = str(prefix or own_prefix)
    try:
        yield
    finally:
        sys.prefix = own_prefix
        for name in variables:
            os.environ.pop(name)
        os.environ.update(before)
