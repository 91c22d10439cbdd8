"""This module pairs a name with a range of versions, for a package and for a need that is no package."""

from __future__ import annotations

import re
from typing import NamedTuple

from unstated.model.versions import contains


def canonical(name: str) -> str:
    """Return a package's name as PEP 503 normalizes it."""
    return re.sub(r"[-_.]+", "-", name).lower()


class Spec(NamedTuple):
    """A spec is a package's name with a PEP 440 range, and with no marker or URL."""

    name: str  # canonical; the key in `Facts.packages`
    versions: str = ""
    written: str = ""  # the name as spelled, with any extras
    build: str = ""  # a pattern for a conda package's build string

    @classmethod
    def parse(cls, text: str) -> Spec:
        written, versions = _split(text)
        return cls(canonical(written.partition("[")[0]), versions, written)

    def contains(self, version: str) -> bool:
        return contains(self.versions, version)

    def __str__(self) -> str:
        return f"{self.written or self.name}{self.versions}"


class Need(NamedTuple):
    """A need is a program, library, header or pkg-config file that must be in the environment or on the host."""

    name: str  # a key of the provider table
    versions: str = ""
    cuda: int | None = None  # set where `name` is instead a soname of this CUDA major

    @classmethod
    def parse(cls, text: str) -> Need:
        return cls(*_split(text))

    def __str__(self) -> str:
        return f"{self.name}{self.versions}"

    def on(self, platform: str) -> str:
        """Return the need as it is called on a platform. Only on Linux does a library have a soname."""
        return str(self) if platform.startswith("linux") else re.sub(r"\.so(\.\d+)*$", "", self.name) + self.versions


def _split(text: str) -> tuple[str, str]:
    text = re.sub(r"[\s()]", "", text)
    name = re.split(r"[<>=!~]", text)[0]
    return name, text[len(name) :]


def name_in(requirement: str) -> str:
    """Return the canonical name in a requirement's text, without the cost of parsing the rest."""
    return canonical(re.split(r"[^\w.-]", requirement)[0])
