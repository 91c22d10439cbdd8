"""This module does the extra work that `fix` needs in a uv, Poetry or pixi project, before and after the repair."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Iterator, Mapping
from urllib.parse import urlsplit

from unstated.base.console import Console, without_secrets
from unstated.base.errors import UnstatedError
from unstated.base.settings import load_settings
from unstated.checks.snapshot import Snapshot
from unstated.executor import history
from unstated.executor.actions import pending
from unstated.executor.lock import locked
from unstated.executor.packages import install_packages
from unstated.executor.run import execute
from unstated.facts.machine.environment import Environment, fix_command
from unstated.facts.machine.project import Project
from unstated.facts.manifests.declarations import main_requirements_of, requirements_of
from unstated.installers.declared.groups import SEEDS
from unstated.installers.gpu_builds import gpu_builds
from unstated.installers.project.backend import platform_marker
from unstated.installers.project.builds import build_settings
from unstated.installers.project.files import ProjectFile
from unstated.installers.project.reviser import Reviser
from unstated.installers.project.turns import turn_in
from unstated.installers.project_tools import tool_of
from unstated.installers.project_tools.base import ProjectTool
from unstated.installers.project_tools.requirements import Wanted
from unstated.installers.session import Session
from unstated.model.checks import Check, Outcome
from unstated.model.facts import Package
from unstated.model.rules import CudaTopic
from unstated.planner.actions import Build, Require
from unstated.repair.verdict import Unfinished


def make_environment(project: Project, console: Console) -> None:
    """Ask for consent, and have a project's tool make the environment that the project lacks."""
    console.say(f"{project.manifest} has no environment yet; going to have {project.tool} make one")
    if not console.confirm("Go ahead?", unattended=console.yes):
        raise UnstatedError("nothing was changed; --yes goes ahead")
    with turn_in(project, load_settings().cache_dir, console):
        tool_of(project).create()


@contextmanager
def in_project(session: Session, *, is_behind: bool | None = None) -> Iterator[None]:
    """Do a project's extra work before and after the block, which runs a fix. Outside a project, do nothing.

    Raise Unfinished if the project's lock lacks the fix, since the next sync would undo the fix. `is_behind` says
    whether the project's tool still has to install the project's requirements, or is None if the caller does not know.
    """
    project = session.environment.project
    if not project:
        yield
        return
    reviser = Reviser(session, project)
    may_edit = session.edits_project and not project.frozen_by
    with ExitStack() as stack:
        if session.environment.is_writable or session.edits_project:
            stack.enter_context(locked(session))
        if session.edits_project:
            if not session.dry_run:
                stack.enter_context(turn_in(project, session.book.settings.cache_dir, session.console))
            history.recover(session)
            if is_behind is None:
                is_behind = not project.lock.exists() or bool(_missing(session.snapshot, reviser))
            if is_behind and session.begin(f"have {project.tool} install what {project.manifest} asks for"):
                reviser.catch_up()
        before = session.snapshot.facts.packages
        if may_edit:
            with history.recorded(session):
                install_packages(session, _ahead_of_the_lock(session.snapshot, reviser))
                _choose_gpu_builds(session, reviser)
                yield
                _write_builds(session, reviser)
        else:
            yield
        if not (session.dry_run and session.announced):
            _check_the_lock(session, reviser, session.snapshot.facts.packages if may_edit else before)
            _check_the_requirements(session, reviser)
    if may_edit and session.announced:
        for task in _beyond_the_file(session, reviser.tool):
            session.console.say(f"{project.manifest.name} can't {task}. Others need `unstated fix` after their install")


def _missing(snapshot: Snapshot, reviser: Reviser) -> list[str]:
    """Return the project's main requirements that the environment lacks.

    Return an empty list if the environment was deliberately made with only other dependency groups.
    """
    lock = reviser.runner.read_lock()
    present = {*snapshot.facts.packages, *snapshot.journal.builds}
    main = main_requirements_of(reviser.project)
    members = reviser.tool.groups(snapshot.environment.prefix.name)
    others = [name for group in reviser.runner.groups() if group.kind == "group" for name in members[group]]
    is_left_out = others and main <= lock.names and main & present <= lock.closure(others)
    return [] if is_left_out else sorted(main - present)


def _ahead_of_the_lock(snapshot: Snapshot, reviser: Reviser) -> list[Require]:
    """Return the requirements that an earlier fix has installed, but has not put into the project's lock.

    The tool's next sync would undo them.
    """
    if not reviser.tool.mirrors_its_lock:
        return []
    lock = reviser.runner.read_lock()
    packages = snapshot.facts.packages
    met = [each for each in snapshot.plan.of(Require) if each.met and each.spec.name in packages]
    return [each for each in met if lock.has(each.match.package) and not lock.has(packages[each.spec.name])]


def _check_the_requirements(session: Session, reviser: Reviser) -> None:
    """Raise Unfinished if the environment lacks the project's packages, and we had no consent to run its tool."""
    missing = [] if session.edits_project else _missing(session.snapshot, reviser)
    if missing:
        check = Check(f"what {reviser.project.manifest} asks for", Outcome.FAILED, f"{', '.join(missing)} is missing")
        raise Unfinished(session, [check], _way_into_the_file(session.environment, reviser.project))


def _check_the_lock(session: Session, reviser: Reviser, before: Mapping[str, Package]) -> None:
    """Raise Unfinished if the lock lacks what the rules need, or a package that has changed since `before`."""
    project = reviser.project
    rehearsal = replace(session, dry_run=True, console=session.console._replace(quiet=False))
    due = [each for each in pending(rehearsal, Require) if each.met and (each.required or not each.match.rule.soft)]
    lacking = {each.spec.name: str(each.spec) for each in (*due, *_ahead_of_the_lock(session.snapshot, reviser))}
    for package in _changed_past_the_lock(session.snapshot, reviser, before):
        lacking.setdefault(package.name, f"{package.name}=={package.version}")
    if not lacking:
        return
    if due and project.program and not (project.frozen_by or session.edits_project):
        execute(rehearsal)  # which shows the change
    cause = f"it lacks {', '.join(lacking.values())}, so {project.tool}'s next run may undo that"
    check = Check(str(project.lock), Outcome.FAILED, cause)
    raise Unfinished(session, [check], _way_into_the_file(session.environment, project))


def _changed_past_the_lock(snapshot: Snapshot, reviser: Reviser, before: Mapping[str, Package]) -> Iterator[Package]:
    """Yield each package that has changed since `before`, and that the lock should have and lacks.

    If the user has installed packages that are not in the lock, other unlocked packages may be their dependencies, and
    are then skipped.
    """
    lock = reviser.runner.read_lock()
    locked_names = lock.names
    outside = [package for name, package in before.items() if name not in locked_names and name not in SEEDS]
    has_packages_by_hand = not all(map(snapshot.owners.is_from_a_url, outside))
    for name, package in snapshot.facts.packages.items():
        is_changed = name not in before or before[name].version != package.version
        is_the_projects = name in locked_names or not has_packages_by_hand or reviser.tool.mirrors_its_lock
        if is_changed and is_the_projects and not lock.has(package):
            yield package


def _way_into_the_file(environment: Environment, project: Project) -> str:
    """Return the advice on how to get the fix into the project's file."""
    condition = ""
    if project.frozen_by:
        condition += f", without {project.frozen_by}"
    if not project.program:
        condition += f", with {project.tool} on PATH"
    return f"To have {project.tool} do it{condition}: {fix_command(environment, '--yes')}"


def _choose_gpu_builds(session: Session, reviser: Reviser) -> None:
    """Where a CUDA wheel does not fit the machine, give the project the build that a new install would take."""
    tool = reviser.tool
    facts = session.snapshot.facts
    unfit = [each.match for each in session.snapshot.plan.given_up if each.match.rule.cuda_topic is CudaTopic.DRIVER]
    if not unfit or not all(match.package.is_wheel for match in unfit):
        return
    names = [name for name in facts.packages if session.book.cuda.knows(name)]
    builds = gpu_builds(names, requirements_of(reviser.project), session.snapshot, session.index)
    marker = platform_marker([facts.platform])

    def edit(file: ProjectFile) -> None:
        for spec, index, address in builds:
            if not address or tool.take_from(file.document, spec.name, index, without_secrets(address), marker):
                file.want(Wanted(spec, False, "fits this machine's GPU", marker))

    reviser.revise(edit, unfit[0].reason())
    for index in dict.fromkeys(index for _, index, address in builds if urlsplit(address).username):
        if login := " and ".join(tool.login_variables(index)):
            session.console.say(
                f"the login for the {index} index is not written down; {tool.name} takes it from {login}"
            )


def _write_builds(session: Session, reviser: Reviser) -> None:
    """Write the settings of each source build into the project's file, so that its tool can do the build itself."""
    plan = session.snapshot.plan
    built = {}
    for action in plan.of(Build):
        if action in plan.source_builds or action.match.package.name in session.snapshot.journal.builds:
            built[action.match.package] = action
    for package, action in built.items():
        edit = partial(_write_build, session, reviser.tool, package)
        reviser.revise(edit, f"for the build {action.match.reason()}", sync=False)
    if built and session.announced and not session.dry_run:
        reviser.lock()


def _write_build(session: Session, tool: ProjectTool, package: Package, file: ProjectFile) -> None:
    settings = build_settings(package, session.snapshot.plan, session.index)
    if settings.requires or settings.variables:
        tool.set_up_build(file.document, package.name, settings.requires, settings.variables)
        if settings.metadata:
            tool.describe(file.document, settings.metadata)


def _beyond_the_file(session: Session, tool: ProjectTool) -> Iterator[str]:
    """Yield each part of the fix that the project's file can't express, in words that follow "It can't"."""
    snapshot = session.snapshot
    yield from dict.fromkeys(action.describe() for action in snapshot.plan.beyond_any_file())
    for package in filter(None, map(snapshot.facts.packages.get, snapshot.journal.builds)):
        settings = build_settings(package, snapshot.plan, session.index)
        has_settings = settings.requires or settings.variables
        if not settings.is_whole or (has_settings and not tool.can_set_up_builds):
            yield f"set up all of the build of {package}"
    for entry in snapshot.journal.system.values():
        users = sorted({name for _, name in entry["users"]})
        yield f"install {' and '.join(entry['needs'])} for {' and '.join(users)}"
