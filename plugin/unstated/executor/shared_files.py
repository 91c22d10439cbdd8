"""This module restores the preferred distribution's files where two distributions install into one folder."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

from unstated.facts.machine.installed import distributions
from unstated.facts.machine.installed_files import files_of, record_rows
from unstated.installers import installers_of
from unstated.installers.session import Session
from unstated.planner.actions import RestoreFiles


def is_whole(session: Session, action: RestoreFiles) -> bool:
    """Return whether a package's files are undamaged, or the current command does not concern that package."""
    return not session.scope.concerns(action.match.package.name, *action.variants) or not _damaged(session, action)


def restore(session: Session, action: RestoreFiles) -> None:
    """Have a package's installer write that package's files again."""
    package = action.match.package
    if session.begin(f"put back the files of {package}, which another package has displaced"):
        installers_of(session)[package.ecosystem].restore_files(package, _damaged(session, action))


def _damaged(session: Session, action: RestoreFiles) -> list[Path]:
    environment, package = session.environment, action.match.package
    found = distributions(environment).get(package.name)
    if not found:
        return []
    own = set(files_of(environment, package))  # conda may have left out files that the wheel had
    shared = {path for other in action.over for path in files_of(environment, other)}
    inside = (
        (path, hash) for path, hash in record_rows(found[1]) if hash and path in own and found[1].parent in path.parents
    )
    return [path for path, hash in inside if not path.exists() or (path in shared and _differs(path, hash))]


def _differs(path: Path, recorded: str) -> bool:
    algorithm, _, expected = recorded.partition("=")
    actual = hashlib.new(algorithm, path.read_bytes()).digest()
    return expected not in (base64.urlsafe_b64encode(actual).decode().rstrip("="), actual.hex())
