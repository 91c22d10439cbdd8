"""This module finds an older release of a package, for a user who must keep a companion that the newest one has left.

pip would do the same if the user had named the package's extra, and so this overrides nothing that the user has said.
"""

from __future__ import annotations

from unstated.base.errors import UnstatedError
from unstated.facts.index.files import applicable
from unstated.installers.protocol import Release
from unstated.installers.session import Session
from unstated.model.facts import Package
from unstated.model.specs import name_in
from unstated.planner.actions import Match
from unstated.repair.bounds import bound_where
from unstated.repair.catalog import Catalog
from unstated.rulebook.learned import inferred_rule


def holding_back(package: Package, companion: Package, catalog: Catalog, session: Session) -> Match | None:
    """Return the match that keeps a package to the releases whose extras admit a companion, or None if none does."""
    facts = session.snapshot.facts

    def admits(release: Release) -> bool:
        lines = session.index.requirements(release.file) if release.file.is_wheel else []
        unmarked = [line.partition(";")[0] for line in lines if name_in(line) == companion.name]
        return any(spec.contains(companion.version) for spec in applicable(unmarked, facts.platform, facts.python))

    try:
        bound = bound_where(admits, package, [f"<{package.version}"], catalog.releases(package))
    except UnstatedError:
        return None
    if not bound:
        return None
    why = f"Later releases of {package.name} no longer work with {companion}."
    return Match(inferred_rule(companion, package.name, why, constrains=(bound,)), companion)
