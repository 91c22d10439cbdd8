"""This module has the executor carry out the planned builds of the project's tree, and sums up how they have ended."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from unstated.base.console import command_line
from unstated.base.errors import UnstatedError
from unstated.base.storage import read_text
from unstated.executor.project_build import BuiltProject, NoCuda, build_project
from unstated.executor.tree_files import TreeWatch
from unstated.facts.index.client import Unreachable
from unstated.facts.index.files import applicable
from unstated.facts.machine.installed import distributions
from unstated.facts.manifests.extensions import Cuda
from unstated.facts.manifests.submodules import CHECK_OUT
from unstated.installers import wheel_installer
from unstated.installers.addresses import relative
from unstated.installers.failures import BuildFailure
from unstated.installers.runner import headline, without_retry
from unstated.installers.session import Session
from unstated.model.checks import Check, Outcome
from unstated.model.obstacles import Circumstances
from unstated.model.specs import Spec, canonical
from unstated.workflows.results import ProjectBuild
from unstated.workflows.setup import built_files
from unstated.workflows.setup.additions import Amendable, session_for_additions
from unstated.workflows.setup.build_plan import BuildPlan, PlannedBuild, Weight
from unstated.workflows.setup.build_requests import action_for, runs_in_environment, tools_of, why_skipped
from unstated.workflows.setup.source_tree import METADATA_FILES

_WANTS_CUDA = re.compile(r"(?i)cuda|nvcc")


def add_build_tools(attempt: Amendable, python: str) -> None:
    """Add to the request what each build that runs in the environment needs, so that it is of the project's day."""
    requirements, session = attempt.requirements, attempt.session
    plan = requirements.builds
    if not plan:
        return
    of_conda = {key for name in requirements.conda for key in session.book.names.keys(name)}
    for build in (each for each in plan.builds if not why_skipped(each, plan, session)):
        tools = tools_of(build, session.book, requirements.platform, python)
        if runs_in_environment(build, requirements, tools):
            for spec in (each for each in tools if each.name not in of_conda and attempt.may_add(each)):
                attempt.add_package(spec, f"{_script_of(build, plan)} is built with it")


def warning_of(plan: BuildPlan, session: Session) -> str:
    """Return the line that says which of the project's code is going to run, or "" if none is."""
    scripts = [_script_of(build, plan) for build in plan.builds if not why_skipped(build, plan, session)]
    scripts += [plan.tree.name_of(part.folder / part.file) for part in plan.left_to_the_request]
    return f"the project's own code will run, to build it: {', '.join(scripts)}" if scripts else ""


def listed_builds(plan: BuildPlan | None, session: Session, ended: OwnBuilds | None) -> list[ProjectBuild]:
    """Return the builds for the result: as they have ended, or else as they are planned."""
    if not plan:
        return []
    results = ended.results if ended else [_Result(build, why_skipped(build, plan, session)) for build in plan.builds]
    return [
        ProjectBuild(
            folder=plan.tree.name_of(each.build.part.folder),
            file=each.build.part.file,
            mode=each.build.mode,
            why=each.build.why,
            optional=each.build.weight is Weight.OPTIONAL,
            skipped=each.skipped,
            error=each.error,
        )
        for each in results
    ]


def _script_of(build: PlannedBuild, plan: BuildPlan) -> str:
    return plan.tree.name_of(build.part.folder / build.part.file)


@dataclass(eq=False)
class _Result:
    """This record says how one build has ended. It has succeeded if it has `built`, though a part may be skipped."""

    build: PlannedBuild
    skipped: str = ""
    error: str = ""
    built: BuiltProject | None = None
    versions: Mapping[str, str] = field(default_factory=dict)  # of the packages that the result depends on
    made: Sequence[Path] = ()
    sources: Sequence[Path] = ()


class OwnBuilds:
    """This class carries out a plan's builds in one environment, and keeps their results."""

    def __init__(self, attempt: Amendable, plan: BuildPlan, day: str, *, has_command: bool) -> None:
        self._attempt = attempt
        self._plan = plan
        self._day = day
        self._has_command = has_command
        self.results = [_Result(build) for build in plan.builds]
        self.names: set[str] = set()  # the distributions that the builds have installed, whole or not

    def run(self, *, retries: bool = False) -> None:
        """Do each build that has not been tried, or whose extensions were compiled against a release that has gone.

        With `retries`, also do a failed build again if any package has changed since.
        """
        has_changed = False
        for result in self.results:  # a build may add to the list
            is_new = not (result.built or result.error or result.skipped)
            has_moved = any(self._versions().get(name) != version for name, version in result.versions.items())
            if is_new or (has_moved and (result.built or retries)):
                self._build(result)
                has_changed = True
        if has_changed:
            made = [path for result in self.results for path in result.made]
            sources = {path for result in self.results for path in result.sources}
            prefix = self._attempt.session.environment.prefix
            built_files.record(prefix, made, sorted(sources.difference(made)), self._plan.tree.absent)

    @property
    def error(self) -> str:
        """Return why the first required build that has failed did so, or "" if none has."""
        return next((each.error for each in self.results if each.error and self._is_required(each)), "")

    def checks(self) -> Iterator[Check]:
        """Yield a check for each build."""
        for result in self.results:
            script = _script_of(result.build, self._plan)
            is_the_top = script in METADATA_FILES
            subject = "the project's own build" if is_the_top else f"the build of {script}"
            if result.built and result.skipped:
                yield Check(f"{subject}, for the CPU", Outcome.PASSED)
                is_required = result.build.is_cuda_imported_by_main and not self._has_command
                yield Check(f"{subject}, for the GPU", Outcome.NOT_RUN, result.skipped, is_required)
            elif result.built:
                yield Check(subject, Outcome.PASSED, "", self._is_required(result))
            elif result.error:
                yield Check(subject, Outcome.FAILED, result.error, self._is_required(result))
            else:
                yield Check(
                    subject, Outcome.NOT_RUN, result.skipped or "it has not finished", self._is_required(result)
                )

    @property
    def lock_lines(self) -> list[str]:
        """Return the requirements for the builds that plain pip can repeat."""
        lines = []
        for result in self._plain():
            path = relative(result.build.part.folder, self._plan.tree.root)
            lines.append(f"-e {path}" if result.build.mode == "editable" else path)
        return lines

    @property
    def commands(self) -> list[str]:
        """Return the shell lines that repeat the other builds after the lock is installed, in the project's folder."""
        lines = []
        plain = self._plain()
        for result in self.results:
            if result.built and result.built.commands and result not in plain:
                line = " && ".join(result.built.commands)
                folder = self._plan.tree.name_of(result.build.part.folder)
                lines.append(line if folder == "." else f"({command_line(['cd', folder])} && {line})")
        return lines

    @property
    def remarks(self) -> list[str]:
        """Return what the head of the lock says of the builds that its lines do not repeat."""
        lines = [f"It can't build the project itself: run `{line}` afterwards." for line in self.commands]
        unbuilt = [_script_of(each.build, self._plan) for each in self.results if each.skipped or not each.built]
        return [*lines, *(f"It leaves out the build of {script}." for script in unbuilt)]

    def _plain(self) -> list[_Result]:
        def is_plain(result: _Result) -> bool:
            path = self._plan.tree.name_of(result.build.part.folder)
            return bool(result.built and result.built.is_plain and re.fullmatch(r"[\w./-]+", path))

        return list(filter(is_plain, self.results))

    def _is_required(self, result: _Result) -> bool:
        """Return whether success depends on a build. Where the user has given a command, that mostly decides."""
        build = result.build
        if not result.skipped:
            return build.weight is Weight.STATED or (build.weight is Weight.IMPORTED and not self._has_command)
        is_absent = bool(self._plan.submodule_around(build.part.folder)) and build.weight is not Weight.OPTIONAL
        return (is_absent or build.is_imported_by_main) and not self._has_command

    def _versions(self) -> dict[str, str]:
        return {name: package.version for name, package in self._attempt.session.snapshot.facts.packages.items()}

    def _build(self, result: _Result) -> None:
        """Have the executor do one build, and note among the departures what that has needed."""
        attempt, build, tree = self._attempt, result.build, self._plan.tree
        requirements, book = attempt.requirements, attempt.session.book
        script = _script_of(build, self._plan)
        result.built = None
        result.error = ""
        result.skipped = why_skipped(build, self._plan, attempt.session)
        if result.skipped:
            return
        session = session_for_additions(attempt)
        folder = build.part.folder
        is_compiled = build.part.extensions.compiles
        watched = tree.root if is_compiled and tree.root in folder.parents else folder
        watch = TreeWatch(watched, folder / build.part.file, session.environment.prefix, book.settings.cache_dir)
        before = distributions(session.environment)
        try:
            result.built = build_project(session, action_for(build, requirements, session, self._day, script), watch)
        except Unreachable:
            raise
        except NoCuda as why:
            result.skipped = f"it compiles CUDA code: {why}"
        except BuildFailure as failure:
            self._note_failure(result, failure.cause[:200], f"; see {session.environment.state_files.logs}")
        except UnstatedError as error:  # a compiler or a library that the build needs can't be had
            self._note_failure(result, " ".join(without_retry(error).split()), "")
        finally:
            attempt.session.refresh()
            requirements.notes += [note for note in watch.notes if note not in requirements.notes]
        self.names |= distributions(session.environment).keys() - before.keys() - attempt.origins.keys()
        if build.part.name and build.mode != "in place":
            self.names.add(build.part.name)
        requirements.from_tree |= self.names
        versions = self._versions()
        result.versions = versions
        if result.built:
            result.versions = {name: versions[name] for name in book.builds.linked if is_compiled and name in versions}
            result.made = watch.made
            if why_no_cuda := result.built.why_no_cuda:
                modules = ", ".join(build.part.extensions.cuda_modules)
                result.skipped = f"its CUDA code in {modules}: {why_no_cuda}"
            sources = [path for path in watch.present if is_compiled and built_files.is_compiled_from(path)]
            result.sources = [*(path for path in sources if folder in path.parents), folder / build.part.file]
            result.sources += [folder / name for name in METADATA_FILES if build.part.is_package]
            what = "the project itself" if script in METADATA_FILES else script
            for rule in result.built.rules:
                requirements.depart(f"built {what} on a second try: {rule.why}")
            self._complete(result, session)

    def _note_failure(self, result: _Result, cause: str, more: str) -> None:
        """Keep why a build has failed. One that has only lacked CUDA, on a machine with no GPU, counts as skipped."""
        part = result.build.part
        has_no_gpu = not self._attempt.session.snapshot.facts.gpu()
        if part.extensions.cuda is Cuda.OPTIONAL and has_no_gpu and _WANTS_CUDA.search(cause):
            result.skipped = f"it compiles CUDA code, and this machine has no GPU: {cause}"
            return
        result.error = f"{cause}{more}"
        if any(part.folder in submodule.parents for submodule in self._plan.tree.absent):
            result.error += f". It may need a submodule that is not checked out: run `{CHECK_OUT}`"
        if not self._is_required(result):
            note = f"went on without the build of {_script_of(result.build, self._plan)}, which fails: {result.error}"
            self._attempt.requirements.notes.append(note)

    def _complete(self, result: _Result, session: Session) -> None:
        """Install what a built package requires and only its build could tell, taking a sibling from the tree."""
        build, requirements = result.build, self._attempt.requirements
        facts = self._attempt.session.snapshot.facts
        known = {*requirements.lacking, *requirements.withdrawn, *requirements.from_tree, *facts.packages}
        if build in self._plan.builds:
            known.update(canonical(entry.name) for entry in build.part.entries)
        declared = applicable(self._declared_by(result), facts.platform, facts.python, build.extras)
        lacking: list[Spec] = []
        for spec in (each for each in declared if each.name not in known):
            if sibling := self._plan.sibling(spec.name):
                requirements.from_tree.add(spec.name)
                self.results.append(
                    _Result(PlannedBuild(sibling, "editable", build.weight, f"{build.part.name} requires it"))
                )
            elif not any(
                requirements.book.obstacles.judge("pip", spec.name, spec.versions, Circumstances(facts.platform))
            ):
                lacking.append(spec)
        try:
            if lacking:
                wheel_installer(session).install(lacking, f"{_script_of(build, self._plan)} requires it")
        except Unreachable:
            raise
        except UnstatedError as error:
            for spec in lacking:
                requirements.withdraw(spec.name, headline(error))

    def _declared_by(self, result: _Result) -> list[str]:
        """Return the requirements in the metadata that a build has written, into the environment or into the tree."""
        if result.build.mode == "in place":
            return []
        address = f'"{result.build.part.folder.as_uri()}"'
        installed = distributions(self._attempt.session.environment)
        folders = [folder for name, (_, folder) in installed.items() if name in self.names]
        folders = [folder for folder in folders if address in read_text(folder / "direct_url.json")]
        folders += [path.parent for path in result.made if path.parent.suffix == ".egg-info"]
        return list(PathDistribution(folders[0]).requires or ()) if folders else []
