"""This module decides whether a project is itself a package that has to be installed, and by which file."""

from __future__ import annotations

import re
from pathlib import Path

from unstated.base.storage import read_text
from unstated.facts.machine.sources import COMPILES
from unstated.facts.manifests.entries import Manifest
from unstated.facts.manifests.extensions import read_extensions
from unstated.facts.manifests.pyproject import is_declared_no_package
from unstated.facts.manifests.toml_file import toml_at


def build_file(folder: Path, manifest: Manifest, *, is_asked_for: bool, is_tested: bool = False) -> str:
    """Return the name of the file that builds the project in `folder`, or "" if the project is not to be installed.

    The project is installed if its list of requirements, `manifest`, asks for the project (`is_asked_for`), if
    `manifest` is the package's own metadata, or if the project's modules or commands work only after an install.
    A library whose tests are to run (`is_tested`) is installed too, since they may ask for its version or its plugins.
    """
    setup_py = read_text(folder / "setup.py")
    calls_setup = "setup(" in setup_py
    name = "setup.py" if calls_setup else "pyproject.toml"
    if is_asked_for:
        return name
    pyproject = toml_at(folder / "pyproject.toml")
    can_be_built = calls_setup or pyproject.get("build-system").value is not None
    if not can_be_built or is_declared_no_package(pyproject):
        return ""
    listed_in = manifest.source.path.name
    if pyproject.get("tool", "poetry").value is not None and listed_in in ("pyproject.toml", "poetry.lock"):
        return ""  # the readers of these two files ask for the project wherever Poetry would install it
    is_own_metadata = listed_in in ("setup.py", "setup.cfg", "pyproject.toml")
    compiles = read_extensions(folder, "setup.py").compiles
    needs_install = (folder / "src").is_dir() or compiles or "console_scripts" in setup_py
    return name if is_own_metadata or needs_install or is_tested else ""


def is_only_compiled(folder: Path, *, is_stated_in_place: bool) -> bool:
    """Return whether a folder's setup.py only compiles modules for the code around it, so that it needs no install.

    That is so if it lists no Python code to install, or if the instructions build it in place and nothing of it works
    only after an install.
    """
    setup_py = read_text(folder / "setup.py")
    if not COMPILES.search(setup_py):
        return False
    tables = read_text(folder / "setup.cfg") + read_text(folder / "pyproject.toml")
    if not re.search(r"packages|py[_-]modules|scripts|entry_points|\[project\]|\*\*\w", setup_py + tables):
        return True
    is_moved = (folder / "src").is_dir() or "package_dir" in setup_py + tables
    return is_stated_in_place and not is_moved and not re.search(r"scripts|entry.points|\[project\]", setup_py + tables)
