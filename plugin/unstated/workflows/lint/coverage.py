"""This module names the parts of a file that could not be read, and those that the checks can't judge."""

from __future__ import annotations

import re
from typing import Iterator

from unstated.facts.manifests.entries import Manifest, Refusal
from unstated.facts.manifests.projects import DOCKERFILE
from unstated.facts.manifests.requirements import Unread
from unstated.facts.manifests.scripts import ScriptManifest
from unstated.model.checks import Check, Outcome
from unstated.model.source import Place


def unread_in(manifest: Manifest) -> Iterator[Refusal]:
    """Yield each list of packages that the file names, and that could not be read."""
    yield from (refusal for refusal in manifest.refusals if isinstance(refusal, Unread))
    source = manifest.source
    if source.path.name.lower() == "setup.py" and not manifest.pip:
        mentions = list(re.finditer(r"""install_requires(?!['"]?\s*[=:]\s*\[\s*\])""", source.text))
        if mentions:
            place = Place(source, *mentions[-1].span())
            yield Unread(place, "install_requires is not read, since only a run can give it")
    keys = {key.text.strip("\"'") for key in manifest.keys}
    if keys - {"name", "prefix", "variables"} and keys.isdisjoint(("dependencies", "channels")):
        yield Unread(manifest.keys[0], "with no `dependencies` this is no environment of conda's, so it is not read")


def gaps_in(manifest: Manifest) -> Iterator[Check]:
    """Yield a `Check` marked "not run" for each part of the manifest that lint can't judge.

    One such part is dynamic dependencies in pyproject.toml. These results do not affect whether lint passes.
    """
    if isinstance(manifest, ScriptManifest):
        for place, what in manifest.unchecked:
            yield _gap(place, what)
    if re.fullmatch(DOCKERFILE, manifest.source.path.name.lower()) and not manifest.image:
        yield _gap(Place(manifest.source), "it has no FROM, so it describes no image")
    if manifest.source.path.name.lower() == "pyproject.toml" and not manifest.pip:
        for found in re.finditer(r"""(?m)^\s*(dynamic)\s*=\s*\[[^\]]*["']dependencies["']""", manifest.source.text):
            yield _gap(Place(manifest.source, *found.span(1)), "only a build can say what the project requires")
    for entry in manifest.pip:
        if "${" in entry.location and not entry.name:
            yield _gap(entry.place, f"only a run can say what {entry.text} stands for")


def _gap(place: Place, what: str) -> Check:
    return Check(str(place), Outcome.NOT_RUN, what, is_required=False)
