"""This module lists the code that one list of requirements stands for, with a limit on the work that this takes."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from unstated.checks.project.code_files import is_code, shallowest_first, walk

MOST_FOLDERS = 5_000
MOST_NAMES = 200_000
# A file that lists or installs packages, by its name.
LISTS_PACKAGES = re.compile(
    r"(?i).*requirements.*\.(txt|in)|(conda|(.*[._-])?env(ironment)?([._-].*)?)\.ya?ml"
    r"|pyproject\.toml|pixi\.toml|pipfile|setup\.(py|cfg)"
)
# A module, or what a module is built, generated or copied from.
_MAY_BE_A_MODULE = re.compile(r"(\w+)\.(.*\.)?(py|pyx|pyc|pyi|so|pyd|i|ui|qrc|proto)(\.\w+)?")


class TooLarge(Exception):
    """This error means that a project is past a limit on what is read. Its text says which."""


@dataclass
class Listing:
    """A listing holds a project's code files, and the names under which its files and folders might be imported."""

    code_files: list[Path] = field(default_factory=list)  # the shallowest first
    apart: set[Path] = field(default_factory=set)  # the folders below the top that list requirements of their own
    names: set[str] = field(default_factory=set)  # of every folder and module
    top_names: set[str] = field(default_factory=set)  # of those in no package, which `sys.path` may come to reach
    errors: list[OSError] = field(default_factory=list)

    def is_apart(self, file: Path) -> bool:
        """Return whether a file is in a subfolder that lists requirements of its own."""
        return not self.apart.isdisjoint(file.parents)


def list_project(root: Path, own_list: Path) -> Listing:
    """List the project in a folder, for the list of requirements `own_list`. Raise TooLarge past the limits."""
    listing = Listing()
    found: list[Path] = []
    folder_count = 1
    file_count = 0
    for folder, folders, names in walk(root, listing.errors):
        folder_count += len(folders)
        file_count += len(names)
        if folder_count > MOST_FOLDERS or file_count > MOST_NAMES:
            raise TooLarge(f"its folder holds more than {MOST_FOLDERS:,} folders or {MOST_NAMES:,} files")
        is_package = "__init__.py" in names
        if folder not in (root, own_list.parent) and _has_its_own_list(names, is_package):
            listing.apart.add(folder)
        found += [folder / name for name in names if is_code(name)]
        modules = {match[1] for match in map(_MAY_BE_A_MODULE.fullmatch, names) if match}
        listing.names.update(modules, folders)
        if folder == root or not is_package:
            listing.top_names.update(modules, (name for name in folders if _may_hold_code(folder / name)))
    listing.code_files = shallowest_first(path for path in found if not listing.is_apart(path))
    return listing


def _has_its_own_list(names: list[str], is_package: bool) -> bool:
    """Return whether a folder's files list requirements. In a package, a setup.py is most often a module."""
    return any(LISTS_PACKAGES.fullmatch(name) and not (is_package and name == "setup.py") for name in names)


def _may_hold_code(folder: Path) -> bool:
    """Return whether a folder has a module in it, or is empty, as a submodule is that was not checked out."""
    with suppress(OSError):
        names = [path.name for path in folder.iterdir()]
        return not names or any(map(_MAY_BE_A_MODULE.fullmatch, names))
    return True
