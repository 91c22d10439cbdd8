"""This module finds the leads against an error that shows only once a try has added a package."""

from __future__ import annotations

from typing import Iterator, Sequence

from unstated.model.history import HistoryEntry
from unstated.model.versions import intersect, parse_version
from unstated.repair.edits import Edit, Grounds, Lead
from unstated.repair.scene import Scene

_MOST_SERIES = 2  # of an added package, before the one that was tried first


def as_it_last_was(edits: Sequence[Edit], scene: Scene, entries: Sequence[HistoryEntry]) -> Iterator[Lead]:
    """Yield, for each package that the edits add, the older release that the environment has had before."""
    for edit, version in _additions(edits, scene):
        changes = ((entry, change) for entry in reversed(entries) for change in entry.changes)
        for entry, change in changes:
            if change.name == edit.name and change.before:
                earlier = parse_version(change.before.version)
                if earlier < parse_version(version):
                    why = f"as before install {entry.number}, of {entry.time[:10]}"
                    yield Lead([_within(edit, f"<={earlier.public}", Grounds.RECENT)], why)
                break


def of_an_earlier_series(edits: Sequence[Edit], scene: Scene) -> Iterator[Lead]:
    """Yield, for each package that the edits add and that the error or its line involves, the series before."""
    for edit, version in _additions(edits, scene):
        module = edit.name.replace("-", "_")
        if edit.grounds is Grounds.ASKED and module in f"{scene.outcome.output} {scene.failing_source}".lower():
            release = parse_version(version)
            lead, last = ("", release.major) if release.major else ("0.", release.minor)
            for number in range(last, max(0, last - _MOST_SERIES), -1):
                yield Lead([_within(edit, f"<{lead}{number}", Grounds.SUSPECTED)], "its newest release fails too")


def _additions(edits: Sequence[Edit], scene: Scene) -> list[tuple[Edit, str]]:
    """Return the edits that add a package, each with the version that the run had."""
    laid = scene.outcome.laid
    return [(edit, laid[edit.name]) for edit in edits if edit.name in laid.keys() - scene.owners.packages.keys()]


def _within(edit: Edit, versions: str, grounds: Grounds) -> Edit:
    assert edit.spec
    return edit._replace(grounds=grounds, spec=edit.spec._replace(versions=intersect(edit.spec.versions, versions)))
