"""Makes one try at a project's environment: one file, one Python and one date."""

from __future__ import annotations

import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Mapping, NamedTuple

from unstated.base.errors import InputError, UnstatedError
from unstated.base.storage import digest
from unstated.checks.change import Change
from unstated.executor.run import execute
from unstated.facts.index.client import Unreachable
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed import distributions
from unstated.facts.machine.journal import Journal
from unstated.facts.manifests.entries import LINE, Entry, Manifest
from unstated.facts.manifests.requirements import pip_entry
from unstated.installers.addresses import Unavailable, relative
from unstated.installers.session import Session
from unstated.installers.uv.resolver import UvResolver
from unstated.model.checks import Check, Outcome
from unstated.model.facts import Package
from unstated.model.scope import Scope
from unstated.model.source import Place
from unstated.model.specs import canonical
from unstated.model.versions import contains, minor
from unstated.repair.run import finish_install
from unstated.workflows.exec.wrapping import run_with_rules
from unstated.workflows.setup.belongings import Belongings
from unstated.workflows.setup.checks import Failure
from unstated.workflows.setup.code import is_standard
from unstated.workflows.setup.date_and_python import Choice
from unstated.workflows.setup.dated_conda import DatedConda
from unstated.workflows.setup.dated_uv import DatedUv, Unbuildable
from unstated.workflows.setup.lock_file import Lock
from unstated.workflows.setup.origins import Origin
from unstated.workflows.setup.own_build import OwnBuild, build_file, install_project
from unstated.workflows.setup.prefix import empty
from unstated.workflows.setup.project_files import Evidence
from unstated.workflows.setup.requirements import Requirements
from unstated.workflows.setup.tools import make_venv
from unstated.workflows.setup.trial import Trial, is_absent

FINAL = (InputError, Unavailable, Unreachable)  # no other date or Python would cure these


class Score(NamedTuple):
    """The lower, the better."""

    is_not_installed: bool
    command_fails: bool
    build_fails: bool
    main_faults: int
    steering_faults: int
    faults: int
    absent: int  # the main code's modules that nothing provides, which is no date's fault


@dataclass
class Attempt:
    """`session` is for the bare prefix until the environment is made."""

    evidence: Evidence
    manifest: Manifest  # the project's own, also where a lock of ours is followed in its place
    requirements: Requirements
    python: Choice
    day: Choice
    session: Session
    uv: str
    trial: Trial
    unbuildable: set[object]  # shared with the other attempts
    belongings: Belongings | None = None
    lock: Lock | None = None
    error: UnstatedError | None = None  # why it could not be installed
    own_build: OwnBuild | None = None  # None if the project itself is not to be installed
    is_dated: bool = True
    origins: dict[str, Origin] = field(default_factory=dict)
    resolved: set[str] = field(default_factory=set)  # the index's packages that the request has led to
    own_names: set[str] = field(default_factory=set)  # what the install of the project itself has left, whole or not
    _tried: set[str] = field(default_factory=set)

    @property
    def score(self) -> Score:
        faults = [each.use for each in self.trial.faults if not is_absent(each) or self._may_be_had(each)]
        outcomes = bool(self.error), bool(self.trial.command_error), bool(self.build_error)
        counts = sum(use.is_main for use in faults), sum(use.steers for use in faults), len(faults)
        return Score(*outcomes, *counts, sum(each.use.is_main and is_absent(each) for each in self.trial.faults))

    @property
    def build_error(self) -> str:
        return self.own_build.error if self.own_build else ""

    @property
    def blames_python(self) -> bool:
        """Tells whether all that fails is in the standard library, which no other date would change."""
        faults = self.trial.curable
        return bool(faults) and all(is_standard(each.use.module) for each in faults)

    @property
    def lacks_a_needed_package(self) -> bool:
        """Tells, with no import tried, whether the code needs a package that this attempt could not install."""
        rows = (self.session.book.modules.row(use.module) for use in self.evidence.code.uses if use.steers)
        return any(row and row.package and row.package.name in self.requirements.withdrawn for row in rows)

    @property
    def by_hand(self) -> set[str]:
        """Lists the keys of the user's packages that have been carried over, and that no request has led to."""
        return set(self.belongings.carried) - self.resolved if self.belongings else set()

    def run(self, seconds: float) -> None:
        """Makes the environment anew, and checks it. What has gone wrong is kept, and not raised."""
        console, python, day = self.session.console, self.python, self.day
        whose = "conda's" if self.requirements.conda else "the index's" if self.manifest.conda else "the"
        releases = f"the pins of {self.lock.path.name}" if self.lock else f"{whose} releases of {day.value} ({day.why})"
        console.say(f"trying Python {python.value} ({python.why}), with {releases}")
        try:
            self._build()
            self._complete()
            self._install_itself()
            while self.trial.command and not self.trial.run_command(self.session, seconds):
                name = self.trial.lacked and self.add(self.trial.lacked, "the command needs it", is_main=True)
                if not name:
                    break
                self._install_with({name: self.requirements.pip[name]})
                self._install_itself()
        except UnstatedError as error:
            self.error = self._with_its_logs_kept(error)
        failing = (str(each) for each in self.trial.faults if each.use.steers)
        if outcome := _headline(self.error or self.trial.command_error or self.build_error or next(failing, "")):
            console.say(f"  {outcome}")

    def installed(self) -> list[Check]:
        """Returns the checks of the install itself."""
        requirements = self.requirements
        found = [Check("its requirements", Outcome.PASSED)] if requirements.has_a_line_left else []
        if requirements.lacking:
            detail = f"could not install {', '.join(requirements.lacking)}"
            found = [Check("its requirements", Outcome.FAILED, detail, is_required=not requirements.has_a_line_left)]
        for entry in requirements.unresolved:
            found.append(Check(f"the requirements of {entry.text}", Outcome.NOT_RUN, "its build fails"))
        if self.own_build:
            outcome = Outcome.FAILED if self.build_error else Outcome.PASSED
            found.append(Check("the project's own build", outcome, self.build_error))
        return found

    def conda(self) -> DatedConda:
        """Returns the install of its conda packages."""
        manifest, python = self.lock.manifest if self.lock else self.manifest, self.python
        return DatedConda(
            self.requirements, manifest, python.value, self.day.value, self.session, is_fixed=python.is_fixed
        )

    def settle(self, python: str) -> None:
        """Completes the request, now that the Python is known."""
        if python != self.python.value:
            self.python = Choice(python, "the one that conda's packages are for")
        self.requirements.settle(python)
        if not self.requirements.conda and contains("<3.12", python):  # every environment of its day had that
            self.requirements.pip.setdefault("setuptools", [self._entry("setuptools")])
        if self.evidence.code.has_pytest_tests and "pytest" not in self.requirements.conda:
            self.add("pytest", "its tests are written for it", is_main=True)

    def heard(self, tool: DatedUv) -> None:
        """Keeps what a resolve has found out."""
        self.origins, self.resolved, self.is_dated = tool.origins, tool.resolved, tool.is_dated
        self.requirements.notes += [note for note in dict.fromkeys(tool.notes) if note not in self.requirements.notes]

    def add(self, module: str, why: str, *, is_main: bool) -> str:
        """Returns the package that it adds, only by the table. A large one is only for the main code."""
        row, requirements = self.session.book.modules.row(module), self.requirements
        spec = row.package if row and (is_main or not row.by_hand) and not requirements.requires_hashes else None
        if not spec or spec.name in {*self._tried, *requirements.pip, *self.session.snapshot.facts.packages}:
            return ""
        self._tried.add(spec.name)
        return spec.name if requirements.add(spec, self._entry(spec.name), why) else ""

    def own_build_file(self) -> str:
        """Names the file that builds the project, if the project is to be installed."""
        return build_file(self.evidence.folder, self.manifest, is_asked_for=self.requirements.wants_itself)

    def _with_its_logs_kept(self, error: UnstatedError) -> UnstatedError:
        """The prefix is about to be emptied, so its logs go into the cache, and no `fix` can follow there."""
        session, text = self.session, str(error).partition("\nTo retry:")[0]
        logs, name = session.environment.state / "logs", digest(str(session.environment.prefix))
        kept = session.book.settings.cache_dir / "setup" / name / f"{self.python.value}-{self.day.value}"
        with suppress(OSError):
            if str(logs) in text:
                text = text.replace(str(logs), str(shutil.copytree(logs, kept, dirs_exist_ok=True)))
        error.args = (text,)
        return error

    def _may_be_had(self, failure: Failure) -> bool:
        """Tells whether another attempt may supply an absent module: one that we failed to add, or that conda has."""
        row = self.session.book.modules.row(failure.absent)
        names = {canonical(failure.absent), *([row.package.name] if row and row.package else [])}
        return not names.isdisjoint(
            [*self.requirements.withdrawn, *(canonical(each.name) for each in self.manifest.conda)]
        )

    def _build(self) -> None:
        prefix = self.session.environment.prefix
        empty(prefix)
        self.origins, self.resolved, self.own_build = {}, set(), None
        bare = self.session = replace(self.session, environment=Environment.bare(prefix))
        if self.requirements.conda:
            run_with_rules(self.conda(), bare.book, bare.console, rules_only=True)
        else:
            make_venv(self.uv, self.python.value, bare)
        self.session = replace(bare, environment=Environment.at(prefix))
        self.settle(minor(self.session.environment.python_version or ""))
        self._install()
        if self.belongings:
            self.belongings.carry_over(prefix, self.python.value)
            names = frozenset(package.name for package in self.belongings.carried.values())
            with suppress(UnstatedError):  # the user's packages get their steps and shims again, as far as may be
                execute(replace(self.session, scope=Scope.of_install(names)))
            self.session.refresh()

    def _complete(self) -> None:
        """Reading the installed files takes long, so it is done only where a dependency's import fails."""
        trial = self.trial
        trial.try_imports(self.session)
        while added := self._add_what_is_absent():
            self._install_with({name: self.requirements.pip[name] for name in added})
            trial.try_imports(self.session)
        fails = any(not is_absent(each) and not is_standard(each.use.module) for each in trial.faults)
        if fails or not self.session.book.settings.verify or self._is_for_a_gpu():
            self._inspect()

    def _is_for_a_gpu(self) -> bool:
        """No import shows whether its builds have code for the cards."""
        facts = self.session.snapshot.facts
        return any(map(self.session.book.cuda.knows, facts.packages)) and bool(facts.gpu())

    def pins(self) -> list[str]:
        """Lists what no repair may move: the file's ranges, and each package that another release can't stand for."""
        requirements, packages = self.requirements, self.session.snapshot.facts.packages
        held = [name for name, origin in self.origins.items() if origin.pin.location or requirements.is_firm(name)]
        exact = [f"{name}=={packages[name].version}" for name in (*held, *self.by_hand) if name in packages]
        return [*(spec.name + spec.versions for spec in requirements.specs if spec.versions), *exact]

    def _inspect(self) -> None:
        before, pins = dict(self.session.snapshot.facts.packages), self.pins()
        named = [name for name in (*self.requirements.pip, *self.requirements.conda) if name in before]
        session = replace(self.session, scope=Scope.of_install(before, pins=pins))
        finish_install(session, Change(named, sorted(before), (), pins, may_import=False), None)
        self.session.refresh()
        self.trial.try_imports(self.session)

    def _install(self) -> None:
        while self.requirements.pip or self.requirements.others:
            tool = DatedUv(self.uv, self.requirements, self.day.value, self.session, self.origins, self.unbuildable)
            try:
                run_with_rules(tool, self.session.book, self.session.console, rules_only=True)
            except UnstatedError as error:
                if isinstance(error, FINAL) or not self._does_without(error):
                    raise
            else:
                break
            finally:
                self.heard(tool)
                self.session.refresh()

    def _install_with(self, added: Mapping[str, list[Entry]]) -> None:
        """A package that we have added must not cost the project its environment, nor the others that we have added."""
        self.requirements.put_back(added)
        try:
            self._install()
        except Unreachable:
            raise
        except UnstatedError as error:
            self.requirements.take_back(added)
            self._build()
            for name in added:
                if len(added) > 1:
                    self._install_with({name: added[name]})
                else:
                    self.requirements.withdraw(name, _headline(error))

    def _does_without(self, error: UnstatedError) -> bool:
        """A line whose build fails is left out if the code does not import it. A freeze has many such."""
        journal, requirements = Journal(self.session.environment), self.requirements
        started = [
            Package(name, each["version"]) for name, each in journal.builds.items() if each["state"] == "started"
        ]
        for package in [error.package] if isinstance(error, Unbuildable) else started[:1]:
            self.unbuildable.add((package[:2], self.python.value))
            tops = {use.module.partition(".")[0] for use in self.evidence.code.uses}
            rows = filter(None, map(self.session.book.modules.row, tops))
            is_used = package.name in {*map(canonical, tops), *(row.package.name for row in rows if row.package)}
            is_held = self.lock or requirements.requires_hashes or package.name in requirements.repositories.ties
            if package.name in requirements.pip and not (is_used or is_held):
                requirements.leave_out(package.name, f"left out {package}, which can't be built here")
                journal.builds.pop(package.name, None)
                journal.save()
                return True
        return False

    def _entry(self, name: str) -> Entry:
        return pip_entry(name, Place.at(self.evidence.folder), LINE)

    def _add_what_is_absent(self) -> list[str]:
        added = [
            self.add(each.absent, f"{each.use.place} imports {each.use.module}", is_main=each.use.steers)
            for each in self.trial.faults
            if each.absent
        ]
        return [name for name in added if name]

    def _install_itself(self) -> None:
        folder, file = self.evidence.folder, self.own_build_file()
        if not file or self.own_build:
            return
        if any(origin.written == relative(folder, folder) for origin in self.origins.values()):
            self.own_build = OwnBuild()  # it was installed with its extras
            return
        uv = UvResolver(self.uv, self.requirements.repositories, folder, self.session)
        before = {*distributions(self.session.environment)}
        self.own_build = install_project(folder, file, uv, self.session, self._add_setuptools)
        self.session.refresh()
        self.own_names = distributions(self.session.environment).keys() - before - self.origins.keys()

    def _add_setuptools(self) -> Session:
        if name := self.add("setuptools", "the project's setup.py can't be built in isolation", is_main=True):
            self._install_with({name: self.requirements.pip[name]})
        return self.session


def _headline(error: object) -> str:
    return str(error).partition("\n")[0].removesuffix(" The log ends:")
