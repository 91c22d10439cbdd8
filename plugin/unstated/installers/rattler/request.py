"""This module turns a file's conda channels and lines into a request for the solver, and loses none of them."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from unstated.base.console import without_secrets
from unstated.base.errors import InputError
from unstated.base.settings import Settings
from unstated.facts.manifests.conda_specs import CondaSpec, file_fields, parse_conda_spec
from unstated.facts.manifests.entries import PIXI, Entry, Manifest
from unstated.installers.rattler.channels import (
    NO_DEFAULTS,
    Location,
    configured_channels,
    distinct,
    is_defaults,
    is_name,
    is_public,
    locate_channels,
    locate_file,
    may_hold_own_packages,
    user_channels,
    with_own_defaults,
    without_subdir,
)
from unstated.installers.rattler.messages import Line
from unstated.model.secrets import is_secret_name
from unstated.model.versions import as_conda, from_conda


def has_private_channels(manifest: Manifest) -> bool:
    """Return whether a public package of the same name must never stand in for one of the file's conda packages.

    That is so if the file gives a hash, or takes from a channel or an address that is not known to be public.
    """
    if not manifest.conda:
        return False
    named = with_own_defaults([*manifest.channels, *filter(None, map(source_of, manifest.conda))])
    added = [] if _stands_alone(manifest) else configured_channels()
    return (
        any(entry.hashes for entry in manifest.conda)
        or any(channel != NO_DEFAULTS and not is_public(channel) for channel in named)
        or any(map(may_hold_own_packages, added))
    )


def source_of(entry: Entry) -> str:
    """Return the channel that a line names as its source, by a `channel::` prefix or by the address of its file."""
    if entry.location:
        return without_subdir(entry.location.rpartition("/")[0]) or "."
    return "" if entry.channel == "*" else without_subdir(entry.channel)


def is_pixis(manifest: Manifest) -> bool:
    """Return whether a file is pixi's, which takes only the channels that the file lists, in strict order."""
    return any(entry.layout == PIXI for entry in manifest.conda)


def _stands_alone(manifest: Manifest) -> bool:
    """Return whether a file forbids that the user's own channels are added to its channels."""
    has_python = any(entry.name == "python" for entry in manifest.conda)
    is_explicit = has_python and all(entry.location for entry in manifest.conda)
    is_closed = NO_DEFAULTS in manifest.channels or manifest.is_lock or is_pixis(manifest)
    return is_explicit or (is_closed and any(channel != NO_DEFAULTS for channel in manifest.channels))


class Sources:
    """This class finds the channels and package files from which one file's conda packages come.

    `listed` has the file's channels, and `own` those of the user's conda settings. `gone` has the URLs, without
    credentials, of public sources that have not answered.
    """

    def __init__(self, manifest: Manifest, settings: Settings) -> None:
        self._manifest = manifest
        self._settings = settings
        self._folder = manifest.source.path.parent
        self.own = self._locate(configured_channels())
        # A user who has redefined `defaults` as private channels means those to replace the public channels.
        if not self.own or all(map(is_public, with_own_defaults(["defaults"]))):
            self.own = distinct([*self.own, *user_channels(settings)])
        self.listed = self._locate([each for each in manifest.channels if each != NO_DEFAULTS])
        self.gone: set[str] = set()

    @property
    def names_defaults(self) -> bool:
        """Return whether the file asks for one of Anaconda's own channels."""
        named = with_own_defaults([*self._manifest.channels, *(entry.channel for entry in self._manifest.conda)])
        return any(map(is_defaults, named))

    def channels(self) -> list[Location]:
        """Return the channels in conda's order: the file's, the user's configured ones, then `channel::` prefixes.

        A configured channel that replaces one of the file's still comes after all the file's other channels, so that it
        hides none of their packages.
        """
        manifest = self._manifest
        takes_own = self.names_defaults or self.gone or not _stands_alone(manifest)
        tied = [each for entry in manifest.conda for each in self.ties(entry)]
        wanted = [*self.listed, *(self.own if takes_own else ()), *tied]
        # The user's settings may have the credentials that a file leaves out.
        found = distinct([*wanted, *self.own])[: len(distinct(wanted))]
        return [each for each in found if each.clean not in self.gone]

    def ties(self, entry: Entry) -> list[Location]:
        """Return the channel that a line names with a `channel::` prefix, or all the channels of a multichannel.

        As in conda, a channel's name also matches a known channel whose URL ends in that name.
        """
        name = "" if entry.location else source_of(entry)
        found = self._locate([name]) if name else []
        known = (*self.listed, *self.own)
        if len(found) == 1 and is_name(name) and found[0].clean not in {each.clean for each in known}:
            found = [each for each in known if each.clean.endswith(f"/{name}")] or found
        return found

    def origins(self, entry: Entry) -> list[Location]:
        """Return the package file or the channels that a line names."""
        file = self.file(entry)
        return [file] if file else self.ties(entry)

    def file(self, entry: Entry) -> Location | None:
        """Return the package file that a line names, if any."""
        return locate_file(entry.location, self._folder) if entry.location else None

    def line(self, entry: Entry, *, is_firm: bool) -> Line:
        """Return one of the file's lines as the solver takes it. See `line_of` for `is_firm`."""
        name = entry.name.lower()
        file = self.file(entry)
        if file and file.clean not in self.gone:
            if not entry.location.endswith((".conda", ".tar.bz2")):
                raise InputError(f"{entry.place}: setup can't build a conda package from {file.written}")
            return Line(name, name, file=file.clean, hashes=entry.hashes)
        channels = tuple(each.clean for each in self.ties(entry) if each.clean not in self.gone)
        return line_of(entry, channels, is_firm=is_firm)

    def _locate(self, channels: Sequence[str]) -> list[Location]:
        wanted = [each for each in with_own_defaults(channels) if not is_defaults(each)]
        return locate_channels(wanted, self._settings, self._folder)


def line_of(entry: Entry, channels: tuple[str, ...], *, is_firm: bool) -> Line:
    """Return a file's line for a package in the solver's form, limited to `channels` if there are any.

    Unless `is_firm`, the solver may drop the line's build string and a channel's own spelling of its version, as these
    are seldom portable.
    """
    name = entry.name.lower()
    _, version, build = _parts(entry)
    pattern = ""
    if version.startswith("^"):
        pattern = version
        version = ""
    fields = ",".join(f"{key}='{value}'" for key, value in file_fields(entry.text).items())
    spec = _spec(name, version, build) + (fields and f"[{fields}]")
    # Such a version as `9b` or `2020a` is often one channel's own spelling.
    is_portable = all(map(from_conda, filter(None, re.split(r"[|,()]", version.strip("*")))))
    looser = _spec(name, version if is_portable else as_conda(entry.versions), "")
    return Line(
        name,
        spec,
        None if is_firm or entry.hashes or looser == spec else looser,
        channels=channels,
        pattern=pattern,
        names_one_build=bool(entry.hashes or (entry.versions and build and "*" not in build)),
    )


def without_secret_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return those of a file's variables that hold no secret, and so may be written down."""
    return {name: value for name, value in variables.items() if not _is_secret(name, value)}


def _is_secret(name: str, value: str) -> bool:
    """Return whether a variable holds a secret, judging by its name, by a login in its value, or by random letters."""
    if re.fullmatch(r"(?i)(\$\{\w+\}|(?-i:\$[A-Z_]+)|true|false|[01])?", value):
        return False
    runs = re.findall(r"[A-Za-z\d]{24,}", "" if value.startswith(("/", "./", "~")) else value)
    looks_random = any(re.search(r"\d", run) and re.search(r"[A-Za-z]", run) for run in runs)
    return is_secret_name(name) or looks_random or without_secrets(value) != value


def admits(entry: Entry, version: str) -> bool:
    """Return whether a line's range admits a version, as conda compares versions."""
    import rattler

    wanted = _parts(entry).version or "*"
    return wanted.startswith("^") or bool(rattler.VersionSpec(wanted).matches(rattler.Version(version)))


def written(entry: Entry) -> str:
    """Return a line of the file, quoted for a message."""
    return f"`{without_secrets(entry.text)}`"


def _parts(entry: Entry) -> CondaSpec:
    """Return a line's name, version and build in conda's own syntax.

    The text is parsed again, since an entry's range is only as exact as PEP 440 can be.
    """
    if entry.location:
        _, version, *_ = [*entry.location.rsplit("-", 2), ""]  # the file's name is NAME-VERSION-BUILD
        return CondaSpec(entry.name, f"=={version}", entry.build)
    spec = parse_conda_spec(entry.text.partition("#")[0].strip())
    is_renamed = spec.name.lower() != entry.name.lower()
    return CondaSpec(entry.name, as_conda(entry.versions)) if is_renamed else spec


def _spec(name: str, version: str, build: str) -> str:
    version = "" if version == "*" else version
    return f"{name} {version or '*'} {build}" if build else f"{name} {version}".strip()
