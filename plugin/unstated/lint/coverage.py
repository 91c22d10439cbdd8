"""This module names the parts of a file that were read, and that the checks still can't judge."""

from __future__ import annotations

from typing import Iterator

from unstated.lint.context import LintContext
from unstated.manifests.scripts import ScriptManifest
from unstated.model.checks import Check, Outcome
from unstated.model.source import Place


def gaps_in(context: LintContext) -> Iterator[Check]:
    """Yields a check that was not run for each such part. The verdict does not depend on them."""
    manifest = context.manifest
    for place, what in manifest.unchecked if isinstance(manifest, ScriptManifest) else ():
        yield _gap(place, what)
    for entry in manifest.pip:
        if "${" in entry.location and not entry.name:
            yield _gap(entry.place, f"only a run can say what {entry.text} stands for")


def _gap(place: Place, what: str) -> Check:
    return Check(str(place), Outcome.NOT_RUN, what, is_required=False)
