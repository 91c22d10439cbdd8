"""The catalog lists the other releases of installed packages, and asks the index only once for each."""

from __future__ import annotations

from contextlib import AbstractContextManager

from unstated.base import budget
from unstated.checks.trees import Tree
from unstated.facts.index.client import Unreachable
from unstated.installers import installers_of
from unstated.installers.declared.precedence import with_serving_indexes
from unstated.installers.protocol import Release
from unstated.installers.session import Session
from unstated.model.ecosystems import PYPI, Ecosystem
from unstated.model.facts import Package
from unstated.model.versions import parse_version


class Catalog:
    """A catalog remembers releases. Once an installer's sources have failed to answer, it does not ask them again."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._installers = installers_of(session)
        self._releases: dict[str, list[Release]] = {}
        self._failures: dict[Ecosystem, Unreachable] = {}

    def releases(self, package: Package) -> list[Release]:
        """Return a package's releases, oldest first. Raise Unreachable if its sources do not answer."""
        if package.name not in self._releases:
            if package.ecosystem in self._failures:
                raise self._failures[package.ecosystem]
            try:
                home = with_serving_indexes(self._session, package.name) if package.ecosystem is PYPI else self._session
                installers = self._installers if home is self._session else installers_of(home)
                found = installers[package.ecosystem].releases(package)
            except Unreachable as failure:
                self._failures[package.ecosystem] = failure
                raise
            self._releases[package.name] = sorted(found, key=lambda release: parse_version(release.version))
        return self._releases[package.name]

    def date_of(self, package: Package) -> str:
        """Return when the installed release of a package was uploaded, or nothing if that is not known."""
        version = parse_version(package.version).public
        return next((r.date for r in self.releases(package) if parse_version(r.version).public == version), "")

    def tree(self, release: Release, top: str) -> AbstractContextManager[Tree]:
        """Open the files of a release that is not installed. `top` is a top-level module that it should hold."""
        budget.check(f"the reading of {release.file.name} {release.version}")
        return self._installers[release.ecosystem].opened(release, top)
