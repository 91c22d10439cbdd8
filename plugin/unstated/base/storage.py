"""Where our data lives, and writes that a kill can't leave half done."""

from __future__ import annotations

import hashlib
import json
import os
import re
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator

PACKAGE = Path(__file__).resolve().parents[1]
METADATA = PACKAGE / "metadata" if (PACKAGE / "metadata" / "rules").is_dir() else PACKAGE.parents[1] / "metadata"


def write_atomically(path: Path, content: str | bytes, like: Path | None = None) -> None:
    """Also breaks a hard link, so that conda's package cache is never written through. `like` lends its mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        if like:
            partial.chmod(like.stat().st_mode & 0o7777)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text with no byte-order mark and with `\\n` line ends, or "" if the file can't be read."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def read_json(path: Path) -> dict[str, Any]:
    """The object in a file, or an empty one if the file is absent or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_if_possible(path: Path, content: str | bytes) -> None:
    """For a file that only saves time, such as the cache's: a full or read-only disk is no error."""
    with suppress(OSError):
        write_atomically(path, content)


def stamp_of(path: Path | str) -> tuple[int, ...]:
    """A value that changes with the file. It begins with the size."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder."""
    with tempfile.TemporaryDirectory(prefix="unstated-") as folder:
        yield Path(folder)


def channel_url(folder: Path) -> str:
    """Solvers cut /t/NAME (a token) and a platform's name out of any URL, so such folders get a letter escaped."""
    misread = r"(?<=/)(?<!://)(?=t/|t$|(?i:noarch|linux-|osx-|win-))."
    return re.sub(misread, lambda letter: f"%{ord(letter[0]):X}", folder.absolute().as_uri())


def sha256_of(path: Path) -> str:
    """The hex digest of a file, read a block at a time."""
    result = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            result.update(block)
    return result.hexdigest()


def digest(value: object) -> str:
    """A short, stable name for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def is_trusted(path: Path) -> bool:
    """What it leads to is run, so one that another user has left in a folder such as /tmp does not count."""
    return not hasattr(os, "getuid") or path.stat().st_uid in (0, os.getuid()) or path.parent == Path.cwd()
