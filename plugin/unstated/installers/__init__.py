"""This package holds the backends, which are the only code that starts an installer or reads its output.

To add a backend, write one class that follows `Backend` in protocol.py, and add one line to `BACKENDS`. A backend for
Python packages follows `WheelInstaller` too, most easily by deriving from `Pip`.
"""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from unstated.model.ecosystems import PYPI, Ecosystem

if TYPE_CHECKING:
    from unstated.installers.protocol import Backend, Installer, WheelInstaller
    from unstated.installers.session import Session
    from unstated.installers.side.backend import SidePrefixes

# For each ecosystem, the first backend that owns an environment is used.
BACKENDS = (
    "unstated.installers.conda.backend:Conda",
    "unstated.installers.uv.backend:Uv",
    "unstated.installers.old_pip.backend:OldPip",
    "unstated.installers.pip.backend:Pip",
)


def backend_of(session: Session, ecosystem: Ecosystem) -> Backend:
    """Return the registered backend that owns the session's environment, or that is to create it."""
    for name in BACKENDS:
        backend: type[Backend] = resolve_name(name)
        if backend.ecosystem is ecosystem and backend.owns(session):
            return backend(session)
    raise LookupError(f"no backend for {ecosystem.name} packages owns {session.environment.prefix}")


def wheel_installer(session: Session) -> WheelInstaller:
    """Return the installer that puts an index's packages into the environment, and edits no project's file."""
    return cast("WheelInstaller", session.backends.get(PYPI) or backend_of(session, PYPI))


def installers_of(session: Session) -> dict[Ecosystem, Installer]:
    """Return the installer for each of the environment's ecosystems, the preferred ecosystem first.

    An installer that a workflow has put in `session.backends` is used instead of the registered backend.
    """
    found: dict[Ecosystem, Installer] = {}
    for ecosystem in session.snapshot.facts.ecosystems:
        found[ecosystem] = session.backends.get(ecosystem) or _registered(session, ecosystem)
    return found


def side_prefixes(session: Session) -> SidePrefixes:
    """Return the backend that installs programs and libraries into side prefixes.

    That backend supplies what the host lacks and the environment's own installers can't provide.
    """
    from unstated.installers.side.backend import SidePrefixes

    return SidePrefixes(session)


def _registered(session: Session, ecosystem: Ecosystem) -> Installer:
    """Return the registered backend, wrapped in `InProject` if fixes are to be written to the project's file."""
    backend = backend_of(session, ecosystem)
    project = session.environment.project
    if not project or not session.edits_project:
        return backend
    from unstated.installers.project.backend import InProject  # tomlkit is slow to import

    return InProject(session, project, backend)
