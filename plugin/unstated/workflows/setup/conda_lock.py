"""This module writes the body of unstated-lock.yml, from which `conda env create` installs the same files."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, Collection, Iterator, Mapping
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from unstated.base.settings import Settings, load_settings
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed_files import conda_distributions
from unstated.facts.manifests.entries import Manifest
from unstated.installers.rattler.channels import (
    Location,
    clean_address,
    distinct,
    is_name,
    is_path,
    locate_channels,
    name_of,
    without_subdir,
)
from unstated.installers.rattler.request import Sources, without_secret_variables


def conda_lock_lines(
    environment: Environment, manifest: Manifest, pip_lines: list[str], folder: Path, *, without: Collection[str]
) -> list[str]:
    """Return the lines of the lock for a conda environment, less its header.

    Relative paths start at `folder`. `without` names the channels' packages that the user has installed by hand. The
    channels do not include `nodefaults`, since conda 26.7 asks its server for a channel of that name.
    """
    settings = load_settings()
    sources = Sources(manifest, settings)
    records = [each.record for each in conda_distributions(environment)]
    records = sorted((record for record in records if "name" in record), key=lambda record: str(record["name"]))
    files = {file.clean: file for file in map(sources.file, manifest.conda) if file}
    origins = {record["name"]: _origin(record, settings) for record in records if record.get("url") not in files}
    channels = _channels_used(sources, origins.values())

    lines = ["channels:"] if channels else []
    for each in channels.values():
        lacks_credentials = each.address != each.clean and "$" not in each.written and not is_name(each.written)
        remark = "  # its credentials are left out" if lacks_credentials else ""
        lines.append(f"  - {_scalar(_spelled(each, folder))}{remark}")
    lines.append("dependencies:")
    for record in records:
        spec = f"{record['name']}={record['version']}={record['build']}"
        if record["name"] not in origins:
            spec = _spelled(files[record["url"]], folder)
            if algorithm := _best_hash(record):
                spec += f"#{record[algorithm]}"
        elif record["name"] in without:
            continue
        elif len(channels) > 1:
            spec = _tied(spec, _spelled(channels[unquote(origins[record["name"]].clean)], folder), record)
        lines.append(f"  - {_scalar(spec)}")
    if pip_lines:
        lines += ["  - pip:", *(f"      - {json.dumps(line)}" for line in pip_lines)]
    return [*lines, *_variables(manifest.variables)]


def _origin(record: Mapping[str, Any], settings: Settings) -> Location:
    """Return the channel that an installed record is from."""
    channel = without_subdir(record.get("channel") or record.get("url", "").rpartition("/")[0])
    clean = locate_channels([channel], settings)[0].clean if is_name(channel) else clean_address(channel)
    return Location(name_of(clean), clean, clean)


def _channels_used(sources: Sources, origins: Collection[Location]) -> dict[str, Location]:
    """Return the channels that packages have come from, in the user's order and spelling.

    The keys are the channels' percent-decoded URLs.
    """
    used = {unquote(origin.clean) for origin in origins}
    channels: dict[str, Location] = {}
    for each in distinct([*sources.channels(), *sources.own, *origins]):
        if unquote(each.clean) in used:
            channels.setdefault(unquote(each.clean), each)
    return channels


def _spelled(location: Location, folder: Path) -> str:
    """Return a location as the user has spelled it, but with a path that is relative to `folder`.

    An absolute path outside that folder stays as it is.
    """
    if not location.clean.startswith("file:") or re.search(r"^~|\$", location.written):
        return location.written
    path = Path(url2pathname(urlsplit(location.clean).path))
    is_relative = is_path(location.written) and not os.path.isabs(location.written)
    if not is_relative and not path.is_relative_to(os.path.abspath(folder)):
        return location.written
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"


def _tied(spec: str, channel: str, record: Mapping[str, Any]) -> str:
    """Return a spec that names its channel, or that names the file's hash if the channel's URL has a variable.

    conda expands no variable in a spec.
    """
    if "$" not in channel:
        return f"{channel}::{spec}"
    algorithm = _best_hash(record)
    return f"{spec}[{algorithm}={record[algorithm]}]" if algorithm else spec


def _best_hash(record: Mapping[str, Any]) -> str | None:
    """Return the name of the strongest hash that a record has."""
    return next((algorithm for algorithm in ("sha256", "md5") if record.get(algorithm)), None)


def _variables(variables: Mapping[str, str]) -> Iterator[str]:
    """Yield the lock's `variables:` section, with a comment in place of each secret."""
    kept = without_secret_variables(variables)
    if kept:
        yield "variables:"
    for name, value in kept.items():
        yield f"  {_scalar(name)}: {json.dumps(value)}"
    secrets = [_scalar(name) for name in variables if name not in kept]
    for name in secrets:
        yield f"# The variable {name} looks like a secret, so it is left out. Use `conda env config vars set`."


def _scalar(text: str) -> str:
    """Return a text as a YAML scalar, quoted unless YAML is sure to read it as it stands."""
    is_plain = re.fullmatch(r"(\.{0,2}/|[A-Za-z_$])[\w./:=+!${}@%~\[\]#-]*(?<!:)", text)
    is_keyword = text.lower() in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    return text if is_plain and not is_keyword else json.dumps(text)
