"""This module decides whether a hooked pip hands an install over to a process in the tool's own Python.

pip forbids imports once it has begun to install, so that is decided before the install.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any, Collection, Mapping, NamedTuple, Sequence

from unstated.base.settings import NESTED
from unstated.base.storage import digest, write_if_possible
from unstated.checks import change
from unstated.checks.change import Change
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions
from unstated.facts.machine.journal import has_journal
from unstated.planner.plan import Plan, has_work
from unstated.rulebook import Rulebook


class Handoff(NamedTuple):
    """A handoff is what a hooked pip tells the process that finishes its install.

    The fields travel by position, and a pip that has loaded an earlier release may send them, so add new ones last.
    """

    environment: Environment
    changed: Collection[str]
    quiet: bool
    deferred: Mapping[str, Any] = {}
    pip_settings: Mapping[str, str] = {}
    no_deps: bool = False
    change: Change = Change()
    excused: Sequence[str] = ()
    mark: Path | None = None
    verbose: bool = False

    def as_json(self) -> str:
        """Return the handoff as the text of an environment variable."""
        return json.dumps([self.environment.describe(), sorted(self.changed), *self[2:]], default=str)

    @classmethod
    def from_json(cls, text: str) -> Handoff:
        """Return the handoff that `as_json` has written."""
        found = cls(*json.loads(text))
        place: Any = found.environment
        return found._replace(
            environment=Environment.described(place), change=Change(*found.change), mark=found.mark and Path(found.mark)
        )


def before_install(handoff: Handoff, plan: Plan, files: Sequence[str] | None, book: Rulebook) -> Handoff | None:
    """Return what is to be handed over once pip has installed, or None if no work will be left.

    `files` identify the wheels that are about to be installed. They are None if a package is built from source.
    """
    environment = handoff.environment
    is_due = bool(handoff.deferred) or has_journal(environment) or has_work(plan, handoff.changed, book)
    if change.is_worth_a_look(environment, book, handoff.change):
        installed = {name: version for name, (version, _) in distributions(environment).items()}
        whole = change.resumed(environment, handoff.change, installed)
        mark = None if files is None else change.mark_of(environment, book, whole, files)
        handoff = handoff._replace(change=whole, mark=mark)
        if not (mark and mark.exists()):
            is_due = True
            if whole.may_fix:
                change.begin(environment, whole, {name: plan.facts.packages[name].version for name in whole.arrived})
    elif book.settings.infer and (files is None or any("-any.whl " not in file for file in files)):
        is_due = True  # its libraries may link CUDA's
    if is_due:
        return handoff
    change.end(environment)
    return None


def is_new_request(words: Sequence[str], book: Rulebook) -> bool:
    """Return whether this is the first time that a user asks for these words, and note that they have.

    Such a request nearly always brings unchecked wheels. A wrong guess costs a little time, and changes no result.
    """
    note = book.settings.cache_dir / "sound" / digest(["asked", sys.version_info[:2], sorted(words)])
    if not words or not book.settings.infer or NESTED in os.environ or note.exists():
        return False
    write_if_possible(note, "")
    return True
