"""This module solves and installs the conda packages of a user's file with py-rattler, with the rules in force."""

from __future__ import annotations

import json
from contextlib import contextmanager
from typing import Any, Iterator, Sequence

from unstated.base.errors import UnstatedError
from unstated.base.storage import read_json, write_atomically
from unstated.facts.machine.environment import Environment
from unstated.facts.manifests.entries import Entry, Manifest
from unstated.installers.conda_records import as_resolved
from unstated.installers.failures import NoSolution, Outage
from unstated.installers.rattler.channels import is_public
from unstated.installers.rattler.driver import Rattler, Request, write_history
from unstated.installers.rattler.messages import ChannelOutage, Line, Priority, Solution
from unstated.installers.rattler.request import (
    Sources,
    has_private_channels,
    is_pixis,
    source_of,
    without_secret_variables,
)
from unstated.installers.session import Session
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.specs import Spec
from unstated.model.versions import overlap
from unstated.planner.resolution import Resolved
from unstated.planner.search import Requirement, Unresolvable

_OF_EVERY_ENVIRONMENT = ("python", "pip")


class RattlerResolver:
    """A RattlerResolver makes a conda environment from the lines of one file. Only `install` touches the prefix.

    A subclass chooses the Python and the cutoff date, and calls `solve_as_of` with them before any rule is resolved.
    """

    may_import = False

    def __init__(self, manifest: Manifest, entries: Sequence[Entry], python: str, session: Session) -> None:
        """Prepare to install `entries`. A line for Python is overruled if it excludes the minor version `python`."""
        self.manifest = manifest
        self.entries = entries
        self.python = python
        self.session = session
        self.sources = Sources(manifest, session.book.settings)
        self.request = Request(())
        self.pip_settings = session.pip_settings
        self.deferred: dict[str, dict[str, Any]] = {}
        self._solutions: dict[object, Solution] = {}  # by what the rules have added

    def solve_as_of(self, python: str, day: str) -> Solution:
        """Solve the file for a range of Pythons and a cutoff date, and store the request for later solves with rules.

        Public channels and package files that do not answer are left out. Raise NoSolution if there is no solution, and
        Outage or ChannelOutage if a source that can't be left out does not answer.
        """
        while True:
            request = self._request_for(python, day)
            try:
                solution = Rattler(self.session.runner).solve(request)
                break
            except ChannelOutage as outage:
                gone = outage.causes.keys() & self._dispensable()
                if not gone:
                    raise self._as_failure(outage) from None
                self.sources.gone.update(gone)
        # A rule's requirement must not loosen any more of the file's lines.
        settled = [_settled(line, solution) for line in request.lines]
        self.request = request._replace(lines=[line for line in settled if line])
        self._solutions = {(): solution}
        return solution

    def asked(self) -> list[Spec]:
        names = self.session.book.names
        return [names.spec(each.name, each.versions) for each in self.entries if each.name not in _OF_EVERY_ENVIRONMENT]

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        key = tuple((each.spec, each.required) for each in added)
        if key not in self._solutions:
            try:
                with self._rattler() as rattler:
                    self._solutions[key] = rattler.solve(self._with(added))
            except NoSolution:
                raise Unresolvable([each.cause for each in added if each.cause]) from None
        named = {spec.name for spec in self.asked()}
        return as_resolved(self._solutions[key].records, self.session.book.names, named, added)

    def install(self, resolved: Resolved) -> int:
        """Create the environment, with the history and the variables that conda would have written for the file."""
        prefix = self.session.environment.prefix
        with self._rattler() as rattler:
            rattler.create(prefix, self._with(resolved.added))
        write_history(prefix, [*self.request.specs, *(line.spec for line in self.request.lines)])
        variables = without_secret_variables(self.manifest.variables)
        variables.pop("PATH", None)  # conda reserves this name, and does not set it
        if variables:
            state = prefix / "conda-meta" / "state"
            write_atomically(state, json.dumps({**read_json(state), "env_vars": variables}))
        return 0

    def environment(self) -> Environment:
        return Environment.at(self.session.environment.prefix)

    def line_for(self, entry: Entry) -> Line:
        """Return one of the file's lines in the solver's form.

        Outside a lock, the solver may loosen a line for Python or pip.
        """
        is_firm = self.manifest.is_lock
        line = self.sources.line(entry, is_firm=is_firm)
        if entry.name not in _OF_EVERY_ENVIRONMENT or is_firm or line.file or entry.hashes:
            return line
        if entry.name == "python" and not overlap(entry.versions, f"=={self.python}.*"):
            # Another Python has been chosen, by the user or for the code.
            return Line("python", "python", channels=line.channels)
        return line._replace(looser=entry.name if line.channels else "")

    def _request_for(self, python: str, day: str) -> Request:
        sources = self.sources
        priority: Priority | None = "strict" if is_pixis(self.manifest) else None
        return Request(
            [f"python {python}"],
            day=day,
            channels=sources.channels(),
            lines=[self.line_for(entry) for entry in self.entries],
            files=[file for file in map(sources.file, self.entries) if file and file.clean not in sources.gone],
            priority=priority,
        )

    def _with(self, added: Sequence[Requirement]) -> Request:
        """Return the request with what the rules add: each requirement as a spec, and each bound as a constraint."""
        names = self.session.book.names
        required = [CONDA_CHANNELS.spell(each.spec, names) for each in added if each.required]
        bounds = [CONDA_CHANNELS.spell(each.spec, names) for each in added if not each.required]
        return self.request._replace(specs=[*self.request.specs, *required], constraints=bounds)

    def _dispensable(self) -> set[str]:
        """Return the URLs, without credentials, of the public sources that the user's own channels may replace."""
        if self.manifest.is_lock:
            return set()
        public = {each.clean for each in self.sources.listed if is_public(each.written)}
        needed = {each.clean for each in self.sources.own}
        for entry in self.entries:
            for location in self.sources.origins(entry):
                if is_public(source_of(entry) if entry.location else location.written) and not entry.hashes:
                    public.add(location.clean)
                else:
                    needed.add(location.clean)
        return public - needed

    @contextmanager
    def _rattler(self) -> Iterator[Rattler]:
        """Yield the py-rattler driver. A ChannelOutage inside the block is raised as the error from `_as_failure`."""
        try:
            yield Rattler(self.session.runner)
        except ChannelOutage as outage:
            raise self._as_failure(outage) from None

    def _as_failure(self, outage: ChannelOutage) -> UnstatedError:
        """Return the error to raise for a channel outage.

        That is normally an Outage, which stops all further attempts. The ChannelOutage itself is returned, so that the
        caller may fall back on the Python index, only if no server was reached, all the file's sources are public, and
        the file is not a lock.
        """
        is_final = outage.has_answered or self.manifest.is_lock or has_private_channels(self.manifest)
        return Outage(str(outage)) if is_final else outage


def _settled(line: Line, solution: Solution) -> Line | None:
    """Return a line with the spec that the solve really used and no fallback spec, or None if it was dropped."""
    if line not in solution.loosened:
        return line._replace(looser=None)
    if not line.looser:
        return None
    return Line(line.name, line.looser, channels=solution.held.get(line.name, line.channels), pattern=line.pattern)
