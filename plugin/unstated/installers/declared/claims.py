"""This module protects the packages that a project's file or lock controls, when we install without its tool."""

from __future__ import annotations

from typing import Collection

from unstated.base.errors import UnstatedError
from unstated.facts.machine.project import UV, find_program
from unstated.facts.manifests.declarations import tied_names
from unstated.installers.declared.groups import installed_groups
from unstated.installers.declared.precedence import has_namesake
from unstated.installers.project_tools import tool_of
from unstated.installers.session import Session
from unstated.model.facts import Package


def tied(session: Session) -> set[str]:
    """Return the names of the packages for which the project's file specifies a source.

    pip must not install these, since it might find an unrelated package of the same name.
    """
    project = session.environment.project
    return tied_names(project) if project else set()


def refuse_tied(session: Session, names: Collection[str]) -> None:
    """Raise UnstatedError if only the project's tool can get one of these packages from the right source."""
    environment = session.environment
    project = environment.project
    condition = f", without {project.frozen_by}" if project and project.frozen_by else ""
    found = sorted(tied(session).intersection(names))
    if project and found:
        raise UnstatedError(
            f"{project.manifest} ties {' and '.join(found)} to a source, so only {project.tool} may install that. "
            f"To have it do so{condition}: {session.runner.retry}"
        )
    is_uvs = environment.is_made_by_uv and "pip" not in session.snapshot.facts.packages and find_program(UV)
    if is_uvs and not session.pip_settings:  # uv itself installs, by its own settings
        return
    name = next((name for name in names if has_namesake(session, name)), None)
    if not name:
        return
    if session.pip_settings:
        advice = "Add it to your own command, which names them"
    else:
        advice = f"To have it install that{condition}: {session.runner.retry}"
    tool = project.tool if project else UV
    raise UnstatedError(
        f"two indexes have different packages called {name}, and only {tool} goes by their order. {advice}"
    )


def is_kept(session: Session, name: str, earlier: Package | None = None) -> bool:
    """Return whether an undo must leave a package alone, because the project now needs its locked release.

    If so, tell the user that the package stays. `earlier` is the release that the undo would put back.
    """
    project = session.environment.project
    now = session.snapshot.facts.packages.get(name)
    if not project or not now:
        return False
    tool = tool_of(project)
    lock = tool.read_lock(session.environment.prefix.name)
    if not lock.has(now) or (earlier and lock.has(earlier)):
        return False
    members = tool.groups(session.environment.prefix.name)
    listed = [each for group in installed_groups(session.snapshot, tool, lock) for each in members[group]]
    if name not in lock.closure(listed):
        return False
    session.console.say(f"{now} stays, since {project.lock.name} has it")
    return True
