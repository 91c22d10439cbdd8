"""Turns a file's conda channels and lines into a request for the solver, which loses none of them."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from unstated.base.console import without_secrets
from unstated.base.errors import InputError
from unstated.base.settings import Settings
from unstated.facts.manifests.conda_specs import CondaSpec, file_fields, parse_conda_spec
from unstated.facts.manifests.entries import PIXI, Entry, Manifest
from unstated.installers.side.channels import (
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
from unstated.installers.side.messages import Line
from unstated.model.secrets import is_secret_name
from unstated.model.versions import as_conda, from_conda


def has_private_channels(manifest: Manifest) -> bool:
    """Tells whether a namesake must never stand in for the file's conda packages.

    That is so if it gives a hash, or if it takes from a channel or an address that is not known to be public.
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
    """Returns the channel that the line is tied to, by its name or by the address of its file."""
    if entry.location:
        return without_subdir(entry.location.rpartition("/")[0]) or "."
    return "" if entry.channel == "*" else without_subdir(entry.channel)


def is_pixis(manifest: Manifest) -> bool:
    """Tells whether the file is pixi's, which takes only the channels that it lists, in strict order."""
    return any(entry.layout == PIXI for entry in manifest.conda)


def _stands_alone(manifest: Manifest) -> bool:
    """Tells whether the user's own channels are not to be added to the file's."""
    has_python = any(entry.name == "python" for entry in manifest.conda)
    is_explicit = has_python and all(entry.location for entry in manifest.conda)
    is_closed = NO_DEFAULTS in manifest.channels or manifest.is_lock or is_pixis(manifest)
    return is_explicit or (is_closed and any(channel != NO_DEFAULTS for channel in manifest.channels))


class Sources:
    """Knows where one file's packages come from. `gone` has the clean addresses of public ones that did not answer."""

    def __init__(self, manifest: Manifest, settings: Settings) -> None:
        self._manifest, self._settings, self._folder = manifest, settings, manifest.source.path.parent
        self.own = self._locate(configured_channels())
        if not self.own or all(map(is_public, with_own_defaults(["defaults"]))):  # else they replace the public ones
            self.own = distinct([*self.own, *user_channels(settings)])
        self.listed = self._locate([each for each in manifest.channels if each != NO_DEFAULTS])
        self.gone: set[str] = set()

    @property
    def names_defaults(self) -> bool:
        """Tells whether the file asks for one of Anaconda's own channels."""
        named = with_own_defaults([*self._manifest.channels, *(entry.channel for entry in self._manifest.conda)])
        return any(map(is_defaults, named))

    def channels(self) -> list[Location]:
        """Lists the channels in conda's order: the file's, then the user's own, then those that only a line names.

        Where the user's own stand in for one of the file's, they still come last, so that they hide nothing.
        """
        manifest = self._manifest
        takes_own = self.names_defaults or self.gone or not _stands_alone(manifest)
        tied = [each for entry in manifest.conda for each in self.ties(entry)]
        wanted = [*self.listed, *(self.own if takes_own else ()), *tied]
        # The user's settings may have the credentials that a file leaves out.
        found = distinct([*wanted, *self.own])[: len(distinct(wanted))]
        return [each for each in found if each.clean not in self.gone]

    def ties(self, entry: Entry) -> list[Location]:
        """Finds the channel that the line must come from, or those of a group that the user's settings define.

        As in conda, a name also fits the end of an address.
        """
        name = "" if entry.location else source_of(entry)
        found = self._locate([name]) if name else []
        known = (*self.listed, *self.own)
        if len(found) == 1 and is_name(name) and found[0].clean not in {each.clean for each in known}:
            found = [each for each in known if each.clean.endswith(f"/{name}")] or found
        return found

    def origins(self, entry: Entry) -> list[Location]:
        """Finds the file or the channels that the line names."""
        file = self.file(entry)
        return [file] if file else self.ties(entry)

    def file(self, entry: Entry) -> Location | None:
        """Finds the file that the line names."""
        return locate_file(entry.location, self._folder) if entry.location else None

    def line(self, entry: Entry, *, is_firm: bool) -> Line:
        """Words the line for the solver. Unless it `is_firm`, what is seldom portable in it may give way."""
        name, file = entry.name.lower(), self.file(entry)
        if file and file.clean not in self.gone:
            if not entry.location.endswith((".conda", ".tar.bz2")):
                raise InputError(f"{entry.place}: setup can't build a conda package from {file.written}")
            return Line(name, name, file=file.clean, hashes=entry.hashes)
        _, version, build = _parts(entry)
        pattern = version if version.startswith("^") else ""
        fields = ",".join(f"{key}='{value}'" for key, value in file_fields(entry.text).items())
        spec = _spec(name, "" if pattern else version, build) + (fields and f"[{fields}]")
        # Such a version as `9b` or `2020a` is often one channel's own spelling.
        is_portable = pattern or all(map(from_conda, filter(None, re.split(r"[|,()]", version.strip("*")))))
        looser = _spec(name, "" if pattern else version if is_portable else as_conda(entry.versions), "")
        return Line(
            name,
            spec,
            None if is_firm or entry.hashes or looser == spec else looser,
            channels=tuple(each.clean for each in self.ties(entry) if each.clean not in self.gone),
            pattern=pattern,
            names_one_build=bool(entry.hashes or (entry.versions and build and "*" not in build)),
        )

    def _locate(self, channels: Sequence[str]) -> list[Location]:
        wanted = [each for each in with_own_defaults(channels) if not is_defaults(each)]
        return locate_channels(wanted, self._settings, self._folder)


def without_secret_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns those of a file's variables that may be written down."""
    return {name: value for name, value in variables.items() if not _is_secret(name, value)}


def _is_secret(name: str, value: str) -> bool:
    """Tells a secret by its variable's name, by its place in an address, or by being a long run of random letters."""
    if re.fullmatch(r"(?i)(\$\{\w+\}|(?-i:\$[A-Z_]+)|true|false|[01])?", value):
        return False
    runs = re.findall(r"[A-Za-z\d]{24,}", "" if value.startswith(("/", "./", "~")) else value)
    looks_random = any(re.search(r"\d", run) and re.search(r"[A-Za-z]", run) for run in runs)
    return is_secret_name(name) or looks_random or without_secrets(value) != value


def admits(entry: Entry, version: str) -> bool:
    """Tells whether the line's version fits this one, as conda compares them."""
    import rattler

    wanted = _parts(entry).version or "*"
    return wanted.startswith("^") or bool(rattler.VersionSpec(wanted).matches(rattler.Version(version)))


def written(entry: Entry) -> str:
    """Quotes a line for a message."""
    return f"`{without_secrets(entry.text)}`"


def _parts(entry: Entry) -> CondaSpec:
    """Reads the line again, since an entry's range is only as exact as PEP 440 can be."""
    if entry.location:
        return CondaSpec(entry.name, f"=={[*entry.location.rsplit('-', 2), ''][1]}", entry.build)
    spec = parse_conda_spec(entry.text.partition("#")[0].strip())
    is_renamed = spec.name.lower() != entry.name.lower()
    return CondaSpec(entry.name, as_conda(entry.versions)) if is_renamed else spec


def _spec(name: str, version: str, build: str) -> str:
    version = "" if version == "*" else version
    return f"{name} {version or '*'} {build}" if build else f"{name} {version}".strip()
