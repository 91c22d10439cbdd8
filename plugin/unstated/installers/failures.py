"""This module defines the ways in which an installer fails.

A backend turns its tool's output into one of these errors. Callers decide by the type and the attributes, and never
by the message.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Mapping, Sequence

from unstated.base.errors import UnstatedError
from unstated.facts.index.errors import Unreachable
from unstated.model.facts import Package
from unstated.model.specs import canonical


class InstallerFailure(UnstatedError):
    """An installer has failed. This class is used as it is where no subclass describes the cause."""

    def __init__(self, message: str, *, cause: str = "", output: str = "", log: Path | None = None) -> None:
        super().__init__(message)
        self.cause = cause or message  # one line that says what went wrong
        self.output = output  # the error in the tool's own words
        self.log = log  # the file that holds all of the tool's output, where one is kept

    @property
    def mentioned(self) -> set[str]:
        """Return each word of the tool's error that could be a package's name, in canonical form."""
        return {canonical(word) for word in re.findall(r"[\w.-]+", self.output)}

    @property
    def conflict(self) -> NoSolution | None:
        """Return the failed resolve behind this failure: the failure itself, or that of a build's requirements."""
        return None

    def reworded(self, message: str) -> InstallerFailure:
        """Give the failure another message, and return it with its type and its facts unchanged."""
        self.args = (message,)
        return self


class NoSolution(InstallerFailure):
    """The resolver found no set of releases that meets the request."""

    def __init__(
        self,
        message: str,
        *,
        blamed: Sequence[str] = (),
        absent: Sequence[str] = (),
        too_new: Sequence[str] = (),
        without_wheels: Mapping[str, Sequence[str]] | None = None,
        cause: str = "",
        output: str = "",
        log: Path | None = None,
    ) -> None:
        super().__init__(message, cause=cause, output=output, log=log)
        self.blamed = blamed  # the packages whose requirements conflict, in the order of the tool's explanation
        self.absent = absent  # the packages of which no index had a release in the required range
        self.too_new = too_new  # the packages whose fitting releases may have been hidden by a cutoff date
        # The packages that could only be built, where builds are forbidden, each with the versions that the tool names.
        self.without_wheels = without_wheels or {}

    @property
    def conflict(self) -> NoSolution:
        return self


class BuildFailure(InstallerFailure):
    """A package could not be built from its source."""

    def __init__(
        self,
        message: str,
        package: Package | None,
        *,
        conflict: NoSolution | None = None,
        cause: str = "",
        output: str = "",
        log: Path | None = None,
    ) -> None:
        super().__init__(message, cause=cause, output=output, log=log)
        # None where the tool names no package. The version is empty for a folder, an archive or a repository.
        self.package = package
        self._conflict = conflict

    @property
    def conflict(self) -> NoSolution | None:
        return self._conflict


class CheckoutFailure(InstallerFailure):
    """A git repository, or the revision that is asked of it, could not be fetched."""


class Outage(InstallerFailure, Unreachable):
    """An index or a channel has refused or failed to answer, so nothing is known of what it has."""


class Unavailable(UnstatedError):
    """A package can't be had from the source that the user named. No other source, date or Python may stand in."""


class HashMismatch(InstallerFailure, Unavailable):
    """A downloaded file does not have the hash that is listed for it."""

    def __init__(self, message: str, name: str, *, cause: str = "", output: str = "", log: Path | None = None) -> None:
        super().__init__(message, cause=cause, output=output, log=log)
        self.name = name  # of the package; empty where the tool names none
