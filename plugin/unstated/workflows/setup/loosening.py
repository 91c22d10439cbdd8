"""This module chooses the line of a project's request to loosen or drop, when no date lets the request resolve.

A package that unstated has added is dropped first. Next, one of the project's own version ranges is removed. Last, a
package with no range is dropped.
"""

from __future__ import annotations

from typing import Sequence

from unstated.facts.index.client import local_path
from unstated.facts.index.repositories import bare
from unstated.facts.manifests.entries import Entry
from unstated.installers.addresses import at, location_of
from unstated.installers.failures import (
    BuildFailure,
    CheckoutFailure,
    InstallerFailure,
    NoSolution,
    Unavailable,
)
from unstated.installers.uv.cutoffs import Cutoffs
from unstated.installers.uv_errors import is_about_location
from unstated.workflows.setup.requirements import Requirements


def loosen_after(failure: InstallerFailure, requirements: Requirements, cutoffs: Cutoffs, *, may_build: bool) -> bool:
    """Change the requirements so that uv may get past a failure, and return whether anything could be changed.

    Raise Unavailable if a repository or a private package can't be had, since nothing may stand in for those.
    """
    located = _location_behind(requirements, failure)
    if located and isinstance(failure, CheckoutFailure):
        raise Unavailable(at(located.place, f"{located.location} can't be fetched: {failure.cause}"))
    if located and isinstance(failure, BuildFailure) and (not may_build or _is_itself(requirements, located)):
        requirements.others.remove(located)
        requirements.unresolved.append(located)
        return True
    return failure.conflict is not None and _loosen_a_line(requirements, failure.conflict, cutoffs)


def _loosen_a_line(requirements: Requirements, conflict: NoSolution, cutoffs: Cutoffs) -> bool:
    """Loosen one of the requirements that a conflict blames, and return whether any could be loosened."""
    blamed = [name for name in conflict.blamed if name in requirements.pip]
    requirements.repositories.fetch(blamed)
    name = _first_to_give_way(requirements, blamed)
    if not name:
        return False
    if (
        requirements.sources.has_private
        and not requirements.is_ours(name)
        and not requirements.repositories.files(name)
    ):
        raise Unavailable(at(requirements.pip[name][0].place, f"none of the indexes has {name}"))
    cutoffs.exempt.discard(name)
    requirements.loosen(name, conflict.cause[:160])
    return True


def _first_to_give_way(requirements: Requirements, blamed: Sequence[str]) -> str | None:
    """Choose which package in a conflict to loosen or drop, or return None if none may be.

    Prefer a package that unstated has added, then a package with a version range, and then a package with no range.
    """
    for name in blamed:
        if requirements.is_ours(name):
            return name
    loose = [name for name in blamed if not requirements.is_firm(name)]
    for name in loose:
        if any(entry.versions for entry in requirements.pip[name]):
            return name
    # A package with no range is left out only where no package that must stay is at fault.
    return loose[-1] if loose and len(loose) == len(blamed) else None


def _location_behind(requirements: Requirements, failure: InstallerFailure) -> Entry | None:
    """Return the line with a folder, an archive or a repository that a failure is about, if there is one."""
    for entry in requirements.others:
        address = bare(location_of(entry, requirements.sources.project).usable)
        if is_about_location(failure, entry.name, address):
            return entry
    return None


def _is_itself(requirements: Requirements, entry: Entry) -> bool:
    """Return whether a line's location is the project's own folder."""
    project = requirements.sources.project
    return local_path(location_of(entry, project).usable) == project
