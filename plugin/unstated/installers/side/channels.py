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
from unstated.base.console import expanded, without_secrets
from unstated.base.errors import InputError
from unstated.base.settings import Settings, condarc_files
from unstated.base.storage import METADATA, channel_url, read_text
from unstated.installers.side.messages import Priority

NO_DEFAULTS = "nodefaults"
_FORGE, _DEFAULTS = "conda-forge", "defaults"
_LISTS, _TABLES_OF_LISTS = ("channels", "default_channels"), ("custom_multichannels", "mirrored_channels")
_TABLES = ("custom_channels", "proxy_servers", *_TABLES_OF_LISTS)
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
    patience: float  # the seconds for which a channel may be silent


def connection() -> Connection:
    """Reads the settings that hold for every channel."""
    config = _conda_settings()
    proxies = {scheme: _filled_in(str(proxy)) for scheme, proxy in config.get("proxy_servers", {}).items() if proxy}
    variables = {f"{scheme}_proxy": proxies[scheme] for scheme in ("http", "https") if scheme in proxies}
    told = _filled_in(str(config.get("ssl_verify", config.get("verify_ssl", "true"))))
    verifies = told.lower() not in ("false", "no", "off", "n", "0")
    # conda asks through requests, which has variables of its own for the certificates.
    of_requests = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or ""
    bundle = os.path.expanduser(told) if os.path.exists(os.path.expanduser(told)) else of_requests
    variables.update({"SSL_CERT_FILE": bundle} if os.path.isfile(bundle) else {})
    variables.update({"SSL_CERT_DIR": bundle} if os.path.isdir(bundle) else {})
    order = str(config.get("channel_priority", "")).lower()
    priority: Priority = "strict" if order == "strict" else "disabled" if order in ("disabled", "false") else "flexible"
    is_offline = str(config.get("offline")).lower() in ("true", "yes", "on", "1")
    seconds = str(config.get("remote_read_timeout_secs", 60))
    if not re.fullmatch(r"\d+(\.\d*)?", seconds):
        raise InputError(f"conda's remote_read_timeout_secs must be a number of seconds, not {seconds!r}")
    return Connection(variables, verifies, is_offline, priority, max(1.0, float(seconds)))


def user_channels(settings: Settings) -> list[Location]:
    """Lists the user's own channels, but never `defaults`. Named channels are taken to rest on conda-forge."""
    listed = [name for name in _conda_settings().get("channels", ()) if name not in (_DEFAULTS, NO_DEFAULTS)]
    listed += [_FORGE] if all(is_name(_filled_in(name)) for name in listed) else []
    return locate_channels(listed, settings)


def with_own_defaults(channels: Sequence[str]) -> list[str]:
    """Spells `defaults` out where the user's settings make it mean other channels than Anaconda's."""
    config = _conda_settings()
    members = config.get("custom_multichannels", {}).get(_DEFAULTS) or config.get("default_channels")
    return [each for channel in channels for each in (members if members and channel == _DEFAULTS else [channel])]


def configured_channels() -> list[str]:
    """Lists the channels that conda adds to a file's, as the user's settings spell them."""
    return with_own_defaults([name for name in _conda_settings().get("channels") or [_DEFAULTS] if name != NO_DEFAULTS])


def locate_channels(channels: Sequence[str], settings: Settings, folder: Path = Path()) -> list[Location]:
    """Finds each channel once, in order. A relative path starts at `folder`."""
    config, found = _conda_settings(), []
    for channel in map(without_subdir, channels):
        for member in config.get("custom_multichannels", {}).get(channel) or [channel]:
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
    name = name_of(without_subdir(channel).replace("http://", "https://", 1))
    if any(fnmatchcase(name, pattern) for pattern in _known()["mirrors_of_defaults"]):
        return True
    for root in _known()["mirror_roots"] if name.startswith("https://") else ():
        name = name.rpartition(root)[2]
    owner, _, label = name.partition("/")
    is_listed = owner in _known()["public"] and re.fullmatch(r"(label/[\w.-]+)?", label)
    return bool(is_listed) or is_defaults(channel)


def may_hold_own_packages(channel: str) -> bool:
    """Tells whether a channel of the user's settings may be more than a public one or a mirror of conda-forge."""
    return not is_public(channel) and not without_subdir(channel).endswith(f"/{_FORGE}")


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
    custom = config.get("custom_channels", {})
    base = custom.get(name) or custom.get(name.partition("/")[0]) or config.get("channel_alias")
    known = [mirrors.get(name), *config.get("mirrored_channels", {}).get(name, ())]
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
    """Merges the files, with a later one's channels first. Those of CONDA_CHANNELS stand alone."""
    merged: dict[str, Any] = {}
    for path in [*condarc_files(), Path.home() / ".mambarc", Path(os.environ.get("MAMBARC") or os.devnull)]:
        try:
            table = dict(YAML(typ="safe", pure=True).load(read_text(path)) or {})
        except (YAMLError, TypeError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)  # the error's own text quotes the line, with any secret
            cause = getattr(error, "problem", None) or "it must be a mapping of keys to values"
            raise InputError(f"{path}{f':{mark.line + 1}' if mark else ''}: {cause}") from None
        for key, value in ((key, value) for key, value in table.items() if value is not None):
            if key in _LISTS and not _is_list_of_text(value):
                raise InputError(f"{path}: {key} must be a list of channels")
            if key in _TABLES and not isinstance(value, dict):
                raise InputError(f"{path}: {key} must be a mapping of keys to values")
            if key in _TABLES_OF_LISTS and not all(map(_is_list_of_text, value.values())):
                raise InputError(f"{path}: each value of {key} must be a list of channels")
            if key in _LISTS:
                merged[key] = [*value, *merged.get(key, ())]
            else:
                merged[key] = {**merged.get(key, {}), **value} if key in _TABLES else value
    for key in (*_LISTS, "channel_alias", "channel_priority", "ssl_verify", "offline", "remote_read_timeout_secs"):
        if told := os.environ.get(f"CONDA_{key.upper()}"):
            merged[key] = [each.strip() for each in told.split(",") if each.strip()] if key in _LISTS else told
    return merged


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _pixis_mirrors(name: str) -> list[str]:
    home = Path(os.environ.get("PIXI_HOME") or Path.home() / ".pixi")
    for path in (home / "config.toml", Path.home() / ".config/pixi/config.toml", Path("/etc/pixi/config.toml")):
        with suppress(ValueError, KeyError):
            tables = parse_toml(read_text(path))["mirrors"]
            return [url for channel, urls in tables.items() if channel.rstrip("/").endswith(f"/{name}") for url in urls]
    return []
