"""Resolves with uv as of a date, which gives way wherever it leaves no solution; and installs those very files."""

from __future__ import annotations

import re
from typing import Any, Collection, Mapping, Sequence

from unstated._compat import InvalidRequirement
from unstated._compat import Requirement as Pep508
from unstated.base.errors import UnstatedError
from unstated.base.storage import read_text
from unstated.facts.index.client import Unreachable, local_path
from unstated.facts.index.files import File, releases
from unstated.facts.index.repositories import Repository, bare
from unstated.facts.index.sdists import metadata_in
from unstated.facts.machine.environment import Environment
from unstated.facts.manifests.entries import Entry
from unstated.installers.addresses import Unavailable, at, location_of
from unstated.installers.gpu_builds import gpu_builds
from unstated.installers.project.tool import failed_build
from unstated.installers.session import Session
from unstated.installers.uv.resolver import Answer, Pin, Request, UvResolver
from unstated.model.ecosystems import PYPI
from unstated.model.facts import SOURCE, WHEEL, Facts, Package
from unstated.model.specs import Spec, canonical, name_in
from unstated.model.versions import NEWEST, intersect, minor, parse_version
from unstated.planner.resolution import Resolution, Resolved
from unstated.planner.search import Requirement, Unresolvable
from unstated.workflows.setup.cutoffs import Cutoffs
from unstated.workflows.setup.date_and_python import later
from unstated.workflows.setup.origins import Origin, first_with, has_rivals, matching, repository_of
from unstated.workflows.setup.requirements import Requirements, is_pin
from unstated.workflows.setup.stand_ins import StandIns
from unstated.workflows.setup.uv_requests import build_settings, entry_behind, pinned_location, resolve_requirements

_REPAIRS = 60
_OUTAGE = re.compile(
    r"Failed to (fetch|download)\b(?! and build)|Request failed|HTTP status|Network connectivity"
    r"|Received some unexpected (JSON|HTML)"
)


class Unbuildable(UnstatedError):
    """A build has failed, in this attempt or in an earlier one."""

    def __init__(self, package: Package) -> None:
        super().__init__(f"{package} can't be built for this Python")
        self.package = package


class DatedUv:
    """A Wrapped. What conda has put into the environment is left to conda, unless the file says otherwise."""

    may_import = False  # the project's own imports are checked instead

    def __init__(
        self,
        uv: str,
        requirements: Requirements,
        day: str,
        session: Session,
        installed: Mapping[str, Origin],
        unbuildable: Collection[object] = (),
        stand_ins: StandIns | None = None,
    ) -> None:
        """`unbuildable` has the name and version, and the Python, of each build that has failed before.

        With `stand_ins`, nothing is built.
        """
        self._requirements, self._day, self._session, self._repositories = (
            requirements,
            day,
            session,
            requirements.repositories,
        )
        self._unbuildable, self._stand_ins = unbuildable, stand_ins
        self._uv = UvResolver(uv, self._repositories, requirements.sources.project, session)
        users = self._uv.settings.table.get("exclude-newer") or self._repositories.index.pip.uploaded_prior_to
        self._cutoffs = Cutoffs(day, self._repositories, session.runner.variables.get("UV_EXCLUDE_NEWER") or users)
        self._cutoffs.exempt.update(spec.name for spec in requirements.specs if is_pin(spec.versions))
        self.pip_settings = session.pip_settings
        self.deferred: dict[str, dict[str, Any]] = {}
        self.origins = dict(installed)
        self.resolved: set[str] = set()  # all that the install was for, whether it arrived or was there
        self.left_to_conda = _condas(session, requirements)
        self._preferred: dict[str, Spec] = {}
        self._described: dict[tuple[str, str], Mapping[str, Any]] = {}
        self._answers: dict[object, Mapping[str, Pin]] = {}

    @property
    def notes(self) -> list[str]:
        return self._cutoffs.notes

    @property
    def is_dated(self) -> bool:
        """Tells whether another date could give other releases."""
        return bool(self._cutoffs.day)

    def before(self) -> Facts:
        """Repairs the request until it resolves. Raises UnstatedError if it can't be."""
        self._check_archives()
        for _ in range(_REPAIRS):
            answer = self._compile(())
            if not answer.error or not self._repair(answer.error):
                break
        if answer.error:
            raise UnstatedError(f"its requirements can't be resolved: {' '.join(answer.error.split())[:600]}")
        self._answers[()] = answer.pins
        for pin in [pin for pin in answer.pins.values() if pin.files and self._package(pin).origin == SOURCE]:
            if self._requirements.hashes(pin.name) is None:
                self._prefer_a_wheel(pin)
        known = [name for name in answer.pins if self._session.book.cuda.knows(name)]
        if known and (self._session.snapshot.facts.gpu() or self._session.snapshot.facts.amd_cards()):
            self._prefer_gpu_builds(known)
        return self._session.snapshot.facts

    def asked(self) -> list[Spec]:
        pins = self._answers[()]
        located = [
            Spec(name, f"=={pin.version}") for name, pin in pins.items() if pin.location and pin.version != NEWEST
        ]
        return [*(spec for spec in self._requirements.specs if spec.name in pins), *located]

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        key, named = _key(added), {spec.name for spec in self.asked()}
        if key not in self._answers:
            answer = self._compile_giving_way(added)
            if answer.error:
                raise Unresolvable([each.cause for each in added if each.cause])
            self._answers[key] = answer.pins
        pins = self._answers[key]
        packages = {name: self._package(pin)._replace(requested=name in named) for name, pin in pins.items()}
        return Resolved(packages, frozenset(name for name, pin in pins.items() if not self._has(pin)), added)

    def origins_of(self, resolved: Resolved) -> dict[str, Origin]:
        """Traces what would arrive. Raises Unavailable where that is not what the file asks for."""
        pins = self._answers[_key(resolved.added)]
        unhashed = [name for name in self._answers[()] if self._lacks_a_hash(self._answers[()][name])]
        if unhashed:
            raise Unavailable(f"its requirements have hashes, and as for pip, so must {', '.join(unhashed)}")
        return {name: self._origin(pins[name]) for name in sorted(resolved.arriving)}

    def install(self, resolved: Resolved) -> int:
        """A build that a rule has a say in, or that fails, is left to the executor. Raises UnstatedError."""
        session, resolution = self._session, Resolution(self._session.snapshot.facts, self._session.book)
        arriving, python = self.origins_of(resolved), minor(session.snapshot.facts.python or "")
        for package in (resolved.packages[name] for name in arriving):
            if (package[:2], python) in self._unbuildable:
                raise Unbuildable(package)
        left = [
            name
            for name, (pin, *_) in arriving.items()
            if not pin.has_wheel and not pin.is_editable and resolution.may_build(name, pin.version)
        ]
        while arriving.keys() - left:
            log, pins = session.runner.log("uv"), [origin.pin for name, origin in arriving.items() if name not in left]
            if self._uv.install(pins, self._settings(), log):
                break
            failed = re.search(r"Failed to (?:download and )?build\s+`([\w.-]+)", read_text(log))
            if not failed or canonical(failed[1]) in left or re.search("Hash mismatch|HTTP status", read_text(log)):
                error = session.runner.failure("uv could not install the packages", log)
                raise (
                    Unavailable(str(error))
                    if "Hash mismatch" in read_text(log) or _OUTAGE.search(str(error))
                    else error
                )
            left.append(canonical(failed[1]))
        for name in left:
            version, source = arriving[name].pin.version, self._source_for_pip(arriving[name])
            self.deferred[name] = {"package": name, "version": version, "source": source}
        self.origins.update(arriving)
        self.resolved = set(resolved.packages)
        return 0

    def environment(self) -> Environment:
        return self._session.environment

    def _has(self, pin: Pin) -> bool:
        """A package of that name and version is not enough where the file says where it is to come from."""
        is_sourced = pin.location or pin.name in self._repositories.ties or self._requirements.hashes(pin.name)
        if pin.name in self.origins and self.origins[pin.name].pin.version == pin.version:
            return pin.name in self._session.snapshot.facts.packages
        return not is_sourced and self._session.snapshot.facts.has(Spec(pin.name, f"=={pin.version}"))

    def _package(self, pin: Pin) -> Package:
        is_stand_in = self._stand_ins and pin.version in self._stand_ins.versions.get(pin.name, ())
        return Package(pin.name, pin.version, WHEEL if pin.has_wheel and not is_stand_in else SOURCE)

    def _lacks_a_hash(self, pin: Pin) -> bool:
        if not self._requirements.requires_hashes or (self._stand_ins and pin.name in self._stand_ins.versions):
            return False
        entry = entry_behind(pin, self._requirements) if pin.location else None
        if entry:
            return not (entry.hashes or entry.is_editable or re.search(r"[#&]sha\d+=", entry.location))
        is_ours = pin.name in self._requirements.pip and self._requirements.is_ours(pin.name)
        return not is_ours and self._requirements.hashes(pin.name) is None

    def _origin(self, pin: Pin) -> Origin:
        requirements = self._requirements
        if self._stand_ins and pin.version in self._stand_ins.versions.get(pin.name, ()):
            return Origin(pin)
        entry, hashes = entry_behind(pin, requirements) if pin.location else None, requirements.hashes(pin.name)
        if entry:
            address = pinned_location(pin, entry, requirements)
            return Origin(
                pin._replace(location=self._repositories.with_credentials(address.usable)),
                None,
                address.written,
                entry.hashes,
            )
        if hashes is not None and pin.files:
            pin = pin._replace(files=matching(pin.files, hashes, self._repositories))
            if not pin.files:
                what = f"no file of {pin.name} {pin.version} for this Python and platform has a hash that is listed"
                raise UnstatedError(what)
        return Origin(pin, repository_of(pin, self._repositories), "", sorted(hashes or ()))

    def _source_for_pip(self, origin: Origin) -> list[str]:
        """By name and version only where no index could then stand in for the right one."""
        pin = origin.pin
        if pin.location:
            return ["-e", pin.location] if pin.is_editable else [pin.line]
        is_plain = origin.repository and origin.repository.is_default and not origin.hashes
        if is_plain and not self._repositories.own_files(pin.name):
            return [f"{pin.name}=={pin.version}"]
        file = pin.files[-1]
        address = self._repositories.with_credentials(file.url)
        return [f"{pin.name} @ {address}#sha256={file.sha256}" if file.sha256 else f"{pin.name} @ {address}"]

    def _check_archives(self) -> None:
        """Checks the locations before uv, which would build an sdist first and look at its hash afterwards."""
        for entry in self._requirements.others:
            address = location_of(entry, self._requirements.sources.project)
            path = local_path(address.usable)
            if path and not path.exists():
                raise Unavailable(at(entry.place, f"there is no {address.written}"))
            file = File(bare(address.usable).partition("?")[0].rpartition("/")[2], address.usable)
            is_file = not address.usable.startswith("git+") and not (path and path.is_dir())
            if entry.hashes and is_file and not matching([file], entry.hashes, self._repositories):
                raise Unavailable(at(entry.place, f"{address.written} has none of the hashes that are listed here"))

    def _repair(self, error: str) -> bool:
        """The date gives way first, then an addition of ours, then a pin that another contradicts, then any other."""
        if self._gives_way(error):
            return True
        requirements, cause = self._requirements, " ".join(error.partition("hint:")[0].split())
        located = self._located_in(cause)
        if located and "Git operation failed" in cause:
            raise Unavailable(at(located.place, f"{located.location} can't be fetched: {cause[-300:]}"))
        if located and "Failed to" in cause and (self._stand_ins or self._is_itself(located)) and "build" in cause:
            requirements.others.remove(located)
            requirements.unresolved.append(located)
            return True
        if "No solution" not in cause:
            return False
        mentioned = [
            canonical(name)
            for name in [
                *re.findall(r"depends? on ([\w.-]+)", cause),
                *re.findall(r"[A-Za-z][\w.-]*\w", cause.partition("Because")[2]),
            ]
        ]
        ours = [
            name
            for name in mentioned
            if name in requirements.pip and re.search(rf"(?i)you require .*{name}|depends? on {name}", canonical(cause))
        ]
        self._repositories.fetch(ours)
        loose = [name for name in ours if not requirements.is_firm(name)]
        ranged = [name for name in loose if any(entry.versions for entry in requirements.pip[name])]
        # A package with no range is left out only where none that must stay is at fault.
        name = next(iter([*filter(requirements.is_ours, ours), *ranged]), ours[-1] if ours and loose == ours else "")
        if (
            name
            and requirements.sources.has_private
            and not requirements.is_ours(name)
            and not self._repositories.files(name)
        ):
            raise Unavailable(at(requirements.pip[name][0].place, f"none of the indexes has {name}"))
        if name:
            self._cutoffs.exempt.discard(name)
            requirements.loosen(name, re.sub(r".*?Because |,? we can conclude.*| and you require.*", "", cause)[:160])
        return bool(name)

    def _located_in(self, cause: str) -> Entry | None:
        for entry in self._requirements.others:
            address = bare(location_of(entry, self._requirements.sources.project).usable)
            if f"`{canonical(entry.name)} @" in cause or re.search(
                rf"{re.escape(address.rpartition('://')[2])}\b(?!/\w)", cause
            ):
                return entry
        return None

    def _is_itself(self, entry: Entry) -> bool:
        project = self._requirements.sources.project
        return local_path(location_of(entry, project).usable) == project

    def _gives_way(self, error: str) -> bool:
        """Where a build is needed only to learn a package's requirements, or the date is in the way."""
        package = failed_build(error)
        if package and package[:2] not in self._described:
            sdists = self._candidates(package.name, f"=={package.version}", sdists=True)
            located = [file._replace(url=self._repositories.with_credentials(file.url)) for file in sdists]
            self._described[package[:2]] = metadata_in(self._repositories.index, located[0]) if located else {}
            return True
        if self._cutoffs.lift(map(canonical, re.findall(r"[\w.-]+", error))):
            return True
        for name in map("".join, re.findall(r"`([\w.-]+)` was filtered by|only\s+([\w.-]+)[<=]", error)):
            day = self._cutoffs.day_of(name)
            suited = self._candidates(name, self._asked_of(name))
            uploads = [file.uploaded[:10] for file in suited if day and file.uploaded[:10] > day]
            if day and uploads:
                self._cutoffs.later[name] = max(min(uploads), later(day, 120 if name in self._cutoffs.later else 0))
                return True
        return False

    def _asked_of(self, name: str) -> str:
        return intersect(*(spec.versions for spec in self._requirements.specs if spec.name == name))

    def _candidates(self, name: str, versions: str, *, sdists: bool = False) -> list[File]:
        facts = self._session.snapshot.facts
        files = [file for file in self._repositories.files(name) if not (sdists and file.is_wheel)]
        return releases(files, facts.platform, facts.python or "", versions)

    def _of_its_day(self, name: str) -> list[File]:
        day = self._cutoffs.day_of(name)
        return [file for file in self._candidates(name, self._asked_of(name)) if not day or file.uploaded[:10] <= day]

    def _prefer_a_wheel(self, pin: Pin) -> None:
        """In place of a compile, the release nearest in time that has one for this Python."""
        facts, asked, days = self._session.snapshot.facts, self._asked_of(pin.name), self._cutoffs.later
        if len(self._repositories.shared) > 1 and self._requirements.is_firm(pin.name):
            return
        files = [file for file in self._repositories.files(pin.name) if file.is_wheel]
        wheels = releases(files, facts.platform, facts.python or "", asked)
        same = [file for file in wheels if parse_version(file.version) == parse_version(pin.version)]
        if same:
            days[pin.name] = max(days.get(pin.name, self._day), *(file.uploaded[:10] for file in same))
            self._try(Spec(pin.name, f"=={pin.version}"))
        elif any(not file.filename.endswith("-any.whl") for file in wheels) and not is_pin(asked):
            newer = [file for file in wheels if parse_version(file.version) > parse_version(pin.version)]
            nearest = (
                newer[-1]
                if newer and (newer[-1].uploaded < later(self._day, 730) or newer == wheels)
                else wheels[len(newer)]
            )
            days[pin.name] = max(self._day, nearest.uploaded[:10])
            self._try(Spec(pin.name, f"=={nearest.version}"))

    def _prefer_gpu_builds(self, names: Sequence[str]) -> None:
        requirements, pins = self._requirements, self._answers[()]
        free = [n for n in names if pins[n].files and n not in self._repositories.ties and not requirements.hashes(n)]
        builds, before = gpu_builds(free, requirements.specs, self._session), list(self._repositories.ordered)
        pages = [f"{build.address}/{build.spec.name}/" for build in builds if build.address]
        self._repositories.ordered += [Repository(page, page, "links") for page in pages]
        self._cutoffs.exempt.update(build.spec.name for build in builds)  # a vendor's page has no dates
        if builds and self._try(*(build.spec for build in builds)):
            requirements.depart(f"took {' and '.join(str(build.spec) for build in builds)}, for this machine's GPU")
        else:
            self._repositories.ordered = before

    def _try(self, *specs: Spec) -> bool:
        """Keeps these pins if there is a solution with them."""
        before = dict(self._preferred)
        self._preferred.update({spec.name: spec for spec in specs})
        answer = self._compile_giving_way(())
        if answer.error:
            self._preferred = before
        else:
            self._answers = {(): answer.pins}
        return not answer.error

    def _compile_giving_way(self, added: Sequence[Requirement]) -> Answer:
        for _ in range(_REPAIRS):
            answer = self._compile(added)
            if not answer.error or not self._gives_way(answer.error):
                break
        return answer

    def _compile(self, added: Sequence[Requirement]) -> Answer:
        """Asks again while uv has passed over something in silence. Raises Unreachable for an outage."""
        while True:
            answer = resolve_requirements(self._uv, self._requirements, self._request(added), self._stand_ins)
            self._check_for_outages(answer)
            malformed = [package for package in answer.malformed if package[:2] not in self._described]
            self._described.update({package[:2]: self._leniently(package) for package in malformed})
            rivalled = [
                pin for pin in answer.pins.values() if has_rivals(pin) and pin.name not in self._repositories.ties
            ]
            self._repositories.ties.update({pin.name: first_with(pin, self._repositories) for pin in rivalled})
            has_undated = self._cutoffs.allow_undated(answer.undated, self._requirements.pip)
            has_stand_ins = self._stand_ins and self._stand_ins.supply(answer, self._of_its_day)
            if not (malformed or rivalled or has_undated or has_stand_ins):
                return answer

    def _check_for_outages(self, answer: Answer) -> None:
        """uv takes an index that answers 401 or 403 for one that lacks the package, and goes on to the next."""
        if _OUTAGE.search(answer.error) and not failed_build(answer.error) and "Git operation" not in answer.error:
            raise Unreachable(" ".join(answer.error.removeprefix("error: ").split())[:600])
        absent = re.findall(
            r"([\w.-]+) was not found in the|there (?:is|are) no versions? of ([\w.-]+)|only ([\w.-]+)[<>=]",
            answer.error,
        )
        self._repositories.fetch(canonical("".join(each)) for each in absent)
        if len(self._repositories.shared) > 1:
            self._repositories.fetch(pin.name for pin in answer.pins.values() if pin.files)

    def _leniently(self, package: Package) -> Mapping[str, Any]:
        """Its requirements, with no range where that is malformed."""
        requires = []
        for file in self._candidates(package.name, f"=={package.version}")[:1]:
            for line in self._repositories.index.requirements(file):
                head, separator, marker = line.partition(";")
                try:
                    requires.append(str(Pep508(line)))
                except InvalidRequirement:
                    requires.append(f"{name_in(head)}{separator}{marker}")
        extras = sorted(set(re.findall(r"extra *== *['\"](.+?)['\"]", " ".join(requires))))
        return {"name": package.name, "version": package.version, "requires-dist": requires, "provides-extra": extras}

    def _settings(self) -> Mapping[str, Any]:
        return build_settings(self._requirements, [row for row in self._described.values() if row])

    def _request(self, added: Sequence[Requirement]) -> Request:
        ruled = {each.spec.name for each in added}
        bounds = [each.spec for each in added if not each.required]
        bounds += [spec for spec in self._preferred.values() if spec.name not in ruled]
        return Request(
            [str(each.spec) for each in added if each.required],
            constraints=[*(spec.name + spec.versions for spec in bounds), *self._cutoffs.constraints()],
            overrides=[f"{name} ; sys_platform == 'never'" for name in self.left_to_conda],
            settings={**self._settings(), **self._cutoffs.settings()},
        )


def _key(added: Sequence[Requirement]) -> object:
    return tuple(each[:2] for each in added)


def _condas(session: Session, requirements: Requirements) -> list[str]:
    """Lists the installed distributions that are conda's, and are to stay so."""
    facts = session.snapshot.facts
    there = [facts.packages[name] for name in session.snapshot.owners.distributions] if facts.in_conda else []
    return [
        each.name
        for each in there
        if each.ecosystem is not PYPI and requirements.leaves_to_conda(each.name, each.version)
    ]
