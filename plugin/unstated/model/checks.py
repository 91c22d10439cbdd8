"""A command's verdict is made from checks, each of which has passed, has failed or was not run."""

from __future__ import annotations

from enum import Enum
from typing import Any, Iterable, Mapping, NamedTuple


class Outcome(str, Enum):
    """A check ends in one of these ways. The values are published in the JSON."""

    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"


class Check(NamedTuple):
    """A command has checked this, or was meant to."""

    subject: str  # such as "the project's imports"
    outcome: Outcome
    detail: str = ""  # why it failed, or why it was not run
    is_required: bool = True  # whether success depends on it

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}" if self.detail else self.subject

    def as_json(self) -> dict[str, object]:
        """Returns what `--json` prints."""
        return {
            "subject": self.subject,
            "outcome": self.outcome.value,
            "detail": self.detail,
            "required": self.is_required,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Check:
        """Reads what `as_json` has returned."""
        return cls(fields["subject"], Outcome(fields["outcome"]), fields["detail"], fields["required"])

    @property
    def required(self) -> bool:
        """Gives `is_required` the name that it has in the JSON."""
        return self.is_required

    @property
    def has_failed(self) -> bool:
        return self.outcome is Outcome.FAILED


def is_success(checks: Iterable[Check]) -> bool:
    """Tells whether every required check has run and passed."""
    return all(check.outcome is Outcome.PASSED for check in checks if check.is_required)
