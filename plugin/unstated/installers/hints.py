"""This module formats the pip or uv command with which a user can install packages that we did not install."""

from __future__ import annotations

from typing import Sequence

from unstated.base.console import command_line, to_type, without_secrets
from unstated.facts.index.client import Index
from unstated.facts.machine.project import UV
from unstated.facts.manifests.tool_indexes import index_variables
from unstated.installers.project_tools.uv import STRATEGY
from unstated.installers.session import Session
from unstated.model.specs import Spec


def pip_command(session: Session, specs: Sequence[Spec]) -> str:
    """Return the `pip install` for the specs, with the indexes that the user's own command named.

    After a command of uv's that named indexes, the result is a command of uv's, since pip would merge those indexes.
    """
    if STRATEGY in session.pip_settings:
        return uv_command(session, specs)
    environment = session.environment
    options = _index_options(session, "--index-url", "--extra-index-url")
    return to_type([environment.python, "-m", "pip", "install", *environment.scheme, *options, *specs])


def uv_command(session: Session, specs: Sequence[Spec]) -> str:
    """Return the `uv pip install` for the specs, with the indexes that the user's own command named."""
    environment = session.environment
    options = _index_options(session, "--default-index", "--index")
    strategy = session.pip_settings.get(STRATEGY, "unsafe-best-match")  # without one, the settings are pip's
    if "--index" in options and strategy != "first-index":
        options += ["--index-strategy", strategy]
    return command_line([UV, "pip", "install", "--python", environment.python, *environment.scheme, *options, *specs])


def _index_options(session: Session, default_flag: str, extra_flag: str) -> list[str]:
    """Return command-line options for the session's indexes and find-links, less those configured anyway."""
    if not session.pip_settings:
        return []
    environment = session.environment
    told = session.index.pip
    usual = Index(
        session.book.settings.cache_dir, variables=index_variables(environment), prefix=environment.prefix
    ).pip
    options = []
    if usual.indexes and not told.indexes:
        options.append("--no-index")
    if told.indexes and told.indexes[:1] != usual.indexes[:1]:
        options += [default_flag, without_secrets(told.indexes[0])]
    for address in told.indexes[1:]:
        if address not in usual.indexes:
            options += [extra_flag, without_secrets(address)]
    for address in told.find_links:
        if address not in usual.find_links:
            options += ["--find-links", without_secrets(address)]
    return options
