"""uv and a Python: the machine's own, or else fetched."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from unstated.base.errors import UnstatedError
from unstated.base.processes import query
from unstated.base.settings import WITHOUT_RULES
from unstated.facts.machine.host import is_offline
from unstated.facts.machine.project import UV, find_program
from unstated.installers.session import Session
from unstated.installers.side.fetching import Fetch, fetch
from unstated.model.versions import contains

_UV = ">=0.9.25"  # the first that can exempt one package from the date


def find_uv(session: Session) -> str:
    """A private copy is kept in the cache, so that no environment is burdened with it."""
    private = session.book.settings.cache_dir / UV
    for found in filter(None, [find_program(UV), shutil.which(UV, path=private / "bin")]):
        if contains(_UV, [*query(found, "--version").stdout.split(), "0", "0"][1]):
            return found
    session.console.say(f"going to install uv into {private}")
    argv = [sys.executable, "-m", "pip", "install", "-qU", "--only-binary=:all:", "--target", private, f"{UV}{_UV}"]
    result = query(*argv, variables={**session.runner.variables, **WITHOUT_RULES})
    if not result:
        raise UnstatedError(f"could not install uv: {result.stderr.strip()[-500:]}")
    return str(shutil.which(UV, path=private / "bin"))


def make_venv(uv: str, python: str, session: Session) -> None:
    """A Python that is fetched goes into the environment, which then stands alone."""
    prefix = session.environment.prefix
    found = query(uv, "python", "find", "--no-project", "--system", "--no-python-downloads", f"cpython@{python}")
    base = Path(found.stdout.strip()) if found else None
    if not base or not _has_headers(base):
        if session.book.settings.system == "never" or is_offline():
            if not base:
                raise UnstatedError(f"this machine has no Python {python}, and conda-forge's may not be fetched")
        else:
            session.console.say(f"going to take Python {python} from conda-forge")
            home = session.environment.state / "python"
            fetch(session, Fetch([f"python {python}.*"], home))
            base = next(path for path in (home / "bin" / "python", home / "python.exe") if path.exists())
    made = query(uv, "venv", "--no-project", "--no-config", "--allow-existing", "--python", base, prefix)
    if not made:
        raise UnstatedError(f"could not make {prefix}: {made.stderr.strip()[-500:]}")


def _has_headers(python: Path) -> bool:
    code = "import os, ssl, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')"
    return bool(query(python, "-I", "-c", code))
