"""This module keeps a linted file from having us read, and then quote, any file of the user's that it cares to name."""

from __future__ import annotations

import os
import re
from pathlib import Path

from unstated.facts.manifests.source import Unreadable
from unstated.model.source import Place

_PLAIN_LIST = (".txt", ".in", ".pip")
_KNOWN_NAME = re.compile(
    r"(?i)(pyproject|pixi|pylock[\w.-]*)\.toml|pipfile|setup\.(cfg|py)|.*\.(lock|ipynb)|(docker|container)file.*"
    r"|.*(environment|conda).*\.ya?ml|(base|common|core|dev|docs?|prod(uction)?|tests?)\.(txt|in)"
)
_SAYS_WHAT_IT_IS = re.compile(r"(?i)req(uirement|s?\b)|constraint")


def require_within_reach(path: Path, linted: Path) -> None:
    """Raise Unreadable unless a file may be read for `linted`, which may have named it or may be a link to it.

    Any file of the project may be, but for the hidden ones such as .env. Those, and the files outside the project,
    may be read only if they are named as lists of packages are.
    """
    if path == linted and (not os.path.islink(path) or path.as_posix().startswith("/dev/")):
        return
    real = Path(os.path.realpath(path))
    project = _project_of(linted)
    if project in real.parents:
        is_hidden = any(part.startswith(".") for part in real.relative_to(project).parts)
        if not is_hidden or real.suffix in _PLAIN_LIST:
            return
    says_so = real.suffix in ("", *_PLAIN_LIST) and _SAYS_WHAT_IT_IS.search(f"{real.parent.name}/{real.name}")
    if not says_so and not _KNOWN_NAME.fullmatch(real.name):
        cause = f"it leads to {real}, which is hidden or outside the project, and is not named as a requirements file"
        raise Unreadable(Place.at(path, 1), cause)


def _project_of(linted: Path) -> Path:
    """Return the repository that a file lies in, or else the working folder if that holds it, or else its own."""
    folder = Path(os.path.realpath(linted.absolute().parent))
    home = Path(os.path.realpath(Path.home()))
    around = [each for each in (folder, *folder.parents) if each != home and each not in home.parents]
    repositories = [each for each in around if os.path.exists(each / ".git")]
    working = [each for each in around if each == Path.cwd()]
    return [*repositories, *working, folder][0]
