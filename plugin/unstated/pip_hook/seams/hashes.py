"""This module words the lines that the user must add in pip's hash mode, where we can add no package ourselves."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

from unstated._compat import SpecifierSet
from unstated.base.storage import sha256_of
from unstated.model.versions import intersect
from unstated.planner import wording
from unstated.planner.actions import Require
from unstated.rulebook import Rulebook


def lines_to_add(actions: Sequence[Require], finder: Any, book: Rulebook) -> str:
    """Return a message that gives what the rules ask for as pinned lines with their hashes."""
    lines = ["in hash mode nothing can be added, and the result may not work."]
    lines += [f"  {action.shortfall(book)}" for action in actions]
    lines.append(
        "Put these lines into the file, with those of their own requirements, in place of any for the same packages:"
    )
    for name in dict.fromkeys(action.spec.name for action in actions):
        specs = [action.spec for action in actions if action.spec.name == name]
        best = finder.find_best_candidate(
            name, SpecifierSet(intersect(*(spec.versions for spec in specs)))
        ).best_candidate
        version = best and best.version
        hashes = sorted({_hash_of(c.link) for c in finder.find_all_candidates(name) if c.version == version} - {""})
        lines.append(" \\\n    --hash=".join([f"{name}=={version}", *hashes]) if version else str(specs[0]))
    return "\n".join([*lines, f"Then install again, {wording.lifting(each.match for each in actions)}"])


def _hash_of(link: Any) -> str:
    if link.is_file and not link.hash:
        return f"sha256:{sha256_of(Path(link.file_path))}"
    return f"{link.hash_name}:{link.hash}" if link.hash else ""
