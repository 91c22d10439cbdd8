"""This module holds what a resolve and the filter of CUDA builds tell each other."""

from __future__ import annotations

from typing import Iterable

from unstated.model.facts import Package


class CudaChoices:
    """The choices say whether the filter may narrow a package's files, and what it has passed over so far."""

    def __init__(self) -> None:
        self.is_enabled = True
        self.has_narrowed = False
        self.added: set[str] = set()  # by a rule, and not by the user
        self.passed_over: dict[str, tuple[Package, str]] = {}

    def notes(self, arriving: Iterable[Package]) -> Iterable[str]:
        """Yield an explanation for each arriving package whose build was chosen instead of the expected build."""
        for package in arriving:
            other, why = self.passed_over.get(package.name, (package, ""))
            if other != package._replace(requested=False) and why:
                variant = f" ({package.variant or package.build})" if package.variant or package.build else ""
                yield f"takes {package}{variant}: {other} {why}"
