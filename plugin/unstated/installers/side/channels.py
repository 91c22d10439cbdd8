"""Finds conda channels, through the mirrors, proxies and certificates that are set for conda, mamba or pixi."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from unstated._compat import parse_toml
from unstated.console import expanded, without_secrets
from unstated.errors import InputError
from unstated.installers.side.messages import Priority
from unstated.settings import Settings, condarc_files
from unstated.storage import METADATA, channel_url, read_text

NO_DEFAULTS = "nodefaults"
_FORGE = "conda-forge"
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_PATH = re.compile(r"\.{1,2}([/\\]|$)|[/\\~]|[A-Za-z]:[/\\]")
_SUBDIR = re.compile(r"/(noarch|(linux|osx|win)-(\d+|aarch64|arm64|armv\dl|ppc64(le)?|riscv64|s390x))$")


class Location(NamedTuple):
    """A channel, or the file of one package, is found here."""

    written: str  # as the user has it, less any literal secret
    address: str  # with its credentials, for requests alone
    clean: str  # the address without them, by which records name it


class Connection(NamedTuple):
    """The user's conda settings say this about how channels are read."""

    variables: dict[str, str]  # the proxies and the certificates
    verifies: bool
    offline: bool
    priority: Priority


def connection() -> Connection:
    """Reads the settings that hold for every channel."""
    config = _conda_settings()
    proxies, bundle = config.get("proxy_servers") or {}, str(config.get("ssl_verify", config.get("verify_ssl", "")))
    variables = {f"{scheme}_proxy": str(proxies[scheme]) for scheme in ("http", "https") if proxies.get(scheme)}
    variables.update({"SSL_CERT_FILE": bundle} if os.path.isfile(bundle) else {})
    variables.update({"SSL_CERT_DIR": bundle} if os.path.isdir(bundle) else {})
    order = str(config.get("channel_priority", "")).lower()
    priority: Priority = "strict" if order == "strict" else "disabled" if order in ("disabled", "false") else "flexible"
    verifies = bundle.lower() not in ("false", "no", "off", "n", "0")
    return Connection(variables, verifies, config.get("offline") is True, priority)


def user_channels(settings: Settings) -> list[Location]:
    """Lists the user's own channels, but never `defaults`. Named channels are taken to rest on conda-forge."""
    config = _conda_settings()
    listed = [str(name) for name in config.get("channels") or () if name not in ("defaults", NO_DEFAULTS)]
    listed += [_FORGE] if all(is_name(_filled_in(name)) for name in listed) else []
    return locate_channels(listed, settings)


def locate_channels(channels: Sequence[str], settings: Settings, folder: Path = Path()) -> list[Location]:
    """Finds each channel once, in order. A relative path starts at `folder`."""
    config, found = _conda_settings(), []
    for channel in map(without_subdir, channels):
        for member in map(str, (config.get("custom_multichannels") or {}).get(channel) or [channel]):
            name = _filled_in(member)
            found.append(_location(member, _address(name, config, settings.mirrors) if is_name(name) else name, folder))
    return distinct(found)


def locate_file(written: str, folder: Path) -> Location:
    """Finds the file of a package, by its address or its path."""
    address = _filled_in(written)
    return _location(written, f"./{address}" if is_name(address) else address, folder)


def distinct(locations: Sequence[Location]) -> list[Location]:
    """Keeps each channel's first place and spelling, with the credentials of whichever mention has some."""
    found: dict[str, Location] = {}
    for location in locations:
        first = found.setdefault(location.clean, location)
        if first.address == first.clean:
            found[location.clean] = first._replace(address=location.address)
    return list(found.values())


def without_subdir(channel: str) -> str:
    """Drops the platform from a channel such as `conda-forge/linux-64`."""
    return _SUBDIR.sub("", channel.strip().rstrip("/"))


def is_name(channel: str) -> bool:
    """Tells a channel's name from an address or a path."""
    return "://" not in channel and not _PATH.match(channel)


def is_path(channel: str) -> bool:
    """Tells whether conda would take the channel for a folder."""
    return bool(_PATH.match(channel))


def is_defaults(channel: str) -> bool:
    """Tells whether the channel is one of Anaconda's own."""
    return any(fnmatchcase(name_of(without_subdir(channel)), pattern) for pattern in _known()["defaults"])


def is_public(channel: str) -> bool:
    """Tells whether the channel is known to hold nothing private."""
    owner, _, label = name_of(without_subdir(channel)).partition("/")
    is_listed = owner in _known()["public"] and re.fullmatch(r"(label/[\w.-]+)?", label)
    return bool(is_listed) or is_defaults(channel)


def name_of(address: str) -> str:
    """Returns the name that conda takes for this address by default, or else the address."""
    return address.removeprefix(_default_alias())


def clean_address(address: str) -> str:
    """Returns the address without credentials. Its host is spelled out, so that tools can still read it."""
    parts = re.fullmatch(r"(\w+://)(?:[^/]*@)?([^/]*)([^?#]*).*", address)
    if not parts or parts[1] == "file://":
        return address
    return parts[1] + parts[2] + without_secrets(f"https://host{parts[3]}").removeprefix("https://host")


def _location(written: str, address: str, folder: Path) -> Location:
    if is_path(address):
        path = Path(os.path.expanduser(address))
        # conda starts at the working folder, which is mostly the one that holds the file.
        address = channel_url(
            Path(os.path.abspath(path if path.exists() > (folder / path).exists() else folder / path))
        )
    address = address.rstrip("/")
    return Location(without_secrets(written), address, clean_address(address))


def _filled_in(text: str) -> str:
    """Expands variables as conda does, which also takes `$NAME` and names in small letters."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        expanded(f"${{{name}}}")  # from now on its value is redacted
        return os.environ.get(name, found[0])

    return _VARIABLE.sub(value, text)


def _address(name: str, config: Mapping[str, Any], mirrors: Mapping[str, str]) -> str:
    custom = config.get("custom_channels") or {}
    base = custom.get(name) or custom.get(name.partition("/")[0]) or config.get("channel_alias")
    known = [mirrors.get(name), *(config.get("mirrored_channels") or {}).get(name, ())]
    known += [base and f"{str(base).rstrip('/')}/{name}", *_pixis_mirrors(name)]
    mirror = next(filter(None, known), None)
    return _filled_in(mirror) if mirror else _default_alias() + name


@cache
def _default_alias() -> str:
    import rattler

    return str(rattler.Channel(_FORGE).base_url).removesuffix(f"{_FORGE}/")


@cache
def _known() -> Mapping[str, list[str]]:
    return parse_toml(read_text(METADATA / "channels.toml"))


def _conda_settings() -> dict[str, Any]:
    """A later file's channels go before an earlier one's. Those of CONDA_CHANNELS stand alone."""
    merged: dict[str, Any] = {}
    for path in [*condarc_files(), Path.home() / ".mambarc", Path(os.environ.get("MAMBARC") or os.devnull)]:
        try:
            table = dict(YAML(typ="safe", pure=True).load(read_text(path)) or {})
            merged.update(table, channels=[*(table.get("channels") or ()), *merged.get("channels", ())])
        except (YAMLError, TypeError, ValueError) as error:
            raise InputError(f"{path}: {error}") from None
    keys = ("channels", "channel_alias", "channel_priority", "ssl_verify")
    told = {key: os.environ.get(f"CONDA_{key.upper()}", "") for key in keys}
    merged.update({key: value.split(",") if key == "channels" else value for key, value in told.items() if value})
    return merged


def _pixis_mirrors(name: str) -> list[str]:
    home = Path(os.environ.get("PIXI_HOME") or Path.home() / ".pixi")
    for path in (home / "config.toml", Path.home() / ".config/pixi/config.toml", Path("/etc/pixi/config.toml")):
        with suppress(ValueError, KeyError):
            tables = parse_toml(read_text(path))["mirrors"]
            return [url for channel, urls in tables.items() if channel.rstrip("/").endswith(f"/{name}") for url in urls]
    return []
