"""This module matches each package that uv has resolved to the project's line that asks for it.

It also checks that the package has the source and the hash that the line gives.
"""

from __future__ import annotations

import re
from urllib.parse import urlsplit, urlunsplit

from unstated.base.errors import UnstatedError
from unstated.facts.index.client import local_path
from unstated.facts.index.files import File
from unstated.facts.index.repositories import bare
from unstated.facts.manifests.entries import Entry
from unstated.installers.addresses import Address, at, location_of
from unstated.installers.failures import (
    Unavailable,
)
from unstated.installers.uv.answers import Pin
from unstated.installers.uv.origins import Origin, matching, repository_of
from unstated.model.specs import canonical
from unstated.workflows.setup.requirements import Requirements


def check_locations(requirements: Requirements) -> None:
    """Check that each location exists and has its hash. uv would build an sdist first, and check it afterwards."""
    for entry in requirements.others:
        address = location_of(entry, requirements.sources.project)
        path = local_path(address.usable)
        if path and not path.exists():
            raise Unavailable(at(entry.place, f"there is no {address.written}"))
        file = File(bare(address.usable).partition("?")[0].rpartition("/")[2], address.usable)
        is_file = not address.usable.startswith("git+") and not (path and path.is_dir())
        if entry.hashes and is_file and not matching([file], entry.hashes, requirements.repositories):
            raise Unavailable(at(entry.place, f"{address.written} has none of the hashes that are listed here"))


def lacks_a_hash(requirements: Requirements, pin: Pin) -> bool:
    """Return whether pip's hash-checking mode would refuse a pin, because the project lists no hash for it."""
    if not requirements.requires_hashes:
        return False
    entry = _entry_behind(pin, requirements) if pin.location else None
    if entry:
        return not (entry.hashes or entry.is_editable or re.search(r"[#&]sha\d+=", entry.location))
    is_ours = pin.name in requirements.pip and requirements.is_ours(pin.name)
    return not is_ours and requirements.hashes(pin.name) is None


def origin_of(requirements: Requirements, pin: Pin) -> Origin:
    """Return where a pin comes from. Raise UnstatedError if none of its files has a hash that is listed."""
    entry = _entry_behind(pin, requirements) if pin.location else None
    hashes = requirements.hashes(pin.name)
    if entry:
        address = _pinned_location(pin, entry, requirements)
        located = pin._replace(location=requirements.repositories.with_credentials(address.usable))
        return Origin(located, written=address.written, hashes=entry.hashes)
    if hashes is not None and pin.files:
        pin = pin._replace(files=matching(pin.files, hashes, requirements.repositories))
        if not pin.files:
            what = f"no file of {pin.name} {pin.version} for this Python and platform has a hash that is listed"
            raise UnstatedError(what)
    return Origin(pin, repository_of(pin, requirements.repositories), hashes=sorted(hashes or ()))


def source_for_pip(requirements: Requirements, origin: Origin) -> list[str]:
    """Return pip's arguments for a source build that is left to the executor.

    The arguments are a plain `name==version` only if no other index could serve the package. Otherwise they have a URL
    or a path.
    """
    pin = origin.pin
    if pin.location:
        return ["-e", pin.location] if pin.is_editable else [pin.line]
    is_plain = origin.repository and origin.repository.is_default and not origin.hashes
    if is_plain and not requirements.repositories.own_files(pin.name):
        return [f"{pin.name}=={pin.version}"]
    file = pin.files[-1]
    address = requirements.repositories.with_credentials(file.url)
    return [f"{pin.name} @ {address}#sha256={file.sha256}" if file.sha256 else f"{pin.name} @ {address}"]


def _entry_behind(pin: Pin, requirements: Requirements) -> Entry | None:
    """Return the project's line that gave a pin its location, or None if a dependency has named the location."""
    for entry in requirements.others:
        if canonical(entry.name) == pin.name:
            return entry
    place = _place_of(pin.location)
    for entry in requirements.others:
        if _place_of(location_of(entry, requirements.sources.project).usable) == place:
            return entry
    return None


def _pinned_location(pin: Pin, entry: Entry, requirements: Requirements) -> Address:
    """Return an entry's location, with the commit that uv has found in place of a branch or a tag."""
    address = location_of(entry, requirements.sources.project)
    if not pin.location.startswith("git+"):
        return address
    commit = urlsplit(pin.location).path.rpartition("@")[2]
    return Address(*(_at_revision(each, commit) for each in address))


def _at_revision(address: str, revision: str) -> str:
    """Return a git address with another revision, or with none if `revision` is empty."""
    head, sign, fragment = address.partition("#")
    head, mark, query = head.partition("?")
    start, slashes, rest = head.partition("://")
    host, slash, path = rest.partition("/")
    repository = path.rpartition("@")[0] or path
    return f"{start}{slashes}{host}{slash}{repository}{revision and '@'}{revision}{mark}{query}{sign}{fragment}"


def _place_of(location: str) -> tuple[str, list[str]]:
    """Return a key that tells locations apart, whatever their revisions and credentials."""
    address = _at_revision(location, "") if location.startswith("git+") else location
    plain = urlunsplit(urlsplit(bare(address))._replace(query=""))
    return plain.rstrip("/").removesuffix(".git"), re.findall(r"subdirectory=([^&]+)", location)
