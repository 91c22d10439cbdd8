"""This check finds the modules that two distributions both own, with different contents."""

from __future__ import annotations

from unstated.checks.checker import Checker, Inquiry
from unstated.checks.judge import OWNED_TWICE
from unstated.model.findings import Finding


def find(inquiry: Inquiry) -> list[Finding]:
    if inquiry.change is None:
        return inquiry.survey.shared()
    return inquiry.survey.shared(inquiry.change.arrived) if inquiry.change.arrived else []


CHECKER = Checker(
    find, {OWNED_TWICE: "Two distributions own the same module, so one has overwritten the other."}, is_cheap=False
)
