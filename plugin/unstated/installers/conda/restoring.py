"""This module works out the addresses from which conda links earlier packages again, and keeps its history true."""

from __future__ import annotations

import re
import time
from pathlib import Path
from typing import Sequence

from unstated.base.console import without_secrets
from unstated.base.errors import UnstatedError
from unstated.base.settings import Settings
from unstated.base.storage import read_text, write_atomically
from unstated.facts.machine.history.glance import history_file
from unstated.facts.machine.history.revisions import HEADER, SPECS
from unstated.installers.conda.cli import CondaCli
from unstated.model.history import Installed


def located(conda: CondaCli, package: Installed) -> Installed:
    """Return a package with its file's address. conda's own history names only the channel."""
    if package.url:
        return package
    from unstated.installers.rattler.channels import without_subdir  # YAML is slow to import

    records = conda.search(without_subdir(package.listed_at), package.name) if package.listed_at else None
    for record in records or ():
        if (record.version, record.build) == (package.version, package.build):
            return package._replace(url=without_secrets(record.file.url), sha256=record.file.sha256)
    raise UnstatedError(
        f"{package.listed_at or 'its channel'} does not list the build {package.build}, or can't be read"
    )


def explicit(packages: Sequence[Installed], settings: Settings) -> list[str]:
    """Return the lines of an explicit install, with the credentials that the user's settings have for each channel."""
    from unstated.installers.rattler.channels import clean_address, user_channels

    channels = user_channels(settings)
    lines = []
    for package in packages:
        url = clean_address(package.url.replace("/t/<TOKEN>/", "/"))
        channel = next((each for each in channels if url.startswith(f"{each.clean}/")), None)
        url = channel.address + url[len(channel.clean) :] if channel else url
        lines.append(f"{url}#{package.sha256}" if package.sha256 else url)
    return lines


def restore_specs(prefix: Path, earlier: str, gone: Sequence[Installed], linked: Sequence[Installed]) -> None:
    """Give the packages their former specs in conda's history, which had the text `earlier` before the exchange.

    conda takes each address of an explicit install for a spec of the user's, which would bar every later upgrade. And
    a forced removal leaves the package's spec, by which the next solve would bring the package back.
    """
    added = without_secrets(re.sub(SPECS, "", read_text(history_file(prefix))[len(earlier) :]))
    if not re.search(HEADER, added):  # an interrupted conda has done the removal
        names = (re.escape(f"{each.name}-{each.version}-{each.build}") for each in gone)
        rows = {*re.findall(rf"(?m)^\+(\S+::(?:{'|'.join(names)}))$", earlier)}
        added += time.strftime("==> %Y-%m-%d %H:%M:%S <==\n") + "".join(f"-{row}\n" for row in sorted(rows))
    added += f"# remove specs: {[package.name for package in (*gone, *linked)]}\n"
    specs = [package.spec for package in linked if package.spec]
    write_atomically(history_file(prefix), earlier + added + (f"# update specs: {specs}\n" if specs else ""))
