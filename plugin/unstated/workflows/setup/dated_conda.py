"""This module chooses the date as of which a file's conda packages are solved.

It also records each way in which the solution differs from the file.
"""

from __future__ import annotations

from typing import Iterator

from unstated.base.console import logger, some_of
from unstated.base.errors import UnstatedError
from unstated.checks.project.code import Code
from unstated.facts.manifests.entries import Entry, Manifest
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.installers.failures import NoSolution
from unstated.installers.rattler.driver import Request
from unstated.installers.rattler.messages import Solution
from unstated.installers.rattler.request import admits, has_private_channels, without_secret_variables, written
from unstated.installers.rattler.resolver import RattlerResolver
from unstated.installers.session import Session
from unstated.model.facts import Facts
from unstated.model.specs import canonical
from unstated.workflows.setup.date_and_python import later
from unstated.workflows.setup.intake import put_from_conda, with_wheels_on_the_index
from unstated.workflows.setup.requirements import Requirements

# A channel keeps few of its oldest records, so a solve that fails is tried again this many days later.
_NEAR = (180, 540)
_FAR = (900, 1300, 1700, 2200, 2800, 9999)


class DatedConda(RattlerResolver):
    """This class installs a file's conda packages as of the project's date, or the first later date with a solution."""

    def __init__(
        self,
        requirements: Requirements,
        manifest: Manifest,
        code: Code,
        python: str,
        day: str,
        session: Session,
        *,
        is_fixed: bool,
    ) -> None:
        """Prepare the install. Unless the Python `is_fixed`, a solve as of a later date may take a later Python."""
        super().__init__(manifest, list(_wanted(requirements, manifest)), python, session)
        self._requirements = requirements
        self._code = code
        self._day = day
        self._later_pythons = f"{python}.*" if is_fixed else f">={python}"

    def before(self) -> Facts:
        """Solve as of the project's date, or else of the first later date that has a solution.

        Return the facts of an empty environment with the solution's Python. If no date has a solution, raise the first
        date's failure. A channel's failure to answer is raised at once.
        """
        failures = []
        for python, day in self._tries():
            try:
                solution = self._solve_with_the_index(python, day)
            except NoSolution as error:
                logger.debug("no solution as of %s: %s", day, error.output)
                failures.append(error)
                continue
            self._record_departures(solution)
            version = next(record.version for record in solution.records if record.name == "python")
            return self.session.snapshot.facts._replace(python=version, in_conda=True, side_prefix=False)
        raise failures[0]

    def _solve_with_the_index(self, python: str, day: str) -> Solution:
        """Solve as of a day. If the channels lack a few of the lines, and the index had those, leave them to pip.

        Such a package was on `defaults` or a vendor's channel, and reached conda-forge only years later.
        """
        requirements = self._requirements
        try:
            return self.solve_as_of(python, day)
        except NoSolution as error:
            are_few = 0 < 2 * len({*error.absent}) <= len(self.entries)
            if day != self._day or not are_few or has_private_channels(self.manifest):
                raise
            moved = with_wheels_on_the_index(requirements, error.absent, self._code, self.python, day)
            if not moved:
                raise
        listed = self.entries
        self.entries = [entry for entry in listed if canonical(entry.name) not in moved]
        try:
            solution = self.solve_as_of(python, day)
        except NoSolution:
            self.entries = listed
            raise
        for name, entry in moved.items():
            del requirements.conda[name]
            put_from_conda(requirements, entry)
            requirements.depart(f"took {entry.name} from the index: conda's channels lack it as of {day}", entry)
        return solution

    def _request_for(self, python: str, day: str) -> Request:
        """Leave the CUDA runtime out if there is no GPU, and the vendor whose builds it is for does not answer."""
        if not self._requirements.has_gpu and self._lacks_the_vendor():
            vocabulary = Vocabulary(self.session.book)
            unused = [entry for entry in self.entries if vocabulary.is_gpu_runtime(entry.name)]
            if unused:
                self.entries = [entry for entry in self.entries if entry not in unused]
                self._requirements.depart(
                    f"left out {some_of([each.name for each in unused])}: there is no GPU", unused[0]
                )
        return super()._request_for(python, day)

    def _lacks_the_vendor(self) -> bool:
        vendor = self.session.book.cuda.gpu_channel.channel
        named = [*self.sources.listed, *(each for entry in self.entries for each in self.sources.ties(entry))]
        return any(each.written == vendor and each.clean in self.sources.gone for each in named)

    def _tries(self) -> Iterator[tuple[str, str]]:
        """Yield each range of Pythons and each cutoff date to try, in order. A lock is solved with no cutoff."""
        if self.manifest.is_lock:
            yield f"{self.python}.*", ""
            return
        is_far = self._requirements.conda_from_later
        if not is_far:
            yield f"{self.python}.*", self._day
        steps = _FAR if is_far else _NEAR
        for day in dict.fromkeys(later(self._day, days) for days in steps):
            yield self._later_pythons, day

    def _record_departures(self, solution: Solution) -> None:
        """Record each way in which the solution is not what the file says."""
        self._record_sources()
        if self.request.day not in ("", self._day):
            self._requirements.depart(f"took conda's packages of {self.request.day}")
        self._record_variables()
        self._record_loosened(solution)
        undated = [each.written for each in self.request.channels or () if each.clean in solution.undated]
        notes = [f"could not go by date in the channel {each}, whose records have no timestamps" for each in undated]
        if solution.late:
            notes.append(f"could not go by date for {some_of(solution.late)}: what the file asks for was built later")
        self._requirements.notes += [note for note in notes if note not in self._requirements.notes]

    def _record_sources(self) -> None:
        """Record each channel that the file names and that was not used."""
        sources = self.sources
        depart = self._requirements.depart
        if sources.names_defaults:
            depart("took conda-forge in place of the defaults channel")
        if gone := [each.written for each in sources.listed if each.clean in sources.gone]:
            depart(f"left out the channels {', '.join(gone)}, which did not answer")
        origins = {entry.name: {each.clean for each in sources.origins(entry)} for entry in self.entries}
        if moved := [name for name, named in origins.items() if named and named <= sources.gone]:
            depart(f"took {some_of(moved)} from conda-forge, since the source that the file names did not answer")

    def _record_variables(self) -> None:
        """Record each of the file's variables that is not set in the environment."""
        variables = self.manifest.variables
        depart = self._requirements.depart
        if "PATH" in variables:
            depart("did not set the variable PATH, which conda reserves")
        kept = without_secret_variables(variables)
        for name in variables:
            if name not in kept:
                depart(f"did not set the variable {name}, which looks like a secret: use `conda env config vars set`")

    def _record_loosened(self, solution: Solution) -> None:
        """Record each line that the solver has had to loosen or to leave out."""
        depart = self._requirements.depart
        taken = {record.name: record.version for record in solution.records}
        with_another_build = []
        for entry in self.entries:
            if self.line_for(entry) not in solution.loosened:
                continue
            name = entry.name.lower()
            if name not in taken:
                depart(f"left out {written(entry)}, which can't be solved", entry)
            elif entry.build and admits(entry, taken[name]):
                with_another_build.append(name)
            else:
                depart(f"took {name} {taken[name]}, since {written(entry)} can't be solved", entry)
        if with_another_build:
            depart(f"dropped the build strings of {some_of(with_another_build)}, which can't be solved")


def _wanted(requirements: Requirements, manifest: Manifest) -> Iterator[Entry]:
    """Yield the lines to install. `requirements` keeps one line for each name, and the file may have several."""
    sound = [entry for entry in manifest.conda if not entry.fault]
    for name, entry in requirements.conda.items():
        if entry in sound:
            yield from (each for each in sound if canonical(each.name) == name)
        else:
            yield entry
    for entry in manifest.conda:
        if entry.fault and entry.location:
            raise UnstatedError(f"{entry.place}: {entry.fault}")
