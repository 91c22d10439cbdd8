"""This module translates the user's pip settings for uv, which ignores them, and merges in the user's uv settings."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from unstated.base.storage import digest, read_text, write_atomically
from unstated.facts.index.client import Index
from unstated.facts.manifests import tool_indexes

# The settings that hold for any install. The rest name indexes, which are read apart, or describe a project.
_CARRIED = re.compile(
    r"allow-insecure-host|native-tls|system-certs|offline|no-cache|cache-dir|keyring-provider|(https?|no)-proxy"
    r"|resolution|prerelease|(no-build|no-binary|no-build-isolation|config-settings|exclude-newer)(-package)?"
    r"|only-binary|extra-build-(dependencies|variables)|dependency-metadata|link-mode|compile-bytecode|concurrent-\w+"
    r"|(constraint|override|build-constraint|exclude)-dependencies"
)


class UvSettings(NamedTuple):
    """These settings go to every `uv pip` command of ours. They name no index."""

    variables: Mapping[str, str]
    arguments: Sequence[str]  # for `compile` and `install`
    table: Mapping[str, Any]  # for a `--config-file` of ours, which would replace the user's


def uv_settings(index: Index, root: Path, cache_dir: Path) -> UvSettings:
    """Return uv's settings for a project's folder, with the pip settings that `index` goes by."""
    options = index.pip.options
    return UvSettings(_connection(options, cache_dir), [*_selection(options)], _table(root))


def index_variables(index: Index, strategy: str | None = None) -> dict[str, str]:
    """Return the indexes and find-links that `index` uses as uv's environment variables.

    `strategy` is uv's `--index-strategy`, given if the user configured the indexes for uv. Without it, uv is made to
    act like pip: to take the best release from any index, and of two equal files the one from the later index.
    """
    pip = index.pip
    found = {"UV_FIND_LINKS": ",".join(pip.find_links), "UV_NO_INDEX": "" if pip.indexes else "1"}
    if pip.indexes and not pip.is_default:
        extra = pip.indexes[1:] if strategy else reversed(pip.indexes[1:])
        found["UV_DEFAULT_INDEX"] = pip.indexes[0]
        found["UV_INDEX"] = " ".join(extra)
        found["UV_INDEX_STRATEGY"] = strategy or "unsafe-best-match"
    return {name: value for name, value in found.items() if value}


def _connection(options: Any, cache_dir: Path) -> dict[str, str]:
    """Return pip's proxy, certificates, keyring and timeout as uv's environment variables.

    A variable that the user has already set for uv is kept, except that pip's proxy takes precedence. The CA
    certificates and the trusted hosts of both tools are combined.
    """
    of_pip = {
        "SSL_CLIENT_CERT": options.client_cert,
        "HTTP_PROXY": options.proxy,
        "HTTPS_PROXY": options.proxy,
        "UV_KEYRING_PROVIDER": "subprocess" if options.keyring_provider in ("import", "subprocess") else "",
        "UV_HTTP_TIMEOUT": str(round(options.timeout)) if options.timeout > 30 else "",
    }
    found = {name: value for name, value in of_pip.items() if value and (name not in os.environ or "PROXY" in name)}
    if options.trusted_hosts:
        found["UV_INSECURE_HOST"] = " ".join([*os.environ.get("UV_INSECURE_HOST", "").split(), *options.trusted_hosts])
    authority = options.cert or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    if authority and os.path.isdir(authority):
        found["SSL_CERT_DIR"] = os.pathsep.join(filter(None, [os.environ.get("SSL_CERT_DIR"), authority]))
    elif authority:
        found["SSL_CERT_FILE"] = _bundle([authority, os.environ.get("SSL_CERT_FILE") or authority], cache_dir)
    return found


def _bundle(files: Sequence[str], cache_dir: Path) -> str:
    """Join files of certificates into the one file that uv takes. A private key in any of them is not copied."""
    if len(set(files)) == 1:
        return os.path.abspath(files[0])
    text = "\n".join(read_text(Path(file)) for file in files)
    certificates = re.findall(r"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", text)
    path = cache_dir / "certificates" / f"{digest(certificates)}.pem"
    write_atomically(path, "".join(f"{each}\n" for each in certificates))
    return str(path)


def _selection(options: Any) -> Iterator[str]:
    """Yield uv's flags for the user's constraints, overrides, binary formats and pre-releases.

    uv ignores a variable such as UV_CONSTRAINT when the matching flag is given. So the files in those variables are
    passed as flags too, and a caller can safely add more.
    """
    for flag, variable, of_pip in (
        ("--constraint", "UV_CONSTRAINT", options.constraints),
        ("--override", "UV_OVERRIDE", ()),
        ("--build-constraint", "UV_BUILD_CONSTRAINT", getattr(options, "build_constraints", None) or ()),
    ):
        for file in [*os.environ.get(variable, "").split(), *of_pip]:
            yield f"{flag}={Path(file).absolute().as_uri() if ' ' in file else file}"
    yield from (f"--only-binary={name}" for name in sorted(options.format_control.only_binary))
    yield from (f"--no-binary={name}" for name in sorted(options.format_control.no_binary))
    released = getattr(getattr(options, "release_control", None), "all_releases", ())
    if options.pre or ":all:" in released:
        yield "--prerelease=allow"


def _table(root: Path) -> dict[str, Any]:
    """Merge the user's uv config files for a folder. As in uv, lists add up, and otherwise the nearer file wins."""
    merged: dict[str, Any] = {}
    for node in tool_indexes.uv_settings(root):
        table = node.value or {}
        for key, value in [*table.items(), *_of_pip_table(table.get("pip", {}))]:
            if key == "cache-dir":
                merged[key] = str(node.folder / os.path.expanduser(value))
            elif _CARRIED.fullmatch(key):
                earlier = merged.get(key)
                merged[key] = [*value, *earlier] if isinstance(value, list) and isinstance(earlier, list) else value
    # `uv pip` reads these from its own table alone, where they have other names.
    no_binary = [":all:"] if merged.pop("no-binary", False) else merged.get("no-binary-package", [])
    only_binary = [":all:"] if merged.pop("no-build", False) else merged.get("no-build-package", [])
    return {**merged, "pip": {"no-binary": no_binary, "only-binary": only_binary}}


def _of_pip_table(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the keys of uv's `[pip]` table under the names that they have at the top level."""
    for key, value in table.items():
        if key in ("only-binary", "no-binary"):
            name = "no-build" if key == "only-binary" else key
            yield (name, True) if ":all:" in value else (f"{name}-package", value)
        else:
            yield key, value
