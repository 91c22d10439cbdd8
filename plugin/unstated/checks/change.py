"""This module describes what an install changes, and tells whether the result needs checking.

Every install imports this module, so it must stay quick to import. The checks are imported only if they have to run.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from unstated.base.settings import NESTED
from unstated.base.storage import digest
from unstated.checks.stamps import contents_of, host_stamp
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import can_run
from unstated.rulebook import Rulebook

DRY_RUN_NOTE = "a real install also reads the installed files, and may then add or change more"


class Change(NamedTuple):
    """A change lists the packages that one install names, brings in and replaces, and the pins that a fix must keep."""

    named: Sequence[str] = ()
    arrived: Sequence[str] = ()
    replaced: Sequence[str] = ()  # of those that arrived, the ones that were there before
    pins: Sequence[str] = ()
    may_fix: bool = True
    may_import: bool = True  # the user has not asked that no package's code be run
    dates: Mapping[str, str] = {}  # when each release came out, as far as the installer knows
    may_read_uses: bool = True  # `setup` has the project's own code to try, and leaves failures in use to that


def is_inspectable(environment: Environment, book: Rulebook) -> bool:
    """Return whether inference is on, and the environment has a Python that runs on this machine."""
    return book.settings.infer and environment.python is not None and can_run(environment.platform())


def is_worth_a_look(environment: Environment, book: Rulebook, change: Change) -> bool:
    """Return whether to check an install's result: the install names or replaces a package, and we did not start it."""
    return bool(change.named or change.replaced) and NESTED not in os.environ and is_inspectable(environment, book)


def mark_of(environment: Environment, book: Rulebook, change: Change, files: Sequence[str]) -> Path:
    """Return the cache file which records that these files have passed the checks in a like environment."""
    imports = change.may_import and book.settings.verify
    packages = [change.named, change.arrived, change.replaced]
    key = digest([contents_of(environment), packages, imports, sorted(files), host_stamp(book)])
    return book.settings.cache_dir / "sound" / key


def begin(environment: Environment, change: Change, versions: Mapping[str, str]) -> None:
    """Record which packages are about to arrive, so that the next install can check them if this one is killed."""
    with suppress(OSError):
        if versions:
            environment.state_files.arriving.write(
                named=change.named, replaced=change.replaced, versions=dict(versions)
            )


def resumed(environment: Environment, change: Change, installed: Mapping[str, str]) -> Change:
    """Return the change with the packages added that a killed install has left.

    `installed` gives the versions present.
    """
    entry = environment.state_files.arriving.read()
    try:
        left = {name for name, version in entry["versions"].items() if installed.get(name) == version}
        return change._replace(
            named=sorted(left.intersection(entry["named"]).union(change.named)),
            arrived=sorted(left.union(change.arrived)),
            replaced=sorted(left.intersection(entry["replaced"]).union(change.replaced)),
        )
    except (KeyError, TypeError, AttributeError):
        return change


def end(environment: Environment) -> None:
    """Delete the record of the arriving packages, and our state folder too if nothing else is in that folder."""
    marker = environment.state_files.arriving
    if NESTED not in os.environ and marker.path.exists():
        marker.clear()
        with suppress(OSError):
            environment.state.rmdir()
            environment.state.parent.rmdir()
