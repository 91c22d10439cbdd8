"""This module puts the pip hook into an environment, and takes it out."""

from __future__ import annotations

import sys
from pathlib import Path

from unstated.base.state import HOOK_MODULE, HookFiles
from unstated.base.storage import PACKAGE, read_text, write_atomically
from unstated.facts.machine.environment import Environment
from unstated.model.versions import contains


def supports(environment: Environment) -> bool:
    """Return whether the environment has a Python that the hook runs in, which is 3.8 or newer."""
    return bool(environment.python) and contains(">=3.8", environment.python_version or "0")


def _ships_the_hook(site: Path) -> bool:
    """Return whether unstated itself is installed in this site-packages, so that it owns the hook's files."""
    return (site / "unstated" / "__init__.py").exists()


def is_disabled(environment: Environment) -> bool:
    """Return whether `disable` has left its marker. An environment that was never enabled has no such marker."""
    return HookFiles(environment.site).off.exists()


def enable(environment: Environment) -> None:
    """Clear the off marker and copy the hook into site-packages, unless the hook ships there or can't run there."""
    files = HookFiles(environment.site)
    written = files.pointer.read()
    files.off.unlink(missing_ok=True)
    if _ships_the_hook(environment.site) or not supports(environment):
        return
    pointer = {"folder": str(PACKAGE.parent), "python": sys.executable}
    if written != {"format": files.pointer.format, **pointer}:
        files.pointer.write(**pointer)
    for copy in files.code:
        text = read_text(PACKAGE.parent / copy.name)
        if read_text(copy) != text:
            write_atomically(copy, text)


def disable(environment: Environment) -> None:
    """Remove the hook, and leave a marker that keeps the conda plugin from enabling it again."""
    _remove(environment.site)
    write_atomically(HookFiles(environment.site).off, "")


def _remove(site: Path) -> None:
    if _ships_the_hook(site):
        return
    files = HookFiles(site)
    files.pointer.check()
    for path in [*reversed(files.code), files.pointer.path, *site.glob(f"__pycache__/{HOOK_MODULE}.*")]:
        path.unlink(missing_ok=True)


def leave_old_sites(environment: Environment) -> bool:
    """Remove the hook from the site-packages of the Pythons that a conda environment had before its present one.

    Return whether the hook was enabled in any site-packages of the environment.
    """
    sites = environment.prefix.glob("lib/python*/site-packages")
    enabled = {site.resolve() for site in sites if HookFiles(site).pointer.exists()}
    for site in enabled - {environment.site.resolve()}:
        _remove(site)
    return bool(enabled)
