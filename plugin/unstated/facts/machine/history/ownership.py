"""This module tells which files the packages of a history's present state own."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Iterable

from unstated.base.storage import read_json
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.contents import contents_of
from unstated.facts.machine.history.glance import own_sites
from unstated.facts.machine.installed_files import record_rows
from unstated.model.history import Installed


def record_path(environment: Environment, package: Installed) -> Path:
    """Return the path of a conda package's record."""
    return environment.prefix / "conda-meta" / f"{package.name}-{package.version}-{package.build}.json"


def paths_of(environment: Environment, package: Installed) -> list[Path]:
    """Return the files that an installed package's record lists."""
    if package.is_conda:
        return [environment.prefix / name for name in read_json(record_path(environment, package)).get("files") or ()]
    return [path for site in own_sites(environment) for path, _ in record_rows(site / package.folder)]


def unowned(environment: Environment, paths: Iterable[Path]) -> list[Path]:
    """Return what is left of some files that no installed package owns, with the copies that conda makes of them.

    For a file that is gone, the result has the first missing part of its path, so that an empty folder can be found.
    A linked folder or a file system that ignores case gives a file several paths, so files are told by their inodes.
    """
    owned = {path for package in contents_of(environment, {}, {}).values() for path in paths_of(environment, package)}
    left = {each for path in paths for each in (path, path.with_name(f"{path.name}.c~")) if each not in owned}
    present = {path for path in left if path.is_symlink() or path.is_file()}
    inodes = {*map(_inode, owned)} if present else set()
    missing = {_first_missing(path) for path in left if not os.path.lexists(path)}
    return [
        *(path for path in present if _inode(path) not in inodes),
        *{path.parent: path for path in missing}.values(),
    ]


def _inode(path: Path) -> tuple[int, int] | None:
    """Return the inodes of a file's folder and of the file, since conda links one file into several folders."""
    with suppress(OSError):
        return path.parent.stat().st_ino, path.lstat().st_ino
    return None


def _first_missing(path: Path) -> Path:
    while not os.path.lexists(path.parent):
        path = path.parent
    return path


def follows_python(environment: Environment, package: Installed) -> bool:
    """Return whether a package is a noarch one, which conda links into the site-packages of the Python at hand."""
    if not package.is_conda:
        return False
    record = read_json(record_path(environment, package))
    return "python" in str(record.get("noarch")) or record.get("package_type") == "noarch_python"
