"""uv, Poetry and pixi take a package from the first index that has it, where pip takes the best release of any."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Sequence

from unstated.facts.index.client import Unreachable
from unstated.facts.index.files import File
from unstated.facts.index.repositories import bare
from unstated.installers.addresses import absent_statuses
from unstated.installers.project_tools import tool_of
from unstated.installers.project_tools.base import ranks_under
from unstated.installers.project_tools.uv import STRATEGY, uvs_strategy
from unstated.installers.session import Session


def with_serving_indexes(session: Session, name: str) -> Session:
    """Return a session in which pip asks only the indexes from which the environment's tool would take a package.

    Raise Unreachable if an index does not answer.
    """
    serving = _serving_indexes(session, name)
    if not serving:
        return session
    # pip passes over an empty variable, and would then take the extra indexes of its own settings.
    only = {"PIP_INDEX_URL": serving[0], "PIP_EXTRA_INDEX_URL": " ".join(serving[1:] or serving)}
    return replace(session, pip_settings={**session.index_settings, **only})


def has_namesake(session: Session, name: str) -> bool:
    """Return whether an index that the tool passes over has another project of this name.

    An index that shares a file with the chosen index is a mirror, and does not count.
    """
    serving = _serving_indexes(session, name)
    if not serving:
        return False
    own = {file.sha256 for index in serving for file in _files(session, index, name)} - {""}
    for index in session.index.pip.indexes:
        if index in serving:
            continue
        with suppress(Unreachable):  # pip gets nothing from there either
            others = _files(session, index, name)
            if others and own.isdisjoint(file.sha256 for file in others):
                return True
    return False


def _serving_indexes(session: Session, name: str) -> Sequence[str]:
    """Return the indexes from which the environment's tool would take a package, or none if any index will do."""
    ranks = index_ranks(session)
    if len(ranks) < 2:
        return ()
    if project := session.environment.project:
        locked = {bare(address).rstrip("/") for address in tool_of(project).locked_indexes(name)}
        if found := [index for rank in ranks for index in rank if bare(index).rstrip("/") in locked]:
            return found
    return next((rank for rank in ranks if any(_files(session, index, name) for index in rank)), ())


def index_ranks(session: Session) -> list[list[str]]:
    """Return the indexes grouped by the priority that the environment's tool gives them, highest first.

    The releases of the indexes in one group are pooled. The list is empty if all indexes have equal priority.
    """
    project = session.environment.project
    is_under_pip = bool(session.pip_settings) and STRATEGY not in session.pip_settings
    has_a_tool = bool(project) or session.environment.is_made_by_uv
    if is_under_pip or not has_a_tool or "PIP_EXTRA_INDEX_URL" not in session.index_settings:
        return []
    indexes = list(dict.fromkeys(session.index.pip.indexes))
    strategy = session.pip_settings.get(STRATEGY)
    if project:
        return tool_of(project).rank_indexes(indexes, strategy)
    return ranks_under(strategy or uvs_strategy(None), indexes)


def _files(session: Session, index: str, name: str) -> list[File]:
    """Return the files that one index has for a package. A vendor's index may refuse a name that it lacks."""
    page = f"{index.rstrip('/')}/{name}/"
    return session.index.files_now_at(page, name, absent_statuses(index, session.book))
