"""This module makes a pip that we have started take each package from the first index that has it.

pip by itself takes the best release of any index. In an environment of uv, Poetry or pixi that could install, or even
run, a namesake which the environment's own tool would never see.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import ExitStack
from typing import Any, Collection

from pip._internal.exceptions import PipError
from pip._internal.index.package_finder import PackageFinder
from pip._internal.models.search_scope import SearchScope
from pip._internal.utils.urls import url_to_path

from unstated.model.specs import canonical
from unstated.pip_hook.seams.check import patched


def follow_precedence(text: str, patches: ExitStack) -> None:
    """Patch pip's finder to go by the JSON that installers/pip/backend.py has written.

    Its `ranks` lists groups of indexes, the first group first, and gives each index the HTTP statuses by which it says
    that it lacks a package. Its `tied` lists the packages that no index may serve, since the project gives them a
    source of their own.
    """
    precedence = json.loads(text)
    find_all_candidates = PackageFinder.find_all_candidates
    serving: dict[str, list[str]] = {name: [] for name in precedence["tied"]}

    def serving_indexes(finder: Any, name: str) -> list[str]:
        session = finder._link_collector.session
        ranks = [{url: rank[url] for url in finder.index_urls if url in rank} for rank in precedence["ranks"]]
        for rank in ranks:
            if any(_may_have(session, f"{url.rstrip('/')}/{name}/", absent) for url, absent in rank.items()):
                return list(rank)
        return list(finder.index_urls)

    def find_in_first_rank(finder: Any, project_name: str) -> Any:
        name = canonical(project_name)
        if name not in serving:
            serving[name] = serving_indexes(finder, name)
        scope = SearchScope(finder.find_links, serving[name], finder.search_scope.no_index)
        with patched(finder, "search_scope", scope):
            return find_all_candidates(finder, project_name)

    patches.enter_context(patched(PackageFinder, "find_all_candidates", find_in_first_rank))


def _may_have(session: Any, page: str, absent: Collection[int]) -> bool:
    """Return False only where an index has said that it has no such package. If it does not answer, return True."""
    if page.startswith("file:"):
        return os.path.isdir(url_to_path(page))
    try:
        response = session.get(page, headers={"Accept": "text/html", "Cache-Control": "max-age=0"})
    except (OSError, PipError):
        return True
    if response.status_code in absent:
        return False
    return not response.ok or bool(re.search(r'href=|"url"', response.text))
