"""An attempt is one try at a project's environment, with one file, one Python and one date."""

from __future__ import annotations

import math
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Callable, Collection, Mapping, NamedTuple, Sequence

from unstated.base import budget
from unstated.base.budget import OutOfTime
from unstated.base.errors import InputError, UnstatedError
from unstated.base.storage import digest
from unstated.checks.change import Change
from unstated.checks.judge import UNDECLARED
from unstated.checks.standard_library import is_standard
from unstated.executor.run import execute
from unstated.facts.index.client import Unreachable
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.installed_files import import_names
from unstated.facts.machine.journal import Journal, state_of
from unstated.facts.manifests.conda_specs import conda_entry
from unstated.facts.manifests.entries import LINE, Entry, Manifest
from unstated.facts.manifests.requirements import pip_entry
from unstated.installers import backend_of
from unstated.installers.failures import Unavailable
from unstated.installers.old_pip.backend import SEEDS, OldPip
from unstated.installers.runner import headline, without_retry
from unstated.installers.session import Session
from unstated.installers.uv.origins import Origin
from unstated.model.checks import Check, Outcome
from unstated.model.ecosystems import PYPI
from unstated.model.facts import Package
from unstated.model.findings import ERROR, NOTE, WARNING, Finding
from unstated.model.python_2 import OWN_MODULES
from unstated.model.pythons import is_old
from unstated.model.scope import Scope
from unstated.model.source import Place
from unstated.model.specs import Spec, canonical
from unstated.model.versions import minor
from unstated.repair.after_install import check_cheaply, finish_install
from unstated.workflows.setup import kernel
from unstated.workflows.setup.additions import AdditionsRepair
from unstated.workflows.setup.date_and_python import Choice
from unstated.workflows.setup.dated_conda import DatedConda
from unstated.workflows.setup.dated_uv import DatedUv, FailedBuild, Unbuildable
from unstated.workflows.setup.intake import apply_markers
from unstated.workflows.setup.lock_file import Lock
from unstated.workflows.setup.own_build import OwnBuilds, add_build_tools
from unstated.workflows.setup.own_needs import supply_own_needs
from unstated.workflows.setup.own_pip import install_pip
from unstated.workflows.setup.prefix import empty
from unstated.workflows.setup.project_files import ProjectFiles
from unstated.workflows.setup.requirements import Requirements
from unstated.workflows.setup.saved_needs import supply_saved
from unstated.workflows.setup.suite_install import SuiteInstall
from unstated.workflows.setup.system_needs import supply_stated_needs
from unstated.workflows.setup.trial import STOPPED, Trial
from unstated.workflows.setup.user_content import UserContent
from unstated.workflows.setup.wheels import LongBuild
from unstated.workflows.tool_install import run_with_rules

FINAL = (InputError, Unavailable, Unreachable)  # no other date or Python would cure these


class Score(NamedTuple):
    """A score ranks an attempt among the others. The lower score is the better one, field by field."""

    is_not_installed: bool
    is_unfinished: bool  # the budget has cut it off, or has kept a build from starting
    command_fails: bool
    build_fails: bool
    main_faults: int  # the failed uses that run as the main code starts
    steering_faults: int  # those, and the failed uses in the main code's functions
    failed_tests: float  # of the command's; infinite if it has failed before any test ran
    test_faults: int  # the failed imports of test dependencies and plugins that another date might cure
    faults: int
    absent: int  # the main code's modules that nothing provides, which is no date's fault


@dataclass
class Attempt:
    """An attempt makes a project's environment from one file, with one Python and the releases of one date."""

    project: ProjectFiles
    manifest: Manifest  # the project's own, also where a lock of ours is followed in its place
    requirements: Requirements
    python: Choice
    day: Choice
    session: Session  # for an empty prefix, until the environment is made
    uv: str
    trial: Trial
    unbuildable: set[FailedBuild]  # the builds that have failed, in this attempt or in another
    user_content: UserContent | None = None
    lock: Lock | None = None
    wants_kernel: bool = False
    request: frozenset[object] = frozenset()  # what it set out to install, to tell it from other attempts
    error: UnstatedError | None = None  # why the requirements could not be installed
    own_build: OwnBuilds | None = None  # None if nothing of the project's tree has been built
    is_dated: bool = True
    origins: dict[str, Origin] = field(default_factory=dict)
    resolved: set[str] = field(default_factory=set)  # the index's packages that the request has led to
    own_names: set[str] = field(default_factory=set)  # what the install of the project itself has left, whole or not
    tried: set[str] = field(default_factory=set)  # the packages that we have added, or have failed to add
    brought_by_tests: Collection[str] = ()  # the top-level modules that are there only as test dependencies
    lacked_by_tests: Sequence[str] = ()  # the test dependencies that could not be installed
    other_pythons: Sequence[str] = ()  # those to change to, if one has a wheel that would take long to build on this
    waits_for_conda: bool = False  # whether a long build ends this attempt, so that conda is tried first
    put_off: dict[str, LongBuild] = field(default_factory=dict)  # the builds that the budget had no time for
    build_seconds: float = 0  # how long the project's own build has taken
    has_built: bool = False  # whether such a build has started, and so may have changed the project's folder

    @property
    def score(self) -> Score:
        """Return the attempt's score. A missing module is a fault only if another attempt might supply it."""
        findings = self.trial.findings()
        faults = [each for each in findings if each.code != UNDECLARED or self._may_be_had(each.module)]
        # A library lists for its tests the packages of its optional parts.
        warnings = (each for each in faults if each.severity == WARNING)
        optional = [each for each in warnings if each.entry.partition(".")[0] in self.brought_by_tests]
        return Score(
            is_not_installed=bool(self.error),
            is_unfinished=bool(self.trial.cut_by or self.put_off),
            command_fails=bool(self.trial.command_error),
            build_fails=bool(self.build_error),
            main_faults=sum(each.severity == ERROR for each in faults),
            steering_faults=sum(each.severity != NOTE for each in faults) - len(optional),
            failed_tests=self.trial.failed_tests,
            test_faults=len(self.trial.faults_of_tests()) + len(optional),
            faults=len(faults),
            absent=sum(each.severity == ERROR and each.code == UNDECLARED for each in findings),
        )

    @property
    def build_error(self) -> str:
        """Return why the project's own build has failed, or nothing if it has not."""
        return self.own_build.error if self.own_build else ""

    @property
    def blames_python(self) -> bool:
        """Return whether every curable failure is in a standard-library module, so that another date would not help."""
        findings = self.trial.curable_findings()
        return bool(findings) and all(is_standard(each.entry) for each in findings)

    @property
    def only_lacks_condas(self) -> bool:
        """Return whether all that fails is a package of conda's that the index can't supply, whatever the date."""
        requirements = self.requirements
        if requirements.conda or self.build_error or self.trial.command_error:
            return False
        lacking = {canonical(entry.name) for entry in self.manifest.conda} - requirements.pip.keys()
        failing = [each for each in self.trial.findings() if each.severity != NOTE]
        return bool(failing) and all(
            each.code == UNDECLARED and self._names_of(each.module) & lacking for each in failing
        )

    @property
    def lacks_a_needed_package(self) -> bool:
        """Return whether the code imports a package that this attempt could not install. No import is tried."""
        rows = (self.session.book.modules.row(use.module) for use in self.project.code.uses if use.steers)
        return any(row and row.package and row.package.name in self.requirements.withdrawn for row in rows)

    @property
    def by_hand(self) -> set[str]:
        """Return the keys of the user's own installs that were carried over, and that the resolve did not include."""
        return set(self.user_content.carried) - self.resolved if self.user_content else set()

    def run(self) -> None:
        """Make the environment, repair it and check it, for as long as the budget lasts.

        An error is kept in `error`, and not raised.
        """
        console = self.session.console
        python = self.python
        console.say(f"trying Python {python.value} ({python.why}), with {self._releases_in_words()}")
        try:
            self.make_environment()
            self._install_for_tests()
            AdditionsRepair(self, self._failed_imports).run(self._failed_imports())
            self._check_packages()
            if self.trial.command:
                AdditionsRepair(self, self._failed_command).run(self._failed_command())
                self._install_project()  # a failed addition has made the environment anew
        except UnstatedError as error:
            self.error = self._with_its_logs_kept(error)
        except OutOfTime as cut:
            self.stop(cut)
        if failure := self._first_failure():
            console.say(f"  {headline(failure)}")
            checks = self.own_build.checks() if self.own_build else ()
            for check in (each for each in checks if each.has_failed and each.detail != failure):
                console.say(f"  {check.subject} has failed: {headline(check.detail)}")  # which may be the cause

    def stop(self, cut: OutOfTime) -> None:
        """Note that the budget has run out while the environment was changing. What is installed by then stays."""
        self.trial.cut_short(f"{cut}; --budget SECONDS gives it more")
        self.session.refresh()
        if not self.session.environment.python:
            self.error = UnstatedError(self.trial.cut_by)

    def run_command(self) -> bool:
        """Run the user's command, and return whether it has passed. One that the budget has ended has not."""
        trial = self.trial
        budget.check("the preparations for the command")
        try:
            return trial.run_command(self.session.runner, self.session.book, math.inf)
        except OutOfTime:
            trial.command_outcome = Outcome.FAILED
            trial.command_error = STOPPED
            return False

    def build_again(self) -> None:
        """Build the project again, since a later attempt has built in the project's folder too."""
        self.own_build = None
        self._install_project()

    def _first_failure(self) -> str:
        """Return why the install, the command, the build or an import has failed, whichever comes first, if any."""
        if self.error:
            return str(self.error)
        if self.trial.cut_by:
            return self.trial.cut_by
        failing = [each for each in self.trial.findings() if each.severity != NOTE]
        failing.sort(key=lambda each: (each.severity != ERROR, each.code == UNDECLARED))
        if not self.trial.command:
            failing += self.trial.faults_of_tests()
        others = [*(f"{each.place}: {each.message}" for each in failing), *map(str, self.put_off.values())]
        return self.trial.command_error or self.build_error or next(iter(others), "")

    def _releases_in_words(self) -> str:
        if self.lock:
            return f"the pins of {self.lock.path.name}"
        whose = "the"
        if self.requirements.conda:
            whose = "conda's"
        elif self.manifest.conda:
            whose = "the index's"
        return f"{whose} releases of {self.day.value} ({self.day.why})"

    def install_checks(self) -> list[Check]:
        """Return the checks of the install itself: of the requirements, and of the project's own build."""
        requirements = self.requirements
        found = [*requirements.unreachable]
        if self.trial.cut_by:
            found.append(Check("the install", Outcome.FAILED, self.trial.cut_by))
        elif self.put_off:
            needed = round(sum(build.seconds for build in self.put_off.values()) * 1.5 + 600, -2)
            builds = "; ".join(map(str, self.put_off.values()))
            found.append(
                Check("its requirements", Outcome.FAILED, f"{builds}; --budget {needed:.0f} gives it the time")
            )
        elif requirements.lacking:
            detail = f"could not install {', '.join(requirements.lacking)}"
            found.append(Check("its requirements", Outcome.FAILED, detail, not requirements.has_a_line_left))
        elif requirements.has_a_line_left:
            found.append(Check("its requirements", Outcome.PASSED))
        if self.lacked_by_tests:
            detail = f"could not install {', '.join(self.lacked_by_tests)}"
            found.append(Check("its test dependencies", Outcome.FAILED, detail, is_required=False))
        for entry in requirements.unresolved:
            found.append(Check(f"the requirements of {entry.text}", Outcome.NOT_RUN, "its build fails"))
        if self.own_build:
            found += self.own_build.checks()
        return found

    def conda(self) -> DatedConda:
        """Return the resolver for the request's conda packages."""
        manifest = self.lock.manifest if self.lock else self.manifest
        is_fixed = self.python.is_fixed or is_old(self.python.value)
        if is_old(self.python.value) and not self.lock:
            for name in SEEDS:
                self.requirements.conda.setdefault(name, conda_entry(name, Place.at(self.project.folder), LINE))
        return DatedConda(
            self.requirements,
            manifest,
            self.project.code,
            self.python.value,
            self.day.value,
            self.session,
            is_fixed=is_fixed,
        )

    def use_python(self, python: str) -> None:
        """Evaluate the request's markers for this Python, and add what projects use unlisted, such as setuptools."""
        requirements = self.requirements
        assumptions = self.session.book.assumptions
        if python != self.python.value:
            self.python = Choice(python, "the one that conda's packages are for")
        apply_markers(requirements, python)
        present = {*requirements.pip, *(canonical(entry.name) for entry in requirements.others)}
        for name in requirements.announced.keys() - present:  # it is for another Python or platform
            lines = requirements.announced.pop(name)
            requirements.departures = [line for line in requirements.departures if line not in lines]
        if not requirements.conda and not is_old(python):
            for name in assumptions.seeded_with(python):
                requirements.pip.setdefault(name, [self._entry(name)])
        add_build_tools(self, python)
        if self.wants_kernel and kernel.PACKAGE not in requirements.conda and self.may_add(Spec(kernel.PACKAGE)):
            self.tried.add(kernel.PACKAGE)
            self.add_package(Spec(kernel.PACKAGE), "it runs the project's Jupyter kernel")

    def _install_for_tests(self) -> None:
        before = self.session.snapshot.facts.packages
        self.add_for_tests(self.install_requirements, self.make_environment, before)
        added = [each for name, each in self.session.snapshot.facts.packages.items() if name not in before]
        self.brought_by_tests = {top for each in added for top in import_names(self.session.environment, each)}

    def add_for_tests(
        self, install: Callable[[], object], reset: Callable[[], object], installed: Mapping[str, Package]
    ) -> None:
        """Add what the tests and the command need to the request, which has led to the packages `installed`."""
        suite = self.project.suite
        choose = suite.wanted_beyond_a_lock if self.lock else suite.wanted
        wanted = choose(self.python.value, self.trial.command, self.session.book.modules)
        versions = {name: package.version for name, package in installed.items()}
        self.lacked_by_tests = SuiteInstall(self.requirements, install, reset).run(wanted, self.python.value, versions)
        self.tried.update(self.lacked_by_tests)
        self.requirements.notes += suite.remarks_on(self.trial.command)

    def note_resolve(self, tool: DatedUv) -> None:
        """Keep what a resolve has found out: where each package comes from, and whether the index has dates."""
        self.origins = tool.origins
        self.resolved = tool.resolved
        self.is_dated = tool.is_dated
        self.put_off = tool.put_off
        self.tried.update(tool.put_off)
        self.requirements.notes += [note for note in dict.fromkeys(tool.notes) if note not in self.requirements.notes]

    def add(self, module: str, why: str, *, is_main: bool) -> str:
        """Add the package that the module table gives for a module to the request, and return its name if so.

        A package that the table marks as large is added only for the code that runs when the project starts.
        """
        row = self.session.book.modules.row(module)
        if not row or not row.package or (row.by_hand and not is_main) or not self.may_add(row.package):
            return ""
        self.tried.add(row.package.name)
        return row.package.name if self.add_package(row.package, why) else ""

    def may_add(self, spec: Spec) -> bool:
        """Return whether a package is absent, has not been tried, and may be added to this request."""
        if self.requirements.requires_hashes or spec.name in self.requirements.from_tree:
            return False
        return spec.name not in {*self.tried, *self.requirements.pip, *self.session.snapshot.facts.packages}

    def add_package(self, spec: Spec, why: str) -> bool:
        """Add a package to the request, and return whether that was possible."""
        return self.requirements.add(spec, self._entry(spec.name), why)

    def pins(self) -> list[str]:
        """Return the specs that no repair may break: the file's ranges, and a pin for each package with a source."""
        requirements = self.requirements
        packages = self.session.snapshot.facts.packages
        held = [name for name, origin in self.origins.items() if origin.pin.location or requirements.is_firm(name)]
        exact = [f"{name}=={packages[name].version}" for name in (*held, *self.by_hand) if name in packages]
        return [*(spec.name + spec.versions for spec in requirements.specs if spec.versions), *exact]

    def make_environment(self) -> None:
        """Empty the prefix, create the environment, install the request, and carry the user's content over."""
        prefix = self.session.environment.prefix
        empty(prefix)
        self.origins = {}
        self.resolved = set()
        self.own_build = None
        bare = replace(self.session, environment=Environment.bare(prefix))
        self.session = bare
        if self.requirements.conda:
            run_with_rules(self.conda(), bare.book, bare.console, rules_only=True)
        elif is_old(self.python.value):
            OldPip(bare).create(self.python.value)
        else:
            backend_of(bare, PYPI).create(self.python.value)
        self.session = replace(bare, environment=Environment.at(prefix))
        self.use_python(minor(self.session.environment.python_version or ""))
        supply_saved(self.session, self.lock.supplied if self.lock else ())
        supply_stated_needs(self.session, self.manifest, self.requirements)
        self.install_requirements()
        if self.user_content:
            self.user_content.carry_over(prefix, self.python.value)
            names = [package.name for package in self.user_content.carried.values()]
            with suppress(UnstatedError):  # the user's packages get their steps and shims again, as far as may be
                execute(replace(self.session, scope=Scope.of_install(names)))
            self.session.refresh()

    def install_requirements(self) -> None:
        """Resolve the request as of its date, and install what the environment lacks."""
        while self.requirements.pip or self.requirements.others:
            tool = DatedUv(self.uv, self.requirements, self.day.value, self.session, self.origins, self.unbuildable)
            tool.incidental = self._incidental()
            if not self.origins:  # an addition is not worth a new start
                tool.other_pythons, tool.waits_for_conda = self.other_pythons, self.waits_for_conda
            try:
                run_with_rules(tool, self.session.book, self.session.console, rules_only=True)
                return
            except UnstatedError as error:
                if isinstance(error, FINAL) or not self._leave_out_failed_build(error):
                    raise
            finally:
                self.note_resolve(tool)
                self.session.refresh()

    def _incidental(self) -> set[str]:
        """Return the packages that we have added only for examples and the like. A command may run any code."""
        if self.trial.command:
            return set()
        needed: set[str] = set()
        others: set[str] = set()
        for use in self.project.code.uses:
            (needed if use.steers else others).update(self._names_of(use.module))
        return {name for name in (others - needed) & self.requirements.pip.keys() if self.requirements.is_ours(name)}

    def _leave_out_failed_build(self, error: UnstatedError) -> bool:
        """Drop a requirement that has failed to build, unless the code imports it. Return whether one was dropped.

        The output of `pip freeze` has many such lines.
        """
        journal = Journal(self.session.environment)
        requirements = self.requirements
        started = [
            Package(name, each["version"]) for name, each in journal.builds.items() if state_of(each) == "started"
        ]
        package = error.package if isinstance(error, Unbuildable) else next(iter(started), None)
        if not package:
            return False
        self.unbuildable.add(FailedBuild(package.name, package.version, self.python.value))
        tops = {use.module.partition(".")[0] for use in self.project.code.uses}
        rows = filter(None, map(self.session.book.modules.row, tops))
        is_used = package.name in {*map(canonical, tops), *(row.package.name for row in rows if row.package)}
        is_held = self.lock or requirements.requires_hashes or package.name in requirements.repositories.ties
        if package.name not in requirements.pip or is_used or is_held:
            return False
        requirements.leave_out(package.name, f"left out {package}, which can't be built here")
        journal.builds.pop(package.name, None)
        journal.save()
        return True

    def _failed_imports(self) -> list[Finding]:
        self._install_project()
        self.trial.try_imports(self.session.runner, self.session.book)
        return self.trial.findings()

    def _failed_command(self) -> list[Finding]:
        self._install_project()
        install_pip(self.session, self.requirements, self.uv)  # or a `pip` in the command would be another Python's
        return [] if self.run_command() else self.trial.command_findings()

    def _check_packages(self) -> None:
        """Check and repair the installed packages as after any install.

        Reading all their code takes long, so the slow checks run only where the project's imports leave a doubt.
        """
        if self.put_off:  # a repair would start that very build
            return
        book = self.session.book
        before = self.session.snapshot.facts
        fails = any(each.code != UNDECLARED and not is_standard(each.entry) for each in self.trial.findings())
        is_for_a_gpu = any(map(book.cuda.knows, before.packages)) and before.gpu()  # no import runs the GPU code
        pins = self.pins()
        named = [name for name in (*self.requirements.pip, *self.requirements.conda) if name in before.packages]
        arrived = sorted(before.packages.keys() - self.own_names)
        change = Change(named, arrived, pins=pins, may_import=False, may_read_uses=False)
        session = replace(self.session, scope=Scope.of_install(before.packages, pins=pins))
        if fails or is_for_a_gpu or not book.settings.verify:
            finish_install(session, change, None)
        elif not check_cheaply(session, change):
            return
        self.session.refresh()
        self._install_project(retries=True)
        self.trial.try_imports(self.session.runner, self.session.book)

    def _install_project(self, *, retries: bool = False) -> None:
        """Do the builds of the project's own tree that are due. `OwnBuilds.run` explains `retries`."""
        plan = self.requirements.builds
        if plan and plan.builds:
            has_command = bool(self.trial.command)
            is_first = not self.own_build
            self.own_build = self.own_build or OwnBuilds(self, plan, self.day.value, has_command=has_command)
            self.has_built = True
            start = time.monotonic()
            self.own_build.run(retries=retries)
            self.build_seconds += time.monotonic() - start
            self.own_names = self.own_build.names
            if is_first:
                self.requirements.notes += supply_own_needs(self.session, self.own_names)

    def _with_its_logs_kept(self, error: UnstatedError) -> UnstatedError:
        """Return the error with the logs that it names copied into the cache, and without its advice to run `fix`.

        The prefix is about to be emptied, which deletes the logs and leaves nothing to fix.
        """
        environment = self.session.environment
        text = without_retry(error)
        logs = environment.state_files.logs
        folder = self.session.book.settings.cache_dir / "setup" / digest(str(environment.prefix))
        with suppress(OSError):
            if str(logs) in text:
                kept = shutil.copytree(logs, folder / f"{self.python.value}-{self.day.value}", dirs_exist_ok=True)
                text = text.replace(str(logs), str(kept))
        error.args = (text,)
        return error

    def _may_be_had(self, module: str) -> bool:
        """Return whether another attempt might supply a missing module.

        That is so if this attempt has failed to add the module's package, or if the file lists that package for conda.
        """
        if module in OWN_MODULES:
            return self.project.code.dialect.oldest == "2.7" and not is_old(self.python.value)
        from_conda = (canonical(entry.name) for entry in self.manifest.conda)
        return not self._names_of(module).isdisjoint([*self.requirements.withdrawn, *from_conda])

    def _names_of(self, module: str) -> set[str]:
        """Return the names that a module's package may have."""
        row = self.session.book.modules.row(module)
        return {canonical(module), *([row.package.name] if row and row.package else [])}

    def _entry(self, name: str) -> Entry:
        return pip_entry(name, Place.at(self.project.folder), LINE)
