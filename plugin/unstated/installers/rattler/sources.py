"""This module reads channels and single package files, and shows their records to py-rattler's solver."""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Awaitable, Callable, Sequence

import rattler
from rattler.exceptions import GatewayError
from rattler.package_streaming import download_to_path

from unstated.base.errors import UnstatedError
from unstated.base.storage import digest
from unstated.installers.rattler.messages import Cause, ChannelOutage, Line, path_of_file

PLATFORMS = (str(rattler.Platform.current()), "noarch")


class Channel:
    """A Channel holds the records of one channel, and reads each package's records when they are first wanted."""

    def __init__(self, clean: str, address: str, gateway: Any, platforms: Sequence[str] = PLATFORMS) -> None:
        self.clean = clean
        self.address = address
        self.platforms = platforms
        self.failure: Cause | None = None
        self._gateway = gateway
        self._records: dict[tuple[str, str], list[Any]] = {}

    async def records(self, name: str, platforms: Sequence[str] = ()) -> list[Any]:
        """Return a package's records.

        A failure to read them is kept in `failure`, since no error can be raised through the solver.
        """
        platforms = platforms or self.platforms
        for platform in platforms:
            if (platform, name) not in self._records and not self.failure:
                try:
                    parts = await self._gateway.query(
                        [self.address], [platform], [name], recursive=False, channel_relations="disabled"
                    )
                except GatewayError as error:
                    self.failure = cause_of(error)
                else:
                    self._records[platform, name] = [record for part in parts for record in part]
        return [record for platform in platforms for record in self._records.get((platform, name), ())]

    async def open(self, client: Any, seconds: float, scratch: Path) -> None:
        """Read the channel's index, and give up if the channel is silent for `seconds`.

        An index may take long, so a request for a small file tells a slow channel from a silent one.
        """
        reading = asyncio.ensure_future(self.records("python"))
        while not await _any_ends([reading], seconds / 6):
            asking = asyncio.ensure_future(self._ask_for_notices(client, scratch))
            if not await _any_ends([reading, asking], seconds):
                self.failure = Cause(f"it gives no answer within {seconds:g} seconds")
                return
        await reading

    async def _ask_for_notices(self, client: Any, scratch: Path) -> None:
        with suppress(OSError, RuntimeError):  # a refusal is an answer too
            await download_to_path(client, f"{self.address}/notices.json", scratch / digest(self.clean))

    def holds(self, record: Any) -> bool:
        """Return whether a record of a solution is from this channel."""
        name = record.name.normalized
        known = (each for platform in self.platforms for each in self._records.get((platform, name), ()))
        return any(each.url == record.url for each in known)

    @property
    def has_dates(self) -> bool:
        """Return whether any record that has been read has a timestamp."""
        return any(record.timestamp for records in self._records.values() for record in records)


class View:
    """A View is a RepoDataSource that shows the solver only those records of a channel which `offers` lets through."""

    def __init__(self, channel: Channel, offers: Callable[[Channel, str, list[Any]], Awaitable[list[Any]]]) -> None:
        self._channel = channel
        self._offers = offers

    async def fetch_package_records(self, platform: Any, name: Any) -> list[Any]:
        records = await self._channel.records(name.normalized, [str(platform)])
        return await self._offers(self._channel, name.normalized, records)

    def package_names(self, platform: Any) -> list[str]:
        return []  # only a name with a wildcard needs them


class Files:
    """Files is a RepoDataSource that shows the solver the records of single package files."""

    def __init__(self, records: Sequence[Any]) -> None:
        self._records = records

    async def fetch_package_records(self, platform: Any, name: Any) -> list[Any]:
        return [each for each in self._records if each.name == name and str(platform) == PLATFORMS[0]]

    def package_names(self, platform: Any) -> list[str]:
        return [each.name.normalized for each in self._records]


async def _any_ends(tasks: Sequence[asyncio.Future[Any]], seconds: float) -> bool:
    """Wait until one of the tasks ends, and return False if none has within this time."""
    done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)


async def read_file(line: Line, address: str, client: Any, cache: Path) -> Any:
    """Return the record of the package file that a line names, downloading the file if need be.

    Raise ChannelOutage if the file can't be read, and UnstatedError if its hash or its platform is wrong.
    """
    path = path_of_file(line.file, cache)
    if address.startswith("file:"):
        if not path.is_file():
            raise ChannelOutage({line.file: Cause("there is no such file")})
    elif not path.is_file() or _other_hash(path, line.hashes):
        await _download(line, address, client, path)
    if found := _other_hash(path, line.hashes):
        raise UnstatedError(f"{path.name} has the hash {found}, and the file asks for {', '.join(line.hashes)}")
    record = await rattler.RepoDataRecord.from_package_archive(path)
    if record.subdir not in PLATFORMS:
        raise UnstatedError(f"{path.name} is for {record.subdir}, and this machine is {PLATFORMS[0]}")
    return record


async def _download(line: Line, address: str, client: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        await download_to_path(client, address, partial)
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        raise ChannelOutage({line.file: cause_of(error)}) from None
    finally:
        partial.unlink(missing_ok=True)


def _other_hash(path: Path, hashes: Sequence[str]) -> str:
    """Return the file's real hash if it differs from one of `hashes`, and an empty text if all of them match."""
    for wanted in hashes:
        algorithm = wanted.partition(":")[0]
        found = hashlib.new(algorithm, usedforsecurity=False)
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                found.update(block)
        if f"{algorithm}:{found.hexdigest()}" != wanted:
            return f"{algorithm}:{found.hexdigest()}"
    return ""


def cause_of(error: Exception) -> Cause:
    """Return why py-rattler has failed to read something, without the address, which may hold a secret."""
    if status := re.search(r"\b[45]\d\d [A-Z][A-Za-z ]+", str(error)):
        return Cause(f"it answers {status[0].partition(' for ')[0].strip()}", has_answered=True)
    last_line = str(error).strip().rpartition("\n")[2].removeprefix("Caused by: ")
    return Cause(re.sub(r"\(?\w+://\S+", "…", last_line))
