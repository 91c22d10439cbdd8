"""This module puts a history's entries into their published form, and into words."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import Iterator, Sequence
from urllib.parse import urlsplit

from unstated.base.console import command_line
from unstated.model.history import HistoryEntry, Installed, PackageChange
from unstated.workflows.history.results import ChangeReport, InstallReport, PackageReport

_LISTED = 8  # changes of each install, where all installs are shown


def report_of(entry: HistoryEntry) -> InstallReport:
    """Return an entry in its published form."""
    changes = [*map(change_report, entry.changes)]
    return InstallReport(
        entry.number,
        entry.time,
        entry.actor,
        [*entry.command],
        entry.ending,
        changes,
        [*entry.fixed],
        [*entry.revisions],
        [*entry.pythons],
    )


def change_report(change: PackageChange) -> ChangeReport:
    """Return a change in its published form."""
    before, after = (_package_report(each) if each and not each.is_overwritten else None for each in change)
    return ChangeReport(change.name, "conda" if change.package.is_conda else "pip", change.movement, before, after)


def _package_report(package: Installed) -> PackageReport:
    return PackageReport(
        package.version, package.build, package.source or None, package.sha256 or None, package.is_editable
    )


def install_lines(install: InstallReport, *, in_full: bool) -> Iterator[str]:
    """Yield the lines that show an install. In brief, they name only a few changes, and only the hosts of the files."""
    command = command_line(install.command) if install.command else ""
    remarks = ["without unstated"] if install.by == "outside" and command else []
    remarks += [install.ending] if install.ending != "done" else []
    remarks += [f"conda's revision {number}" for number in install.revisions]
    title = (command or "a change made without unstated") + (f"  ({', '.join(remarks)})" if remarks else "")
    yield f"{install.number}  {_local(install.time)}  {title}"
    if install.pythons and not any(change.name == "python" for change in install.changes):
        yield f"    ~ Python {' -> '.join(install.pythons)}"
    changes = sorted(
        install.changes, key=lambda change: ("moved", "went", "came", "reinstalled").index(change.movement)
    )
    shown = changes if in_full else changes[:_LISTED]
    yield from change_lines(shown, in_full=in_full)
    if len(shown) < len(changes):
        yield f"    and {len(changes) - len(shown)} more: unstated history {install.number}"
    if install.rules:
        yield f"    fixed by {', '.join(install.rules)}"


def change_lines(changes: Sequence[ChangeReport], *, in_full: bool) -> Iterator[str]:
    """Yield a line for each change, with the sources in a column."""
    texts = [_change_text(change) for change in changes]
    width = max(map(len, texts), default=0)
    for text, change in zip(texts, changes):
        source = change.after.source if change.after else None
        is_conda = change.installer == "conda"
        place = f"from {source if in_full else brief_source(source, is_conda=is_conda)}" if source else ""
        place += ", editable" if change.after and change.after.editable else ""
        yield f"    {text:{width}}  {change.installer:5}  {place}".rstrip()


def _change_text(change: ChangeReport) -> str:
    before, after = change.before, change.after
    if not before or not after:
        package = after or before
        return f"{'+' if after else '-'} {change.name} {package.version if package else ''}"
    if change.movement == "reinstalled":
        return f"= {change.name} {after.version}, again"
    if before.version != after.version:
        return f"~ {change.name} {before.version} -> {after.version}"
    if change.installer == "conda" and before.build != after.build:
        return f"~ {change.name} {after.version} {before.build} -> {after.build}"
    return f"~ {change.name} {after.version}, with other files"


def brief_source(source: str, *, is_conda: bool = False) -> str:
    """Return a source in brief: a conda package's channel, a file's server, a wheel's folder, or else all of it."""
    first = source.split()[0]
    if is_conda:
        return first.rsplit("/", 2)[0] if first.endswith((".conda", ".tar.bz2")) else first
    if first.startswith(("http:", "https:")):
        return urlsplit(first).netloc
    return first.rpartition("/")[0] if first.endswith(".whl") else source


def _local(time: str) -> str:
    with suppress(ValueError):
        return datetime.fromisoformat(time.replace("Z", "+00:00")).astimezone().strftime("%Y-%m-%d %H:%M")
    return time
