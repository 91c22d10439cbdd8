"""`api.history` and `api.rollback` return these results. Each attribute but `text` is a released JSON field."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from unstated.model.history import Actor, Ending, Movement


@dataclass(frozen=True)
class PackageReport:
    """This record says which files a package had. Its source and hash are None where they are not known."""

    version: str
    build: str  # a conda package's build string, or a wheel's tags
    source: str | None
    sha256: str | None
    editable: bool


@dataclass(frozen=True)
class ChangeReport:
    """This record gives one package before a change and after it. None means that it was absent."""

    name: str
    installer: str  # "conda" or "pip", which stands for uv too
    movement: Movement
    before: PackageReport | None
    after: PackageReport | None

    def as_json(self) -> dict[str, Any]:
        """Return the record as `--json` prints it."""
        sides = {"before": self.before, "after": self.after}
        packages = {
            side: each and _fields(each, "version build source sha256 editable") for side, each in sides.items()
        }
        return {**_fields(self, "name installer movement"), **packages}


@dataclass(frozen=True)
class InstallReport:
    """This record says what one command has changed in an environment."""

    number: int
    time: str  # in UTC, as ISO 8601
    by: Actor
    command: list[str]  # empty where it is not known
    ending: Ending
    changes: list[ChangeReport]
    rules: list[str]  # the ids of those that a repair has put in force
    revisions: list[int]  # conda's own numbers
    pythons: list[str]  # the minor versions of Python before and after, or empty if they are the same

    def as_json(self) -> dict[str, Any]:
        """Return the record as `--json` prints it."""
        changes = [change.as_json() for change in self.changes]
        return {**_fields(self, "number time by command ending rules revisions pythons"), "changes": changes}


@dataclass(frozen=True)
class HistoryResult:
    """This result lists the installs into an environment, the oldest first."""

    prefix: str
    installs: list[InstallReport]
    text: str

    def as_json(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        return {"prefix": self.prefix, "installs": [install.as_json() for install in self.installs]}


@dataclass(frozen=True)
class RollbackResult:
    """This result says what has changed, or would, for an environment to be as it was before install `number`."""

    prefix: str
    number: int
    dry_run: bool
    changes: list[ChangeReport]
    text: str

    def as_json(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        return {**_fields(self, "prefix number dry_run"), "changes": [change.as_json() for change in self.changes]}


def _fields(record: object, names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names.split()}
