"""This module takes source builds out of an install by uv, and leaves them to the executor.

The executor can give a build what a rule or a known cure asks for, which uv can't.
"""

from __future__ import annotations

from typing import Any, Callable, Iterable, Sequence

from unstated.base.console import Console
from unstated.installers.failures import BuildFailure, InstallerFailure
from unstated.model.facts import Facts, Package
from unstated.planner.resolution import Resolution
from unstated.rulebook import Rulebook


def overrides_without(names: Iterable[str]) -> list[str]:
    """Return the overrides that make uv leave the named packages out of a resolve."""
    return [f"{name} ; sys_platform == 'never'" for name in names]


class Deferrals:
    """Deferrals are the packages of one install that uv is to leave out, because the executor builds them later."""

    def __init__(self, facts: Facts, book: Rulebook, console: Console, *, takes_any_failure: bool) -> None:
        """Start with no deferred packages.

        With `takes_any_failure`, every failed build is deferred. Otherwise a failed build is deferred only if a rule
        could affect it, or its error has a known cure.
        """
        self._facts = facts
        self._book = book
        self._console = console
        self._takes_any_failure = takes_any_failure
        self.packages: dict[str, Package] = {}

    def has_rule_for(self, package: Package) -> bool:
        """Return whether a rule could affect the package's build."""
        resolution = Resolution(self._facts, self._book)
        return resolution.may_build(package.name, package.version)

    def defer_failed(self, failure: InstallerFailure) -> bool:
        """Defer the package whose build has failed, if it qualifies, and return whether to run uv again."""
        package = failure.package if isinstance(failure, BuildFailure) else None
        if not package or package.name in self.packages:
            return False
        if not self._takes_any_failure:
            if not package.version or not (self.has_rule_for(package) or self._has_cure_for(failure)):
                return False
            self._console.say(f"uv can't build {package}; going to install the rest, and then to build it")
        self.packages[package.name] = package
        return True

    def retrying(self, run_uv: Callable[[], None]) -> None:
        """Run uv again after each failed build that can be deferred. Raise the first failure that can't."""
        while True:
            try:
                return run_uv()
            except InstallerFailure as failure:
                if not self.defer_failed(failure):
                    raise

    def _has_cure_for(self, failure: InstallerFailure) -> bool:
        from unstated.checks.symptoms import cure_of, diagnose  # slow to import

        book = self._book
        if not book.settings.infer:
            return False
        causes = diagnose(failure.output, book, self._facts, building=True)
        return any(cure_of(cause).build for cause in causes)


def journal_entry(name: str, version: str, source: Sequence[str]) -> dict[str, Any]:
    """Return the journal's entry for a deferred build. `source` has pip's arguments for getting the source."""
    return {"package": name, "version": version, "source": list(source)}
