"""This module reads and writes setup's lock file, and decides whether it has been edited and is to be followed."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple, Sequence

from unstated.base.console import without_secrets
from unstated.base.state import CONDA_LOCK, LOCK_FORMAT, PIP_LOCK, check_format
from unstated.base.storage import digest, read_text, write_atomically
from unstated.facts.manifests import read_manifest
from unstated.facts.manifests.entries import PIP, Entry, Manifest
from unstated.facts.manifests.selection import applies
from unstated.facts.manifests.source import read_source
from unstated.model.source import Source
from unstated.model.specs import canonical
from unstated.model.versions import overlap

_FIELDS = "# unstated:"
_DEPARTURE = "# Departure: "


class Head(NamedTuple):
    """This record holds the fields in a lock's header comments. Format 1 has only the Python and the platform."""

    python: str = ""
    platform: str = ""
    day: str = ""
    request: str = ""  # a digest of the project's files that it was made from
    is_whole: bool = True  # whether its install succeeded
    departures: Sequence[str] = ()
    cuda: str = ""  # the driver's, for which the alternatives in the project's instructions were chosen
    with_tests: bool = True


class Lock(NamedTuple):
    """A lock is a project's lock file, as read. A lock with no digest of its content counts as edited."""

    path: Path
    head: Head
    is_edited: bool
    manifest: Manifest
    saved_at: Path | None = None  # its copy in a wheelhouse, whose packages the manifest then names
    supplied: Sequence[str] = ()  # the needs that side prefixes from that wheelhouse meet

    @property
    def is_binding(self) -> bool:
        """Return whether `setup` may try only this lock, since it is a wheelhouse's or the user has edited it."""
        return bool(self.saved_at) or (self.is_edited and bool(self.head.request))


def content_of(path: Path) -> str:
    """Return a digest of a lock that ignores a byte-order mark, line ends and empty lines, or "" if it is absent."""
    return _content(read_text(path).splitlines()) if path.is_file() else ""


def lock_to_follow(folder: Path, project: Manifest, request: str, platform: str, *, is_sourced: bool) -> Lock | None:
    """Return the folder's lock if it was made for the same request. Raise InputError if that lock can't be read.

    A lock of format 1 records no request and no sources. Such a lock is used only if it satisfies the project's file,
    and that file names no source either.
    """
    for path in locks_in(folder):
        head, is_edited = _head_of(path)
        is_current = head.request == request and (head.is_whole or is_edited)
        may_be_current = not head.request and not is_sourced  # format 1 does not say
        if head.platform not in ("", platform) or not (is_current or may_be_current):
            continue
        lock = read_lock(path, project)
        if is_current or _meets(lock.manifest, project, platform, head.python):
            return lock
    return None


def read_lock(path: Path, project: Manifest, stored_at: Path | None = None) -> Lock:
    """Read the lock at a path, current or not. With `stored_at`, read that copy as if it lay at the path."""
    head, is_edited = _head_of(stored_at or path)

    def read(file: Path) -> Source:
        return replace(read_source(stored_at), path=path) if stored_at and file == path else read_source(file)

    manifest = replace(read_manifest(path, read), is_lock=True)
    return Lock(path, head, is_edited, _with_the_secrets_of(project, manifest))


def unmet_lines(lock: Lock, project: Manifest, platform: str) -> Iterator[str]:
    """Yield each line of the project's file that the lock does not meet, unless a departure in the lock names it."""
    entries = [each for each in (*lock.manifest.conda, *lock.manifest.pip) if each.name and not each.constraint]
    departed = {canonical(word) for line in lock.head.departures for word in re.findall(r"\w[\w.-]*\w|\w", line)}
    paths = [canonical(each.location.rpartition("/")[2]) for each in lock.manifest.pip if not each.name]
    # conda's names mean nothing to a lock that has taken the file's packages from the index.
    listed = [*project.conda, *project.pip] if lock.manifest.conda else project.pip
    for entry in listed:
        name = canonical(entry.name)
        if not name or entry.constraint or name in departed:
            continue
        if lock.head.python and not applies(entry, platform, lock.head.python):
            continue
        pins = [each for each in entries if canonical(each.name) == name]
        asked = f"{entry.place.source.path.name}:{entry.place.line} asks for {entry.requirement}"
        may_be_a_path = any(path.startswith(name) for path in paths) or (entry.location and any(paths))
        may_be_condas = lock.manifest.conda and entry.installer == PIP  # under conda's name for it
        if not (pins or may_be_a_path or may_be_condas):
            yield f"{asked}, which the lock lacks"
        elif pins and not any(overlap(entry.versions, each.versions) for each in pins):
            yield f"{asked}, and the lock has {pins[-1].requirement}"


def write_lock(folder: Path, name: str, head: Head, remarks: Iterable[str], body: Sequence[str]) -> list[str]:
    """Replace the folder's locks by a new lock, and return a note for each edited lock that was set aside."""
    use = f"conda env create -n NAME -f {name}" if name == CONDA_LOCK else f"pip install --no-deps -r {name}"
    lines = [
        f"# Written by `unstated setup`, for Python {head.python} on {head.platform}. From the project's folder:",
        f"#   {use}",
        *(f"# {' '.join(remark.split())}" for remark in remarks),
        *(f"{_DEPARTURE}{' '.join(departure.split())}" for departure in head.departures),
    ]
    lines = [*map(without_secrets, lines)]
    body = [*map(without_secrets, body)]
    fields = f"format={LOCK_FORMAT} date={head.day} request={head.request} whole={'yes' if head.is_whole else 'no'}"
    fields += f" cuda={head.cuda or 'none'} tests={'yes' if head.with_tests else 'no'}"
    text = "".join(f"{line}\n" for line in [*lines, f"{_FIELDS} {fields} content={_content([*lines, *body])}", *body])
    notes = []
    for path in locks_in(folder):
        _, is_edited = _head_of(path)
        if is_edited:
            aside = next(each for n in count(1) if not (each := path.with_name(f"{path.name}.old{n}")).exists())
            path.rename(aside)
            notes.append(f"made a new lock; the earlier one, which may hold edits, is now {aside}")
        elif path.name != name:
            path.unlink()
    write_atomically(folder / name, text)
    return notes


def locks_in(folder: Path) -> list[Path]:
    """Return the paths of the locks in a folder."""
    return [path for path in (folder / CONDA_LOCK, folder / PIP_LOCK) if path.is_file()]


def head_among(paths: Iterable[Path]) -> Head | None:
    """Return the head of the first of these locks, or None if there is no lock."""
    return next((_head_of(path)[0] for path in paths), None)


def _content(lines: Iterable[str]) -> str:
    return digest([line.rstrip() for line in lines if line.strip() and not line.startswith(_FIELDS)])


def _head_of(path: Path) -> tuple[Head, bool]:
    """Return the head of a lock, and whether the lock may have been edited."""
    lines = read_text(path).splitlines()
    written = re.search(r"(?m)^# Written by `unstated setup`, for Python ([23]\.\d+) on ([\w-]+)", "\n".join(lines))
    fields = dict(re.findall(r"(\w+)=(\S+)", next((line for line in lines if line.startswith(_FIELDS)), "")))
    if fields.get("format", "").isdecimal():
        check_format(path, int(fields["format"]), LOCK_FORMAT, alternative="move that file away")
    day = fields.get("date", "")
    head = Head(
        python=written[1] if written else "",
        platform=written[2] if written else "",
        day=day if re.fullmatch(r"\d{4}-(?:0[1-9]|1[0-2])-[0-3]\d", day) else "",
        request=fields.get("request", ""),
        is_whole=fields.get("whole") != "no",
        departures=[line.removeprefix(_DEPARTURE) for line in lines if line.startswith(_DEPARTURE)],
        cuda=fields["cuda"] if re.fullmatch(r"\d+(\.\d+)*", fields.get("cuda", "")) else "",
        with_tests=fields.get("tests") != "no",
    )
    return head, fields.get("content") != _content(lines)


def _meets(lock: Manifest, project: Manifest, platform: str, python: str) -> bool:
    """Return whether a lock pins every package that the project's file lists, each within its range."""
    pinned = {(each.installer, canonical(each.name)): each.versions for each in (*lock.conda, *lock.pip)}
    listed = [each for each in (*project.conda, *project.pip) if each.name and not each.constraint]
    for entry in listed:
        if python and not applies(entry, platform, python):
            continue
        key = entry.installer, canonical(entry.name)
        if key not in pinned or not overlap(entry.versions, pinned[key]):
            return False
    return bool(pinned)


def _with_the_secrets_of(project: Manifest, lock: Manifest) -> Manifest:
    """Return the lock's manifest with the project's credentials and variables, which a lock leaves out."""
    entries = (*project.conda, *project.pip)
    addresses = [*project.channels, *(each.channel for each in entries), *(each.location for each in entries)]
    known = {without_secrets(address): address for address in addresses if without_secrets(address) != address}

    def whole(entry: Entry) -> Entry:
        location, channel = (known.get(each, each) for each in (entry.location, entry.channel))
        return replace(entry, location=location, channel=channel)

    return replace(
        lock,
        conda=[*map(whole, lock.conda)],
        pip=[*map(whole, lock.pip)],
        channels=[known.get(channel, channel) for channel in lock.channels],
        variables={**project.variables, **lock.variables},
    )
