"""This module finds the repositories and archives of a request that can't be reached, so that the rest can go on."""

from __future__ import annotations

import os
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from unstated.base.console import without_secrets
from unstated.base.processes import query
from unstated.facts.index.client import Unreachable
from unstated.facts.manifests.entries import Entry
from unstated.installers.addresses import location_of
from unstated.model.checks import Check, Outcome
from unstated.workflows.setup.requirements import Requirements

_REMOTE = re.compile(r"(git\+(https?|ssh|git)|https?)://")
_SECONDS = 20


def leave_out_unreachable(requirements: Requirements, is_due: Callable[[Entry], bool]) -> None:
    """Leave out each due line whose address does not answer, and record a failed check for it.

    That check decides the verdict for a file's line. For a line of the instructions, the project's imports decide.
    """
    project = requirements.sources.project
    due = {entry: location_of(entry, project).usable for entry in requirements.others if is_due(entry)}
    remote = {entry: address for entry, address in due.items() if _REMOTE.match(address)}
    causes = requirements.sources.outages
    unasked = [*dict.fromkeys(address for address in remote.values() if address not in causes)]
    if unasked:
        requirements.repositories.fetch([])  # pip's settings must be read before any thread starts
        with ThreadPoolExecutor(8) as pool:
            causes.update(zip(unasked, pool.map(lambda address: _why_not(address, requirements), unasked)))
    for entry, address in remote.items():
        if causes[address]:
            written = without_secrets(entry.location)
            requirements.others.remove(entry)
            line = requirements.depart(f"left out {written}, which can't be fetched: {causes[address]}", entry)
            requirements.unreachable.append(Check(f"fetching {written}", Outcome.FAILED, line, not entry.is_instructed))


def _why_not(address: str, requirements: Requirements) -> str:
    """Return why a repository or an archive can't be fetched, or "" if it answers."""
    usable = requirements.repositories.with_credentials(address).partition("#")[0]
    if usable.startswith("git+"):
        repository = re.sub(r"(://[^/]*/[^@]*)@.*", r"\1", usable.removeprefix("git+"))
        variables = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
        answer = query("git", "ls-remote", "--", repository, "HEAD", variables=variables, seconds=_SECONDS)
        cause = answer.stderr.strip().partition("\n")[0].rpartition("': ")[2]
        return "" if answer else without_secrets(cause or "git gives no answer")
    try:
        with requirements.repositories.index.transport.get(usable, Range="bytes=0-0"):
            return ""
    except Unreachable as outage:
        return str(outage)
