"""pip's own settings and HTTP session: its config files, credentials, keyring, trust store and proxies."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from pip._internal.commands import create_command
from pip._internal.models.index import PyPI


class PipSettings(NamedTuple):
    """What `pip install` would go by."""

    indexes: list[str]
    is_default: bool  # the user has set no index of their own
    find_links: list[str]
    timeout: float
    pre: bool
    only_binary: frozenset[str]
    uploaded_prior_to: datetime | None
    session: Any
    options: Any  # all that pip's parser has read


def pip_settings(arguments: Sequence[str], variables: Mapping[str, str], prefix: Path | None) -> PipSettings:
    """`prefix` is the environment whose own pip.conf counts. Raises SystemExit if pip rejects a setting."""
    command = create_command("install")
    with _as_if(variables, prefix):
        options = command.parse_args(list(arguments))[0]
        options.cache_dir = None  # a cache is of no use for parts of files
        session = command._build_session(options, retries=2)
    session.auth.prompting = False
    indexes = [] if options.no_index else [options.index_url, *options.extra_index_urls]
    is_default = [url.rstrip("/") for url in indexes] == [PyPI.simple_url.rstrip("/")]
    handed_over = variables.get("PIP_UPLOADED_PRIOR_TO")  # by a pip that may be newer than ours
    cutoff = datetime.fromisoformat(handed_over) if handed_over else getattr(options, "uploaded_prior_to", None)
    only_binary = frozenset(options.format_control.only_binary)
    return PipSettings(
        indexes, is_default, options.find_links, options.timeout, options.pre, only_binary, cutoff, session, options
    )


@contextmanager
def _as_if(variables: Mapping[str, str], prefix: Path | None) -> Iterator[None]:
    """pip reads both from the process."""
    before, own_prefix = dict(os.environ), sys.prefix
    os.environ.update(variables)
    sys.prefix = str(prefix or own_prefix)
    try:
        yield
    finally:
        sys.prefix = own_prefix
        for name in variables:
            os.environ.pop(name)
        os.environ.update(before)
