"""This module resolves a project's requirements as of a date, and moves the date for the packages that need it.

Where no date helps, loosening.py chooses the line to loosen or drop. installers/uv/ runs uv and reads its answers.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Collection, Mapping, NamedTuple, Sequence

from unstated.base import budget
from unstated.base.console import logger
from unstated.base.errors import UnstatedError
from unstated.facts.index.client import local_path
from unstated.facts.index.files import File, releases
from unstated.facts.index.repositories import Repository
from unstated.facts.index.sdists import metadata_in
from unstated.facts.machine.environment import Environment
from unstated.installers.failures import (
    BuildFailure,
    InstallerFailure,
    Outage,
    Unavailable,
)
from unstated.installers.gpu_builds import prefer_gpu_builds
from unstated.installers.old_pip.resolver import OldPipResolver
from unstated.installers.session import Session
from unstated.installers.uv.answers import Pin
from unstated.installers.uv.cutoffs import Cutoffs
from unstated.installers.uv.deferrals import Deferrals, journal_entry, overrides_without
from unstated.installers.uv.origins import Origin, first_with, has_rivals
from unstated.installers.uv.packages import lenient_metadata, package_settings
from unstated.installers.uv.resolver import Answer, Request, Resolver, UvResolver
from unstated.installers.uv.stand_ins import StandIns
from unstated.model.ecosystems import PYPI
from unstated.model.facts import SOURCE, WHEEL, Facts, Package
from unstated.model.pythons import is_old
from unstated.model.slow_builds import LONG
from unstated.model.specs import Spec
from unstated.model.versions import NEWEST, intersect, minor
from unstated.planner.resolution import PackageFile, Resolved
from unstated.planner.search import Requirement, Unresolvable, request_key
from unstated.workflows.setup.date_and_python import later
from unstated.workflows.setup.loosening import loosen_after
from unstated.workflows.setup.requirements import Requirements, is_pin
from unstated.workflows.setup.tracing import check_locations, lacks_a_hash, origin_of, source_for_pip
from unstated.workflows.setup.uv_requests import config_settings_of, resolve_requirements
from unstated.workflows.setup.wheels import (
    BuiltByConda,
    LongBuild,
    WheelsElsewhere,
    nearest_wheels,
    pythons_with_a_wheel,
    seconds_to_build,
)

_MOST_RETRIES = 60  # of one resolve, each after a change to the date or to the request


class FailedBuild(NamedTuple):
    """This record names a release whose build has failed with one minor version of Python."""

    name: str
    version: str
    python: str


class Unbuildable(UnstatedError):
    """A package's build has already failed with this Python, in this attempt or in an earlier one."""

    def __init__(self, package: Package) -> None:
        super().__init__(f"{package} can't be built for this Python")
        self.package = package


class DatedUv:
    """DatedUv is the ToolResolver for a project's requirements from an index, as they were on a given day.

    What conda has put into the environment is left to conda, unless the project's file says otherwise.
    """

    may_import = False  # the project's own imports are checked instead

    def __init__(
        self,
        uv: str,
        requirements: Requirements,
        day: str,
        session: Session,
        installed: Mapping[str, Origin],
        unbuildable: Collection[FailedBuild] = (),
        stand_ins: StandIns | None = None,
    ) -> None:
        """Prepare a resolve as of `day`. With `stand_ins`, empty wheels replace source builds, so nothing is built."""
        self._requirements = requirements
        self._repositories = requirements.repositories
        self._day = day
        self._session = session
        self._unbuildable = unbuildable
        self._stand_ins = stand_ins
        self._uv: Resolver
        if is_old(session.environment.python_version):
            self._uv = OldPipResolver(self._repositories, session)
        else:
            self._uv = UvResolver(uv, self._repositories, requirements.sources.project, session.runner)
        self.other_pythons: Sequence[str] = ()  # those that the attempt would rather change to than build for long
        self.waits_for_conda = False  # whether no long build is worth starting yet
        self.incidental: Collection[str] = ()  # our additions that are not worth a long build
        self.put_off: dict[str, LongBuild] = {}  # the builds that were not started, since they would break the budget
        self._cutoffs = Cutoffs(day, self._repositories, self._uv.users_cutoff)
        self._cutoffs.exempt.update(spec.name for spec in requirements.specs if is_pin(spec.versions))
        assumptions = session.book.assumptions
        if day < assumptions.setup_py_backend_since:  # or else no sdist could be built
            self._cutoffs.later[assumptions.setup_py_backend] = assumptions.setup_py_backend_since
        self.pip_settings = session.pip_settings
        self.deferred: dict[str, dict[str, Any]] = {}
        self.origins = dict(installed)
        self.resolved: set[str] = set()  # every package of the last install, whether it arrived or was there
        self.left_to_conda = _left_to_conda(session, requirements)
        self._preferred: dict[str, Spec] = {}
        self._described: dict[tuple[str, str], Mapping[str, Any]] = {}  # metadata that we give uv, by release
        self._answers: dict[object, Mapping[str, Pin]] = {}

    @property
    def notes(self) -> list[str]:
        """Return the notes for the user on the indexes where the date could not be kept."""
        return self._cutoffs.notes

    @property
    def is_dated(self) -> bool:
        """Return whether the resolve uses a cutoff date, so that another date could give other releases."""
        return bool(self._cutoffs.day)

    def before(self) -> Facts:
        """Loosen the request until it resolves, and return the environment's facts. Raise InstallerFailure."""
        check_locations(self._requirements)
        if not self._stand_ins:
            self._describe_slow_pins()
        for _ in range(_MOST_RETRIES):
            answer = self._compile(())
            if self._drop_incidental_builds(answer):
                continue
            if self.waits_for_conda and (build := self._stumbled_over(answer.failure)):
                raise BuiltByConda(build)
            if not answer.failure or not self._get_past(answer.failure):
                break
        if answer.failure:
            said = " ".join(answer.failure.output.split())[:600]
            raise answer.failure.reworded(f"its requirements can't be resolved: {said}")
        self._answers[()] = answer.pins
        self._prefer_wheels()
        self._avoid_long_builds()
        self._prefer_gpu_builds()
        return self._session.snapshot.facts

    def asked(self) -> list[Spec]:
        pins = self._answers[()]
        located = [
            Spec(name, f"=={pin.version}") for name, pin in pins.items() if pin.location and pin.version != NEWEST
        ]
        return [*(spec for spec in self._requirements.specs if spec.name in pins), *located]

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        key = request_key(added)
        named = {spec.name for spec in self.asked()}
        if key not in self._answers and _meets(self._answers[()], added):
            self._answers[key] = self._answers[()]
        if key not in self._answers:
            answer = self._compile_relaxing(added)
            if answer.failure:
                raise Unresolvable([each.cause for each in added if each.cause])
            self._answers[key] = answer.pins
        pins = self._answers[key]
        packages = {name: self._package(pin)._replace(requested=name in named) for name, pin in pins.items()}
        arriving = frozenset(name for name, pin in pins.items() if not self._has(pin))
        files = {name: file for name in arriving if (file := self._file_of(pins[name]))}
        return Resolved(packages, arriving, added, files=files)

    def origins_of(self, resolved: Resolved) -> dict[str, Origin]:
        """Return where each arriving package would come from. Raise Unavailable if a required hash is missing."""
        requirements = self._requirements
        stood_in = self._stand_ins.versions if self._stand_ins else {}
        requested = [pin for pin in self._answers[()].values() if pin.name not in stood_in]
        unhashed = [pin.name for pin in requested if lacks_a_hash(requirements, pin)]
        if unhashed:
            raise Unavailable(f"its requirements have hashes, and as for pip, so must {', '.join(unhashed)}")
        pins = self._answers[request_key(resolved.added)]
        origins = {}
        for name in sorted(resolved.arriving):
            pin = pins[name]
            origins[name] = Origin(pin) if self._is_stand_in(pin) else origin_of(requirements, pin)
        return origins

    def install(self, resolved: Resolved) -> int:
        """Install the resolved files. A build that a rule affects, or that fails, is left to the executor."""
        arriving = self.origins_of(resolved)
        python = minor(self._session.snapshot.facts.python or "")
        session = self._session
        deferrals = Deferrals(session.snapshot.facts, session.book, session.console, takes_any_failure=True)
        for name, origin in arriving.items():
            package = resolved.packages[name]
            if FailedBuild(name, package.version, python) in self._unbuildable:
                raise Unbuildable(package)
            if not origin.pin.has_wheel and not origin.pin.is_editable and deferrals.has_rule_for(package):
                deferrals.packages[name] = package

        def run_uv(names: Collection[str]) -> None:
            pins = [arriving[name].pin for name in names if name not in deferrals.packages]
            if pins:
                self._uv.install(pins, self._settings(), self._session.snapshot.facts.packages)

        # All that is quick goes first, so that it is there if the time runs out.
        long = {name: build for name, origin in arriving.items() if (build := self._long_build(origin.pin))}
        deferrals.retrying(partial(run_uv, [name for name in arriving if name not in long]))
        for name, build in sorted(long.items(), key=lambda item: item[1].seconds):
            if build.seconds > budget.left():
                self.put_off[name] = build
                deferrals.packages.pop(name, None)
                del arriving[name]
            else:
                self._session.console.say(str(build))
                deferrals.retrying(partial(run_uv, [name]))
        for name in deferrals.packages:
            source = source_for_pip(self._requirements, arriving[name])
            self.deferred[name] = journal_entry(name, arriving[name].pin.version, source)
        self.origins.update(arriving)
        self.resolved = set(resolved.packages)
        return 0

    def environment(self) -> Environment:
        return self._session.environment

    def _has(self, pin: Pin) -> bool:
        """Return whether a pin is installed. Its name and version are not enough if the project names its source."""
        is_sourced = pin.location or pin.name in self._repositories.ties or self._requirements.hashes(pin.name)
        if pin.name in self.origins and self.origins[pin.name].pin.version == pin.version:
            return pin.name in self._session.snapshot.facts.packages
        return not is_sourced and self._session.snapshot.facts.has(Spec(pin.name, f"=={pin.version}"))

    def _package(self, pin: Pin) -> Package:
        return Package(pin.name, pin.version, WHEEL if pin.has_wheel and not self._is_stand_in(pin) else SOURCE)

    def _is_stand_in(self, pin: Pin) -> bool:
        return self._stand_ins is not None and pin.version in self._stand_ins.versions.get(pin.name, ())

    def _file_of(self, pin: Pin) -> PackageFile | None:
        """Return the file that a pin would be installed from, preferring a file whose hash the project lists.

        The result is never one of the empty wheels that replace source builds in a dry run.
        """
        if self._is_stand_in(pin):
            return pin._replace(files=self._candidates(pin.name, f"=={pin.version}")).file
        hashes = self._requirements.hashes(pin.name) or ()
        allowed = [file for file in pin.files if f"sha256:{file.sha256}" in hashes]
        return pin._replace(files=allowed or pin.files).file

    def _get_past(self, failure: InstallerFailure) -> bool:
        """Move the date or else loosen the request, and return whether either could be changed."""
        if self._relax_resolver(failure):
            return True
        return loosen_after(failure, self._requirements, self._cutoffs, may_build=not self._stand_ins)

    def _relax_resolver(self, failure: InstallerFailure) -> bool:
        """Try to get past a failure without changing the requirements, and return whether a retry may succeed.

        If uv has failed to build a package just to learn its requirements, read those requirements from the sdist.
        Otherwise move or remove the cutoff date.
        """
        package = failure.package if isinstance(failure, BuildFailure) else None
        if package and package.version and (package.name, package.version) not in self._described:
            self._described[package.name, package.version] = self._metadata_of_sdist(package)
            return True
        if self._cutoffs.lift(failure.mentioned):
            return True
        if not failure.conflict:
            return False
        for name in failure.conflict.too_new:
            day = self._cutoffs.day_of(name)
            suited = self._candidates(name, self._asked_of(name))
            uploads = [file.uploaded[:10] for file in suited if day and file.uploaded[:10] > day]
            if day and uploads:
                self._cutoffs.later[name] = max(min(uploads), later(day, 120 if name in self._cutoffs.later else 0))
                return True
        return False

    def _metadata_of_sdist(self, package: Package) -> Mapping[str, Any]:
        """Return what a release's sdist states of itself with nothing run, or nothing if no index lists one."""
        sdists = self._candidates(package.name, f"=={package.version}", sdists=True)
        if not sdists:
            return {}
        located = sdists[0]._replace(url=self._repositories.with_credentials(sdists[0].url))
        return metadata_in(self._repositories.index, located)

    def _asked_of(self, name: str) -> str:
        return intersect(*(spec.versions for spec in self._requirements.specs if spec.name == name))

    def _candidates(self, name: str, versions: str, *, sdists: bool = False) -> list[File]:
        """Return the best file of each release in a range that suits the environment, the newest first."""
        facts = self._session.snapshot.facts
        files = [file for file in self._repositories.files(name) if not (sdists and file.is_wheel)]
        return releases(files, facts.platform, facts.python or "", versions)

    def _candidates_by_the_cutoff(self, name: str) -> list[File]:
        day = self._cutoffs.day_of(name)
        return [file for file in self._candidates(name, self._asked_of(name)) if not day or file.uploaded[:10] <= day]

    def _sdists(self) -> list[Pin]:
        """Return the pins of the latest answer that come from an index, and would be built."""
        pins = self._answers[()].values()
        return [pin for pin in pins if pin.files and self._package(pin).origin == SOURCE and not self._has(pin)]

    def _prefer_wheels(self) -> None:
        """Replace each release that would be compiled by a near one with a wheel, and so those that this brings in."""
        seen: set[str] = set()
        while fresh := [pin for pin in self._sdists() if pin.name not in seen]:
            seen.update(pin.name for pin in fresh)
            self._repositories.fetch(pin.name for pin in fresh)
            options = [found for pin in fresh if (found := self._wheels_for(pin, self._asked_of(pin.name)))]
            if len(options) > 1 and self._take([found[0] for found in options]):
                continue
            for found in options:
                is_slow = found[0].name in self._session.book.slow_builds.names
                any(self._take([file]) for file in (found if is_slow else found[:1]))

    def _wheels_for(self, pin: Pin, versions: str) -> list[File]:
        """Return the wheels within a range that may replace a pin's sdist, the best first."""
        requirements = self._requirements
        is_held = len(self._repositories.shared) > 1 and requirements.is_firm(pin.name)
        if is_held or requirements.hashes(pin.name) is not None:
            return []
        facts = self._session.snapshot.facts
        files = [file for file in self._repositories.files(pin.name) if file.is_wheel]
        return nearest_wheels(releases(files, facts.platform, facts.python or "", versions), pin.version, self._day)

    def _take(self, wheels: Sequence[File]) -> bool:
        """Prefer the wheels' releases, with dates that admit them, and return whether there is a solution then."""
        days = self._cutoffs.later
        before = dict(days)
        days.update({file.name: max(days.get(file.name, self._day), file.uploaded[:10]) for file in wheels})
        is_solved = self._prefer(*(Spec(file.name, f"=={file.version}") for file in wheels))
        if not is_solved:
            self._cutoffs.later = before
        return is_solved

    def _long_build(self, pin: Pin) -> LongBuild | None:
        """Return the estimate for a pin, if it has to be built from an index's sdist and that takes long."""
        if not pin.files or self._package(pin).origin != SOURCE:
            return None
        sdists = self._candidates(pin.name, f"=={pin.version}", sdists=True)
        seconds = seconds_to_build(sdists[0], self._repositories, self._session.book) if sdists else 0
        return LongBuild(Package(pin.name, pin.version), seconds) if seconds >= LONG else None

    def _avoid_long_builds(self) -> None:
        """Loosen each pin whose build breaks the budget.

        Raise WheelsElsewhere if another Python spares a long build, and BuiltByConda if conda may.
        """
        platform = self._session.snapshot.facts.platform
        for pin in self._sdists():
            build = self._long_build(pin)
            if not build:
                continue
            served = pythons_with_a_wheel(self._repositories.files(pin.name), pin.version, platform)
            if pythons := [python for python in self.other_pythons if python in served]:
                raise WheelsElsewhere(build, pythons)
            if self.waits_for_conda:
                raise BuiltByConda(build)
            is_moved = build.seconds > budget.left() and self._move_to_a_wheel(pin, build)
            if self._stand_ins and not is_moved:
                self._cutoffs.notes.append(str(build))

    def _stumbled_over(self, failure: InstallerFailure | None) -> LongBuild | None:
        """Return the estimate for the release whose build has failed a resolve, if that release is slow to build."""
        package = failure.package if isinstance(failure, BuildFailure) else None
        if not package or not package.version:
            return None
        sdists = self._candidates(package.name, f"=={package.version}", sdists=True)
        return self._long_build(Pin(package.name, package.version, sdists))

    def _drop_incidental_builds(self, answer: Answer) -> bool:
        """Withdraw each incidental package that has no near wheel and is slow to build. Return whether any was."""
        if not self.incidental:
            return False
        pins = [pin for pin in answer.pins.values() if pin.name in self.incidental and not self._has(pin)]
        dropped = False
        for build in filter(None, [self._stumbled_over(answer.failure), *map(self._long_build, pins)]):
            name = build.package.name
            if name in self.incidental and name in self._requirements.pip:
                wheels = self._wheels_for(Pin(name, build.package.version, ()), self._asked_of(name))
                if not wheels:
                    self._requirements.loosen(name, f"{build}, and the main code does not need it")
                    dropped = True
        return dropped

    def _move_to_a_wheel(self, pin: Pin, build: LongBuild) -> bool:
        """Replace the project's range for a package by the nearest release with a wheel, if that has a solution."""
        requirements = self._requirements
        entries = requirements.pip.get(pin.name)
        if not entries or requirements.is_firm(pin.name):
            return False
        for file in self._wheels_for(pin, ""):
            requirements.pip[pin.name] = [replace(entries[0], versions=f"=={file.version}")]
            if self._take([file]):
                requirements.depart(f"took {pin.name} {file.version}: {build}, which the budget lacks", entries[0])
                return True
        requirements.pip[pin.name] = entries
        return False

    def _describe_slow_pins(self) -> None:
        """Give uv the static metadata of each pinned sdist that is slow to build, so that a resolve builds none."""
        for spec in self._requirements.specs:
            if spec.name in self._session.book.slow_builds.names and is_pin(spec.versions):
                for file in self._candidates(spec.name, spec.versions)[:1]:
                    if not file.is_wheel:
                        self._described[file.name, file.version] = self._metadata_of_sdist(
                            Package(file.name, file.version)
                        )

    def _prefer_gpu_builds(self) -> None:
        """Take the builds that fit the machine's GPU, for the packages whose source and files are not fixed."""
        requirements = self._requirements
        free = [
            name
            for name, pin in self._answers[()].items()
            if pin.files and name not in self._repositories.ties and not requirements.hashes(name)
        ]
        session = self._session
        taken = prefer_gpu_builds(free, requirements.specs, session.snapshot, session.index, self._keep_if_solvable)
        if taken:
            requirements.depart(f"took {' and '.join(map(str, taken))}, for this machine's GPU")

    def _keep_if_solvable(self, pins: Sequence[Spec], pages: Sequence[str]) -> bool:
        """Add GPU builds and their vendors' pages to the request, unless that leaves no solution."""
        before = list(self._repositories.ordered)
        self._repositories.ordered += [Repository(page, page, "links") for page in pages]
        self._cutoffs.exempt.update(spec.name for spec in pins)  # a vendor's page has no dates
        if self._prefer(*pins):
            return True
        self._repositories.ordered = before
        return False

    def _prefer(self, *specs: Spec) -> bool:
        """Keep the specs as preferences if there is a solution with them, and return whether there is."""
        before = dict(self._preferred)
        self._preferred.update({spec.name: spec for spec in specs})
        answer = self._compile_relaxing(())
        if answer.failure:
            self._preferred = before
        else:
            self._answers = {(): answer.pins}
        return not answer.failure

    def _compile_relaxing(self, added: Sequence[Requirement]) -> Answer:
        """Resolve, and retry after each failure that a later date or a release's metadata may cure."""
        for _ in range(_MOST_RETRIES):
            answer = self._compile(added)
            if not answer.failure or not self._relax_resolver(answer.failure):
                break
        return answer

    def _compile(self, added: Sequence[Requirement]) -> Answer:
        """Resolve, and repeat for as long as uv has silently skipped a release. Raise Unreachable for an outage."""
        while True:
            answer = resolve_requirements(self._uv, self._requirements, self._request(added), self._stand_ins)
            if answer.failure:
                logger.debug("no solution yet: %s", " ".join(answer.failure.output.split())[-300:])
            self._check_for_outages(answer)
            malformed = [each for each in answer.malformed if (each.name, each.version) not in self._described]
            self._described.update({(each.name, each.version): self._lenient_metadata(each) for each in malformed})
            rivalled = [
                pin for pin in answer.pins.values() if has_rivals(pin) and pin.name not in self._repositories.ties
            ]
            self._repositories.ties.update({pin.name: first_with(pin, self._repositories) for pin in rivalled})
            has_undated = self._cutoffs.allow_undated(answer.undated, self._requirements.pip)
            has_stand_ins = self._stand_ins and self._stand_ins.supply(
                answer, self._candidates_by_the_cutoff, self._requirements.pip
            )
            if not (malformed or rivalled or has_undated or has_stand_ins):
                return answer

    def _check_for_outages(self, answer: Answer) -> None:
        """Raise Unreachable if an index has failed.

        uv takes an index that answers 401 or 403 for one that lacks the package, so each index is asked here too.
        """
        if isinstance(answer.failure, Outage):
            raise answer.failure
        if answer.failure and answer.failure.conflict:
            self._repositories.fetch(answer.failure.conflict.absent)
        pins = [pin for pin in answer.pins.values() if pin.files]
        if sum(not local_path(each.address) for each in self._repositories.shared) == 1:
            pins = [pin for pin in pins if local_path(pin.files[0].url)]  # for the rest, the one server has answered
        if len(self._repositories.shared) > 1:
            self._repositories.fetch(pin.name for pin in pins)

    def _lenient_metadata(self, package: Package) -> Mapping[str, Any]:
        """Return the metadata of a release that uv has passed over, in a form that uv accepts."""
        files = self._candidates(package.name, f"=={package.version}")
        return lenient_metadata(package, self._repositories.index.requirements(files[0]) if files else ())

    def _settings(self) -> Mapping[str, Any]:
        metadata = [row for row in self._described.values() if row]
        return package_settings(metadata, config_settings_of(self._requirements))

    def _request(self, added: Sequence[Requirement]) -> Request:
        """Return what a resolve adds to the project's requirements: the rules' specs, preferences and the date."""
        ruled = {each.spec.name for each in added}
        bounds = [each.spec for each in added if not each.required]
        bounds += [spec for spec in self._preferred.values() if spec.name not in ruled]
        return Request(
            [str(each.spec) for each in added if each.required],
            constraints=[*(spec.name + spec.versions for spec in bounds), *self._cutoffs.constraints()],
            overrides=overrides_without([*self.left_to_conda, *sorted(self._requirements.from_tree)]),
            settings={**self._settings(), **self._cutoffs.settings()},
        )


def _meets(pins: Mapping[str, Pin], added: Sequence[Requirement]) -> bool:
    """Return whether a solution meets more requirements as it is, so that they call for no other resolve."""
    for spec, is_required, _ in added:
        pin = pins.get(spec.name)
        if not pin and is_required:
            return False
        if pin and (pin.location or "[" in spec.written or not spec.contains(pin.version)):
            return False
    return True


def _left_to_conda(session: Session, requirements: Requirements) -> list[str]:
    """List the installed distributions that conda has installed, and that uv is to leave alone."""
    facts = session.snapshot.facts
    if not facts.in_conda:
        return []
    there = [facts.packages[name] for name in session.snapshot.metadata_folders]
    return [
        each.name
        for each in there
        if each.ecosystem is not PYPI and requirements.leaves_to_conda(each.name, each.version)
    ]
