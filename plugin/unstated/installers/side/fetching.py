"""Has conda packages solved and installed, with no conda."""

from __future__ import annotations

import json
import pickle
import re
from pathlib import Path
from typing import TYPE_CHECKING, Mapping, NamedTuple, Sequence

from unstated.base.console import without_secrets
from unstated.base.errors import UnstatedError
from unstated.base.processes import Ended, end_of
from unstated.base.settings import HANDOFF, tool_command
from unstated.base.storage import scratch_folder
from unstated.installers.session import Session
from unstated.installers.side.messages import Failure, Job, Line, Outage, Priority, Solution

if TYPE_CHECKING:
    from unstated.installers.side.channels import Location


class Fetch(NamedTuple):
    """These packages are to be solved, and installed if there is a `prefix`."""

    specs: Sequence[str]
    prefix: Path | None
    constraints: Sequence[str] = ()
    before: str = ""  # a day; records from after its end in UTC are passed over
    channels: Sequence[Location] | None = None  # by priority, in place of the user's own
    lines: Sequence[Line] = ()  # a file's, beside `specs`
    files: Sequence[Location] = ()  # those that the lines name
    priority: Priority | None = None  # in place of the user's own


def fetch(session: Session, request: Fetch) -> Solution:
    """Raises Outage if a channel or a file can't be read, and UnstatedError if the packages can't be had.

    A fault in our use of py-rattler is a RuntimeError, so that nobody takes it for a request with no solution.
    """
    from unstated.installers.side.channels import connection, is_public, user_channels  # YAML is slow to import

    settings, way = session.book.settings, connection()
    channels = user_channels(settings) if request.channels is None else request.channels
    locations = {each.clean: each for each in (*channels, *request.files)}
    unset = {clean: re.search(r"\$\{\w+\}", each.address) for clean, each in locations.items()}
    if any(unset.values()):
        raise _outage({clean: f"{found[0]} is not set" for clean, found in unset.items() if found}, locations)
    if way.offline and (remote := [clean for clean in locations if not clean.startswith("file:")]):
        raise _outage(dict.fromkeys(remote, "conda is set to be offline"), locations)
    job = Job(
        lines=[*(Line("", spec) for spec in request.specs), *request.lines],
        constraints=request.constraints,
        channels=[each.clean for each in channels],
        private=[each.clean for each in channels if not is_public(each.written)],
        priority=request.priority or way.priority,
        day=request.before,
        verifies=way.verifies,
        patience=way.patience,
        cache=settings.cache_dir / "conda",
        prefix=request.prefix,
    )
    secret = {clean: each.address for clean, each in locations.items() if each.address != clean}
    with scratch_folder() as folder:
        (folder / "job").write_bytes(pickle.dumps(job))
        variables = {**way.variables, HANDOFF: json.dumps([str(folder), secret])}
        answer = _answer_of(
            session.runner.run(tool_command("unstated.installers.side.worker"), folder / "log", variables), folder
        )
    if isinstance(answer, dict):
        raise _outage(answer, locations)
    if isinstance(answer, Failure):
        what = request.specs[0] if len(job.lines) == len(request.specs) == 1 else "the packages"
        where = ", ".join(each.written for each in channels) or "their addresses"
        cause = without_secrets(" ".join(answer.cause.split()))[:500]
        raise UnstatedError(f"could not take {what} from {where}: {cause}")
    return answer


def _answer_of(ended: Ended, folder: Path) -> Solution | Failure | dict[str, str]:
    if ended:
        answer: Solution | Failure | dict[str, str] = pickle.loads((folder / "answer").read_bytes())
        return answer
    said = end_of(folder / "log").splitlines()[1:]
    if ended.status == 1 and not ended.stopped:
        raise RuntimeError(without_secrets(f"in the use of py-rattler: {' '.join(said[-2:-1])}"))
    return Failure(" ".join(said))


def _outage(causes: Mapping[str, str], locations: Mapping[str, Location]) -> Outage:
    lines = [f"could not read {locations[clean].written}: {cause}" for clean, cause in causes.items()]
    return Outage(without_secrets("; ".join(lines[:3])), causes)
