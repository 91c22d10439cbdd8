"""A revision is one change of ours to a project's file and lock. This module records each, so that it can be undone."""

from __future__ import annotations

import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from unstated.base.errors import InputError
from unstated.base.processes import if_we_die
from unstated.base.settings import tool_command
from unstated.base.state import StateFiles
from unstated.base.storage import digest, scratch_folder, write_atomically
from unstated.facts.machine.project import PIXI, UV, Project
from unstated.installers.project_tools import TOOLS
from unstated.installers.project_tools.lock import Lock, Move
from unstated.installers.project_tools.requirements import Group


def text_of(path: Path) -> str | None:
    """Return a file's text with its line ends as they are, or None if there is no such file."""
    return path.read_bytes().decode(errors="surrogateescape") if path.exists() else None


def write_text(path: Path, text: str | None) -> None:
    """Write a file, or delete it if `text` is None. A symbolic link is followed, and the file keeps its mode."""
    if text is None:
        path.unlink(missing_ok=True)
    elif text != text_of(path):
        write_atomically(path.resolve(), text.encode(errors="surrogateescape"), path if path.exists() else None)


class Revisions:
    """Revisions lists an environment's revisions, the oldest first.

    A revision's `depth` is its place in that list. Each revision holds only what we wrote; docs/other-tools.md gives
    the format.
    """

    def __init__(self, state: Path) -> None:
        self._file = StateFiles(state).revisions
        document = self._file.read()
        self.rows: list[dict[str, Any]] = document.get("revisions", [])
        if document.get("format") == 1:
            self.rows = [_from_format_1(row, state) for row in self.rows]

    def begin(self, project: Project, texts: Mapping[str, str], groups: Sequence[Group] = ()) -> None:
        """Record an edit as a new revision, and then write the edit.

        `texts` has the files by their paths from the root.
        """
        from unstated.installers.project.patches import patch_between  # tomlkit is slow to import

        before = {path: text_of(project.root / path) or "" for path in texts}
        patches = {path: patch_between(before[path], text) for path, text in texts.items()}
        # `moved` stays unset until the tool has installed.
        self.rows.append({"id": digest([before, texts]), "patches": patches, "groups": groups, "locked": []})
        self.save()
        for path, text in texts.items():
            write_text(project.root / path, text)

    def note(self, depth: int, **fields: object) -> None:
        """Add fields to the revision at this depth."""
        self.rows[depth].update(fields)
        self.save()

    @property
    def unfinished(self) -> int | None:
        """Return the depth of the first revision that the tool has not installed, or None if it has installed all."""
        return next((depth for depth, row in enumerate(self.rows) if "moved" not in row), None)

    def moves(self, depth: int) -> list[Move]:
        """Return the combined version changes that the revisions from this depth on have made to the lock."""
        found: dict[object, Move] = {}
        moves = [Move(*fields) for row in self.rows[depth:] for fields in row["locked"]]
        for move in moves:
            key = move.name, move.platform, move.is_conda
            found[key] = found.get(key, move)._replace(after=move.after)
        return list(found.values())

    def revert(self, depth: int, manifest: Path) -> dict[Path, str]:
        """Take the revisions from this depth on out of the project's files, and return the files' earlier texts."""
        from unstated.installers.project.patches import reverted
        from unstated.installers.project_tools.document import Uneditable

        patches = [each for row in reversed(self.rows[depth:]) for each in row["patches"].items()]
        paths = {name: manifest.parent / (name or manifest.name) for name, _ in patches}
        before = {path: text_of(path) or "" for path in paths.values() if path.exists()}
        texts = dict(before)
        for name, patch in patches:
            if paths[name] not in texts:
                continue
            try:
                texts[paths[name]] = reverted(texts[paths[name]], patch)
            except (ValueError, Uneditable) as error:
                raise InputError(f"{paths[name]}: {error}") from None
        for path, text in texts.items():
            write_text(path, text)
        return before

    def drop(self, depth: int) -> None:
        """Forget the revisions from this depth on."""
        del self.rows[depth:]
        self.save()

    def save(self) -> None:
        """Write the revisions to their state file, or delete that file if there are none."""
        if self.rows:
            self._file.write(revisions=self.rows)
        else:
            self._file.delete()


def _from_format_1(row: Mapping[str, Any], state: Path) -> dict[str, Any]:
    """Convert a stored revision from format 1 to the current format.

    Format 1 stored the full earlier text of the project's file and lock, but not the versions locked afterwards.
    """
    from unstated.installers.project.patches import patch_between

    text = row["lock"] or ""
    tool = TOOLS[PIXI if re.match(r"version: \d", text) else UV]  # Poetry's lock is read like uv's
    moves = tool.parse_lock(text, state.parents[1].name).moves_to(Lock())
    locked = [move._replace(after=None) for move in moves if move.name in row.get("moved", [move.name])]
    moved = {"moved": row["moved"]} if "moved" in row else {}
    return {
        "id": row["id"],
        "patches": {"": patch_between(row["before"] or "", row["after"])},
        "groups": [],
        "locked": locked,
        **moved,
    }


@contextmanager
def all_or_nothing(state: Path, project: Project) -> Iterator[None]:
    """Undo the block's edits to the project's files, and restore its lock file, if the block raises or we are killed.

    Only edits made through `Revisions.begin` are undone. The lock file is restored from a private, temporary copy.
    After a kill, nothing is undone if the project's tool had already installed every edit.
    """
    depth = len(Revisions(state).rows)
    with scratch_folder() as folder:
        write_text(folder / "lock", text_of(project.lock))
        arguments = [str(state), str(depth), str(project.manifest), str(project.lock), str(folder / "lock")]
        try:
            with if_we_die([*tool_command(__name__), *arguments]):
                yield
        except BaseException:
            _put_back(state, depth, project.manifest, project.lock, folder / "lock")
            raise


def _put_back(state: Path, depth: int, manifest: Path, lock: Path, copy: Path) -> None:
    """Take back the revisions from this depth on, and restore the lock from its copy."""
    revisions = Revisions(state)
    revisions.revert(depth, manifest)
    write_text(lock, text_of(copy))
    revisions.drop(depth)


def _after_a_kill(state: str, depth: str, manifest: str, lock: str, copy: str) -> None:
    """Restore the project's files after our process was killed, unless the next run has done so already.

    The tool's next sync then brings the environment back in line with them.
    """
    from filelock import FileLock

    try:
        with FileLock(StateFiles(Path(state)).lock):
            if Revisions(Path(state)).unfinished is not None:
                _put_back(Path(state), int(depth), Path(manifest), Path(lock), Path(copy))
    finally:
        shutil.rmtree(Path(copy).parent, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    _after_a_kill(*sys.argv[1:])
