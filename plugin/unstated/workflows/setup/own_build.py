"""Installs the project itself, where it is a package that has to be installed."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Callable, NamedTuple

from unstated.base.processes import end_of
from unstated.base.storage import read_text
from unstated.facts.machine.project import read_toml
from unstated.facts.manifests.entries import Manifest
from unstated.installers.session import Session
from unstated.installers.uv.resolver import UvResolver

_NO_PACKAGE = (("uv", "package"), ("poetry", "package-mode"), ("pdm", "distribution"))  # each tool's key for that


class OwnBuild(NamedTuple):
    """The install of the project has ended so."""

    error: str = ""
    command: str = ""  # what has done it, if `pip install -e .` can't


def build_file(folder: Path, manifest: Manifest, *, is_asked_for: bool) -> str:
    """Names the file that builds it, where its file asks for that or its modules can't be imported as they lie."""
    texts = {name: read_text(folder / name) for name in ("setup.py", "pyproject.toml")}
    files = [name for name, text in texts.items() if re.search(r"setup\(|build-system", text)]
    if is_asked_for:
        return next(iter(files), "pyproject.toml")
    tools, listed_in = read_toml(folder / "pyproject.toml").get("tool", {}), manifest.source.path.name
    is_denied = any(tools.get(tool, {}).get(key) is False for tool, key in _NO_PACKAGE)
    # Poetry's reader asks for the project wherever Poetry would find its modules.
    is_denied |= "poetry" in tools and listed_in in ("pyproject.toml", "poetry.lock")
    is_due = (folder / "src").is_dir() or bool(re.search("ext_modules|console_scripts", texts["setup.py"]))
    is_due |= listed_in in ("setup.py", "setup.cfg", "pyproject.toml")
    return files[0] if files and is_due and not is_denied else ""


def install_project(
    folder: Path, file: str, uv: UvResolver, session: Session, add_setuptools: Callable[[], Session]
) -> OwnBuild:
    """An old setup.py may need what the environment has, or its day's setuptools, so those are tried next."""
    session.console.say(f"going to install the project itself, which runs its {file}")
    log = session.runner.log("project")
    if uv.install_project(folder, log, is_isolated=True):
        return OwnBuild()
    causes = re.findall(r"(?im)^[\s|│]*(?!hint:)(\S*error\b.*|cause: .*)", end_of(log).partition("hint:")[0])
    if file == "setup.py":
        session = add_setuptools()
        log = session.runner.log("project")  # that of the first try is kept under failed/
    if uv.install_project(folder, log, is_isolated=False):
        return OwnBuild(command="pip install --no-deps --no-build-isolation -e .")
    develop = ["setup.py", "develop", "--no-deps"]
    if file == "setup.py" and session.runner.run([str(session.environment.python), *develop], log, cwd=folder):
        return OwnBuild(command=" ".join(["python", *develop]))
    return OwnBuild(f"{causes[-1].removeprefix('cause: ')[:200] if causes else 'it fails'}; see {log.parent}")
