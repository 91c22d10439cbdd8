"""This module tells which of a project's instructions `setup` has followed, and which it leaves to the user."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Iterable

from unstated.base.console import without_secrets
from unstated.facts.manifests.entries import Manifest
from unstated.model.source import Place
from unstated.model.versions import overlap
from unstated.workflows.results import Instruction
from unstated.workflows.setup.requirements import Requirements
from unstated.workflows.setup.system_needs import stated_needs


def title_of(manifest: Manifest, folder: Path) -> str:
    """Return the files that a manifest was read from, as messages name them."""
    sources = [each for each in (manifest.instructed_by, manifest.source) if each and each.text]
    return " with ".join(dict.fromkeys(os.path.relpath(each.path, folder) for each in sources)) or "its imports"


def account_of(manifest: Manifest, requirements: Requirements, python: str) -> dict[str, Any]:
    """Return the fields of the result that list the instructions: `taken`, `needs` and `left_over`."""

    def listed(rows: Iterable[tuple[Place, str, str]]) -> list[Instruction]:
        folder = requirements.sources.project
        return [
            Instruction(
                Path(os.path.relpath(place.source.path, folder)).as_posix(), place.line, without_secrets(text), why
            )
            for place, text, why in rows
        ]

    needs = stated_needs(manifest, requirements)
    named = manifest.named_python
    is_overruled = named and not overlap(named.versions, f"=={python}.*")
    overruled = [each for each in manifest.taken if is_overruled and named and each == named.as_taken()]
    passed_over = [(each.place, each.text, f"Python {python} was taken instead") for each in overruled]
    return {
        "taken": listed((each.place, each.text, "") for each in manifest.taken if each not in overruled),
        "needs": listed((each.place, each.need.name, f"for {each.package}") for each in needs),
        "left_over": listed([*passed_over, *manifest.left_over]),
    }
