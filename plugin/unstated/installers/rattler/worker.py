"""This worker solves and installs with py-rattler.

It has a process to itself, since py-rattler's threads can abort a Python that is ending.
"""

from __future__ import annotations

import asyncio
import json
import os
import pickle
import re
import sys
import traceback
from functools import lru_cache
from pathlib import Path
from typing import Any, Mapping, Sequence

import rattler
from rattler.exceptions import InstallerError, SolverError

from unstated.base.settings import HANDOFF
from unstated.base.storage import can_write_in, read_json, write_atomically
from unstated.facts.index.files import File
from unstated.installers.conda_records import Record
from unstated.installers.rattler.messages import (
    CONVERSE,
    Answer,
    Cause,
    ChannelOutage,
    Failure,
    Job,
    Solution,
    Trial,
    Unread,
)
from unstated.installers.rattler.solving import Solver
from unstated.installers.rattler.sources import PLATFORMS, Channel, cause_of, read_file
from unstated.model.versions import contains, from_conda

_AT_ONCE = 8  # downloads of single files
_RETRIES = 3
_FAULTS = (TypeError, AttributeError, LookupError, NameError, ImportError)  # no file and no channel causes these

Known = dict[tuple[object, ...], Channel]


async def do_job(job: Job, secret: Mapping[str, str], scratch: Path, known: Known) -> Solution | Failure:
    """Solve a job, install the solution if the job has a prefix, and return the solution.

    `secret` maps a clean address to the real one, where that has credentials. `known` has the channels that earlier
    jobs have read, and gains this job's.
    """
    trial = job.trial
    config = rattler.Config.from_toml(f"tls-no-verify = {json.dumps(not job.verifies)}")
    client = rattler.Client.from_config(config, max_retries=0 if trial else _RETRIES)
    reading = rattler.SourceConfig(cache_action="force-cache-only" if trial and trial.is_offline else "cache-or-fetch")
    # py-rattler writes a channel's whole address into its cache.
    cache = job.cache if can_write_in(job.cache / "repodata") or (trial and trial.is_offline) else scratch
    lasting, passing = (rattler.Gateway(folder / "repodata", reading, client=client) for folder in (cache, scratch))
    platforms = (trial.platform, "noarch") if trial else PLATFORMS
    channels = []
    for clean in job.channels:
        address = secret.get(clean, clean)
        key = address, platforms, bool(trial and trial.is_offline)
        if key not in known or known[key].failure:
            known[key] = Channel(clean, address, passing if clean in secret else lasting, platforms)
        channels.append(known[key])
    await asyncio.gather(*(channel.open(client, job.patience, scratch) for channel in channels))
    files = await _read_files(job, secret, client)
    solver = Solver(job, channels, _without_requirements(files) if _is_explicit(job) else files)
    solver.raise_outage()
    if trial:
        return await _try(solver, trial)
    if unoffered := await solver.unoffered():
        specs = ", ".join(line.spec for line in unoffered)
        return Failure(f"No candidates were found for {specs}.", dict.fromkeys(unoffered, ()))
    solved = await solver.solve()
    file_addresses = {record.url: clean for clean, record in files.items()}
    # The solver may have seen a single file's record without its requirements.
    records = [files[file_addresses[each.url]] if each.url in file_addresses else each for each in solved]
    origins = {record.url: solver.channel_of(record) for record in solved}
    sources = {url: channel.clean if channel else file_addresses[url] for url, channel in origins.items()}
    addresses = dict(sources)  # of each record's own file, with no credentials
    for record in records:
        if origins[record.url]:
            addresses[record.url] += f"/{record.subdir}/{record.file_name}"
    download_size = sum(record.size or 0 for record in records if not _is_cached(record, job.cache))
    if job.prefix:
        try:
            await _install(records, job.prefix, job.cache / "pkgs", client, sources)
        finally:
            for record in records:
                if origins[record.url] is None or sources[record.url] in secret:
                    _rename(job.prefix, record, addresses[record.url])
    return Solution(
        records=[_as_record(record, addresses[record.url]) for record in records],
        download_size=download_size,
        loosened=solver.loosened,
        held=solver.held(),
        undated=[each.clean for each in channels if job.day and each in origins.values() and not each.has_dates],
        late=[each.name.normalized for each in records if origins[each.url] and solver.is_late(each)],
    )


async def _try(solver: Solver, trial: Trial) -> Solution | Failure:
    """Run a trial solve, or only list the records of the packages in `trial.only_lists` if there are any."""

    def described(records: Sequence[Any]) -> list[Record]:
        return [_as_record(each, f"{solver.folder_of(each)}/{each.file_name}") for each in records]

    if trial.only_lists:
        listed = [record for name in trial.only_lists for record in await solver.offered(name)]
        fitting = [record for record in listed if not trial.python or _goes_with(record, trial.python)]
        return Solution([each._replace(depends=()) for each in described(fitting)], 0, [], {}, [], [])
    cause = ""
    try:
        records = await solver.solve()
    except SolverError as error:
        cause = str(error)
    absent = {line: described(await solver.offered(line.name)) for line in solver.absent}
    if cause:
        return Failure(cause, absent)
    return Solution(described(records), 0, solver.loosened, {}, [], [], absent)


def _goes_with(record: Any, python: str) -> bool:
    ranges = (text.split()[1] for text in record.depends if text.startswith("python "))
    return all(_admits(versions, python) for versions in ranges)


@lru_cache(maxsize=None)
def _admits(versions: str, version: str) -> bool:
    return contains(from_conda(versions), version)


def _as_record(record: Any, address: str) -> Record:
    uploaded = stamp.isoformat() if (stamp := record.timestamp) else ""
    file = File(record.file_name, address, (record.sha256 or b"").hex(), record.size or 0, uploaded=uploaded)
    return Record(record.name.normalized, str(record.version), str(record.build), file, tuple(record.depends))


def _is_cached(record: Any, cache: Path) -> bool:
    stem: str = record.file_name.removesuffix(".conda").removesuffix(".tar.bz2")
    return (cache / "pkgs" / stem).is_dir()


def _is_explicit(job: Job) -> bool:
    """Return whether the job lists only package files, which conda installs without a look at their requirements."""
    return not job.channels and all(line.file for line in job.lines if line.name)


def _without_requirements(files: Mapping[str, Any]) -> dict[str, Any]:
    """Return copies of the files' records that depend on nothing."""
    bare = {}
    for clean, record in files.items():
        package = rattler.PackageRecord(record.name, record.version, record.build, record.build_number, record.subdir)
        package.md5, package.sha256 = record.md5, record.sha256
        bare[clean] = rattler.RepoDataRecord(package, record.file_name, record.url, record.url.rpartition("/")[0])
    return bare


async def _read_files(job: Job, secret: Mapping[str, str], client: Any) -> dict[str, Any]:
    """Return the record of each package file that the job names.

    Raise one ChannelOutage for all the files that can't be read.
    """
    turn = asyncio.Semaphore(_AT_ONCE)
    files = {}
    causes: dict[str, Cause] = {}

    async def read(line: Any) -> None:
        async with turn:
            try:
                files[line.file] = await read_file(line, secret.get(line.file, line.file), client, job.cache)
            except ChannelOutage as outage:
                causes.update(outage.causes)

    await asyncio.gather(*(read(line) for line in job.lines if line.file))
    if causes:
        raise ChannelOutage(causes)
    return files


async def _install(records: Sequence[Any], prefix: Path, cache: Path, client: Any, sources: Mapping[str, str]) -> None:
    """Install records into a prefix, and raise ChannelOutage if a download is refused.

    `sources` maps each record's URL to the clean address of its channel.
    """
    try:
        await rattler.install(
            list(records), prefix, cache, execute_link_scripts=True, show_progress=False, client=client
        )
    except InstallerError as error:
        failed = [sources[record.url] for record in records if f"fetch {record.file_name}" in str(error)]
        if failed and re.search(r"HTTP status|error sending request", str(error)):
            raise ChannelOutage({failed[0]: cause_of(error)}) from None
        raise


def _rename(prefix: Path, record: Any, url: str) -> None:
    """Set the URL and the channel in an installed package's conda-meta record from `url`.

    This replaces a URL that has credentials, or that points to a copy in our cache.
    """
    path = prefix / "conda-meta" / f"{record.name.normalized}-{record.version}-{record.build}.json"
    if stored := read_json(path):
        channel = url.rpartition("/")[0].removesuffix(f"/{record.subdir}")
        write_atomically(path, json.dumps({**stored, "url": url, "channel": f"{channel}/"}, indent=2))


async def _answer_to(job: Job, secret: Mapping[str, str], scratch: Path, known: Known) -> Answer:
    """Do a job, and return its answer. Only a fault of our own is raised."""
    try:
        return await do_job(job, secret, scratch, known)
    except ChannelOutage as outage:
        return Unread(outage.causes)
    except _FAULTS:
        raise
    except Exception as error:  # py-rattler's errors have no one class
        return Failure(re.sub(r"\w+://\S+/", "…/", str(error)) if secret else str(error))


async def _converse() -> None:
    """Answer each job that arrives on the standard input, until that ends. The working folder is for scratch."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that a library prints may get among the answers
    known: Known = {}
    while True:
        try:
            job, secret = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        answers.write(pickle.dumps(await _answer_to(job, secret, Path.cwd(), known)))
        answers.flush()


async def _do_one_job() -> None:
    folder, secret = json.loads(os.environ.pop(HANDOFF))  # an address may hold a password, so it is in no file
    scratch = Path(folder)
    answer = await _answer_to(pickle.loads((scratch / "job").read_bytes()), secret, scratch, {})
    (scratch / "answer").write_bytes(pickle.dumps(answer))


def main() -> int:
    """Do the driver's one job and write the answer to a file, or answer a series of jobs from standard input.

    A bug in our own code ends in a traceback and exit status 1.
    """
    try:
        asyncio.run(_converse() if CONVERSE in sys.argv else _do_one_job())
    except _FAULTS:
        traceback.print_exc()
        sys.stderr.flush()
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())
