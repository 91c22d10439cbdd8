"""The backends: the only code that knows which tool owns an environment, and how to run it."""

from __future__ import annotations

from unstated.installers.conda.backend import Conda
from unstated.installers.pip import Pip
from unstated.installers.protocol import Installer, WheelInstaller
from unstated.installers.session import Session
from unstated.installers.side.backend import SidePrefixes
from unstated.installers.uv.backend import Uv
from unstated.model.ecosystems import Ecosystem


def wheel_installer(session: Session) -> WheelInstaller:
    """The backend that puts the index's packages into the environment itself."""
    return Uv(session) if Uv.owns(session) else Pip(session)


def installers_of(session: Session) -> dict[Ecosystem, Installer]:
    """The environment's backends, the preferred one first. A new one is chosen here, and nowhere else."""
    wheels, project = wheel_installer(session), session.environment.project
    known: dict[Ecosystem, Installer] = {Conda.ecosystem: Conda(session, wheels), wheels.ecosystem: wheels}
    if project and session.edits_project:
        from unstated.installers.project.backend import InProject  # tomlkit is slow to import

        known = {ecosystem: InProject(session, project, inner) for ecosystem, inner in known.items()}
    return {ecosystem: known[ecosystem] for ecosystem in session.snapshot.facts.ecosystems}


def side_prefixes(session: Session) -> SidePrefixes:
    """The backend for what neither the host nor those have."""
    return SidePrefixes(session)
