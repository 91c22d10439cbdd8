"""This module saves the conda packages of some prefixes into a wheelhouse, as one channel."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

from unstated.base.storage import read_json, sha256_of, write_atomically
from unstated.facts.machine.host import host_platform
from unstated.installers.rattler.channels import Location, clean_address
from unstated.installers.rattler.driver import Rattler
from unstated.workflows.setup.wheelhouse.contents import CHANNEL

Record = Mapping[str, Any]
# The other fields of an installed record tell of one prefix, or of where the file came from.
_OF_REPODATA = (
    *("name", "version", "build", "build_number", "depends", "constrains", "noarch", "subdir", "timestamp"),
    *("track_features", "license", "python_site_packages_path"),
)


def records_in(prefix: Path) -> list[Record]:
    """Return the records of the conda packages in a prefix, with the requirements that their channels gave them."""
    records = map(read_json, sorted(prefix.glob("conda-meta/*.json")))
    return [record for record in records if record.get("name") and record.get("url")]


def save_channel(folder: Path, records: Iterable[Record], rattler: Rattler, known: Sequence[Location]) -> list[Path]:
    """Save the records' files and their repodata into the wheelhouse at `folder`, and return the paths written.

    `known` has the user's and the project's channels and package files, with the credentials that a record lacks.
    """
    by_address = {clean_address(record["url"]): record for record in records}
    hashes = {_located(address, known): _hashes_of(record) for address, record in by_address.items()}
    repodata: dict[str, dict[str, Any]] = {
        subdir: {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
        for subdir in (host_platform(), "noarch")
    }
    written = []
    for location, downloaded in rattler.download(hashes).items():
        record = by_address[location.clean]
        subdir = "noarch" if record.get("subdir") == "noarch" else host_platform()
        path = folder / CHANNEL / subdir / downloaded.name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(downloaded, path)
        row = {key: record[key] for key in _OF_REPODATA if record.get(key) is not None}
        row.update(subdir=subdir, sha256=sha256_of(path), size=path.stat().st_size)
        repodata[subdir]["packages.conda" if path.suffix == ".conda" else "packages"][path.name] = row
        written.append(path)
    for subdir, table in repodata.items():
        written.append(folder / CHANNEL / subdir / "repodata.json")
        write_atomically(written[-1], json.dumps(table, indent=1))
    return written


def _located(address: str, known: Sequence[Location]) -> Location:
    """Return the location of a package's file, with the credentials of the channel that holds it."""
    for each in known:
        if each.address != each.clean and f"{address}/".startswith(f"{each.clean}/"):
            return Location(address, each.address + address.removeprefix(each.clean), address)
    return Location(address, address, address)


def _hashes_of(record: Record) -> list[str]:
    return [f"{algorithm}:{record[algorithm]}" for algorithm in ("sha256", "md5") if record.get(algorithm)][:1]
