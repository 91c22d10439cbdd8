"""This module runs one `unstated setup`: it checks the environment that is there, or else makes one."""

from __future__ import annotations

import os
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Callable, NamedTuple, Sequence

from unstated.base.console import Console, to_type
from unstated.base.errors import InputError, UnstatedError
from unstated.base.storage import digest
from unstated.executor.tree_files import outputs_kept
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.history.recording import catch_up, recording_rebuild
from unstated.facts.machine.installed import packages_of
from unstated.facts.manifests.guides.alternatives import Machine
from unstated.installers.old_pip.backend import write_activate
from unstated.installers.session import Session
from unstated.installers.uv.program import find_uv, using_uv
from unstated.model.checks import Check, is_success
from unstated.model.pythons import is_old
from unstated.model.scope import Scope
from unstated.model.versions import NEWEST
from unstated.rulebook import Rulebook
from unstated.workflows.results import PlannedPackage, SetupResult
from unstated.workflows.setup.account import account_of, title_of
from unstated.workflows.setup.attempt import Attempt
from unstated.workflows.setup.built_files import why_stale
from unstated.workflows.setup.choices import Choices, SearchOptions
from unstated.workflows.setup.dockerfile import write_dockerfile
from unstated.workflows.setup.inputs import machine_digest
from unstated.workflows.setup.inventory import Inventory
from unstated.workflows.setup.kernel import PACKAGE as KERNEL
from unstated.workflows.setup.kernel import has_kernel, register_kernel, registered_kernel
from unstated.workflows.setup.lock_check import check_lock
from unstated.workflows.setup.lock_file import Lock, content_of, head_among, locks_in
from unstated.workflows.setup.locking import write_lock_of
from unstated.workflows.setup.own_build import listed_builds, warning_of
from unstated.workflows.setup.own_pip import PIP, hook_pip, install_pip
from unstated.workflows.setup.prefix import Prefix, Stamp
from unstated.workflows.setup.project_files import ProjectFiles, read_project_files
from unstated.workflows.setup.search import LEAST_SECONDS, Search
from unstated.workflows.setup.trial import Trial
from unstated.workflows.setup.user_content import by_hand, made_in
from unstated.workflows.setup.wheelhouse.contents import RENEW, open_wheelhouse
from unstated.workflows.setup.wheelhouse.offline import as_only_source, gpu_notes, saved_lock, saved_uv
from unstated.workflows.setup.wheelhouse.saving import save_wheelhouse


class Options(NamedTuple):
    """These are the flags of `unstated setup` that do not steer the search."""

    file: Path | None
    newest: bool
    dockerfile: bool
    dry_run: bool
    with_tests: bool = True
    check: bool = False
    kernel: bool = False
    wheelhouse: Path | None = None


def set_up(
    folder: Path, prefix: Path, wanted: SearchOptions, options: Options, book: Rulebook, console: Console
) -> SetupResult:
    """Make a project's environment and its lock, and return an account of them.

    An environment in which something still fails is kept. Raise UnstatedError if none could be made.
    """
    place = Prefix(prefix)
    only_reads = options.dry_run or options.check
    session = Session(Environment.bare(place.path), book, console, Scope.of_install(), dry_run=only_reads)
    with nullcontext() if only_reads else place.turn(folder, book.settings.cache_dir, console):
        saved = open_wheelhouse(options.wheelhouse) if options.wheelhouse and not options.check else None
        source = None if options.newest else saved  # the wheelhouse to install from
        if source:
            source.verify()
        uv = lru_cache(lambda: saved_uv(source, session.runner) if source else find_uv(session.runner))
        locks = [*locks_in(folder), *locks_in(place.path)] if options.check else []
        project = _read(folder, options, uv, session, [source.folder / source.contents.lock] if source else locks)
        wanted = wanted._replace(python=wanted.python or project.suite.python_of(wanted.command))
        if options.check:
            choices = Choices(project, wanted, session, uv)
            return check_lock(choices, choices.request_digest(), place, options.wheelhouse)
        # A kernel that was registered earlier must survive a rebuild.
        wanted = wanted._replace(has_kernel=options.kernel or bool(registered_kernel(place.path)))
        if wanted.has_kernel and source and not source.has(KERNEL):
            if options.kernel:
                raise InputError(f"the wheelhouse {source.folder} was saved without {KERNEL}; {RENEW} and --kernel")
            console.say(f"the environment's Jupyter kernel will not start, since the wheelhouse lacks {KERNEL}")
            wanted = wanted._replace(has_kernel=False)
        choices = Choices(project, wanted, session, uv)
        request = choices.request_digest()
        inputs = _inputs(choices, request, is_offline=bool(source))
        if source:
            with as_only_source(source):
                choices = Choices(project, wanted, replace(session), uv)
                lock = saved_lock(source, choices, request)
                result = _environment(place, choices, lambda: lock, request, inputs, options)
            result = replace(result, notes=[*result.notes, *gpu_notes(lock, _machine(session).cuda, result, book)])
        else:
            result = _environment(place, choices, lambda: choices.lock(request), request, inputs, options)
        if options.dry_run:
            return result
        there = replace(session, environment=Environment.at(place.path))
        if options.dockerfile:
            notes = write_dockerfile(Path(result.lock), result.python, there.snapshot, console)
            result = replace(result, notes=[*result.notes, *notes])
        if options.kernel:
            result = _with_kernel(result, folder, there)
        if options.wheelhouse and not source:
            notes = save_wheelhouse(options.wheelhouse, choices, Path(result.lock), request, saved)
            result = replace(result, notes=[*result.notes, *notes])
        return replace(result, wheelhouse=str(options.wheelhouse) if options.wheelhouse else None)


def _read(
    folder: Path, options: Options, uv: Callable[[], str], session: Session, locks: Sequence[Path]
) -> ProjectFiles:
    """Read the project's files for this machine, or else with the choices under which the first of `locks` was made.

    A lock that is only verified or copied must not count as stale because this machine has another GPU.
    """
    machine, with_tests = _machine(session), options.with_tests
    if head := head_among(locks):
        machine, with_tests = machine._replace(cuda=head.cuda), head.with_tests
    return read_project_files(folder, options.file, uv, session.book, machine, with_tests=with_tests)


def _inputs(choices: Choices, request: str, *, is_offline: bool) -> str:
    """Return a digest of all that the environment is made from, or "" if that can't be told.

    An install from a wheelhouse does without the project's own sources, which may need a variable that is not set.
    """
    try:
        return digest([request, machine_digest(choices.project, choices.sources_of(choices.first))])
    except InputError:
        if is_offline:
            return ""
        raise


def _environment(
    place: Prefix, choices: Choices, find_lock: Callable[[], Lock | None], request: str, inputs: str, options: Options
) -> SetupResult:
    """Check the existing environment if it is up to date, and otherwise make one, or forecast it in a dry run."""
    console = choices.console
    stamp = place.stamp()
    lacks_its_kernel = options.kernel and not has_kernel(place.path)
    result = None
    if stamp and not lacks_its_kernel and _is_up_to_date(stamp, inputs, choices.wanted, options):
        started = time.monotonic()
        result = _checked_again(place, stamp, choices, choices.session)
        choices.wanted = choices.wanted._replace(seconds=max(0, choices.wanted.seconds - time.monotonic() + started))
    if result:
        return result
    lock = None if options.newest else find_lock()
    console.say(f"going by {(lock.saved_at or lock.path.name) if lock else _files_of(choices.project)}")
    search = Search(choices, lock)
    if options.dry_run:
        return _forecast(search, place)
    if warning := warning_of(choices.builds_of(choices.first), choices.session):
        console.say(warning)
    if not console.confirm(f"Make an environment in {place.named}?", unattended=True):
        raise UnstatedError("nothing was changed")
    catch_up(place.path)
    outputs = outputs_kept(place.path, choices.session.book.settings.cache_dir)
    with outputs, place.replaced() as user_content, using_uv(choices.uv()):
        choices.user_content = user_content
        with recording_rebuild(place.path, ["unstated", "setup", str(choices.project.folder)]):
            best = search.best()
            if options.newest:
                best = search.newest(best)
            best.requirements.notes += install_pip(best.session, best.requirements, best.uv)
        return _finish(best, place, request, inputs, options)


def _with_kernel(result: SetupResult, folder: Path, session: Session) -> SetupResult:
    """Register the environment as a Jupyter kernel, and return the result with that kernel's check."""
    name, check, notes = register_kernel(folder, session.runner)
    result = replace(result, kernel=name, checks=[*result.checks, check], notes=[*result.notes, *notes])
    if check.has_failed:
        return replace(result, problems=[*result.problems, str(check)], verified=None, ok=False)
    return result


def _machine(session: Session) -> Machine:
    facts = session.snapshot.facts
    gpu = facts.gpu()
    return Machine(facts.platform, gpu.cuda if gpu else "")


def _is_up_to_date(stamp: Stamp, inputs: str, wanted: SearchOptions, options: Options) -> bool:
    """Return whether the existing environment was made for this very request, by an install that succeeded."""
    if not inputs or stamp.inputs != inputs or options.dry_run or options.newest:
        return False
    result = stamp.result
    is_as_asked = wanted.python in (None, result["python"]) and wanted.day in (None, result["date"])
    has_its_lock = content_of(Path(result["lock"])) == stamp.lock
    return is_as_asked and has_its_lock and is_success(map(Check.from_json, stamp.installed))


def _checked_again(place: Prefix, stamp: Stamp, choices: Choices, bare: Session) -> SetupResult | None:
    """Run every check on the existing environment, since the code may have changed.

    Return None if the environment must be made anew.
    """
    if why := why_stale(place.path):
        bare.console.say(why)
        return None
    inventory = Inventory(place.path)
    if stamp.made.packages.keys() - inventory.packages.keys():
        return None
    changed = [
        each for key, each in inventory.packages.items() if key in stamp.made.packages and not stamp.made.has(each)
    ]
    if not all(choices.allows(each.name, each.version, stamp.result["python"]) for each in changed):
        return None
    try:
        session = replace(bare, environment=Environment.at(place.path))
    except InputError:  # its Python is gone
        return None
    trial = Trial(choices.project_for(stamp.result["python"]), choices.wanted.command)
    trial.try_imports(session.runner, session.book)
    if trial.command:
        trial.run_command(session.runner, session.book, max(LEAST_SECONDS, choices.wanted.seconds))
    earlier = SetupResult.from_json(stamp.result)
    verdict = _verdict(trial, [*map(Check.from_json, stamp.installed)], session.book)
    # A new import or a new fault, even in an example, may be one that an addition or another date puts right.
    lacks_no_package = trial.start_error and not session.book.modules.row(trial.missing_name)
    is_hopeless = lacks_no_package or trial.lacks_its_input or trial.is_stopped
    new_problems = {*map(_without_place, verdict["problems"])} - {*map(_without_place, earlier.problems)}
    if (new_problems and not trial.command) or not (verdict["ok"] or is_hopeless):
        return None
    session.console.say("nothing has changed in its requirements since the last time, so the environment stays")
    notes = [*earlier.notes, *by_hand(inventory, stamp.made)]
    packages = _packages(place.path, session.book, lists_pip=any(each.name == PIP for each in earlier.packages))
    return replace(earlier, packages=packages, notes=notes, **verdict)


def _without_place(problem: str) -> str:
    """Return a problem's text without the file and line number, which change whenever the code is edited."""
    return problem.partition(": ")[2]


def _forecast(search: Search, place: Prefix) -> SetupResult:
    """Return the result of a dry run, which lists what the first attempt that resolves would install."""
    attempt, packages = search.first_that_resolves()
    planned = {each.conda_name or each.name: each for each in packages}
    listed = [
        PlannedPackage(name, None if each.version == NEWEST else each.version, each.origin)
        for name, each in sorted(planned.items())
    ]
    checks = [*attempt.requirements.unreachable, *attempt.trial.of_unread_files()]
    return replace(_result(attempt, place, listed), checks=checks, dry_run=True, ok=is_success(checks))


def _finish(best: Attempt, place: Prefix, request: str, inputs: str, options: Options) -> SetupResult:
    """Write the lock, set aside the user's files that do not fit, and only then mark the environment as whole."""
    book = best.session.book
    user_content = best.user_content
    installed = best.install_checks()
    packages = _packages(place.path, book, lists_pip=PIP in best.resolved)
    result = replace(_result(best, place, packages), **_verdict(best.trial, installed, book))
    lock, notes = write_lock_of(best, request, is_whole=is_success(installed), with_tests=options.with_tests)
    result = replace(result, lock=str(lock))
    hook_pip(best.session.environment)
    if best.lock and best.requirements.conda and not _is_for_conda(best):
        write_activate(place.path)
    if user_content:
        notes += user_content.set_the_rest_aside(place.path)
    inventory = Inventory(place.path)
    inventory.redact_origins()
    made = made_in(inventory, best.by_hand, user_content.carried_files if user_content else (), time.time())
    place.write_stamp(Stamp(inputs, result.as_json(), made, content_of(lock), [check.as_json() for check in installed]))
    return replace(result, notes=[*result.notes, *by_hand(inventory, made), *notes])


def _verdict(trial: Trial, installed: Sequence[Check], book: Rulebook) -> dict[str, Any]:
    """Return the fields of the result that say which checks have passed, and what still fails."""
    checks = [*installed, *trial.checks()]
    failed = [str(check) for check in installed if check.has_failed and check.is_required]
    problems = [*failed, *trial.problems(book)]
    return {"checks": checks, "problems": problems, "verified": trial.verified(installed), "ok": is_success(checks)}


def _result(attempt: Attempt, place: Prefix, packages: list[PlannedPackage]) -> SetupResult:
    """Return the account of an attempt, as yet without a verdict."""
    source = attempt.manifest.source
    named = place.named
    of_venv = [named / "Scripts" / "activate"] if os.name == "nt" else ["source", named / "bin" / "activate"]
    is_undated = not attempt.is_dated and not attempt.requirements.conda
    return SetupResult(
        prefix=str(named),
        file=str(source.path) if source.text else None,
        python=attempt.python.value,
        python_why=attempt.python.why,
        date=attempt.day.value,
        date_why=f"{attempt.day.why}, but the index has no dates to go by" if is_undated else attempt.day.why,
        packages=packages,
        departures=attempt.requirements.departures,
        problems=[],
        verified=None,
        lock="",
        activate=to_type(["conda", "activate", named] if _is_for_conda(attempt) else of_venv),
        dry_run=False,
        ok=False,
        notes=attempt.requirements.notes,
        **account_of(attempt.manifest, attempt.requirements, attempt.python.value),
        builds=listed_builds(attempt.requirements.builds, attempt.session, attempt.own_build),
    )


def _is_for_conda(attempt: Attempt) -> bool:
    """Return whether an attempt has conda packages for the project's sake, and not only for an old Python's."""
    return bool(attempt.requirements.conda) and (bool(attempt.manifest.conda) or not is_old(attempt.python.value))


def _files_of(project: ProjectFiles) -> str:
    """Return the name of the file that `setup` goes by, with those of the files that it passes over."""
    best, *rest = project.manifests
    first = title_of(best, project.folder)
    others = [title_of(each, project.folder) for each in rest if each.source.text and each.source is not best.source]
    also = f", and not by {', '.join(others)}; --file chooses" if others else ""
    return first + also


def _packages(prefix: Path, book: Rulebook, *, lists_pip: bool) -> list[PlannedPackage]:
    """Return the installed packages. The index's pip is one of them only if the request has led to it."""
    found = {each.conda_name or each.name: each for each in packages_of(Environment.at(prefix), book).values()}
    if not lists_pip and PIP in found and not found[PIP].conda_name:
        del found[PIP]
    return [PlannedPackage(name, each.version, each.origin) for name, each in sorted(found.items())]
