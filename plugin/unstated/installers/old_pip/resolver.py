"""This module resolves a request for an old Python with our own resolver, and has that Python's pip install it."""

from __future__ import annotations

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Collection, Iterable, Iterator, Mapping, Sequence

from unstated._compat import InvalidRequirement, Requirement
from unstated.base.processes import end_of
from unstated.base.storage import read_text, scratch_folder, sha256_of
from unstated.facts.index.files import File
from unstated.facts.index.offers import Interpreter, Offer, Taste
from unstated.facts.index.plain_resolver import (
    REJECTED,
    Candidate,
    Chosen,
    Conflict,
    Declared,
    GaveUp,
    PipCommand,
    Source,
    Wanted,
    resolve,
)
from unstated.facts.index.repositories import Repositories
from unstated.installers.failures import BuildFailure, InstallerFailure, NoSolution
from unstated.installers.old_pip.backend import SEEDS
from unstated.installers.old_pip.command import WITHOUT_ISOLATION, run_pip
from unstated.installers.old_pip.metadata import describe_location, sdist_requirements
from unstated.installers.old_pip.supply import DatedSupply
from unstated.installers.pip.errors import read_failure
from unstated.installers.session import Session
from unstated.installers.uv.answers import Pin
from unstated.installers.uv.resolver import Answer, Request
from unstated.model.facts import SOURCE, Package
from unstated.model.specs import canonical, name_in
from unstated.model.versions import NEWEST, intersect

_THREADS = 8
_LOCATED = re.compile(
    r"(?P<editable>-e )?(?:[\w.-]+(?:\[(?P<named>[^]]*)\])? @ )?(?P<address>[\w+]+:.*?)(?:\[(?P<extras>[^]/]*)\])?"
)


class OldPipResolver:
    """This resolver takes the requests that UvResolver takes, for a Python that uv can't drive.

    The pip of that Python knows no dates and, for the most part, no backtracking. So it is only handed files.
    """

    users_cutoff = None  # the index client applies that of pip's settings

    def __init__(self, repositories: Repositories, session: Session) -> None:
        self._repositories = repositories
        self._session = session
        self._runner = session.runner
        environment = session.environment
        self._interpreter = Interpreter(environment.platform(), environment.python_version or "")
        self._requires: dict[str, list[str]] = {}  # the names that each package of any answer so far requires
        self._installed: set[tuple[str, str]] = set()
        self._describe = lru_cache(maxsize=None)(describe_location)
        self._read_sdist = lru_cache(maxsize=None)(self._requirements_of)

    def resolve(self, request: Request) -> Answer:
        """Resolve a request, and install nothing. Unless it says `no_build`, an sdist's setup.py may be run."""
        index = self._repositories.index
        index.pip  # noqa: B018 - it reads the process's variables, so it must not be made in a thread
        with index.keeping_files(), ThreadPoolExecutor(_THREADS) as pool:
            supply = DatedSupply(
                self._repositories, request.settings, lambda file: self._read_sdist(file, not request.no_build), pool
            )
            try:
                return Answer(self._pins(request, supply), None, supply.undated, ())
            except Conflict as conflict:
                failure: InstallerFailure = self._no_solution(conflict, supply)
            except GaveUp:
                failure = NoSolution("the search for releases that fit together took too long")
            except InstallerFailure as error:
                failure = error
            return Answer({}, failure, supply.undated, ())

    def _pins(self, request: Request, supply: DatedSupply) -> dict[str, Pin]:
        located: dict[str, Pin] = {}

        def locate(address: str, *, is_editable: bool = False) -> str:
            project, location = self._describe(address, self._runner, may_run=not request.no_build)
            name = canonical(project.name)
            located[name] = Pin(name, project.version, (), location, is_editable)
            supply.given[name] = Declared(project.requires)
            return name

        roots = []
        for line in (*request.requirements, *(line for line, _ in request.tied)):
            if found := _LOCATED.fullmatch(line):
                extras = filter(None, (found["named"] or found["extras"] or "").split(","))
                name = locate(found["address"], is_editable=bool(found["editable"]))
                roots.append(Wanted(name, "", tuple(sorted(map(canonical, extras)))))
            else:
                roots += _wanted([line])
        constraints: dict[str, str] = {}
        addresses = {}
        for each in _wanted([*request.constraints, *self._users_constraints()]):
            constraints[each.name] = intersect(constraints.get(each.name, ""), each.versions)
            addresses[each.name] = each.address
        # Our only overrides leave a package out. In a dry run, the seeds that conda would bring are not there yet.
        asked = {root.name for root in roots if root.versions}
        left_out = {*map(name_in, request.overrides), *(name for name in SEEDS if name not in asked)}
        while True:
            given = {name: Candidate(name, NEWEST, Source.DIRECT) for name in (*left_out, *located)}
            command = PipCommand(
                self._interpreter,
                roots,
                constraints,
                given=given,
                taste=self._taste,
                follows_requirements=not request.no_deps,
                rejects_bad_metadata=False,
            )
            chosen = resolve(command, supply)
            addresses.update(
                {each.name: each.address for one in chosen.values() for each in one.requires if each.address}
            )
            unlocated = [addresses[name] for name in chosen if addresses.get(name) and name not in given]
            if not {locate(address) for address in unlocated} - given.keys():
                break
        self._requires.update({name: [each.name for each in one.requires] for name, one in chosen.items()})
        pins = {name: self._pin_of(one, supply) for name, one in chosen.items() if one.candidate.file}
        return {**pins, **located}

    def _requirements_of(self, file: File, may_run: bool) -> list[str]:
        return sdist_requirements(self._repositories.index, file, self._runner, self._session.book, may_run=may_run)

    def _users_constraints(self) -> Iterator[str]:
        """Yield the lines of the constraint files in the user's pip settings."""
        for file in self._repositories.index.pip.options.constraints:
            yield from (line.partition(" #")[0] for line in read_text(Path(file)).splitlines() if ";" not in line)

    def _taste(self, name: str) -> Taste:
        pip = self._repositories.index.pip
        return Taste(pip.pre, takes_wheels=not pip.options.format_control.no_binary & {":all:", name})

    def _pin_of(self, chosen: Chosen, supply: DatedSupply) -> Pin:
        """Return the pin of a chosen release, with the file that pip would take and then the others that suit."""
        name, version, _, best, *_ = chosen.candidate
        files = supply.offer(name).releases[version]
        suited = [file for file in files if self._interpreter.rank(file) is not None and self._taste(name).takes(file)]
        return Pin(name, version, sorted(suited, key=lambda file: (file != best, not file.is_wheel)))

    def _no_solution(self, conflict: Conflict, supply: DatedSupply) -> NoSolution:
        """Return the failure that tells of a conflict, with the packages that a later date or a loosening may help."""
        blamed: list[str] = []
        absent = []
        too_new = []
        clauses = []
        for wanted, by in conflict.causes:
            if wanted.name == REJECTED:
                clauses.append(f"{by} {wanted.address}")
            elif self._has_a_release(supply.offer(wanted.name), wanted):
                clauses.append(f"{by or 'the project'} requires {wanted}")
            else:
                files = self._repositories.files(wanted.name)
                if not files:
                    absent.append(wanted.name)
                elif self._has_a_release(Offer(files), wanted):
                    too_new.append(wanted.name)
                whose = f", which {by} requires," if by else ""
                clauses.append(
                    f"no release of {wanted}{whose} suits this Python" if files else f"no index has {wanted}"
                )
            blamed += [wanted.name, *_ancestors(by.name if by else "", conflict.parents)]
        cause = "; ".join(dict.fromkeys(clauses))
        blamed = [name for name in dict.fromkeys(blamed) if name != REJECTED]
        return NoSolution(cause, blamed=blamed, absent=absent, too_new=too_new, output=cause)

    def _has_a_release(self, offer: Offer, wanted: Wanted) -> bool:
        return any(offer.choices(wanted.versions, self._interpreter, self._taste(wanted.name)))

    def install(self, pins: Sequence[Pin], settings: Mapping[str, Any], installed: Collection[str]) -> None:
        """Install the pins and nothing else: the wheels, and then each source after all that it requires.

        Raise InstallerFailure. A call after a failure does not install again what the earlier call has installed.
        """
        due = {pin.name: pin for pin in pins if (pin.name, pin.version) not in self._installed}
        log = self._runner.log("pip")
        with scratch_folder() as scratch, ThreadPoolExecutor(_THREADS) as pool:
            listed = [pin for pin in due.values() if pin.files]
            folders = dict(zip((pin.name for pin in listed), pool.map(lambda pin: self._fetch(pin, scratch), listed)))
            wheels = [pin for pin in listed if pin.has_wheel]
            if wheels and not self._install(wheels, folders, log):
                message = str(self._runner.failure("pip could not install the packages", log))
                raise read_failure(end_of(log), message=message, log=log)
            for pin in (due[name] for name in self._in_order(due) if due[name] not in wheels):
                if not self._install([pin], folders, log):
                    message = str(self._runner.failure(f"pip could not build {pin.name} {pin.version}", log))
                    raise BuildFailure(message, Package(pin.name, pin.version, SOURCE), output=end_of(log), log=log)

    def _install(self, pins: Sequence[Pin], folders: Mapping[str, Path], log: Path) -> bool:
        """Have pip install pins by name from our folders alone, so that it records no address for them."""
        arguments = ["install", "--no-deps", "--upgrade", "--force-reinstall", "--no-cache-dir"]
        variables = {**WITHOUT_ISOLATION}
        for pin in pins:
            if pin.files:
                arguments.append(f"{pin.name}=={pin.version}")
            else:
                arguments += ["-e", pin.location] if pin.is_editable else [pin.location]
        if links := [folders[pin.name].as_uri() for pin in pins if pin.files]:
            variables.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=" ".join(links))
        is_done = run_pip(self._runner, arguments, log, variables)
        self._installed.update((pin.name, pin.version) for pin in pins if is_done)
        return is_done

    def _fetch(self, pin: Pin, scratch: Path) -> Path:
        """Return a folder that holds a pin's best file alone. A file that has a hash is kept in the cache."""
        file = pin.files[0]
        kept = self._runner.settings.cache_dir / "old-pip" / file.sha256 / file.filename
        is_keepable = re.fullmatch("[0-9a-f]{64}", file.sha256)
        if is_keepable and kept.is_file() and sha256_of(kept) == file.sha256:
            return kept.parent
        (folder := scratch / pin.name).mkdir()
        located = file._replace(url=self._repositories.with_credentials(file.url))
        with self._repositories.index.downloaded(located) as path:
            shutil.copyfile(path, folder / file.filename)
        if is_keepable:
            with suppress(OSError):  # a copy that is cut short fails its hash the next time
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(folder / file.filename, kept)
        return folder

    def _in_order(self, names: Collection[str]) -> list[str]:
        """Return the names so that each comes after those that it requires, as far as cycles allow."""
        ordered = []
        seen = set()

        def visit(name: str) -> None:
            if name not in seen:
                seen.add(name)
                for required in self._requires.get(name, ()):
                    visit(required)
                ordered.append(name)

        # A setup.py often imports what it does not state, and that is likeliest a package that others require.
        for name in sorted(names, key=lambda name: -sum(name in each for each in self._requires.values())):
            visit(name)
        return [name for name in ordered if name in names]


def _wanted(lines: Iterable[str]) -> Iterator[Wanted]:
    """Yield the requirement on each line that holds one."""
    for line in lines:
        with suppress(InvalidRequirement):
            parsed = Requirement(line)
            extras = tuple(sorted(map(canonical, parsed.extras)))
            yield Wanted(canonical(parsed.name), str(parsed.specifier), extras, parsed.url or "")


def _ancestors(name: str, parents: Mapping[str, str]) -> list[str]:
    """Return a package, the package that requires it, and so on up to one that was asked for."""
    chain = []
    while name and name not in chain:
        chain.append(name)
        name = parents.get(name, "")
    return chain
