"""This module hands an install over from a hooked pip to a process in the tool's own Python.

pip forbids imports once it has begun to install, so whether to hand over is decided before the install. Afterwards this
module only starts the other process.
"""

from __future__ import annotations

import json
import os
from functools import partial
from pathlib import Path
from typing import Any, Callable, Collection, Mapping, NamedTuple, Sequence

from unstated.base.console import is_verbose, without_secrets
from unstated.base.settings import HANDOFF, tool_command
from unstated.base.storage import PACKAGE, scratch_folder
from unstated.checks import change
from unstated.checks.change import Change
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions
from unstated.facts.machine.journal import has_journal
from unstated.planner.plan import Plan, has_work
from unstated.rulebook import Rulebook

# They describe the pip that is running, and would mislead the ones that we start.
_THIS_PIP = ("PIP_BUILD_TRACKER", "PIP_PYTHON", "_PIP_RUNNING_IN_SUBPROCESS", "UNSTATED_PIP")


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


def before_install(
    handoff: Handoff, plan: Plan, files: Sequence[str] | None, book: Rulebook
) -> Callable[[], int] | None:
    """Return the function to call once pip has installed. It starts the finishing process; None means no work.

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
        return partial(hand_off, handoff)
    change.end(environment)
    return None


def hand_off(handoff: Handoff) -> int:
    """Run the process that finishes the install, wait for it, and return the exit status for pip."""
    if not (PACKAGE / "__init__.py").exists():  # this command has just uninstalled us
        return 0
    from unstated.base.processes import run_attached

    variables = {name: value for name, value in os.environ.items() if name not in _THIS_PIP}
    with scratch_folder() as folder:
        deferred = {name: _put_aside(entry, folder) for name, entry in handoff.deferred.items()}
        variables[HANDOFF] = handoff._replace(deferred=deferred, verbose=is_verbose()).as_json()
        return 0 if run_attached(tool_command("unstated.commands.after_pip"), variables) else 1


def _put_aside(entry: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
    """Move a failed build's output from its entry into a file, since the output is too long for a variable.

    The rest of the entry may hold a password, so it stays off the disk.
    """
    if "failure" not in entry:
        return entry
    path = folder / entry["package"]
    path.write_bytes(without_secrets(entry["failure"]).encode(errors="replace"))
    return {**entry, "failure": str(path)}
