"""This module tells, by a file's name and place, which code its packages are meant for."""

from __future__ import annotations

import os
import re
import tempfile
from enum import Enum
from pathlib import Path
from typing import Iterator, NamedTuple

from unstated.checks.project.listing import LISTS_PACKAGES

_FARTHEST_ABOVE = 4  # folders
_LOCK = re.compile(r"(?i)(uv|poetry|pdm|pipfile)\.lock|pylock(\..+)?\.toml")
_PLAIN_WORDS = re.compile(r"requirements?|env|environment|conda|pip|pyproject|pixi|pipfile|setup|uv|poetry|pdm|pylock")
_OF_OTHER_WORK = (
    r"dev|devel|develop|development|tests?|testing|docs?|documentation|sphinx|mkdocs|rtd|readthedocs|lint|linters?"
    r"|linting|style|typing|types|mypy|ci|github|build|release|publish|packaging|constraints?|optional|opt|extras?"
    r"|bench(marks?)?|examples?|notebooks?|demo|tools|coverage|tox|min|minimal|minimum|upstream|nightly"
)
_FOLDERS_OF_OTHER_WORK = re.compile(r"(?i)\.?(docs?|documentation|tests?|testing|ci|github|devtools|devcontainer)")
_FOLDERS_OF_LISTS = re.compile(r"(?i)\.?(requirements(\.d)?|reqs|envs?|environments?|conda([_-]envs?)?|binder)")
_SHARED_IN_A_HOME = ("Desktop", "Documents", "Downloads")


class Role(Enum):
    """A role says what a list of packages is for."""

    MAIN = "main"  # the project's code
    VARIANT = "variant"  # the same on some machines, or a part of what it needs, as requirements-gpu.txt is
    OTHER_WORK = "other work"  # the project's tests, documents or tools


class Scope(NamedTuple):
    """A scope is the folder whose code a list of packages is meant for."""

    root: Path
    role: Role


def role_of(path: Path) -> Role:
    """Return what a list of packages is for, going by its name."""
    words = [word for word in re.split(r"[\W_]+", path.stem.lower()) if word and not _PLAIN_WORDS.fullmatch(word)]
    if any(re.fullmatch(_OF_OTHER_WORK, word) for word in words):
        return Role.OTHER_WORK
    return Role.VARIANT if words else Role.MAIN


def scope_of(file: Path) -> Scope | None:
    """Return the code that a file lists packages for, or None if it lists them for none that lies beside it."""
    path = Path(os.path.abspath(file))
    folder = path.parent
    role = role_of(path)
    is_among_lists = bool(_FOLDERS_OF_LISTS.fullmatch(folder.name)) and not _is_a_repository(folder)
    is_a_list = LISTS_PACKAGES.fullmatch(path.name) or _LOCK.fullmatch(path.name)
    if not is_a_list and path.suffix.lower() not in (".yml", ".yaml", *([".txt", ".in"] if is_among_lists else [])):
        return None
    if role is Role.OTHER_WORK or (path.suffix == ".in" and path.with_suffix(".txt").is_file()):
        return None
    scope = Scope(folder.parent, Role.VARIANT) if is_among_lists else Scope(folder, role)
    if _FOLDERS_OF_OTHER_WORK.fullmatch(scope.root.name) and not _is_a_repository(scope.root):
        return None
    return scope


def is_shared(folder: Path) -> bool:
    """Return whether a folder gathers unrelated files, as a home or the temporary folder does."""
    home = Path(os.path.expanduser("~"))
    shared = [
        home,
        home.parent,
        *(home / name for name in _SHARED_IN_A_HOME),
        Path(tempfile.gettempdir()),
        Path("/tmp"),
    ]
    return folder == folder.parent or os.path.realpath(folder) in [os.path.realpath(each) for each in shared]


def folders_above(root: Path) -> Iterator[Path]:
    """Yield the folders of the larger project that a folder may be a part of, up to the top of its repository."""
    folder = root
    for _ in range(_FARTHEST_ABOVE):
        if _is_a_repository(folder) or is_shared(folder.parent):
            return
        folder = folder.parent
        yield folder


def is_a_folder_of_lists(name: str) -> bool:
    """Return whether a folder's name says that it holds the lists of the folder above it."""
    return bool(_FOLDERS_OF_LISTS.fullmatch(name))


def _is_a_repository(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (".git", ".hg"))
