"""Words the body of unstated-lock.yml, from which `conda env create` installs the same files."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from unstated.base.settings import load_settings
from unstated.base.storage import read_json
from unstated.facts.manifests.entries import Manifest
from unstated.installers.side.channels import (
    Location,
    clean_address,
    distinct,
    is_name,
    is_path,
    locate_channels,
    name_of,
    without_subdir,
)
from unstated.workflows.setup.conda_request import Sources, without_secret_variables


def conda_lock_lines(prefix: Path, manifest: Manifest, pip_lines: list[str], folder: Path | None = None) -> list[str]:
    """Returns the lines after the header. Paths start at `folder`, which is by default the one of the manifest.

    There is no `nodefaults` among the channels, since conda 26.7 asks its server for a channel of that name.
    """
    settings, folder = load_settings(), folder or manifest.source.path.parent
    sources = Sources(manifest, settings)
    records = [read_json(path) for path in sorted(prefix.glob("conda-meta/*.json"))]
    records = sorted((record for record in records if "name" in record), key=lambda record: str(record["name"]))
    files = {file.clean: file for file in map(sources.file, manifest.conda) if file}
    origins = {}
    for record in (record for record in records if record.get("url") not in files):
        channel = without_subdir(record.get("channel") or record.get("url", "").rpartition("/")[0])
        found = locate_channels([channel], settings)[0].clean if is_name(channel) else clean_address(channel)
        origins[record["name"]] = Location(name_of(found), found, found)
    known = distinct([*sources.channels(), *sources.own, *origins.values()])
    used = {unquote(origin.clean) for origin in origins.values()}
    channels: dict[str, Location] = {}
    for each in (each for each in known if unquote(each.clean) in used):
        channels.setdefault(unquote(each.clean), each)

    lines = ["channels:"] if channels else []
    for each in channels.values():
        lacks_credentials = each.address != each.clean and "$" not in each.written and not is_name(each.written)
        remark = "  # its credentials are left out" if lacks_credentials else ""
        lines.append(f"  - {_scalar(_spelled(each, folder))}{remark}")
    lines.append("dependencies:")
    for record in records:
        spec = f"{record['name']}={record['version']}={record['build']}"
        if record["name"] not in origins:
            spec = _spelled(files[record["url"]], folder) + "".join(f"#{value}" for _, value in _digests(record)[:1])
        elif len(channels) > 1:
            spec = _tied(spec, _spelled(channels[unquote(origins[record["name"]].clean)], folder), record)
        lines.append(f"  - {_scalar(spec)}")
    if pip_lines:
        lines += ["  - pip:", *(f"      - {json.dumps(line)}" for line in pip_lines)]
    return [*lines, *_variables(manifest.variables)]


def _spelled(location: Location, folder: Path) -> str:
    """Spells a location as the user did, but a path into the project or a relative one starts at `folder`."""
    if not location.clean.startswith("file:") or re.search(r"^~|\$", location.written):
        return location.written
    path = Path(url2pathname(urlsplit(location.clean).path))
    is_relative = is_path(location.written) and not os.path.isabs(location.written)
    if not is_relative and not path.is_relative_to(os.path.abspath(folder)):
        return location.written
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"


def _tied(spec: str, channel: str, record: Mapping[str, Any]) -> str:
    """Ties a package to its channel, or to its hash where the channel has a variable, which a spec can't have."""
    if "$" in channel:
        return spec + "".join(f"[{key}={value}]" for key, value in _digests(record)[:1])
    return f"{channel}::{spec}"


def _digests(record: Mapping[str, Any]) -> Sequence[tuple[str, str]]:
    return [(key, record[key]) for key in ("sha256", "md5") if record.get(key)]


def _variables(variables: Mapping[str, str]) -> Iterator[str]:
    kept = without_secret_variables(variables)
    yield from ["variables:"] if kept else []
    yield from (f"  {_scalar(name)}: {json.dumps(value)}" for name, value in kept.items())
    for name in (name for name in variables if name not in kept):
        yield f"# The variable {_scalar(name)} looks like a secret, so it is left out. Use `conda env config vars set`."


def _scalar(text: str) -> str:
    """Quotes the text unless YAML is sure to read it as it stands."""
    is_plain = re.fullmatch(r"(\.{0,2}/|[A-Za-z_$])[\w./:=+!${}@%~\[\]#-]*(?<!:)", text)
    return (
        text
        if is_plain and text.lower() not in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
        else json.dumps(text)
    )
