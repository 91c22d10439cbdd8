"""This module types metadata/releases.toml, which is a small offline summary of the package index."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

from unstated.model.specs import Spec
from unstated.model.versions import overlap


class Releases(NamedTuple):
    """This value describes a run of a package's releases that have the same Pythons, platforms and requirements."""

    versions: str
    python: str
    platforms: tuple[str, ...] | None  # those with wheels; None for all
    sdist: bool
    requires: tuple[Spec, ...]

    @property
    def is_source_only(self) -> bool:
        return self.platforms == ()

    def suits(self, python: str) -> bool:
        return overlap(self.python, f"=={python}.*")

    def has_wheel(self, platform: str, python: str) -> bool:
        return self.suits(python) and (self.platforms is None or platform in self.platforms)


def releases_of(table: Mapping[str, Any]) -> list[Releases]:
    """Return the runs of releases in one package's table, newest first."""
    return [
        Releases(
            row["versions"],
            row.get("python", ""),
            tuple(row["platform"]) if "platform" in row else None,
            row.get("sdist", table.get("sdist", False)),
            tuple(map(Spec.parse, row.get("requires", ()))),
        )
        for row in reversed(table.get("rows", ()))
    ]
