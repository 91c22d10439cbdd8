"""What a fix takes in a project, before and after the environment itself is put right."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Iterator, Mapping
from urllib.parse import urlsplit

from unstated.base.console import Console, without_secrets
from unstated.base.errors import UnstatedError
from unstated.base.processes import run_attached
from unstated.base.settings import load_settings
from unstated.executor import history
from unstated.executor.lock import locked
from unstated.executor.packages import install_packages
from unstated.executor.run import execute, pending
from unstated.facts.machine.environment import fix_command
from unstated.facts.machine.project import PIXI, UV, Project
from unstated.installers.declared.groups import SEEDS, groups_of
from unstated.installers.gpu_builds import gpu_builds
from unstated.installers.project.backend import platform_marker
from unstated.installers.project.files import ProjectFile, Wanted
from unstated.installers.project.runner import login_variables
from unstated.installers.project.tool import MAKE, Tool
from unstated.installers.project.turns import turn_in
from unstated.installers.session import Session
from unstated.model.checks import Check, Outcome
from unstated.model.facts import Package
from unstated.model.rules import Shim
from unstated.planner.actions import Build, Require, RunStep, WriteShim
from unstated.repair.verdict import Unfinished
from unstated.workflows.export.builds import build_settings


def make_environment(project: Project, console: Console) -> None:
    """Has the tool make one for a project that has none, unless another run gets there first."""
    console.say(f"{project.manifest} has no environment yet; going to have {project.tool} make one")
    if not console.confirm("Go ahead?", unattended=console.yes):
        raise UnstatedError("nothing was changed; --yes goes ahead")
    with turn_in(project, load_settings().cache_dir, console):
        if project.tool == UV and (project.root / (project.prefix() or "") / "pyvenv.cfg").exists():
            return
        # Given as flags, these go before uv's variables, whose paths may be relative to where we were started.
        where = [f"--directory={project.root}", f"--project={project.root}"] if project.tool == UV else []
        if not run_attached([str(project.program), *MAKE[project.tool], *where], cwd=project.root):
            raise UnstatedError(f"{project.tool} could not make the environment of {project.manifest}")


@contextmanager
def in_project(session: Session, *, is_behind: bool | None = None) -> Iterator[None]:
    """Goes around a fix, and raises Unfinished if the project's lock lacks it, as the next sync would then undo it.

    `is_behind` tells whether the tool has still to install what its file asks for, where the caller knows.
    """
    project = session.environment.project
    if not project:
        yield
        return
    tool, may_edit = Tool(session, project), session.edits_project and not project.frozen_by
    with ExitStack() as stack:
        if session.environment.is_writable or session.edits_project:
            stack.enter_context(locked(session))
        if session.edits_project:
            if not session.dry_run:
                stack.enter_context(turn_in(project, session.book.settings.cache_dir, session.console))
            history.recover(session)
            is_behind = _is_behind(session, tool) if is_behind is None else is_behind
            if is_behind and session.begin(f"have {project.tool} install what {project.manifest} asks for"):
                tool.catch_up()
        before = session.snapshot.facts.packages
        if may_edit:
            with history.recorded(session):
                install_packages(session, _ahead_of_pixi(session, tool))
                _choose_gpu_builds(session, tool)
                yield
                _write_builds(session, tool)
        else:
            yield
        if not (session.dry_run and session.announced):
            _check_the_lock(session, tool, session.snapshot.facts.packages if may_edit else before)
            _check_the_requirements(session, tool)
    for line in _beyond_the_file(session, project) if session.announced and may_edit else ():
        session.console.say(f"{project.manifest.name} can't {line}. Others need `unstated fix` after their install")


def _missing(session: Session, tool: Tool) -> list[str]:
    """An environment that has been given other groups alone does not miss the main one."""
    project, lock, present = (
        tool.project,
        tool.runner.read_lock(),
        {*session.snapshot.facts.packages, *session.snapshot.journal.builds},
    )
    main, members = project.main_requirements(), groups_of(project, session.environment.prefix.name)
    others = [name for group in tool.runner.groups() if group.kind == "group" for name in members[group]]
    is_left_out = others and main <= lock.names and main & present <= lock.closure(others)
    return [] if is_left_out else sorted(main - present)


def _ahead_of_pixi(session: Session, tool: Tool) -> list[Require]:
    """Returns what the rules have got from an earlier fix of the environment alone, which pixi's lock lacks."""
    if tool.project.tool != PIXI:
        return []
    lock, packages = tool.runner.read_lock(), session.snapshot.facts.packages
    met = [each for each in session.snapshot.plan.of(Require) if each.met and each.spec.name in packages]
    return [each for each in met if lock.has(each.match.package) and not lock.has(packages[each.spec.name])]


def _is_behind(session: Session, tool: Tool) -> bool:
    return not tool.project.lock.exists() or bool(_missing(session, tool))


def _check_the_requirements(session: Session, tool: Tool) -> None:
    """With no consent to run the tool, an environment that lacks the project's packages is still not fixed."""
    missing = [] if session.edits_project else _missing(session, tool)
    if missing:
        check = Check(f"what {tool.project.manifest} asks for", Outcome.FAILED, f"{', '.join(missing)} is missing")
        raise Unfinished(session, [check], _way_into_the_file(session, tool.project))


def _check_the_lock(session: Session, tool: Tool, before: Mapping[str, Package]) -> None:
    """`before` has the packages as they were, where the fix has gone past the tool."""
    project, lock = tool.project, tool.runner.read_lock()
    rehearsal = replace(session, dry_run=True, console=session.console._replace(quiet=False))
    due = [each for each in pending(rehearsal, Require) if each.met and (each.required or not each.match.rule.soft)]
    lacking = {each.spec.name: str(each.spec) for each in (*due, *_ahead_of_pixi(session, tool))}
    # What a package from outside the lock needs is no business of the project's.
    by_hand = [
        p for n, p in before.items() if n not in {*lock.names, *SEEDS} and not session.snapshot.owners.is_from_a_url(p)
    ]
    for name, package in session.snapshot.facts.packages.items():
        is_changed = name not in before or before[name].version != package.version
        is_its_business = name in lock.names or not by_hand or project.tool == PIXI
        if is_changed and is_its_business and not lock.has(package):
            lacking.setdefault(name, f"{name}=={package.version}")
    if not lacking:
        return
    if due and project.program and not (project.frozen_by or session.edits_project):
        execute(rehearsal)  # which shows the change
    cause = f"it lacks {', '.join(lacking.values())}, so {project.tool}'s next run may undo that"
    raise Unfinished(session, [Check(str(project.lock), Outcome.FAILED, cause)], _way_into_the_file(session, project))


def _way_into_the_file(session: Session, project: Project) -> str:
    condition = f", without {project.frozen_by}" if project.frozen_by else ""
    condition += "" if project.program else f", with {project.tool} on PATH"
    return f"To have {project.tool} do it{condition}: {fix_command(session.environment, '--yes')}"


def _choose_gpu_builds(session: Session, tool: Tool) -> None:
    """Where a CUDA build does not fit, the project gets the one that a new install would take."""
    unfit = [each.match for each in session.snapshot.plan.given_up if each.match.rule.id.startswith("cuda-driver-")]
    if not unfit or not all(match.package.is_wheel for match in unfit):
        return
    names = [name for name in session.snapshot.facts.packages if session.book.cuda.knows(name)]
    builds, marker = (
        gpu_builds(names, tool.project.requirements(), session),
        platform_marker([session.snapshot.facts.platform]),
    )

    def edit(file: ProjectFile) -> None:
        for spec, index, address in builds:
            if not address or file.take_from(spec.name, index, without_secrets(address), marker):
                file.want(Wanted(spec, False, "fits this machine's GPU", marker))

    tool.revise(edit, unfit[0].reason())
    for index in dict.fromkeys(index for _, index, address in builds if urlsplit(address).username):
        login = " and ".join(login_variables(index))
        session.console.say(f"the login for the {index} index is not written down; uv takes it from {login}")


def _write_builds(session: Session, tool: Tool) -> None:
    """So that the tool can do each build by itself."""
    built = {
        action.match.package: action for action in session.snapshot.plan.of(Build) if _is_built_here(action, session)
    }
    for package, action in built.items():
        tool.revise(partial(_write_build, session, package), f"for the build {action.match.reason()}", sync=False)
    if built and session.announced and not session.dry_run:
        tool.lock()


def _write_build(session: Session, package: Package, file: ProjectFile) -> None:
    settings = build_settings(package, session.snapshot.plan, session.index)
    if (settings.requires or settings.variables) and file.build_with(package.name, *settings[:2]) and settings.metadata:
        file.describe(settings.metadata)


def _is_built_here(action: Build, session: Session) -> bool:
    return action in session.snapshot.plan.source_builds or action.match.package.name in session.snapshot.journal.builds


def _beyond_the_file(session: Session, project: Project) -> Iterator[str]:
    """Each completes "It can't …"."""
    for action in session.snapshot.plan.actions:
        if isinstance(action, RunStep):
            yield f"{action.title} for {action.match.package}"
        elif isinstance(action, WriteShim) and isinstance(action.shim, Shim):
            yield f"fix the import of {action.match.package}"
    for package in filter(None, map(session.snapshot.facts.packages.get, session.snapshot.journal.builds)):
        settings = build_settings(package, session.snapshot.plan, session.index)
        if not settings.is_whole or (any(settings[:2]) and not ProjectFile.of("", project).build_with("", (), {})):
            yield f"set up all of the build of {package}"
    for entry in session.snapshot.journal.system.values():
        yield f"install {' and '.join(entry['needs'])} for {' and '.join(sorted({name for _, name in entry['users']}))}"
