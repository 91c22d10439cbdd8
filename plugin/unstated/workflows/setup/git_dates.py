"""This module asks git when a project's files were last changed."""

from __future__ import annotations

from pathlib import Path

from unstated.base.processes import query


def last_change(folder: Path, *paths: object) -> str:
    """Return the day of the last commit that changed any of the paths, or "" if git does not know.

    The commit at which a shallow clone is cut off seems to have made every file, so its day does not count.
    """
    day, _, parents = _git(folder, "log", "-1", "--format=%cs %P", "--", *paths).partition(" ")
    return day if parents or not _is_shallow(folder) else ""


def shallow_tip_date(folder: Path) -> str:
    """Return the day of a shallow clone's newest commit, or "" if the folder is no shallow clone."""
    return _git(folder, "log", "-1", "--format=%cs") if _is_shallow(folder) else ""


def _is_shallow(folder: Path) -> bool:
    return _git(folder, "rev-parse", "--is-shallow-repository") == "true"


def _git(folder: Path, *arguments: object) -> str:
    """Run git in a folder and return its output, overriding the settings by which a checkout could run programs."""
    options = ["-c", "log.showSignature=false", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never"]
    return query("git", *options, "-C", folder, *arguments, seconds=20).stdout.strip()
