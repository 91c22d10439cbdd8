"""A project has a say over some packages, also when its environment is changed without its tool."""

from __future__ import annotations

from typing import Collection

from unstated.base.errors import UnstatedError
from unstated.base.storage import read_text
from unstated.facts.machine.project import UV, find_program
from unstated.installers.declared.groups import groups_of, installed_groups
from unstated.installers.declared.locks import Lock
from unstated.installers.declared.precedence import has_namesake
from unstated.installers.session import Session
from unstated.model.facts import Package


def tied(session: Session) -> set[str]:
    """Returns the packages that the project takes from a source of their own, where pip might find a namesake."""
    project = session.environment.project
    return project.tied() if project else set()


def refuse_tied(session: Session, names: Collection[str]) -> None:
    """Raises UnstatedError if only the project's tool can get one of these."""
    project, found = session.environment.project, sorted(tied(session).intersection(names))
    if project and found:
        raise UnstatedError(
            f"{project.manifest} ties {' and '.join(found)} to a source, so only {project.tool} may install that. "
            f"To have it do so{project.frozen_by and f', without {project.frozen_by}'}: {session.runner.retry}"
        )
    environment = session.environment
    is_uvs = environment.is_made_by_uv and "pip" not in session.snapshot.facts.packages and find_program(UV)
    if is_uvs and not session.pip_settings:  # uv itself installs, by its own settings
        return
    for name in (name for name in names if has_namesake(session, name)):
        tool, condition = project.tool if project else UV, project and project.frozen_by
        way = f"To have it install that{f', without {condition}' if condition else ''}: {session.runner.retry}"
        raise UnstatedError(
            f"two indexes have different packages called {name}, and only {tool} goes by their order. "
            + ("Add it to your own command, which names them" if session.pip_settings else way)
        )


def is_kept(session: Session, name: str, earlier: Package | None = None) -> bool:
    """Tells whether the project has come to need a package as it is, so that an undo is to leave it. It says so."""
    project, now = session.environment.project, session.snapshot.facts.packages.get(name)
    if not project or not now:
        return False
    environment = session.environment.prefix.name
    lock = Lock(read_text(project.lock), environment)
    if not lock.has(now) or (earlier and lock.has(earlier)):
        return False
    members = groups_of(project, environment)
    if name not in lock.closure(each for group in installed_groups(session, project, lock) for each in members[group]):
        return False
    session.console.say(f"{now} stays, since {project.lock.name} has it")
    return True
