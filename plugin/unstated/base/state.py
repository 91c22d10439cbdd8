"""This module owns the paths and format numbers of the files that outlast a run. docs/files.md gives their fields.

A run can be killed at any write, so unfinished work leaves a sign on disk. A later run takes the signs up in this
order, because each step relies on the steps before it:

1. Setup's swap (`SetupFiles.earlier`), which decides what folder is the environment.
2. A conda transaction (a hollow record in conda-meta), because conda refuses to work beside such a record.
3. A pip write (`HookFiles.installing`), because a half-written package would count as installed.
4. A project's revision (a row of `StateFiles.revisions` without `moved`), which the project's tool takes back.
5. A fix (`StateFiles.fixing`), which is recorded for --undo once the steps above have settled what is installed.
6. An undo (a row of `StateFiles.fixes` with `undoing`), which is finished.
7. Arriving packages (`StateFiles.arriving`), which the next install checks together with its own packages.

A rollback (`StateFiles.rolling_back`) is finished before step 2, since it writes all of its own packages anew.

`SetupFiles.finish_swap` does step 1, before there is an environment to open. `executor.history.recover` does steps 2
to 6. `checks.change.resumed` reads step 7. A hooked conda also does step 2 as it starts, and a hooked pip step 3,
because their own solves must not see the half-installed packages.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Iterator, Mapping, NamedTuple

from unstated._compat import platformdirs
from unstated.base.console import json_without_secrets
from unstated.base.errors import NewerFormatError
from unstated.base.storage import write_atomically

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

STATE_FOLDER = "share/unstated"  # outside conda-meta, so that `conda create --clone` copies it
TARGET_STATE_FOLDER = ".unstated"  # for pip's --target, whose share/ pip replaces whole
HOOK_MODULE = "_unstated_pip"
SHIMS_PACKAGE = "_unstated_shims"  # in site-packages; the journal lists its files, and no RECORD does
SETUP_STAMP = "unstated-setup.json"
SET_ASIDE_FOLDER = "unstated-set-aside"
PIP_LOCK = "unstated-lock.txt"
CONDA_LOCK = "unstated-lock.yml"
LOCK_FORMAT = 2
HISTORY_FORMAT = 1
WHEELHOUSE_INDEX = "unstated-wheelhouse.json"
DOCKERFILE = "unstated.Dockerfile"
CUT_OFF_SUFFIX = ".cut-off"  # replaces .json in the name of a conda record whose transaction was interrupted


def check_format(path: Path, found: int, current: int, alternative: str = "") -> None:
    """Raise NewerFormatError if the format found in a file is later than the format that this release writes."""
    if found > current:
        raise NewerFormatError(path, alternative)


class Document:
    """A document is a JSON object in a file, with a `format` number.

    Every earlier format can be read. A file of a later format is never read, overwritten or deleted: each attempt
    raises NewerFormatError, whose message offers `alternative` to a user who can't update.
    """

    def __init__(self, path: Path, format: int, alternative: str = "") -> None:
        self.path = path
        self.format = format
        self._alternative = alternative

    def exists(self) -> bool:
        """Return whether the document's file exists, whatever it holds."""
        return self.path.exists()

    def load(self) -> dict[str, Any]:
        """Return the document's fields. Raise OSError if the file can't be read, and ValueError if it is damaged."""
        fields = json.loads(self.path.read_bytes())
        if not isinstance(fields, dict) or not isinstance(fields.setdefault("format", 1), int):
            raise ValueError(f"{self.path} is not a JSON object with a format number")
        check_format(self.path, fields["format"], self.format, self._alternative)
        return fields

    def read(self) -> dict[str, Any]:
        """Return the document's fields, or no fields if the file is absent or damaged."""
        try:
            return self.load()
        except (OSError, ValueError):
            return {}

    def check(self) -> None:
        """Raise NewerFormatError if a later release has written the document."""
        self.read()

    def write(self, **fields: object) -> None:
        """Replace the document atomically by these fields, in the current format."""
        self.check()
        write_atomically(self.path, self._text(fields))

    def delete(self) -> None:
        """Delete the document's file if it exists."""
        self.check()
        self.path.unlink(missing_ok=True)

    def _text(self, fields: Mapping[str, object]) -> str:
        return json.dumps({"format": self.format, **fields}, indent=1)


class Marker(Document):
    """A marker is a document that tells a later run how far some work has got. No secret is written into it."""

    def clear(self) -> None:
        """Delete the marker. A failure is ignored, since a leftover marker only makes a later run check again."""
        with suppress(OSError):
            self.delete()

    @contextmanager
    def held(self, **fields: object) -> Iterator[None]:
        """Keep the marker written and locked during the block, and clear it if the block succeeds.

        This is for work done without the environment's lock: the marker's own lock tells a live run from a dead one.
        """
        self.check()
        with ExitStack() as stack:
            is_locked = False
            with suppress(OSError):
                file = stack.enter_context(self.path.open("ab", buffering=0))
                is_locked = _lock(file)
                if is_locked:
                    file.truncate(0)
                    file.write(self._text(fields).encode())
            yield
            if is_locked:
                self.clear()

    @contextmanager
    def abandoned(self) -> Iterator[bool]:
        """Yield whether a run has died while holding the marker. If so, lock the marker during the block."""
        self.check()
        with ExitStack() as stack:
            is_locked = False
            with suppress(OSError):
                is_locked = _lock(stack.enter_context(self.path.open("rb")))
            yield is_locked

    def _text(self, fields: Mapping[str, object]) -> str:
        return super()._text(json_without_secrets(fields))


def _lock(file: IO[bytes]) -> bool:
    """Try to lock a marker's open file, and return whether that worked. Delete the file where flock is unsupported."""
    try:
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    except BlockingIOError:
        return False
    except OSError:
        pass
    file.close()
    os.unlink(file.name)
    return False


def try_lock(file: IO[bytes]) -> bool:
    """Lock an open file until it is closed, and return False only if another process holds its lock."""
    try:
        if sys.platform == "win32":
            file.seek(2**30)  # Windows bars others from the locked bytes, so they lie past the file's end
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # any other error means that the file system has no locks
        return not isinstance(error, (BlockingIOError, PermissionError))
    return True


def wait_for_lock(file: IO[bytes], seconds: float = 30) -> None:
    """Lock an open file that others hold only for moments. Raise TimeoutError if one of them has got stuck."""
    deadline = time.monotonic() + seconds
    while not try_lock(file):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{file.name} is locked")
        time.sleep(0.01)


class StateFiles:
    """This class names the files in an environment's state folder, which is `Environment.state`."""

    def __init__(self, folder: Path) -> None:
        self.journal = Document(folder / "journal.json", format=2)  # the steps, builds, shims and side prefixes
        self.fixes = Document(folder / "mends.json", format=3)  # the fixes that --undo can take back
        self.revisions = Document(folder / "revisions.json", format=2)  # our edits to a project's file
        self.fixing = Marker(folder / "fixing.json", format=1)  # a fix is under way, and not yet in `fixes`
        self.arriving = Marker(folder / "arriving.json", format=1)  # an install's packages are not yet checked
        self.rolling_back = Marker(folder / "rolling-back.json", format=1)  # a rollback has begun its changes
        self.fetched = folder / "rollback"  # the files that it installs
        self.built = Document(folder / "built.json", format=1)  # what the project's builds have made, and from what
        self.declined = folder / "declined"  # the ids of the rules that the user has taken back
        self.rules = folder / "rules"  # the inferred rules
        self.lock = folder / "lock"  # whoever changes the environment holds this file lock
        self.logs = folder / "logs"
        self.side_prefixes = folder / "system"
        self.python = folder / "python"  # a Python that `setup` has fetched

    def check_formats(self) -> None:
        """Raise NewerFormatError if a later release has written any of the documents, before anything is changed."""
        for document in (self.journal, self.fixes, self.revisions, self.fixing, self.arriving, self.rolling_back):
            document.check()


class CompactDocument(Document):
    """A compact document is written on one line, which is smaller and several times quicker."""

    def _text(self, fields: Mapping[str, object]) -> str:
        return json.dumps({"format": self.format, **fields}, separators=(",", ":"))


class HistoryFiles:
    """This class names the files in the folder of an environment's history."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = CompactDocument(folder / "state.json", HISTORY_FORMAT)  # what was installed at the last look
        self.running = folder / "running"  # a file for each command that has begun, and has no entry yet
        self.lock = folder / "lock"

    def entry(self, number: int) -> Document:
        """Return the document of the entry with this number."""
        return CompactDocument(self.folder / f"{number}.json", HISTORY_FORMAT)


class HookFiles:
    """This class names the pip hook's files in a site-packages folder.

    The hook's module runs before it has found unstated, so it derives `pointer` and `off` from its own name.
    """

    def __init__(self, site: Path) -> None:
        self.module = site / f"{HOOK_MODULE}.py"
        # The .pth file imports the module, so it is written last and deleted first.
        self.code = [self.module, site / f"{HOOK_MODULE}.start", site / f"{HOOK_MODULE}.pth"]
        self.pointer = Document(site / f"{HOOK_MODULE}.json", format=1)  # where unstated and its Python are
        self.off = site / f"{HOOK_MODULE}.off"  # `unstated disable` leaves this empty file
        self.installing = Marker(site / f"{HOOK_MODULE}.installing", format=1)  # pip is writing files


class SetupFiles:
    """This class names the files that mark a prefix as made by `setup`, and track the swap of its environment."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self.stamp = Marker(prefix / SETUP_STAMP, format=2, alternative="name another place with -p")
        self.earlier = prefix.with_name(f".{prefix.name}.unstated-earlier")  # the environment that is being replaced
        self.parked = prefix / ".unstated-best"  # the best attempt's environment, while another attempt is made

    def finish_swap(self) -> None:
        """Keep the new environment or restore the earlier one, if a killed `setup` has left both.

        The new environment is kept if its stamp file has a `result` field, since `setup` writes that field before
        deleting the earlier environment.
        """
        if self.stamp.exists():
            shutil.rmtree(self.parked, ignore_errors=True)
        if not self.earlier.exists():
            return
        if "result" in self.stamp.read():
            shutil.rmtree(self.earlier)
        elif self.stamp.exists() or not self._prefix.exists() or not any(self._prefix.iterdir()):
            shutil.rmtree(self._prefix, ignore_errors=True)
            self.earlier.rename(self._prefix)


class BundleFiles(NamedTuple):
    """This class names the files of `rules update`. They are not in the cache, which may be shared or deleted."""

    folder: Path
    listing: Document
    lock: Path

    @classmethod
    def of_user(cls) -> BundleFiles:
        """Return the files in the current user's data folder."""
        folder = Path(platformdirs.user_data_dir("unstated", appauthor=False), "bundles")
        return cls(folder, Document(folder / "bundles.json", format=1), folder / "lock")
