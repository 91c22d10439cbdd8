"""This module tells where the user's own pip looks for packages, without importing pip on every run."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pip

from unstated.base.console import without_secrets
from unstated.base.storage import digest, stamp_of
from unstated.facts.index.errors import Unreachable
from unstated.facts.index.store import load, save

_FORMAT = 1
# These variables hold pip's settings, or tell where its configuration files lie.
_VARIABLES = re.compile(r"(?i)PIP_.*|XDG_.*|HOME.*|USERPROFILE|.*APPDATA|PROGRAMDATA|ALLUSERSPROFILE")
_OF_MACOS = "~/Library/Application Support/pip"  # pip reads another folder unless this one exists


class PipPlaces(NamedTuple):
    """This value holds those of the user's pip settings that decide what a resolve finds."""

    named_indexes: list[str]  # whether or not `no_index` switches them off
    no_index: bool
    find_links: list[str]
    pre: bool
    constraints: list[str]

    @property
    def indexes(self) -> list[str]:
        return [] if self.no_index else self.named_indexes


def users_pip_places(cache_dir: Path) -> PipPlaces:
    """Return the places of the user's pip settings. Raise Unreachable if pip rejects its settings.

    pip's answer is kept until pip, its variables or its configuration files change, unless it has a secret.
    """
    variables = {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}
    of_macos = os.path.isdir(os.path.expanduser(_OF_MACOS))
    key = digest([_FORMAT, pip.__version__, stamp_of(pip.__file__), sys.prefix, variables, of_macos])
    path = cache_dir / "index" / f"pip-{key}"
    with suppress(TypeError, ValueError):
        stamps, fields = load(path)
        if stamps == _stamps_of([*stamps]):
            return PipPlaces(*fields)
    from unstated.facts.index.pip_session import configuration_files, users_options  # slow to import

    files = configuration_files()
    stamps = _stamps_of(files)
    try:
        options = users_options()
    except SystemExit:
        raise Unreachable("pip rejects its own settings; `pip config debug` shows them") from None
    indexes = [options.index_url, *options.extra_index_urls]
    places = PipPlaces(indexes, bool(options.no_index), options.find_links, bool(options.pre), options.constraints)
    addresses = [*indexes, *places.find_links, *places.constraints]
    if files and all("@" not in each and without_secrets(each) == each for each in addresses):
        save(path, [stamps, places])
    return places


def _stamps_of(files: list[str]) -> dict[str, list[int]]:
    return {file: list(stamp_of(file)) for file in files}
