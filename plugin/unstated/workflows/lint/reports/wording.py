"""This module holds the text and the file names that lint's formats have in common."""

from __future__ import annotations

import os
import re
from pathlib import Path

from unstated.base.console import without_secrets
from unstated.model.findings import Finding


def printable(text: str) -> str:
    """Return text from a user's file without its secrets, and without characters that could steer the terminal."""
    return re.sub("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\udc80-\udcff]", "?", without_secrets(text))


def remarks_on(finding: Finding) -> list[str]:
    """Return the labelled lines that follow a finding's message."""
    remarks = {"you would see": finding.error, "help": finding.advice, "source": finding.source}
    return [f"{label}: {printable(text)}" for label, text in remarks.items() if text]


def message_of(finding: Finding) -> str:
    """Return a finding's message, after the number of its cell if it is in a notebook."""
    cell = f"cell {finding.place.cell}: " if finding.place.cell else ""
    return cell + printable(finding.message)


def explained(finding: Finding) -> str:
    """Return a finding's message and its remarks, each on a line of its own."""
    return "\n".join([message_of(finding), *remarks_on(finding)])


def in_the_repository(path: Path) -> Path:
    """Return a file's path from the top of the repository, or its absolute path if the file is outside.

    The top is GitHub's workspace, or else the working directory. Links are followed, since GitHub shows nothing on one.
    """
    top = Path(os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or "."))
    real = Path(os.path.realpath(path))
    return real.relative_to(top) if top in real.parents else real
