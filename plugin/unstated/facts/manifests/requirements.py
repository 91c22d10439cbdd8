"""This module reads requirements files and `pip:` sections, by the rules of pip's req_file.py."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Callable, Iterable, Iterator
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement

from unstated.facts.manifests.entries import LINE, PIP, UNEDITABLE, Entry, Layout, Option, Refusal
from unstated.facts.manifests.pip_options import NO_SUCH_OPTION, command_options, file_options
from unstated.facts.manifests.source import Unreadable
from unstated.model.source import Place, Source

_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar")
_COMMENT = re.compile(r"(^|\s+)#.*$")
_INCLUDE_LIMIT = 200
_EXTRAS = r"\s*\[([^\]]*)\]"


class Unread(Refusal):
    """This refusal records a part of a file, such as a `-r` include, whose packages could not be read."""


def logical_lines(source: Source) -> Iterator[tuple[str, Place]]:
    """Yield each line with its place, with continuation lines joined, and comments and blank lines dropped."""
    parts: list[str] = []
    start = end = 0
    for offset in [*source.line_starts, len(source.text)]:
        line = source.line_at(offset).text if offset < len(source.text) else ""
        content = _COMMENT.sub("", line)
        if not "".join(parts).strip():
            start = offset + len(line) - len(line.lstrip())
        if content.strip(" \t\\"):
            end = offset + len(content.rstrip().rstrip("\\").rstrip())
        is_comment = line.lstrip().startswith("#")
        continues = line.endswith("\\") and not is_comment
        if continues:
            parts.append(line.strip("\\"))
        else:
            parts.append(f" {line}" if is_comment else line)
        if not continues:
            text = _COMMENT.sub("", "".join(parts)).strip()
            parts = []
            if text:
                yield text, Place(source, start, end)


def split_options(text: str) -> tuple[str, str]:
    """Split a line into its requirement and the options that follow the requirement."""
    found = re.search(r"(^| )-", text)
    return (text[: found.start()].strip(), text[found.start() :].strip()) if found else (text, "")


def pip_entry(text: str, place: Place, layout: Layout) -> Entry:
    """Parse one logical line. What pip would reject is not raised, but put into the entry's `fault`."""
    entry = Entry(PIP, place, layout, text)
    requirement, rest = split_options(_COMMENT.sub("", text).strip())
    try:
        entry = replace(entry, options=tuple(_options(shlex.split(rest))) if rest else ())
    except ValueError as error:
        return replace(entry, fault=str(error)[:1].lower() + str(error)[1:])
    editable = next((option.value for option in entry.options if option.name == "--editable"), "")
    return _with_requirement(entry, editable or requirement, bool(editable)) if editable or requirement else entry


def argument_entry(text: str, place: Place, layout: Layout, is_editable: bool) -> Entry:
    """Parse one requirement of a command line, where neither a comment nor an option can follow it."""
    entry = Entry(PIP, place, layout, text, options=(Option("--editable", text),) if is_editable else ())
    return _with_requirement(entry, text.strip(), is_editable)


def _options(words: list[str]) -> list[Option]:
    """Parse the options of one line. Raise ValueError if pip would reject them."""
    arguments = file_options().parse(words)
    for option in arguments.unknown:
        if command_options("install").parse([option.name, ""]).unknown:
            raise ValueError(f"{NO_SUCH_OPTION} {option.name}")
        raise ValueError(f"a requirements file can't hold the option {option.name}")
    if arguments.fault:
        raise ValueError(arguments.fault)
    return [Option(option.name, option.value) for option in arguments.options]


def _with_location(entry: Entry, text: str) -> Entry:
    """Return the entry with the path or address in `text`, which has no `name @` before it."""
    is_address = bool(re.match(r"[A-Za-z][\w+.-]+:", text))
    location, *marker = re.split(r";\s" if is_address else ";", text, maxsplit=1)
    location = location.strip()
    egg = re.search(rf"[#&]egg=([\w.-]+)({_EXTRAS})?", location)
    extras = ""
    if egg and egg[2]:
        location, extras = location[: egg.start(2)] + location[egg.end(2) :], egg[3]
    elif not is_address or location.lower().startswith("file:"):
        suffixed = re.fullmatch(f"(.+?){_EXTRAS}", location)
        location, extras = suffixed.groups() if suffixed else (location, "")
    wheel = re.search(r"([\w.]+)-(\d[^-/]*)-[^/]*\.whl\b", unquote(location))
    egg_name = re.split(r"-\d", egg[1])[0] if egg else ""
    return replace(
        entry,
        name=wheel[1] if wheel else egg_name,
        versions=f"=={wheel[2]}" if wheel else "",
        extras=tuple(sorted(set(re.findall(r"[^\s,]+", extras)))),
        location=location,
        marker="".join(marker).strip(),
    )


def _with_requirement(entry: Entry, text: str, editable: bool) -> Entry:
    named = re.match(r"[A-Za-z0-9][\w.-]*\s*(\[.*?\])?\s*@", text)
    plain = re.sub(r"\[[^\]]*\]$", "", text.partition(";")[0].strip())
    if re.search(r"[\x00-\x08\x0a-\x1f]", text):
        return replace(entry, fault="it holds a control character")
    if not named and (editable or re.search(r"[/\\]|^\.|^file:", plain) or plain.lower().endswith(_ARCHIVES)):
        return _with_location(entry, text)
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        if "${" in text:  # pip fills that in from variables that we can't know
            return replace(entry, location=text)
        return replace(entry, name=re.split(r"[^\w.-]", text)[0], fault=str(error).splitlines()[0])
    return replace(
        entry,
        name=requirement.name,
        versions=str(requirement.specifier),
        extras=tuple(sorted(requirement.extras)),
        marker=str(requirement.marker or ""),
        location=requirement.url or "",
    )


def _include_of(entry: Entry) -> Option | None:
    """Return the `-r` or `-c` that pip heeds on a line: the first one, and only if the line has no requirement."""
    includes = (option for name in ("--requirement", "--constraint") for option in entry.options if option.name == name)
    return None if entry.name or entry.location else next(includes, None)


def _why_unfollowed(include: Option) -> str:
    if re.match(r"(?i)https?:", include.value):
        return "it is on the network"
    return "its name holds a variable" if "${" in include.value else ""


def unread_includes(entries: Iterable[Entry]) -> list[Refusal]:
    """Return a refusal for each `-r` and `-c` that `with_includes` could not follow."""
    includes = ((entry, _include_of(entry)) for entry in entries)
    return [
        Unread(entry.place, f"{include.value} is not read, since {_why_unfollowed(include)}")
        for entry, include in includes
        if include and _why_unfollowed(include)
    ]


def with_includes(entries: Iterable[Entry], top: Path, read: Callable[[Path], Source]) -> list[Entry]:
    """Return the entries with each `-r` and `-c` replaced by the entries of its file.

    A file that is included twice counts once. A file on the network is not fetched.
    """
    found: list[Entry] = []
    seen: set[tuple[Path, bool]] = set()

    def add(entries: Iterable[Entry], chain: list[Path], constraint: bool) -> None:
        for entry in entries:
            include = _include_of(entry)
            if not include or _why_unfollowed(include):
                found.append(replace(entry, constraint=True) if constraint else entry)
                continue
            path = entry.place.source.path.parent / re.sub(r"^file:(//)?", "", include.value)
            resolved = path.resolve()
            is_constraint = include.name == "--constraint"
            if resolved in chain:
                raise Unreadable(entry.place, f"{include.value} includes itself, through this line")
            if len(seen) > _INCLUDE_LIMIT:
                raise Unreadable(entry.place, f"more than {_INCLUDE_LIMIT} files are included")
            if not path.is_file():
                found.append(replace(entry, fault=f"there is no file {include.value}"))
            elif (resolved, is_constraint) not in seen:
                seen.add((resolved, is_constraint))
                add(entries_of(read(path)), [*chain, resolved], is_constraint)

    add(entries, [top.resolve()], False)
    return found


def included(path: Path, place: Place, read: Callable[[Path], Source]) -> list[Entry]:
    """Return the entries of a requirements file that another kind of file names at `place`."""
    if not path.is_file():
        return [Entry(PIP, place, UNEDITABLE, f"-r {path.name}", fault=f"there is no file {path.name}")]
    return with_includes(entries_of(read(path)), path, read)


def entries_of(source: Source) -> list[Entry]:
    """Return one entry for each logical line of a requirements file. Includes are not followed."""
    return [pip_entry(text, place, LINE) for text, place in logical_lines(source)]
