"""A rule's commands and variables may hold placeholders such as `{prefix}`. This module fills them in."""

from __future__ import annotations

from typing import Sequence

from unstated.checks.snapshot import Snapshot
from unstated.facts.machine.host import job_count
from unstated.model.rules import PLACEHOLDER, Rule


def expand(snapshot: Snapshot, text: str, rule: Rule, gigabytes_each: float = 1) -> str:
    """Fill in our own placeholders alone, so that Python source with braces can stand in a command."""
    environment = snapshot.environment
    values = {
        "prefix": environment.prefix,
        "site": environment.site,
        "python": environment.python,
        "here": rule.file.parent,
        "architectures": _architectures(snapshot) if "{architectures}" in text else "",
        "jobs": job_count(gigabytes_each) if "{jobs}" in text else "",
    }
    return PLACEHOLDER.sub(lambda found: str(values[found[1]]), text)


def expand_command(snapshot: Snapshot, words: Sequence[str], rule: Rule) -> list[str]:
    """Fill in each word of a rule's command. A command that starts with `python` gets the environment's Python."""
    program, *arguments = (expand(snapshot, word, rule) for word in words)
    if program == "python" and snapshot.environment.python:
        program = str(snapshot.environment.python)
    return [program, *arguments]


def _architectures(snapshot: Snapshot) -> str:
    gpu = snapshot.plan.facts.gpu()
    if gpu and gpu.cards:
        return ";".join(gpu.cards)
    return str(snapshot.book.cuda.toolkits["architectures"])
