"""This module reads the indexes that Rye and Hatch declare in pyproject.toml. Their requirements are standard."""

from __future__ import annotations

import re

from unstated.facts.manifests.entries import DeclaredIndex, IndexStrategy
from unstated.facts.manifests.toml_file import Node

_MAIN = ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX")
_EXTRA = ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX")


def other_indexes(root: Node) -> tuple[list[DeclaredIndex], IndexStrategy]:
    """Return the indexes of Rye and of Hatch's default environment, and the strategy for choosing among them.

    Rye installs with uv, and Hatch with whichever tool its variables are for.
    """
    found = []
    for source in root.get("tool", "rye", "sources").one_or_more():
        url, name = source.get("url"), source.get("name").text
        is_flat = source.get("type").text == "find-links"
        found.append(DeclaredIndex(url.text, url.place, name, is_default=name == "default", is_flat=is_flat))
    variables = root.get("tool", "hatch", "envs", "default", "env-vars")
    for variable in (*_EXTRA, *_MAIN):
        node = variables.get(variable)
        addresses = re.sub(r"\{env:(\w+)(:[^}]*)?\}", r"${\1}", node.text).split()
        found += [DeclaredIndex(each, node.place, is_default=variable in _MAIN) for each in addresses]
    return found, "unsafe-best-match" if variables.get("PIP_EXTRA_INDEX_URL") else "first-index"
