"""Solves and installs a file's conda packages as of a date, by their records' timestamps."""

from __future__ import annotations

import json
from typing import Any, Iterator, Sequence

from unstated.base.errors import UnstatedError
from unstated.base.storage import read_json, write_atomically
from unstated.facts.index.client import Unreachable
from unstated.facts.machine.environment import Environment
from unstated.facts.manifests.entries import Entry, Manifest
from unstated.installers.session import Session
from unstated.installers.side.channels import is_public
from unstated.installers.side.fetching import Fetch, fetch
from unstated.installers.side.messages import Line, Outage, Priority, Solution
from unstated.model.ecosystems import CONDA_CHANNELS
from unstated.model.facts import CONDA, Facts, Package
from unstated.model.specs import Spec, canonical
from unstated.model.versions import overlap
from unstated.planner.resolution import Resolved
from unstated.planner.search import Requirement, Unresolvable
from unstated.workflows.setup.conda_request import (
    Sources,
    admits,
    has_private_channels,
    is_pixis,
    source_of,
    without_secret_variables,
    written,
)
from unstated.workflows.setup.date_and_python import later
from unstated.workflows.setup.requirements import Requirements

__all__ = ["DatedConda", "has_private_channels"]

_NEAR, _FAR = (180, 540), (900, 1300, 1700, 2200, 2800, 9999)  # days after the date
_OF_EVERY_ENVIRONMENT = ("python", "pip")
_NAMED = 5  # packages, at most, in one departure


class DatedConda:
    """Wraps the install of one file's conda packages. Only `install` touches the prefix."""

    may_import = False

    def __init__(
        self, requirements: Requirements, manifest: Manifest, python: str, day: str, session: Session, *, is_fixed: bool
    ) -> None:
        """Unless the Python `is_fixed`, a later one may be taken."""
        self._pythons = f"{python}.*" if is_fixed else f">={python}"
        self._requirements, self._manifest, self._python, self._day, self._session = (
            requirements,
            manifest,
            python,
            day,
            session,
        )
        self._sources = Sources(manifest, session.book.settings)
        self._entries = list(self._wanted())
        self.pip_settings = session.pip_settings
        self.deferred: dict[str, dict[str, Any]] = {}
        self._request = Fetch((), None)
        self._answers: dict[object, Solution] = {}

    def before(self) -> Facts:
        """Raises Unreachable for an outage that nothing may make up for, and UnstatedError if nothing can be solved."""
        failures = []
        for python, day in self._tries():
            try:
                request, solution = self._solve(python, day)
            except (Unreachable, Outage):
                raise
            except UnstatedError as error:
                failures.append(error)
                continue
            self._tell(request, solution)
            # A rule's requirement must not loosen any more of the file's lines.
            self._request = request._replace(
                lines=[*filter(None, (_settled(each, solution) for each in request.lines))]
            )
            self._answers[()] = solution
            version = next(record.version for record in solution.records if record.name == "python")
            return self._session.snapshot.facts._replace(python=version, in_conda=True, side_prefix=False)
        raise failures[0]

    def asked(self) -> list[Spec]:
        names = self._session.book.names
        return [
            names.spec(each.name, each.versions) for each in self._entries if each.name not in _OF_EVERY_ENVIRONMENT
        ]

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        key, names = tuple(each[:2] for each in added), self._session.book.names
        try:
            solution = self._answers[key] = self._answers.get(key) or self._fetch(self._with(added))
        except (Unreachable, Outage):
            raise
        except UnstatedError:
            raise Unresolvable([each.cause for each in added if each.cause]) from None
        named = {spec.name for spec in self.asked()}
        packages = {
            name: Package(name, record.version, CONDA, name in named, record.build, record.name)
            for record in solution.records
            for name in names.keys(record.name)
        }
        return Resolved(packages, frozenset(packages), added)

    def install(self, resolved: Resolved) -> int:
        prefix = self._session.environment.prefix
        self._fetch(self._with(resolved.added)._replace(prefix=prefix))
        specs = [*self._request.specs, *(line.spec for line in self._request.lines)]
        write_atomically(prefix / "conda-meta" / "history", f"# update specs: {specs}\n")
        variables = without_secret_variables(self._manifest.variables)
        variables.pop("PATH", None)  # conda reserves it, and does not set it
        if variables:
            state = prefix / "conda-meta" / "state"
            write_atomically(state, json.dumps({**read_json(state), "env_vars": variables}))
        return 0

    def environment(self) -> Environment:
        return Environment.at(self._session.environment.prefix)

    def _wanted(self) -> Iterator[Entry]:
        """Lists the lines to install. `Requirements` keeps one for each name, and a file may have several."""
        sound = [entry for entry in self._manifest.conda if not entry.fault]
        for name, entry in self._requirements.conda.items():
            yield from (each for each in sound if canonical(each.name) == name) if entry in sound else [entry]
        for entry in self._manifest.conda:
            if entry.fault and entry.location:
                raise UnstatedError(f"{entry.place}: {entry.fault}")

    def _tries(self) -> Iterator[tuple[str, str]]:
        """Lists Pythons and days. A channel keeps few of its oldest records, so the day moves on."""
        is_far = self._requirements.conda_from_later
        if self._manifest.is_lock:
            yield f"{self._python}.*", ""
            return
        if not is_far:
            yield f"{self._python}.*", self._day
        for day in dict.fromkeys(later(self._day, days) for days in (_FAR if is_far else _NEAR)):
            yield self._pythons, day

    def _solve(self, python: str, day: str) -> tuple[Fetch, Solution]:
        """Goes on without the public channels and files that do not answer."""
        while True:
            sources = self._sources
            files = [file for file in map(sources.file, self._entries) if file and file.clean not in sources.gone]
            lines = [self._line(entry) for entry in self._entries]
            priority: Priority | None = "strict" if is_pixis(self._manifest) else None
            request = Fetch([f"python {python}"], None, (), day, sources.channels(), lines, files, priority)
            try:
                return request, fetch(self._session, request)
            except Outage as outage:
                gone = outage.causes.keys() & self._dispensable()
                if not gone:
                    raise self._as_failure(outage) from None
                sources.gone.update(gone)

    def _line(self, entry: Entry) -> Line:
        is_firm = self._manifest.is_lock
        line = self._sources.line(entry, is_firm=is_firm)
        if entry.name not in _OF_EVERY_ENVIRONMENT or is_firm or line.file or entry.hashes:
            return line
        if entry.name == "python" and not overlap(entry.versions, f"=={self._python}.*"):
            # Another has been chosen, by the user or for the code.
            return Line("python", "python", channels=line.channels)
        return line._replace(looser=entry.name if line.channels else "")

    def _dispensable(self) -> set[str]:
        """Lists the clean addresses for which the user's own channels may stand in."""
        sources, found, firm = self._sources, set[str](), set[str]()
        for entry in self._entries:
            for location in sources.origins(entry):
                is_public_one = is_public(source_of(entry) if entry.location else location.written)
                (found if is_public_one and not entry.hashes else firm).add(location.clean)
        found |= {each.clean for each in sources.listed if is_public(each.written)}
        return set() if self._manifest.is_lock else found - firm - {each.clean for each in sources.own}

    def _fetch(self, request: Fetch) -> Solution:
        try:
            return fetch(self._session, request)
        except Outage as outage:
            raise self._as_failure(outage) from None

    def _as_failure(self, outage: Outage) -> UnstatedError:
        """Makes an outage end the search, unless all is public and this network does not reach it.

        In that case the Python index may still serve.
        """
        is_final = outage.has_answered or self._manifest.is_lock or has_private_channels(self._manifest)
        return Unreachable(str(outage)) if is_final else outage

    def _tell(self, request: Fetch, solution: Solution) -> None:
        """Records each way in which the solution is not what the file says."""
        requirements, sources = self._requirements, self._sources
        if sources.names_defaults:
            requirements.depart("took conda-forge in place of the defaults channel")
        if gone := [each.written for each in sources.listed if each.clean in sources.gone]:
            requirements.depart(f"left out the channels {', '.join(gone)}, which did not answer")
        origins = {entry.name: {each.clean for each in sources.origins(entry)} for entry in self._entries}
        if moved := [name for name, named in origins.items() if named and named <= sources.gone]:
            requirements.depart(
                f"took {_some(moved)} from conda-forge, since the source that the file names did not answer"
            )
        if request.before not in ("", self._day):
            requirements.depart(f"took conda's packages of {request.before}")
        if "PATH" in self._manifest.variables:
            requirements.depart("did not set the variable PATH, which conda reserves")
        kept = without_secret_variables(self._manifest.variables)
        for name in (name for name in self._manifest.variables if name not in kept):
            requirements.depart(
                f"did not set the variable {name}, which looks like a secret: use `conda env config vars set`"
            )
        self._tell_loosened(solution)
        undated = [each.written for each in request.channels or () if each.clean in solution.undated]
        notes = [f"could not go by date in the channel {each}, whose records have no timestamps" for each in undated]
        if solution.late:
            notes.append(f"could not go by date for {_some(solution.late)}: what the file asks for was built later")
        requirements.notes += [note for note in notes if note not in requirements.notes]

    def _tell_loosened(self, solution: Solution) -> None:
        taken, builds = {record.name: record.version for record in solution.records}, []
        for entry in (entry for entry in self._entries if self._line(entry) in solution.loosened):
            name = entry.name.lower()
            if entry.build and name in taken and admits(entry, taken[name]):
                builds.append(name)
            elif name in taken:
                self._requirements.depart(f"took {name} {taken[name]}, since {written(entry)} can't be solved", entry)
            else:
                self._requirements.depart(f"left out {written(entry)}, which can't be solved", entry)
        if builds:
            self._requirements.depart(f"dropped the build strings of {_some(builds)}, which can't be solved")

    def _with(self, added: Sequence[Requirement]) -> Fetch:
        spelled = [(each.required, CONDA_CHANNELS.spell(each.spec, self._session.book.names)) for each in added]
        specs = [*self._request.specs, *(text for is_required, text in spelled if is_required)]
        return self._request._replace(
            specs=specs, constraints=[text for is_required, text in spelled if not is_required]
        )


def _settled(line: Line, solution: Solution) -> Line | None:
    """Returns the line as it was solved, with nothing left that may give way."""
    if line not in solution.loosened:
        return line._replace(looser=None)
    channels = solution.held.get(line.name, line.channels)
    return Line(line.name, line.looser, channels=channels, pattern=line.pattern) if line.looser else None


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more} more" if more > 0 else "")
