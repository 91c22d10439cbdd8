"""This check reports the modules that two distributions both own, with different contents."""

from __future__ import annotations

from unstated.checks.checker import Checker, Inquiry
from unstated.checks.judge import OWNED_TWICE
from unstated.model.findings import Finding


def find(inquiry: Inquiry) -> list[Finding]:
    """Return a finding for each pair of packages that overwrite each other, where the inquiry is about either."""
    return inquiry.survey.shared({package.name for package in inquiry.packages})


CHECKER = Checker(
    find, {OWNED_TWICE: "Two distributions own the same module, so one has overwritten the other."}, is_cheap=False
)
