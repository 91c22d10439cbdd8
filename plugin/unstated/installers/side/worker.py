"""Solves and installs with py-rattler. It has a process to itself: its threads can abort a Python that is ending."""

from __future__ import annotations

import asyncio
import json
import os
import pickle
import re
import sys
import traceback
from pathlib import Path
from typing import Any, Mapping, Sequence

import rattler
from rattler.exceptions import InstallerError

from unstated.base.settings import HANDOFF
from unstated.base.storage import read_json, write_atomically
from unstated.installers.side.messages import Failure, Job, Outage, Record, Solution
from unstated.installers.side.solving import Solver
from unstated.installers.side.sources import Channel, cause_of, read_file

_AT_ONCE = 8  # downloads of single files
_FAULTS = (TypeError, AttributeError, LookupError, NameError, ImportError)  # no file and no channel causes these


async def fetch(job: Job, secret: Mapping[str, str], scratch: Path) -> Solution:
    """Does the job. `secret` has the real address for each clean one that differs from it."""
    client = rattler.Client.from_config(rattler.Config.from_toml(f"tls-no-verify = {json.dumps(not job.verifies)}"))
    # py-rattler writes a channel's whole address into its cache.
    lasting, passing = (rattler.Gateway(folder / "repodata", client=client) for folder in (job.cache, scratch))
    channels = [Channel(each, secret.get(each, each), passing if each in secret else lasting) for each in job.channels]
    await asyncio.gather(*(channel.open(client, job.patience, scratch) for channel in channels))
    files = await _read_files(job, secret, client)
    solver = Solver(job, channels, _without_requirements(files) if _is_explicit(job) else files)
    solver.raise_outage()
    solved = await solver.solve()
    by_url = {record.url: (clean, record) for clean, record in files.items()}
    origins = {record.url: solver.channel_of(record) for record in solved}
    records = [by_url[record.url][1] if record.url in by_url else record for record in solved]
    stems = [record.file_name.removesuffix(".conda").removesuffix(".tar.bz2") for record in records]
    sizes = [0 if (job.cache / "pkgs" / stem).is_dir() else record.size or 0 for record, stem in zip(records, stems)]
    if job.prefix:
        sources = {url: channel.clean if channel else by_url[url][0] for url, channel in origins.items()}
        try:
            await _install(records, job.prefix, job.cache / "pkgs", client, sources)
        finally:
            for record in records:
                if origins[record.url] is None:
                    _rename(job.prefix, record, sources[record.url])
                elif sources[record.url] in secret:
                    _rename(job.prefix, record, f"{sources[record.url]}/{record.subdir}/{record.file_name}")
    return Solution(
        [Record(each.name.normalized, str(each.version), str(each.build), size) for each, size in zip(records, sizes)],
        solver.loosened,
        solver.held(),
        [each.clean for each in channels if job.day and each in origins.values() and not each.has_dates],
        [each.name.normalized for each in records if origins[each.url] and solver.is_late(each)],
    )


def _is_explicit(job: Job) -> bool:
    """Tells whether the file lists only addresses, which conda installs without a look at what they require."""
    return not job.channels and all(line.file for line in job.lines if line.name)


def _without_requirements(files: Mapping[str, Any]) -> dict[str, Any]:
    bare = {}
    for clean, record in files.items():
        package = rattler.PackageRecord(record.name, record.version, record.build, record.build_number, record.subdir)
        package.md5, package.sha256 = record.md5, record.sha256
        bare[clean] = rattler.RepoDataRecord(package, record.file_name, record.url, record.url.rpartition("/")[0])
    return bare


async def _read_files(job: Job, secret: Mapping[str, str], client: Any) -> dict[str, Any]:
    """Raises one Outage for all the files that can't be read."""
    turn, files, causes = asyncio.Semaphore(_AT_ONCE), {}, dict[str, str]()

    async def read(line: Any) -> None:
        async with turn:
            try:
                files[line.file] = await read_file(line, secret.get(line.file, line.file), client, job.cache)
            except Outage as outage:
                causes.update(outage.causes)

    await asyncio.gather(*(read(line) for line in job.lines if line.file))
    if causes:
        raise Outage("", causes)
    return files


async def _install(records: Sequence[Any], prefix: Path, cache: Path, client: Any, sources: Mapping[str, str]) -> None:
    """Raises Outage if a download is refused. `sources` has the clean address of each record's channel."""
    try:
        await rattler.install(
            list(records), prefix, cache, execute_link_scripts=True, show_progress=False, client=client
        )
    except InstallerError as error:
        failed = [sources[record.url] for record in records if f"fetch {record.file_name}" in str(error)]
        if failed and re.search(r"HTTP status|error sending request", str(error)):
            raise Outage("", {failed[0]: cause_of(error)}) from None
        raise


def _rename(prefix: Path, record: Any, url: str) -> None:
    """Makes an installed record name a clean address, in place of a secret one or of a copy in our cache."""
    path = prefix / "conda-meta" / f"{record.name.normalized}-{record.version}-{record.build}.json"
    if stored := read_json(path):
        channel = url.rpartition("/")[0].removesuffix(f"/{record.subdir}")
        write_atomically(path, json.dumps({**stored, "url": url, "channel": f"{channel}/"}, indent=2))


def main() -> int:
    """Answers with a Solution, the causes of an outage, or a Failure. A fault of ours ends in a traceback."""
    folder, secret = json.loads(os.environ.pop(HANDOFF))  # an address may hold a password, so it is in no file
    scratch, answer = Path(folder), object()
    try:
        answer = asyncio.run(fetch(pickle.loads((scratch / "job").read_bytes()), secret, scratch))
    except Outage as outage:
        answer = outage.causes
    except _FAULTS:
        traceback.print_exc()
        sys.stderr.flush()
        return 1
    except Exception as error:  # py-rattler's errors have no one class
        answer = Failure(re.sub(r"\w+://\S+/", "…/", str(error)) if secret else str(error))
    (scratch / "answer").write_bytes(pickle.dumps(answer))
    return 0


if __name__ == "__main__":
    os._exit(main())
