"""Decides whether a project is itself a package that has to be installed."""

from __future__ import annotations

import re
from pathlib import Path

from unstated.machine.project import read_toml
from unstated.manifests.entries import Manifest
from unstated.storage import read_text

_NO_PACKAGE = (("uv", "package"), ("poetry", "package-mode"), ("pdm", "distribution"))  # each tool's key for that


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
