"""This module makes the values that change when the cached result of an earlier check may no longer hold."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Iterator

from unstated import __version__
from unstated.base.storage import METADATA, read_text, stamp_of
from unstated.facts.machine.environment import Environment, conda_records
from unstated.facts.machine.installed import distributions
from unstated.rulebook import Rulebook

_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONPATH", "GLIBC_TUNABLES", "CUDA_VISIBLE_DEVICES")
_TABLES = ("in_use", "modules", "native", "providers", "removed", "signatures")


def code_stamp() -> object:
    """Return a value that changes with the code of the checks, since other code may answer differently."""
    files = [*_sources_in(os.path.dirname(__file__)), str(METADATA / "shims" / "confined.py")]
    return __version__, [*map(stamp_of, files)]


def _sources_in(folder: str) -> Iterator[str]:
    """Yield the Python files of a package and of its subpackages. Every install does, and `rglob` is far slower."""
    for name in sorted(os.listdir(folder)):
        if name.endswith(".py"):
            yield f"{folder}{os.sep}{name}"
        elif name != "__pycache__" and os.path.isdir(f"{folder}{os.sep}{name}"):
            yield from _sources_in(f"{folder}{os.sep}{name}")


def contents_of(environment: Environment) -> tuple[object, ...]:
    """Return a value that describes what is installed, and is equal for any two environments that hold the same."""
    records = {folder.name: stamp_of(folder / "RECORD")[:1] for _, folder in distributions(environment).values()}
    tops = [sorted(set(os.listdir(site)) - {"__pycache__"}) for site in environment.sites if site.is_dir()]
    made = environment.state_files.journal.read()
    return environment.python_version, records, conda_records(environment.prefix), tops, made


def host_stamp(book: Rulebook) -> object:
    """Return a value that changes with all that the checks go by outside the environment: code, tables and settings."""
    folders = [METADATA, book.bundle, *(folder / "tables" for folder in book.settings.rules)]
    files = [Path("/etc/ld.so.cache"), *(folder / f"{name}.toml" for folder in folders for name in _TABLES)]
    lifted = sorted(book.settings.skip | book.declined)
    return (
        code_stamp(),
        [*map(stamp_of, files)],
        [*map(os.environ.get, _VARIABLES)],
        lifted,
        book.settings.gpu,
        book.settings.cuda,
    )


def python_stamp(environment: Environment) -> object:
    """Return a value that tells the environment's Python from another build of the same version."""
    home = re.search(r"(?m)^home = (.*)", read_text(environment.prefix / "pyvenv.cfg"))
    if not home or not environment.python or Path(home[1]).is_relative_to(environment.prefix):
        return environment.python_version
    return environment.python_version, home[1], stamp_of(environment.python)[:2]
