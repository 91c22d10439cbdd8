"""This module reads conda-meta/history, in which conda, mamba and micromamba list their transactions."""

from __future__ import annotations

import ast
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterable

from unstated.base.console import without_secrets
from unstated.base.storage import read_text
from unstated.facts.machine.history.glance import history_file
from unstated.model.history import Installed

# These are compiled at their first use, which only a conda environment makes.
HEADER = r"(?m)^==> *(.+?) *<==$"
SPECS = r"(?m)^# *(\w+) specs: *(.*)\n?"
_PACKAGE = r"(?m)^([+-]?)(?:(\S+)::)?([^\s#=]\S*)-([^\s-]+)-([^\s-]+)$"


class Revision:
    """A revision is one transaction in conda's history, under the number that `conda list --revisions` shows."""

    def __init__(self, number: int, header: str, text: str) -> None:
        self.number = number
        self.header = header  # its local time
        self.text = text

    @property
    def seconds(self) -> float:
        """Return when the transaction ran, in seconds since the epoch, or the present if the header does not say."""
        with suppress(ValueError, OverflowError):
            year, month, day, hour, minute, second = map(int, re.findall(r"\d+", self.header)[:6])
            return time.mktime((year, month, day, hour, minute, second, 0, 0, -1))
        return time.time()

    @property
    def command(self) -> list[str]:
        """Return the words of the command, with the tool's name in place of its path."""
        found = re.search(r"(?m)^# *cmd: *(\S+)(.*)", self.text)
        if not found:
            return []
        folder, name = ["", *re.split(r"[/\\]", found[1])][-2:]
        tool = folder if name == "__main__.py" else re.sub(r"(-script\.py|\.exe)$", "", name)
        return [tool, *found[2].split()]

    def packages(self) -> tuple[list[Installed], list[Installed]]:
        """Return the packages that the transaction has unlinked, and those that it has linked."""
        unlinked: list[Installed] = []
        linked: list[Installed] = []
        for sign, channel, name, version, build in re.findall(_PACKAGE, self.text):
            package = Installed(name, version, True, build, listed_at=without_secrets(channel))
            (unlinked if sign == "-" else linked).append(package)
        return unlinked, linked


def revisions_of(prefix: Path) -> tuple[str, list[Revision]]:
    """Return the text of conda's history before its first revision, and the revisions, the oldest first."""
    preamble, *parts = re.split(HEADER, read_text(history_file(prefix)))
    return preamble, [Revision(number, *pair) for number, pair in enumerate(zip(parts[::2], parts[1::2]))]


def requested_specs(texts: Iterable[str]) -> dict[str, str]:
    """Return the spec that the user has last asked for, by package, after these parts of conda's history."""
    specs: dict[str, str] = {}
    for text in texts:
        lines = re.findall(SPECS, text)
        for verb, listed in sorted(lines, key=lambda line: line[0] not in ("remove", "uninstall")):
            for spec in _listed(listed):
                if verb in ("remove", "uninstall"):
                    specs.pop(_name_in(spec), None)
                else:
                    specs[_name_in(spec)] = spec
    return specs


def _listed(text: str) -> list[str]:
    with suppress(ValueError, SyntaxError, TypeError):
        return [*map(str, ast.literal_eval(text))]
    return []


def _name_in(spec: str) -> str:
    """Return the package's name in a match spec, which may have a channel or be the address of a file."""
    bare = spec.partition("[")[0].rpartition("::")[2]
    if "://" in bare:
        return bare.rpartition("/")[2].rsplit("-", 2)[0]
    return re.split(r"[\s<>=!~]", bare)[0]
