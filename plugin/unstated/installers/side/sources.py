"""Reads channels and single files for py-rattler's solver, and decides which of their records it gets to see."""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Awaitable, Callable, Sequence
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import rattler
from rattler.exceptions import GatewayError
from rattler.package_streaming import download_to_path

from unstated.base.errors import UnstatedError
from unstated.base.storage import digest
from unstated.installers.side.messages import ANSWERS, Line, Outage

PLATFORMS = (str(rattler.Platform.current()), "noarch")


class Channel:
    """Holds the records of one channel, and reads those of each package when they are first wanted."""

    def __init__(self, clean: str, address: str, gateway: Any) -> None:
        self.clean, self.address, self._gateway = clean, address, gateway
        self.failure = ""
        self._records: dict[tuple[str, str], list[Any]] = {}

    async def records(self, name: str, platforms: Sequence[str] = PLATFORMS) -> list[Any]:
        """Lists a package's records. A failure is kept in `failure`, since none can be raised through the solver."""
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
        """Reads the channel's index. That may take long, so a request for a small file tells slow from silent."""
        reading = asyncio.ensure_future(self.records("python"))
        while not (await asyncio.wait([reading], timeout=seconds / 6))[0]:
            asking = asyncio.ensure_future(self._ask_for_notices(client, scratch))
            if not (await asyncio.wait([reading, asking], timeout=seconds, return_when=asyncio.FIRST_COMPLETED))[0]:
                self.failure = f"it gives no answer within {seconds:g} seconds"
                return
        await reading

    async def _ask_for_notices(self, client: Any, scratch: Path) -> None:
        with suppress(OSError, RuntimeError):  # a refusal is an answer too
            await download_to_path(client, f"{self.address}/notices.json", scratch / digest(self.clean))

    def holds(self, record: Any) -> bool:
        """Tells whether a record of a solution is this channel's."""
        known = (each for platform in PLATFORMS for each in self._records.get((platform, record.name.normalized), ()))
        return any(each.url == record.url for each in known)

    @property
    def has_dates(self) -> bool:
        """Tells whether any record that was read has a timestamp."""
        return any(record.timestamp for records in self._records.values() for record in records)


class View:
    """Shows the solver those records of a channel that pass a test. It is a RepoDataSource."""

    def __init__(self, channel: Channel, offers: Callable[[Channel, str, list[Any]], Awaitable[list[Any]]]) -> None:
        self._channel, self._offers = channel, offers

    async def fetch_package_records(self, platform: Any, name: Any) -> list[Any]:
        records = await self._channel.records(name.normalized, [str(platform)])
        return await self._offers(self._channel, name.normalized, records)

    def package_names(self, platform: Any) -> list[str]:
        return []  # only a name with a wildcard needs them


class Files:
    """Shows the solver the records of single files. It is a RepoDataSource."""

    def __init__(self, records: Sequence[Any]) -> None:
        self._records = records

    async def fetch_package_records(self, platform: Any, name: Any) -> list[Any]:
        return [each for each in self._records if each.name == name and str(platform) == PLATFORMS[0]]

    def package_names(self, platform: Any) -> list[str]:
        return [each.name.normalized for each in self._records]


async def read_file(line: Line, address: str, client: Any, cache: Path) -> Any:
    """Returns the record of the line's file. Raises Outage, or UnstatedError if it is not the file that was meant."""
    if address.startswith("file:"):
        path = Path(url2pathname(urlsplit(address).path))
        if not path.is_file():
            raise Outage("", {line.file: "there is no such file"})
    else:
        path = cache / "files" / digest(line.file) / Path(unquote(urlsplit(line.file).path)).name
        if not path.is_file() or _other_hash(path, line.hashes):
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
        raise Outage("", {line.file: cause_of(error)}) from None
    finally:
        partial.unlink(missing_ok=True)


def _other_hash(path: Path, hashes: Sequence[str]) -> str:
    """Returns the file's real hash, if it differs from one of these."""
    for wanted in hashes:
        algorithm = wanted.partition(":")[0]
        found = hashlib.new(algorithm, usedforsecurity=False)
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                found.update(block)
        if f"{algorithm}:{found.hexdigest()}" != wanted:
            return f"{algorithm}:{found.hexdigest()}"
    return ""


def cause_of(error: Exception) -> str:
    """Words py-rattler's failure to read something, without the address."""
    status = re.search(r"\b[45]\d\d [A-Z][A-Za-z ]+", str(error))
    last = str(error).strip().rpartition("\n")[2].removeprefix("Caused by: ")
    return ANSWERS + status[0].partition(" for ")[0].strip() if status else re.sub(r"\(?\w+://\S+", "…", last)
