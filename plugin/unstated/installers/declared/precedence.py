"""uv, Poetry and pixi take a package from the first index that has it, where pip takes the best release of any."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Sequence
from urllib.parse import urlsplit

from unstated.base.storage import read_text
from unstated.facts.index.client import ABSENT, ABSENT_AT_A_VENDOR, Unreachable
from unstated.facts.index.files import File
from unstated.facts.machine.indexes import uv_tables
from unstated.facts.machine.project import PIXI, POETRY, Project, read_toml
from unstated.installers.declared.locks import Lock
from unstated.installers.session import Session

STRATEGY = "UV_INDEX_STRATEGY"  # among a session's pip settings, it shows that they come from a command of uv's


def at_home(session: Session, name: str) -> Session:
    """Returns a session in which pip asks only where the environment's tool would get a package. Raises Unreachable."""
    home = _home(session, name)
    if not home:
        return session
    # pip passes over an empty variable, and would then take the extra indexes of its own settings.
    only = {"PIP_INDEX_URL": home[0], "PIP_EXTRA_INDEX_URL": " ".join(home[1:] or home)}
    return replace(session, pip_settings={**session.index_settings, **only})


def has_namesake(session: Session, name: str) -> bool:
    """Tells whether an index that the tool passes over has another project of this name. A mirror shares a file."""
    home = _home(session, name)
    own = {file.sha256 for index in home for file in _files(session, index, name)} - {""}
    for index in (index for index in (session.index.pip.indexes if home else ()) if index not in home):
        with suppress(Unreachable):  # pip gets nothing from there either
            others = _files(session, index, name)
            if others and own.isdisjoint(file.sha256 for file in others):
                return True
    return False


def _home(session: Session, name: str) -> Sequence[str]:
    """Returns the indexes that may serve a package, or none where all of them may."""
    ranks, project = index_ranks(session), session.environment.project
    if len(ranks) < 2:
        return ()
    lock = Lock(read_text(project.lock) if project and project.tool != PIXI else "")
    locked = [index for rank in ranks for index in rank if lock.is_from(name, index)]
    return locked or next((rank for rank in ranks if any(_files(session, index, name) for index in rank)), ())


def index_ranks(session: Session) -> list[list[str]]:
    """Sorts the indexes as the tool does. The releases of one rank count together."""
    environment, project = session.environment, session.environment.project
    is_under_pip = session.pip_settings and STRATEGY not in session.pip_settings
    if (
        is_under_pip
        or not (project or environment.is_made_by_uv)
        or "PIP_EXTRA_INDEX_URL" not in session.index_settings
    ):
        return []
    indexes = list(dict.fromkeys(session.index.pip.indexes))
    if project and project.tool == POETRY:
        sources = read_toml(project.manifest).get("tool", {}).get(POETRY, {}).get("source", ())
        later = {row.get("url") for row in sources if row.get("priority") in ("supplemental", "secondary")}
        ranks = [[index for index in indexes if index not in later], [index for index in indexes if index in later]]
        return [rank for rank in ranks if rank]
    return [[index] for index in (*indexes[1:], *indexes[:1])] if _strategy(session) == "first-index" else []


def _strategy(session: Session) -> str:
    """Returns the `index-strategy` of uv or pixi."""
    project = session.environment.project
    if not project or project.tool != PIXI:
        return session.pip_settings.get(STRATEGY) or uvs_strategy(project)
    document = read_toml(project.manifest)
    own = document.get("tool", {}).get(PIXI, document)
    options = own.get("pypi-options") or own.get("workspace", {}).get("pypi-options", {})
    return str(options.get("index-strategy", "first-index"))


def uvs_strategy(project: Project | None) -> str:
    """Returns the `index-strategy` of uv in a project, or else that of `uv pip` in the working folder."""
    tables = [table for table, _ in uv_tables(project.root if project else Path.cwd())]
    tables += [] if project else [table.get("pip", {}) for table in tables]
    given = [option.partition("=") for option in (project.usage.options if project else ())]
    values = [*(table.get("index-strategy") for table in tables), os.environ.get(STRATEGY)]
    values += [value for name, _, value in given if name == "--index-strategy"]
    return next(filter(None, reversed(values)), "first-index")


def _files(session: Session, index: str, name: str) -> list[File]:
    book = session.book
    is_vendors = any(urlsplit(each.base).netloc == urlsplit(index).netloc for each in book.cuda.indexes)
    is_vendors |= index.startswith(tuple(book.settings.mirrors.values()))
    return session.index.files_now_at(
        f"{index.rstrip('/')}/{name}/", name, ABSENT_AT_A_VENDOR if is_vendors else ABSENT
    )
