"""This module stops a linted file from making the linter read, and then quote, arbitrary files of the user's."""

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
    """Raise Unreadable unless `path` may be read on behalf of the file `linted`, which names or links to `path`.

    Any file in the project may be read, except hidden files such as .env. A hidden file, or a file outside the project,
    may be read only if its name is typical of a list of requirements.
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
    """Return a file's project folder: its git repository, else the working folder if above it, else its parent."""
    folder = Path(os.path.realpath(linted.absolute().parent))
    home = Path(os.path.realpath(Path.home()))
    around = [each for each in (folder, *folder.parents) if each != home and each not in home.parents]
    repositories = [each for each in around if os.path.exists(each / ".git")]
    working = [each for each in around if each == Path.cwd()]
    return [*repositories, *working, folder][0]
