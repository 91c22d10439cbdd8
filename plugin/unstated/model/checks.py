"""A command's verdict is made from checks, each of which has passed, has failed or was not run."""

from __future__ import annotations

from enum import Enum
from typing import Any, Iterable, Mapping, NamedTuple


class Outcome(str, Enum):
    """An outcome is the way in which a check has ended. The values are published in the JSON."""

    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"


class Check(NamedTuple):
    """A check is one thing that a command has verified, or was meant to verify, with its outcome."""

    subject: str  # such as "the project's imports"
    outcome: Outcome
    detail: str = ""  # why it failed, or why it was not run
    is_required: bool = True  # whether success depends on it

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}" if self.detail else self.subject

    def as_json(self) -> dict[str, object]:
        """Return the check as `--json` prints it."""
        return {
            "subject": self.subject,
            "outcome": self.outcome.value,
            "detail": self.detail,
            "required": self.is_required,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Check:
        """Return the check that `as_json` has turned into these fields."""
        return cls(fields["subject"], Outcome(fields["outcome"]), fields["detail"], fields["required"])

    @property
    def required(self) -> bool:
        """Return `is_required`, under the name that the JSON and the Python API document."""
        return self.is_required

    @property
    def has_failed(self) -> bool:
        """Return whether the check has run and failed."""
        return self.outcome is Outcome.FAILED


def is_success(checks: Iterable[Check]) -> bool:
    """Return whether every required check has run and passed."""
    return all(check.outcome is Outcome.PASSED for check in checks if check.is_required)
