"""This module finds conda channels, through the mirrors, proxies and certificates set for conda, mamba or pixi."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from unstated._compat import parse_toml
from unstated.base.console import expanded, without_secrets
from unstated.base.errors import InputError
from unstated.base.settings import Settings, condarc_files, load_settings
from unstated.base.storage import METADATA, channel_url, digest, read_text, stamp_of
from unstated.facts.index import store
from unstated.installers.rattler.messages import Priority

NO_DEFAULTS = "nodefaults"
_FORGE = "conda-forge"
_DEFAULTS = "defaults"
_PRIORITIES: dict[str, Priority] = {"strict": "strict", "disabled": "disabled", "false": "disabled"}
# These are the keys of a .condarc that we read, by the shape of their values.
_LISTS = ("channels", "default_channels")
_TABLES_OF_LISTS = ("custom_multichannels", "mirrored_channels")
_TABLES = ("custom_channels", "proxy_servers", *_TABLES_OF_LISTS)
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_PATH = re.compile(r"\.{1,2}([/\\]|$)|[/\\~]|[A-Za-z]:[/\\]")
_SUBDIR = re.compile(r"/(noarch|(linux|osx|win)-(\d+|aarch64|arm64|armv\dl|ppc64(le)?|riscv64|s390x))$")


class Location(NamedTuple):
    """A location is where a channel, or the file of one package, is found."""

    written: str  # as the user has it, less any literal secret
    address: str  # with its credentials, for requests alone
    clean: str  # the address without credentials, by which records name the location


class Connection(NamedTuple):
    """A connection holds what the user's conda settings say about how every channel is read."""

    variables: dict[str, str]  # the proxies and the certificates
    verifies: bool
    offline: bool
    priority: Priority
    patience: float  # the seconds for which a channel may be silent


def connection() -> Connection:
    """Return the user's conda settings for the network and for the channels' priority."""
    config = _conda_settings()
    proxies = {scheme: _filled_in(str(proxy)) for scheme, proxy in config.get("proxy_servers", {}).items() if proxy}
    variables = {f"{scheme}_proxy": proxies[scheme] for scheme in ("http", "https") if scheme in proxies}
    ssl_verify = _filled_in(str(config.get("ssl_verify", config.get("verify_ssl", "true"))))
    verifies = ssl_verify.lower() not in ("false", "no", "off", "n", "0")
    bundle = os.path.expanduser(ssl_verify)
    if not os.path.exists(bundle):  # conda asks through requests, which has variables of its own for certificates
        bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or ""
    if os.path.isfile(bundle):
        variables["SSL_CERT_FILE"] = bundle
    elif os.path.isdir(bundle):
        variables["SSL_CERT_DIR"] = bundle
    priority = _PRIORITIES.get(str(config.get("channel_priority", "")).lower(), "flexible")
    is_offline = str(config.get("offline")).lower() in ("true", "yes", "on", "1")
    seconds = str(config.get("remote_read_timeout_secs", 60))
    if not re.fullmatch(r"\d+(\.\d*)?", seconds):
        raise InputError(f"conda's remote_read_timeout_secs must be a number of seconds, not {seconds!r}")
    return Connection(variables, verifies, is_offline, priority, max(1.0, float(seconds)))


def user_channels(settings: Settings) -> list[Location]:
    """Return the channels of the user's conda settings, except `defaults`.

    If none is a URL or a path, conda-forge is added, since named channels mostly depend on its packages.
    """
    listed = [name for name in _conda_settings().get("channels", ()) if name not in (_DEFAULTS, NO_DEFAULTS)]
    if all(is_name(_filled_in(name)) for name in listed):
        listed.append(_FORGE)
    return locate_channels(listed, settings)


def with_own_defaults(channels: Sequence[str]) -> list[str]:
    """Return the channels with `defaults` spelled out, if the user's settings have redefined that name."""
    config = _conda_settings()
    members = config.get("custom_multichannels", {}).get(_DEFAULTS) or config.get("default_channels")
    return [each for channel in channels for each in (members if members and channel == _DEFAULTS else [channel])]


def configured_channels() -> list[str]:
    """Return the channels that conda adds to those of a file, as the user's settings spell them."""
    return with_own_defaults([name for name in _conda_settings().get("channels") or [_DEFAULTS] if name != NO_DEFAULTS])


def listed_channels() -> list[str]:
    """Return the channels that the user's conda settings list, without adding a default.

    The list may be empty, since the default channels differ from one distribution of conda to another.
    """
    return [name for name in _conda_settings().get("channels", ()) if name != NO_DEFAULTS]


def with_defaults(channels: Sequence[str], platform: str) -> list[str]:
    """Return the channels with `defaults` spelled out: as the user's settings define it, or else as conda does."""
    table = _known()["default_channels"]
    members = [*table["all"], *table.get(platform.partition("-")[0], ())]
    found = []
    for channel in with_own_defaults(channels):
        if channel == _DEFAULTS:
            found += [f"{table['server']}/{member}" for member in members]
        else:
            found.append(f"{table['server']}/{channel}" if channel.startswith("pkgs/") else channel)
    return found


def own_addresses(settings: Settings) -> list[str]:
    """Return every address of a channel, or of a server of channels, in the user's settings."""
    config = _conda_settings()
    lists = [config.get(key, ()) for key in _LISTS]
    lists += [members for key in _TABLES_OF_LISTS for members in config.get(key, {}).values()]
    lists += [config.get("custom_channels", {}).values(), [config.get("channel_alias")], _pixis_mirrors("")]
    written = (_filled_in(str(each)) for members in lists for each in members if each)
    return [*(each for each in written if "://" in each), *settings.mirrors.values()]


def public_addresses() -> list[str]:
    """Return the servers that conda asks unless it is told otherwise."""
    return [_default_alias(), f"{_known()['default_channels']['server']}/"]


def locate_channels(channels: Sequence[str], settings: Settings, folder: Path = Path()) -> list[Location]:
    """Return the location of each channel, in order and without repeats. A relative path starts at `folder`."""
    config = _conda_settings()
    found = []
    for channel in map(without_subdir, channels):
        for member in config.get("custom_multichannels", {}).get(channel) or [channel]:
            name = _filled_in(member)
            found.append(_location(member, _address(name, config, settings.mirrors) if is_name(name) else name, folder))
    return distinct(found)


def locate_file(written: str, folder: Path) -> Location:
    """Return the location of a package's file, which is given by an address or by a path from `folder`."""
    address = _filled_in(written)
    return _location(written, f"./{address}" if is_name(address) else address, folder)


def distinct(locations: Sequence[Location]) -> list[Location]:
    """Return the locations without duplicates, comparing their URLs without credentials.

    A location keeps the position and spelling of its first occurrence, and gets the credentials of the first occurrence
    that has any.
    """
    found: dict[str, Location] = {}
    for location in locations:
        first = found.setdefault(location.clean, location)
        if first.address == first.clean:
            found[location.clean] = first._replace(address=location.address)
    return list(found.values())


def without_subdir(channel: str) -> str:
    """Return a channel such as `conda-forge/linux-64` without its platform."""
    return _SUBDIR.sub("", channel.strip().rstrip("/"))


def is_name(channel: str) -> bool:
    """Return whether a channel is given by name, and not by an address or a path."""
    return "://" not in channel and not _PATH.match(channel)


def is_path(channel: str) -> bool:
    """Return whether conda would take a channel for a folder."""
    return bool(_PATH.match(channel))


def is_defaults(channel: str) -> bool:
    """Return whether a channel is one of Anaconda's own."""
    return any(fnmatchcase(name_of(without_subdir(channel)), pattern) for pattern in _known()["defaults"])


def is_public(channel: str) -> bool:
    """Return whether a channel is known to hold nothing private."""
    name = name_of(without_subdir(channel).replace("http://", "https://", 1))
    if any(fnmatchcase(name, pattern) for pattern in _known()["mirrors_of_defaults"]):
        return True
    if name.startswith("https://"):
        for root in _known()["mirror_roots"]:
            name = name.rpartition(root)[2]
    owner, _, label = name.partition("/")
    is_listed = owner in _known()["public"] and re.fullmatch(r"(label/[\w.-]+)?", label)
    return bool(is_listed) or is_defaults(channel)


def may_hold_own_packages(channel: str) -> bool:
    """Return whether a channel of the user's settings may be more than a public one or a mirror of conda-forge."""
    return not is_public(channel) and not without_subdir(channel).endswith(f"/{_FORGE}")


def name_of(address: str) -> str:
    """Return the name by which conda knows a channel's address by default, or the address if it has no such name."""
    return address.removeprefix(_default_alias())


def clean_address(address: str) -> str:
    """Return an address without its credentials.

    Its host stays spelled out, so that tools can still read the address.
    """
    parts = re.fullmatch(r"(\w+://)(?:[^/]*@)?([^/]*)([^?#]*).*", address)
    if not parts or address.startswith("file://"):
        return address
    scheme, host, path = parts.groups()
    return f"{scheme}{host}" + without_secrets(f"https://host{path}").removeprefix("https://host")


def _location(written: str, address: str, folder: Path) -> Location:
    if is_path(address):
        path = Path(os.path.expanduser(address))
        # conda starts a relative path at the working folder, which is mostly the folder of the file.
        if (folder / path).exists() or not path.exists():
            path = folder / path
        address = channel_url(Path(os.path.abspath(path)))
    address = address.rstrip("/")
    return Location(without_secrets(written), address, clean_address(address))


def _filled_in(text: str) -> str:
    """Return a text with its variables expanded as conda does, which also takes `$NAME` and lower-case names."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        expanded(f"${{{name}}}")  # from now on its value is redacted
        return os.environ.get(name, found[0])

    return _VARIABLE.sub(value, text)


def _address(name: str, config: Mapping[str, Any], mirrors: Mapping[str, str]) -> str:
    """Return the address of a named channel: that of the first mirror that is set, or else conda's default."""
    custom = config.get("custom_channels", {})
    base = custom.get(name) or custom.get(name.partition("/")[0]) or config.get("channel_alias")
    known = [mirrors.get(name), *config.get("mirrored_channels", {}).get(name, ())]
    known += [base and f"{str(base).rstrip('/')}/{name}", *_pixis_mirrors(name)]
    mirror = next(filter(None, known), None)
    return _filled_in(mirror) if mirror else _default_alias() + name


@cache
def _default_alias() -> str:
    """Return the server of named channels, as py-rattler knows it. The answer is kept, since that is slow to import."""
    module = find_spec("rattler")
    path = load_settings().cache_dir / "index" / f"alias-{digest(stamp_of((module and module.origin) or ''))}"
    alias = store.load(path)
    if not isinstance(alias, str):
        import rattler

        alias = str(rattler.Channel(_FORGE).base_url).removesuffix(f"{_FORGE}/")
        store.save(path, alias)
    return alias


@cache
def _known() -> Mapping[str, Any]:
    return parse_toml(read_text(METADATA / "channels.toml"))


def _conda_settings() -> dict[str, Any]:
    """Return the user's conda and mamba settings, merged.

    A later file's channels come first, and a variable such as CONDA_CHANNELS replaces what the files say.
    """
    merged: dict[str, Any] = {}
    for path in [*condarc_files(), Path.home() / ".mambarc", Path(os.environ.get("MAMBARC") or os.devnull)]:
        for key, value in _read_condarc(path).items():
            if key in _LISTS:
                merged[key] = [*value, *merged.get(key, ())]
            elif key in _TABLES:
                merged[key] = {**merged.get(key, {}), **value}
            else:
                merged[key] = value
    for key in (*_LISTS, "channel_alias", "channel_priority", "ssl_verify", "offline", "remote_read_timeout_secs"):
        if told := os.environ.get(f"CONDA_{key.upper()}"):
            merged[key] = [each.strip() for each in told.split(",") if each.strip()] if key in _LISTS else told
    return merged


def _read_condarc(path: Path) -> dict[str, Any]:
    """Return the settings that one file gives a value. Raise InputError if one that we read has the wrong shape."""
    text = read_text(path)
    if not text:
        return {}
    from ruamel.yaml import YAML  # slow to import
    from ruamel.yaml.error import YAMLError

    try:
        table = dict(YAML(typ="safe", pure=True).load(text) or {})
    except (YAMLError, TypeError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)  # the error's own text quotes the line, with any secret
        cause = getattr(error, "problem", None) or "it must be a mapping of keys to values"
        raise InputError(f"{path}{f':{mark.line + 1}' if mark else ''}: {cause}") from None
    table = {key: value for key, value in table.items() if value is not None}
    for key, value in table.items():
        if key in _LISTS and not _is_list_of_text(value):
            raise InputError(f"{path}: {key} must be a list of channels")
        if key in _TABLES and not isinstance(value, dict):
            raise InputError(f"{path}: {key} must be a mapping of keys to values")
        if key in _TABLES_OF_LISTS and not all(map(_is_list_of_text, value.values())):
            raise InputError(f"{path}: each value of {key} must be a list of channels")
    return table


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _pixis_mirrors(name: str) -> list[str]:
    """Return the mirrors that pixi's settings list for a named channel, or for any if `name` is empty."""
    home = Path(os.environ.get("PIXI_HOME") or Path.home() / ".pixi")
    for path in (home / "config.toml", Path.home() / ".config/pixi/config.toml", Path("/etc/pixi/config.toml")):
        with suppress(ValueError, KeyError):
            tables = parse_toml(read_text(path))["mirrors"]
            fitting = (channel for channel in tables if not name or channel.rstrip("/").endswith(f"/{name}"))
            return [url for channel in fitting for url in tables[channel]]
    return []
