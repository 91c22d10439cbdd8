"""This module defines the ways in which a page or a file of an index can fail to be read."""

from __future__ import annotations

from unstated.base.errors import UnstatedError


class Unreachable(UnstatedError):
    """This error means that an index gave no usable answer."""


class OutOfTime(UnstatedError):
    """This error ends the reading of packages at the time limit. Unlike an outage, no reader may pass over it."""

    def __init__(self) -> None:
        super().__init__("the time limit was reached; raise --timeout")


class NotAnIndex(Unreachable):
    """This error means that an address answered with another kind of page, such as a proxy's login form."""


class HostNotAllowed(Unreachable):
    """This error means that only a linted file names an address's host, so the address was not asked."""

    def __init__(self, host: str) -> None:
        super().__init__(f"{host} is not in your own settings; --allow-host {host} lets it be read")
        self.host = host


class OverLimit(Unreachable):
    """This error means that reading on would pass a limit on what is fetched or unpacked."""


class Unsound(Unreachable):
    """This error means that a file's bytes are not those of a whole archive."""

    def __init__(self, filename: str) -> None:
        super().__init__(f"{filename} is not a sound {'wheel' if filename.endswith('.whl') else 'archive'}")
