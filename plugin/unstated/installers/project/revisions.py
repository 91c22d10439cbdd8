"""Our changes to a project's file and lock are noted, so that each can be taken back."""

from __future__ import annotations

import json
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Mapping, Sequence

from unstated.base.errors import InputError, UnstatedError
from unstated.base.processes import if_we_die
from unstated.base.settings import tool_command
from unstated.base.storage import digest, read_json, scratch_folder, write_atomically
from unstated.facts.machine.project import Project

if TYPE_CHECKING:
    from unstated.installers.declared.groups import Group
    from unstated.installers.declared.locks import Move

FORMAT = 2


def text_of(path: Path) -> str | None:
    """Reads a file with its line ends as they are."""
    return path.read_bytes().decode(errors="surrogateescape") if path.exists() else None


def write_text(path: Path, text: str | None) -> None:
    """Writes through a symbolic link, and keeps the file's mode."""
    if text is None:
        path.unlink(missing_ok=True)
    elif text != text_of(path):
        write_atomically(path.resolve(), text.encode(errors="surrogateescape"), path if path.exists() else None)


class Revisions:
    """The oldest comes first. Each holds only what we wrote; docs/other-tools.md gives the format."""

    def __init__(self, state: Path) -> None:
        self._path = state / "revisions.json"
        document = read_json(self._path)
        if document.get("format", FORMAT) > FORMAT:
            raise UnstatedError(f"{self._path} was written by a newer unstated; update this one")
        self.rows: list[dict[str, Any]] = document.get("revisions", [])
        if document.get("format") == 1:
            self.rows = [_from_format_1(row, state) for row in self.rows]

    def begin(self, project: Project, texts: Mapping[str, str], groups: Sequence[Group] = ()) -> None:
        """Notes an edit, and then writes it. `texts` has the files by their paths from the project's root."""
        from unstated.installers.project.patches import patch_between  # tomlkit is slow to import

        before = {path: text_of(project.root / path) or "" for path in texts}
        patches = {path: patch_between(before[path], text) for path, text in texts.items()}
        # `moved` stays unset until the tool has installed.
        self.rows.append({"id": digest([before, texts]), "patches": patches, "groups": groups, "locked": []})
        self.save()
        for path, text in texts.items():
            write_text(project.root / path, text)

    def note(self, depth: int, **fields: object) -> None:
        """Adds to a revision."""
        self.rows[depth].update(fields)
        self.save()

    @property
    def unfinished(self) -> int | None:
        """Tells where the first one is that the tool has not installed."""
        return next((depth for depth, row in enumerate(self.rows) if "moved" not in row), None)

    def moves(self, depth: int) -> list[Move]:
        """Returns what the revisions from this one on have done to the lock, taken together."""
        from unstated.installers.declared.locks import Move

        found: dict[object, Move] = {}
        for move in (Move(*fields) for row in self.rows[depth:] for fields in row["locked"]):
            key = move.name, move.platform, move.is_conda
            found[key] = found.get(key, move)._replace(after=move.after)
        return list(found.values())

    def revert(self, depth: int, manifest: Path) -> dict[Path, str]:
        """Takes the revisions from this one on out of the files, if still there. Returns the files as they were."""
        from unstated.installers.project.document import Uneditable
        from unstated.installers.project.patches import reverted

        patches = [each for row in reversed(self.rows[depth:]) for each in row["patches"].items()]
        paths = {name: manifest.parent / (name or manifest.name) for name, _ in patches}
        before = {path: text_of(path) or "" for path in paths.values() if path.exists()}
        texts = dict(before)
        for name, patch in (each for each in patches if paths[each[0]] in texts):
            try:
                texts[paths[name]] = reverted(texts[paths[name]], patch)
            except (ValueError, Uneditable) as error:
                raise InputError(f"{paths[name]}: {error}") from None
        for path, text in texts.items():
            write_text(path, text)
        return before

    def drop(self, depth: int) -> None:
        """Forgets the revisions from this one on."""
        del self.rows[depth:]
        self.save()

    def save(self) -> None:
        """Writes them down, in today's format."""
        if self.rows:
            write_atomically(self._path, json.dumps({"format": FORMAT, "revisions": self.rows}))
        else:
            self._path.unlink(missing_ok=True)


def _from_format_1(row: Mapping[str, Any], state: Path) -> dict[str, Any]:
    """That format kept the whole file and the whole lock, but not what became of the lock."""
    from unstated.installers.declared.locks import Lock
    from unstated.installers.project.patches import patch_between

    moves = Lock(row["lock"], state.parents[1].name).moves_to(Lock(""))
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
    """Takes back the revisions begun inside, and puts the lock back, if that fails or if we are killed.

    The copy of the lock is in a private folder, and lasts no longer than this.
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
    revisions = Revisions(state)
    revisions.revert(depth, manifest)
    write_text(lock, text_of(copy))
    revisions.drop(depth)


def _after_a_kill(state: str, depth: str, manifest: str, lock: str, copy: str) -> None:
    """Puts the files back at once, unless the next run has got there first. The tool's next sync follows them."""
    from filelock import FileLock

    try:
        with FileLock(Path(state, "lock")):
            if Revisions(Path(state)).unfinished is not None:
                _put_back(Path(state), int(depth), Path(manifest), Path(lock), Path(copy))
    finally:
        shutil.rmtree(Path(copy).parent, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    _after_a_kill(*sys.argv[1:])
