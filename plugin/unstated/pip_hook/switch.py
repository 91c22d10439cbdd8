"""Puts the hook into an environment, and takes it out."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from unstated.base.storage import PACKAGE, read_text, write_atomically
from unstated.facts.machine.environment import Environment
from unstated.model.versions import contains

STEM = "_unstated_pip"
_COPIED = (".py", ".start", ".pth")  # the .pth comes last, and goes first: it imports the module
FORMAT = 1


def supports(environment: Environment) -> bool:
    """Whether the environment has a Python that the hook runs in: 3.8 or newer."""
    return bool(environment.python) and contains(">=3.8", environment.python_version or "0")


def _ships_it(site: Path) -> bool:
    """Where the distribution itself is installed, the files are its own."""
    return (site / "unstated" / "__init__.py").exists()


def is_disabled(environment: Environment) -> bool:
    """Whether `disable` has left its marker. An environment that was never enabled has none."""
    return (environment.site / f"{STEM}.off").exists()


def enable(environment: Environment) -> None:
    """Clears the off marker and copies the hook into site-packages, unless it ships there or can't run there."""
    site = environment.site
    (site / f"{STEM}.off").unlink(missing_ok=True)
    if _ships_it(site) or not supports(environment):
        return
    pointer = {"format": FORMAT, "folder": str(PACKAGE.parent), "python": sys.executable}
    files = {".json": json.dumps(pointer), **{end: read_text(PACKAGE.parent / f"{STEM}{end}") for end in _COPIED}}
    for end, text in files.items():
        if read_text(site / f"{STEM}{end}") != text:
            write_atomically(site / f"{STEM}{end}", text)


def disable(environment: Environment) -> None:
    """The marker also keeps the conda plugin from enabling it again."""
    _remove(environment.site)
    write_atomically(environment.site / f"{STEM}.off", "")


def _remove(site: Path) -> None:
    if not _ships_it(site):
        for path in [
            *(site / f"{STEM}{end}" for end in (*_COPIED[::-1], ".json")),
            *site.glob(f"__pycache__/{STEM}.*"),
        ]:
            path.unlink(missing_ok=True)


def leave_old_sites(environment: Environment) -> bool:
    """Clear the folders of the Pythons that a conda environment had before, and tell whether any site was enabled."""
    sites = {path.parent.resolve() for path in environment.prefix.glob(f"lib/python*/site-packages/{STEM}.json")}
    for site in sites - {environment.site.resolve()}:
        _remove(site)
    return bool(sites)
