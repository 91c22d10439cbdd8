"""This module lists the channels from which conda would solve a file, and says which of them may be asked."""

from __future__ import annotations

from typing import NamedTuple

from unstated.facts.index.client import HostNotAllowed
from unstated.facts.index.hosts import host_of, is_on_this_machine
from unstated.facts.manifests.entries import Entry
from unstated.installers.rattler.channels import (
    NO_DEFAULTS,
    Location,
    distinct,
    is_defaults,
    is_name,
    is_public,
    listed_channels,
    locate_channels,
    with_defaults,
)
from unstated.installers.rattler.request import is_pixis, source_of
from unstated.workflows.lint.installs.install import Install
from unstated.workflows.lint.installs.network import Network

_FORGE = "conda-forge"


class Lineup(NamedTuple):
    """A lineup is the channels that a solve can use, and how they fall short of those that conda would use."""

    usable: list[Location]
    missing: dict[Location, str]  # those that are not read, each with the cause
    outranking: list[Location]  # those of the missing ones that come before conda-forge, or any other usable one
    has_stand_in: bool  # conda-forge is among the usable ones, although neither the file nor the user names it

    @property
    def is_exact(self) -> bool:
        return not self.missing and not self.has_stand_in

    @property
    def may_differ_anywhere(self) -> bool:
        """Return whether any package at all may come from another channel in a real install."""
        return self.has_stand_in or any(
            is_defaults(each.clean) or not is_public(each.written) for each in self.outranking
        )


class Channels:
    """Channels holds one file's channels in conda's order: the file's, the user's own, and those that a line names."""

    def __init__(self, install: Install, network: Network) -> None:
        self._install = install
        self._network = network
        manifest = install.manifest
        named = [channel for channel in manifest.channels if channel != NO_DEFAULTS]
        self._stands_alone = bool(named) and (
            NO_DEFAULTS in manifest.channels or manifest.is_lock or is_pixis(manifest)
        )
        self._own = self._locate(listed_channels())
        wanted = [*self._locate(named), *(() if self._stands_alone else self._own)]
        self._general = self._with_logins(wanted)
        self._every = self._with_logins(
            [*wanted, *(each for entry in install.conda_entries for each in self.ties(entry))]
        )

    def ties(self, entry: Entry) -> list[Location]:
        """Return the channels that a line's `channel::` stands for.

        As in conda, a name matches any channel whose address ends with it.
        """
        name = "" if entry.location else source_of(entry)
        if not name:
            return []
        ending = [each for each in self._general if is_name(name) and each.clean.endswith(f"/{name}")]
        return ending or self._locate([name])

    def refusal(self, location: Location) -> str:
        """Return why a channel or a file must not be asked, or "" if it may be."""
        hosts = self._network.hosts
        if not hosts or location in self._own:
            return ""
        if not hosts.admits(location.address):
            return str(HostNotAllowed(host_of(location.written if "://" in location.written else location.clean)))
        is_users = hosts.is_own(location.address) or is_on_this_machine(location.address)
        return "" if is_users or "$" not in location.written else f"{location.written} holds a variable"

    def lineup(self) -> Lineup:
        """Return the channels that can be used now, given those that have been found to be out of reach."""
        usable: list[Location] = []
        missing: dict[Location, str] = {}
        outranking: list[Location] = []
        is_cut_off = False
        for location in self._every:
            if cause := self._cause(location):
                missing[location] = cause
                is_general = any(location.clean == each.clean for each in self._general)
                if is_general and not any(self._is_base(each) for each in usable):
                    outranking.append(location)
                # A later channel's package of the same name must not stand in for what may be a private one.
                is_cut_off |= is_general and not is_name(location.written) and not is_public(location.written)
            elif not is_cut_off:
                usable.append(self._as_sent(location))
        [forge] = self._locate([_FORGE])[:1]
        lacks_base = not (self._own or self._stands_alone or any(map(self._is_base, self._every)))
        lacks_base |= any(is_defaults(each.clean) for each in missing) and not any(map(self._is_base, usable))
        has_stand_in = lacks_base and not is_cut_off
        if has_stand_in and self._cause(forge):
            missing[forge] = self._cause(forge)
            has_stand_in = False
        return Lineup([*usable, forge] if has_stand_in else usable, missing, outranking, has_stand_in)

    def _cause(self, location: Location) -> str:
        gone = self._network.trials.gone.get(location.clean)
        name = "defaults" if is_defaults(location.clean) and "://" in location.written else location.written
        return self.refusal(location) or (f"the channel {name} was not read: {gone.text}" if gone else "")

    def _is_base(self, location: Location) -> bool:
        """Return whether a channel has the packages that others build on, such as Python."""
        return location.written == _FORGE or location.clean.endswith(f"/{_FORGE}") or is_defaults(location.clean)

    def _as_sent(self, location: Location) -> Location:
        hosts = self._network.hosts
        if hosts and location not in self._own and not hosts.is_own(location.address):
            location = location._replace(address=hosts.as_sent(location.clean))
        if location.address != location.clean:
            self._network.logins[location.clean] = location.address
        return location

    def _with_logins(self, wanted: list[Location]) -> list[Location]:
        """Return channels without repeats, and with any credentials that the user's settings have for them."""
        return distinct([*wanted, *self._own])[: len(distinct(wanted))]

    def _locate(self, channels: list[str]) -> list[Location]:
        install = self._install
        folder = install.manifest.source.path.parent
        return locate_channels(with_defaults(channels, install.platform), install.book.settings, folder)
