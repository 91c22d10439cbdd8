"""This module locates our shipped data, and reads, hashes and writes files so that a kill leaves none half written."""

from __future__ import annotations

import encodings.utf_8_sig  # noqa: F401 - Python would import it at its first use, when pip may forbid that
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
RULE_SCHEMA = METADATA / "rule.schema.json"


def write_atomically(path: Path, content: str | bytes, like: Path | None = None) -> None:
    """Replace a file in one step, with the mode of the file `like` if that is given.

    This also breaks a hard link, so that a write never reaches conda's package cache.
    """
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
    """Return a UTF-8 file's text with no byte-order mark and with Unix line ends, or "" if the file can't be read."""
    try:
        if path.is_char_device():  # a project's link to /dev/zero would never end
            return ""
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty object if the file is absent or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_if_possible(path: Path, content: str | bytes) -> None:
    """Write a file that only saves time, such as a cache entry, and ignore a full or read-only disk."""
    with suppress(OSError):
        write_atomically(path, content)


def can_write_in(folder: Path) -> bool:
    """Return whether a folder can be written in, or else made."""
    nearest = next((each for each in (folder, *folder.parents) if os.path.exists(each)), folder)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)


def stamp_of(path: Path | str) -> tuple[int, ...]:
    """Return a value that changes whenever the file does. It begins with the size, and is empty for an absent file."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder, and delete it afterwards."""
    with tempfile.TemporaryDirectory(prefix="unstated-") as folder:
        yield Path(folder)


def channel_url(folder: Path) -> str:
    """Return the URL of a folder that serves as a conda channel.

    Solvers cut /t/NAME (a token) and a platform's name out of any URL, so folders with such names get a letter escaped.
    """
    misread = r"(?<=/)(?<!://)(?=t/|t$|(?i:noarch|linux-|osx-|win-))."
    return re.sub(misread, lambda letter: f"%{ord(letter[0]):X}", folder.absolute().as_uri())


def sha256_of(path: Path) -> str:
    """Return the SHA-256 of a file in hex, reading the file a block at a time."""
    result = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            result.update(block)
    return result.hexdigest()


def digest(value: object) -> str:
    """Return a short, stable hash of any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def is_trusted(path: Path) -> bool:
    """Return whether a discovered path is owned by the user or by root, or lies in the working folder.

    Such a path leads to code that will be run, so a file that another user has left in a folder such as /tmp must be
    ignored.
    """
    return not hasattr(os, "getuid") or path.stat().st_uid in (0, os.getuid()) or path.parent == Path.cwd()
