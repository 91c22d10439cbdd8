"""This module finds the files that a step makes, caches them, restores them elsewhere, and removes them."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Iterator

from unstated.base.storage import sha256_of, write_atomically
from unstated.facts.machine.elf import BadElf, read_elf
from unstated.facts.machine.environment import Environment

_PREFIX_FOLDERS = ("bin", "Scripts", "Library", "etc", "include", "lib", "share")


def modification_times(environment: Environment) -> dict[Path, int]:
    """Return the modification time of each file that a step could touch.

    For a system's Python, only site-packages is looked at.
    """
    roots = [environment.prefix / name for name in _PREFIX_FOLDERS] if environment.owns_prefix else [environment.site]
    return dict(entry for root in roots for entry in _walk(str(root), str(environment.state)))


def written_since(moment: int, folders: Iterable[Path]) -> list[Path]:
    """Return the files below some folders that were modified at or after a moment, given in nanoseconds."""
    return [path for folder in folders for path, time in _walk(str(folder), "") if time >= moment]


def _walk(folder: str, skip: str) -> Iterator[tuple[Path, int]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield Path(entry.path), entry.stat(follow_symlinks=False).st_mtime_ns
            elif entry.name != "__pycache__" and entry.path != skip:
                yield from _walk(entry.path, skip)


def remove(environment: Environment, paths: Iterable[Path]) -> None:
    """Delete files in an environment, and the folders that become empty, which would import as namespace packages."""
    for path in paths:
        if environment.prefix not in path.parents or ".." in path.parts:
            continue
        for file in [path, *(path.parent / "__pycache__").glob(f"{path.stem}.*.pyc")]:
            file.unlink(missing_ok=True)
        for folder in path.parents:
            if folder in (environment.prefix, environment.site):
                break
            try:
                if os.listdir(folder) == ["__pycache__"]:
                    shutil.rmtree(folder / "__pycache__")
                folder.rmdir()
            except OSError:
                break


def make_relocatable(environment: Environment, path: Path, built_in: Path | None = None) -> None:
    """Spell a library's search path from $ORIGIN, so that a copy never loads another environment's libraries."""
    home = built_in or environment.prefix

    def moved(folder: Path) -> str:
        return "$ORIGIN/" + os.path.relpath(environment.prefix / folder.relative_to(home), path.parent)

    try:
        strings = read_elf(path).path_strings
    except BadElf:
        return
    for offset, old in strings:
        folders = [moved(Path(folder)) if Path(folder).is_relative_to(home) else folder for folder in old.split(":")]
        new = os.fsencode(":".join(dict.fromkeys(folders)))
        if len(new) <= len(os.fsencode(old)):
            with path.open("r+b") as file:
                file.seek(offset)
                file.write(new + b"\0")


class OutputCache:
    """This cache keeps a step's outputs. An entry appears whole or not at all, and is checked against its hashes."""

    def __init__(self, environment: Environment, folder: Path) -> None:
        self._environment = environment
        self._folder = folder

    def store(self, paths: Iterable[Path]) -> None:
        """Copy a step's outputs into the cache, if the cache can be written."""
        prefix = self._environment.prefix
        with suppress(OSError):  # a full or read-only cache only costs time
            self._folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder.parent, prefix=".partial") as scratch:
                entry = Path(scratch, "entry")
                entry.mkdir()
                files = {}
                for path in paths:
                    if path.is_symlink():
                        files[path.relative_to(prefix).as_posix()] = {"link": os.readlink(path)}
                        continue
                    name = sha256_of(path)
                    shutil.copy(path, entry / name)
                    files[path.relative_to(prefix).as_posix()] = {"sha256": name}
                (entry / "index.json").write_text(json.dumps({"prefix": str(prefix), "files": files}))
                shutil.rmtree(self._folder, ignore_errors=True)
                entry.rename(self._folder)

    def restore(self) -> list[Path]:
        """Copy the cached outputs into the environment and return their paths. Return none for a damaged entry."""
        prefix = self._environment.prefix
        written: list[Path] = []
        try:
            index = json.loads((self._folder / "index.json").read_bytes())
            for name, file in index["files"].items():
                path = prefix / name
                if "link" in file:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.unlink(missing_ok=True)
                    path.symlink_to(file["link"].replace(index["prefix"], str(prefix)))
                else:
                    self._restore_file(self._folder / file["sha256"], path, index["prefix"])
                written.append(path)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            remove(self._environment, written)
            return []
        return written

    def _restore_file(self, source: Path, path: Path, old_prefix: str) -> None:
        content = source.read_bytes()
        if hashlib.sha256(content).hexdigest() != source.name:
            raise ValueError(source)
        if b"\0" not in content:
            content = content.replace(os.fsencode(old_prefix), os.fsencode(self._environment.prefix))
        write_atomically(path, content, like=source)
