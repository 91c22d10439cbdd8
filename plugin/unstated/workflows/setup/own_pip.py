"""This module gives a project's environment a pip of its own, with the hook where the hook can run.

That pip is a tool and not a requirement, so it is not of the project's date, and the lock does not list it.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Iterator

from unstated.base.errors import UnstatedError
from unstated.base.processes import ask_python, precompile
from unstated.base.state import HookFiles
from unstated.facts.index.files import File
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions
from unstated.installers.runner import headline
from unstated.installers.session import Session
from unstated.installers.uv.answers import Pin
from unstated.installers.uv.resolver import Request, UvResolver
from unstated.model.pythons import release_date
from unstated.model.versions import contains, minor, parse_version
from unstated.pip_hook import switch
from unstated.workflows.setup.requirements import Requirements

PIP = "pip"
_HOOKABLE = ">=23.2"
_MODERN = ">=20.3"  # the first that takes today's manylinux wheels
_YEARS_SERVED = 4  # for which pip has supported each Python, at the least
# Debian and Fedora keep ensurepip's wheels in a folder of their own.
_FOLDERS_OF_WHEELS = """
import os, sysconfig
print(os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"))
print(sysconfig.get_config_var("WHEEL_PKG_DIR") or "")
"""


def install_pip(session: Session, requirements: Requirements, uv: str) -> list[str]:
    """Install pip unless the environment has one, and return a note if none could be installed."""
    if PIP in distributions(session.environment):
        return []
    resolver = UvResolver(uv, requirements.repositories, requirements.sources.project, session.runner)
    cause = "neither its Python nor an index has one"
    for pin in _candidates(session.environment, resolver, may_use_index=not requirements.requires_hashes):
        try:
            resolver.install([pin], {}, ())
        except UnstatedError as error:
            cause = headline(error)
        else:
            session.refresh()
            return []
    return [f"the environment has no pip: {cause}"]


def hook_pip(environment: Environment) -> None:
    """Enable the hook, if the environment's Python and pip are new enough for it and the user has not disabled it."""
    version, _ = distributions(environment).get(PIP, ("0", None))
    if switch.supports(environment) and contains(_HOOKABLE, version) and not switch.is_disabled(environment):
        switch.enable(environment)
        precompile(environment.python, HookFiles(environment.site).module)


def _candidates(environment: Environment, resolver: UvResolver, *, may_use_index: bool) -> Iterator[Pin]:
    """Yield the releases of pip to try. The one that comes with Python costs no download, so it goes first if good."""
    wanted = _HOOKABLE if switch.supports(environment) else _MODERN
    bundled = _bundled(environment)
    if may_use_index and not (bundled and contains(wanted, bundled.version)):
        for settings in _cutoffs(environment, resolver):
            # With `no_deps`, uv would not read which Pythons a release is for, and not every index lists that.
            with suppress(UnstatedError):
                yield from resolver.resolve(Request([PIP + wanted], settings=settings, no_build=True)).pins.values()
    if bundled:
        yield bundled


def _cutoffs(environment: Environment, resolver: UvResolver) -> Iterator[dict[str, str]]:
    """Yield uv's settings for a day on which pip still served this Python, and then those for today.

    The answer for a past day is cached, and uv need not read each later release to reject it.
    """
    released = release_date(minor(environment.python_version or "0.0"))
    if released and not resolver.users_cutoff:
        yield {"exclude-newer": f"{int(released[:4]) + _YEARS_SERVED}-12-31T23:59:59Z"}
    yield {}


def _bundled(environment: Environment) -> Pin | None:
    """Return the newest wheel of pip that comes with the environment's Python, if there is any."""
    folders = ask_python(environment.python, _FOLDERS_OF_WHEELS, cwd=environment.prefix).stdout.splitlines()
    for folder in map(Path, filter(None, folders)):
        if files := [File(path.name, path.as_uri()) for path in folder.glob("pip-*.whl")]:
            newest = max(files, key=lambda file: parse_version(file.version))
            return Pin(PIP, newest.version, [newest])
    return None
