"""This module reads the running pip's settings for reaching its indexes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Sequence

from pip._internal.models.index import PyPI


def is_default(indexes: Sequence[str]) -> bool:
    """Return whether PyPI is the one and only index."""
    return [url.rstrip("/") for url in indexes] == [PyPI.simple_url.rstrip("/")]


def passed_on(options: Any, finder: Any) -> dict[str, str]:
    """Return this install's options as PIP_* variables, for the pip processes that we start.

    Options that were set in requirements files are included.
    """
    indexes = list(finder.index_urls)
    cutoff = getattr(options, "uploaded_prior_to", None)
    settings = {
        "PIP_INDEX_URL": "".join(indexes[:1]),
        "PIP_EXTRA_INDEX_URL": " ".join(indexes[1:]),
        "PIP_NO_INDEX": not indexes,
        "PIP_FIND_LINKS": _addresses(finder.find_links),
        "PIP_TRUSTED_HOST": " ".join(finder.trusted_hosts),
        "PIP_CERT": options.cert and os.path.abspath(options.cert),
        "PIP_CLIENT_CERT": options.client_cert and os.path.abspath(options.client_cert),
        "PIP_PROXY": options.proxy,
        "PIP_TIMEOUT": options.timeout,
        "PIP_NO_CACHE_DIR": not options.cache_dir,
        "PIP_BREAK_SYSTEM_PACKAGES": options.override_externally_managed,
        "PIP_IGNORE_REQUIRES_PYTHON": options.ignore_requires_python,
        "PIP_PRE": options.pre,
        "PIP_ONLY_BINARY": ",".join(sorted(finder.format_control.only_binary)),
        "PIP_BUILD_CONSTRAINT": _addresses(getattr(options, "build_constraints", ())),
        "PIP_UPLOADED_PRIOR_TO": cutoff and cutoff.isoformat(),
    }
    return {name: "1" if value is True else str(value) for name, value in settings.items() if value}


def _addresses(places: Sequence[str]) -> str:
    return " ".join(place if "://" in place else Path(place).absolute().as_uri() for place in places)
