"""This module finds what must move along with a release although its metadata does not say so, and so saves a run."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Sequence

from unstated.checks.shipped_loader import words_of
from unstated.checks.snapshot import Snapshot
from unstated.model.facts import Package
from unstated.model.specs import Spec
from unstated.model.versions import complement, contains
from unstated.planner.plan import matches_for
from unstated.repair.edits import Edit, Grounds
from unstated.repair.latitude import Latitude
from unstated.repair.overlay import Overlay

_MOST_EXTENSIONS = 20
_LARGEST_EXTENSION = 20_000_000  # bytes


def with_companions(edits: Sequence[Edit], snapshot: Snapshot, overlay: Overlay, latitude: Latitude) -> list[Edit]:
    """Return the edits, with the bounds that their releases are known to need. Raise UnstatedError if one is absent."""
    packages = snapshot.facts.packages
    found = {edit.name: edit for edit in edits}
    for edit in edits:
        if not edit.release or edit.release.version == packages[edit.name].version:
            continue
        package = packages[edit.name]._replace(version=edit.release.version)
        for bound in (*_by_the_rules(package, snapshot), *_by_the_signatures(package, overlay.site_of(edit), snapshot)):
            other = packages.get(bound.name)
            if other and bound.name not in found and not bound.contains(other.version):
                release = latitude.newest_within(other, bound, f"{package} takes {bound}")
                if release:
                    found[bound.name] = Edit(bound.name, Grounds.COMPANION, release, bound=bound, error=edit.error)
    return list(found.values())


def _by_the_rules(package: Package, snapshot: Snapshot) -> Iterator[Spec]:
    for rule, _ in matches_for(package, snapshot.facts, snapshot.book):
        if not rule.soft:
            yield from rule.constrains


def _by_the_signatures(package: Package, site: Path, snapshot: Snapshot) -> Iterator[Spec]:
    """Yield a bound for each installed package that a staged release's extensions were not compiled for."""
    rows = [
        row
        for row in snapshot.book.table("signatures")["binary"]
        if row["package"] != package.name
        and (other := snapshot.facts.packages.get(row["package"]))
        and contains(row["versions"], other.version)
    ]
    extensions = sorted(path for pattern in ("*.so", "*.pyd") for path in site.rglob(pattern)) if rows else []
    for path in [each for each in extensions if each.stat().st_size < _LARGEST_EXTENSION][:_MOST_EXTENSIONS]:
        content = path.read_bytes()
        for row in rows:
            held = {word for word in words_of(row) if word.encode() in content}
            if held.issuperset([*row["holds"], row["sure"]]) and held.isdisjoint(row["lacks"]):
                yield Spec(row["package"], complement(row["versions"])[-1])
