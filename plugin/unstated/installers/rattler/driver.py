"""This module drives py-rattler, which runs in a worker process. It serves side prefixes, setup, lint and proofs."""

from __future__ import annotations

import json
import pickle
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Mapping, NamedTuple, Sequence

from unstated.base.console import without_secrets
from unstated.base.processes import Conversation, conversing, end_of
from unstated.base.settings import HANDOFF, tool_command
from unstated.base.storage import scratch_folder, write_atomically
from unstated.installers.failures import NoSolution
from unstated.installers.rattler.messages import (
    CONVERSE,
    Answer,
    Cause,
    ChannelOutage,
    Failure,
    Job,
    Line,
    Priority,
    Solution,
    Trial,
    Unread,
    path_of_file,
)
from unstated.installers.runner import Runner

if TYPE_CHECKING:
    from unstated.installers.rattler.channels import Location

_WORKER = "unstated.installers.rattler.worker"
_TRIALS_PATIENCE = 6  # seconds for which a channel may be silent, where the command can do without it


class Request(NamedTuple):
    """A request says which conda packages are to be solved, from which channels, and as of which date."""

    specs: Sequence[str]
    constraints: Sequence[str] = ()
    day: str = ""  # records from after its end in UTC are passed over
    channels: Sequence[Location] | None = None  # by priority, in place of the user's own
    lines: Sequence[Line] = ()  # the lines of a user's file, beside `specs`
    files: Sequence[Location] = ()  # the package files that the lines name
    priority: Priority | None = None  # in place of the user's own
    trial: Trial | None = None


class Rattler:
    """Rattler solves conda packages and creates prefixes from them, with no conda on the machine.

    Its methods raise ChannelOutage if a channel or a file can't be read, and NoSolution if the packages can't be had.
    A fault in our use of py-rattler is a RuntimeError, so that nobody takes it for a request with no solution.
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._conversation: Conversation | None = None
        self._stack = ExitStack()

    def close(self) -> None:
        """End the worker that has done the trials so far, if there is one."""
        self._conversation = None
        self._stack.close()

    def solve(self, request: Request) -> Solution:
        """Return the packages that meet a request, and install nothing."""
        return self._run(request, None)

    def try_out(self, request: Request, seconds: float) -> Solution | Failure:
        """Return the solution of a request's trial, or why there is none. Raise TimeoutError after `seconds`.

        One worker does all the trials until `close` is called, so that it reads each channel once.
        """
        return self._answer(request, None, seconds)

    def create(self, prefix: Path, request: Request) -> Solution:
        """Install the packages that meet a request into a new prefix, and return them."""
        return self._run(request, prefix)

    def download(self, files: Mapping[Location, Sequence[str]]) -> dict[Location, Path]:
        """Put package files into the cache, each checked against its hashes, and return where they lie."""
        lines = [Line("", "", file=file.clean, hashes=hashes) for file, hashes in files.items()]
        if lines:
            self.solve(Request((), channels=(), lines=lines, files=list(files)))
        return {file: path_of_file(file.clean, self._runner.settings.cache_dir / "conda") for file in files}

    def create_python(self, prefix: Path, version: str) -> Path:
        """Install a minor version of Python from the user's channels into a new prefix, and return its executable."""
        self.create(prefix, Request([f"python {version}.*"]))
        return next(path for path in (prefix / "bin" / "python", prefix / "python.exe") if path.exists())

    def _run(self, request: Request, prefix: Path | None) -> Solution:
        from unstated.installers.rattler.channels import user_channels  # YAML is slow to import

        channels = user_channels(self._runner.settings) if request.channels is None else request.channels
        answer = self._answer(request._replace(channels=channels), prefix, None)
        if isinstance(answer, Failure):
            what = request.specs[0] if len(request.specs) == 1 and not request.lines else "the packages"
            where = ", ".join(each.written for each in channels) or "their addresses"
            cause = without_secrets(" ".join(answer.cause.split()))[:500]
            absent = [line.name for line in answer.absent]
            raise NoSolution(f"could not take {what} from {where}: {cause}", absent=absent, output=cause)
        return answer

    def _answer(self, request: Request, prefix: Path | None, seconds: float | None) -> Solution | Failure:
        from unstated.installers.rattler.channels import connection, is_public

        settings = self._runner.settings
        network = connection()
        channels = request.channels or ()
        trial = request.trial
        locations = {each.clean: each for each in (*channels, *request.files)}
        _check_addresses(locations, is_offline=network.offline and not (trial and trial.is_offline))
        job = Job(
            lines=[*(Line("", spec) for spec in request.specs), *request.lines],
            constraints=request.constraints,
            channels=[each.clean for each in channels],
            private=[each.clean for each in channels if not is_public(each.written)],
            priority=request.priority or network.priority,
            day=request.day,
            verifies=network.verifies,
            patience=min(network.patience, _TRIALS_PATIENCE) if trial else network.patience,
            cache=settings.cache_dir / "conda",
            prefix=prefix,
            trial=trial,
        )
        secret = {clean: each.address for clean, each in locations.items() if each.address != clean}
        if trial:
            answer = self._ask_lasting_worker(job, secret, network.variables, seconds)
        else:
            answer = self._ask_worker(job, secret, network.variables)
        if isinstance(answer, Unread):
            raise _outage(answer.causes, locations)
        return answer

    def _ask_lasting_worker(
        self, job: Job, secret: Mapping[str, str], variables: Mapping[str, str], seconds: float | None
    ) -> Answer:
        if not self._conversation:
            folder = self._stack.enter_context(scratch_folder())
            worker = conversing([*tool_command(_WORKER), CONVERSE], {**self._runner.variables, **variables}, folder)
            self._conversation = self._stack.enter_context(worker)
        try:
            answer: Answer = self._conversation.ask((job, secret), seconds)
        except TimeoutError:
            self.close()
            raise
        except EOFError as error:
            self.close()
            raise RuntimeError(f"in the use of py-rattler: {error}") from None
        return answer

    def _ask_worker(self, job: Job, secret: Mapping[str, str], variables: Mapping[str, str]) -> Answer:
        """Run the worker on a job, and return its answer. `secret` has the addresses that must go into no file."""
        with scratch_folder() as folder:
            (folder / "job").write_bytes(pickle.dumps(job))
            variables = {**variables, HANDOFF: json.dumps([str(folder), secret])}
            command = tool_command(_WORKER)
            ended = self._runner.run(command, folder / "log", variables)
            if ended:
                answer: Answer = pickle.loads((folder / "answer").read_bytes())
                return answer
            output = end_of(folder / "log").splitlines()[1:]
        if ended.status == 1 and not ended.stopped:
            raise RuntimeError(without_secrets(f"in the use of py-rattler: {' '.join(output[-2:-1])}"))
        return Failure(" ".join(output))


def write_history(prefix: Path, specs: list[str]) -> None:
    """Write the history of a new environment, from which conda later knows which specs the user has asked for."""
    write_atomically(prefix / "conda-meta" / "history", f"# update specs: {specs}\n")


def _check_addresses(locations: Mapping[str, Location], *, is_offline: bool) -> None:
    """Raise ChannelOutage if an address has a variable that is not set, or is remote while conda is offline."""
    causes = {}
    for clean, location in locations.items():
        if unset := re.search(r"\$\{\w+\}", location.address):
            causes[clean] = Cause(f"{unset[0]} is not set")
    if is_offline and not causes:
        causes = {clean: Cause("conda is set to be offline") for clean in locations if not clean.startswith("file:")}
    if causes:
        raise _outage(causes, locations)


def _outage(causes: Mapping[str, Cause], locations: Mapping[str, Location]) -> ChannelOutage:
    lines = [f"could not read {locations[clean].written}: {cause.text}" for clean, cause in causes.items()]
    return ChannelOutage(causes, without_secrets("; ".join(lines[:3])))
