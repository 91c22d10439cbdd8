"""This module gives a version to a project that takes it from git's tags, in a copy that has none.

A shallow clone would get a version such as 0.1.dev1, which its tests and plugins reject. A downloaded archive would
not build at all.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from unstated.checks.project.layout import searchable_text
from unstated.rulebook import Rulebook
from unstated.workflows.setup.build_plan import BuildPlan
from unstated.workflows.setup.git_dates import has_version_tag, is_in_git

_CHANGELOG = re.compile(r"(?i)(change(s|[_-]?log)|history|news|release[_-]?notes)(\.(md|rst|txt))?")
_FOLDERS = (".", "doc", "docs", "doc/en", "doc/source", "docs/source")
_HEADING = re.compile(r"(?m)^(?:#+ +)?(?:[A-Za-z][\w-]* +)?\[?v?(\d+(?:\.\d+){1,3})\]?(?: *\(.*| +[-/:\d].*|:)? *$")
_UNKNOWN = "0.0.0"


def give_versions(plan: BuildPlan, book: Rulebook) -> None:
    """Set the version of each planned build that would look for a tag in vain, and note that in the plan."""
    for build in plan.builds:
        folder = build.part.folder
        text = re.sub(r"(?m)^\s*#.*", "", plan.tree.layout.build_text(folder))
        words = set(re.findall(r"[a-z-]+", text.lower().replace("_", "-")))
        variables = {variable for word, variable in book.table("versioning")["variables"].items() if word in words}
        if not variables or not variables.isdisjoint([*os.environ, *build.variables]) or _has_a_version(folder):
            continue
        version, why = _of_changelog(folder)
        if not version and not is_in_git(folder):
            version, why = _UNKNOWN, "no changelog names one"
        if version:
            build.variables.update(dict.fromkeys(sorted(variables), version))
            name = build.part.name or "the project"
            plan.notes.append(f"{name} takes its version from a git tag, and this copy has none; took {version}: {why}")


def _has_a_version(folder: Path) -> bool:
    """Return whether a tag, an sdist's metadata or the record that `git archive` fills in gives the version."""
    is_archived = re.search(r"describe-name: *v?\d|tag: *v?\d", searchable_text(folder / ".git_archival.txt"))
    return bool(is_archived) or (folder / "PKG-INFO").is_file() or has_version_tag(folder)


def _of_changelog(folder: Path) -> tuple[str, str]:
    """Return the first version that heads a part of the project's changelog, with the reason, or two empty texts."""
    for path in (path for name in _FOLDERS for path in sorted((folder / name).glob("*"))):
        heading = _HEADING.search(searchable_text(path)) if _CHANGELOG.fullmatch(path.name) else None
        if heading:
            return heading[1], f"the first in {path.relative_to(folder).as_posix()}"
    return "", ""
