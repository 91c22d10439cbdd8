"""This module keeps a build from harming the user's tree, and from being misled by what earlier builds left there."""

from __future__ import annotations

import filecmp
import os
import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Iterator

from unstated.base.state import Document
from unstated.base.storage import digest, read_json

_MOST_IN_A_FOLDER = 5000  # a folder with more holds data
_EXTENSION_MODULE = re.compile(r"(?!lib\w+\.so)\w+(\.[\w-]+)?\.(so|pyd)")
_FROM_CYTHON = (".c", ".cpp", ".h", ".html")
_INTERMEDIATE = re.compile(r"(^|/)build/(lib|temp|bdist|src)[^/]*/")
_FORMAT = 1

Stamp = list[int]  # a file's size and the time of its last change


def is_extension_module(path: Path) -> bool:
    """Return whether a file is named as a compiled Python module is."""
    return bool(_EXTENSION_MODULE.fullmatch(path.name))


def is_generated_by_cython(path: Path) -> bool:
    """Return whether a file is one that Cython writes beside a .pyx file of the same name."""
    return path.suffix in _FROM_CYTHON and path.with_suffix(".pyx").is_file()


class TreeWatch:
    """A watch is a context around one build, which notes the files that the build makes or changes in a tree.

    The user's compiled modules and generated C files are copied first, and are dated back so that the build does not
    take them for up to date. Afterwards a generated file is put back, and a replaced module is kept beside the new one.
    """

    def __init__(self, tree: Path, built: Path, prefix: Path, cache_dir: Path) -> None:
        """Prepare to watch `tree` while the build file `built` runs for the environment in `prefix`."""
        self._tree = tree
        self._folder = built.parent
        self._prefix = str(prefix)
        folder = cache_dir / "setup" / "trees" / digest(str(built))
        self._record = Document(folder / "made.json", _FORMAT)
        self._copies = folder / "copies"  # in the cache, so that they outlast a killed run
        self._ours: dict[str, tuple[str, Stamp]] = {}  # the files of earlier builds, with the prefix that each was for
        self._before: dict[Path, Stamp] = {}
        self._folders: list[str] = []  # that `make_folder` has made
        self.made: list[Path] = []  # the files that the build has written, without its intermediate ones
        self.notes: list[str] = []

    @property
    def present(self) -> list[Path]:
        """Return the files that were there before the build."""
        return list(self._before)

    def __enter__(self) -> TreeWatch:
        for path, copy in list(self._copied()):
            self._keep_beside(path, copy)
        shutil.rmtree(self._copies, ignore_errors=True)
        self._remove_earlier_outputs()
        self._before = self._listing()
        for path in self._before:
            if is_extension_module(path) or is_generated_by_cython(path):
                self._copy_and_age(path)
        return self

    def __exit__(self, *error: object) -> None:
        changed = {path for path, stamp in self._listing().items() if self._before.get(path) != stamp}
        for path, copy in list(self._copied()):
            if _stamp(path)[1:] == [0]:  # the build has left it alone
                shutil.copystat(copy, path)
                changed.discard(path)
            elif not path.exists() or (path in changed and is_generated_by_cython(path)):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(copy, path)
                changed.discard(path)
            elif str(path) not in self._ours:
                self._keep_beside(path, copy)
        shutil.rmtree(self._copies, ignore_errors=True)
        self._note_overwritten(sorted(changed))
        outputs = [path for path in sorted(changed) if self._is_an_output(path)]
        self.made = [path for path in outputs if not self._is_intermediate(path)]
        self._ours.update({str(path): (self._prefix, _stamp(path)) for path in outputs})
        with suppress(OSError):  # without the record, the next build takes these files for the user's
            self._record.write(files=self._ours, folders=self._folders)

    def make_folder(self, folder: Path) -> None:
        """Make a folder that the build expects to find, and remove it again with the build's other outputs."""
        self._folders += [str(each) for each in (folder, *folder.parents) if not each.exists()]
        folder.mkdir(parents=True, exist_ok=True)

    def _remove_earlier_outputs(self) -> None:
        """Delete what earlier builds have made, unless the user has changed it or another environment may use it."""
        record = read_json(self._record.path)
        if record.get("format") != _FORMAT:
            return
        with suppress(TypeError, ValueError, KeyError, AttributeError):  # a damaged record is started anew
            for name, (prefix, stamp) in record["files"].items():
                path = Path(name)
                if self._tree not in path.parents or _stamp(path) != stamp:
                    continue
                if prefix == self._prefix or self._is_intermediate(path):
                    path.unlink()
                else:
                    self._ours[name] = (prefix, stamp)
            for name in sorted(record["folders"], reverse=True):
                with suppress(OSError):
                    os.rmdir(name)

    def _copy_and_age(self, path: Path) -> None:
        copy = self._copies / path.relative_to(self._tree)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
        if self._folder in path.parents:
            with suppress(OSError):
                os.utime(path, ns=(0, 0))

    def _copied(self) -> Iterator[tuple[Path, Path]]:
        """Yield each file of the tree that has a copy, with that copy."""
        for copy in sorted(self._copies.rglob("*")):
            if copy.is_file():
                yield self._tree / copy.relative_to(self._copies), copy

    def _keep_beside(self, path: Path, copy: Path) -> None:
        """Put the copy of a user's file beside the file, if the build has changed its content."""
        is_same = path.is_file() and filecmp.cmp(path, copy, shallow=False)
        if is_same or not path.parent.is_dir() or _INTERMEDIATE.search(self._name(path)):
            return
        names = (path.with_name(f"{path.name}.old{number}") for number in count(1))
        kept = next(name for name in names if not name.exists())
        shutil.copy2(copy, kept)
        self.notes.append(f"the project's build has replaced {self._name(path)}; the earlier file is now {kept.name}")

    def _note_overwritten(self, changed: list[Path]) -> None:
        names = [self._name(path) for path in changed if not self._is_an_output(path)]
        if names:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            self.notes.append(f"the project's build has written over {', '.join(names[:5])}{more}")

    def _is_an_output(self, path: Path) -> bool:
        """Return whether a file that the build has written is new, or is of a kind that only builds make."""
        if path not in self._before or str(path) in self._ours:
            return True
        return is_extension_module(path) or self._is_intermediate(path) or path.parent.suffix == ".egg-info"

    def _is_intermediate(self, path: Path) -> bool:
        return bool(_INTERMEDIATE.search(self._name(path))) or is_generated_by_cython(path)

    def _name(self, path: Path) -> str:
        return path.relative_to(self._tree).as_posix()

    def _listing(self) -> dict[Path, Stamp]:
        """Return the plain files of the tree, without those of hidden folders, environments and folders of data."""
        files = {}
        for root, folders, names in os.walk(self._tree):
            is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
            if root != str(self._tree) and (is_environment or len(names) + len(folders) > _MOST_IN_A_FOLDER):
                folders.clear()
                continue
            folders[:] = [name for name in folders if name[0] != "." and name not in ("__pycache__", "node_modules")]
            paths = (Path(root, name) for name in names if not name.endswith(".pyc"))
            files.update({path: _stamp(path) for path in paths if not path.is_symlink() and path.is_file()})
        return files


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]
