"""This module verifies a project's lock for `setup --check`, and changes nothing in the project or its environment."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from unstated.base.console import some_of, without_secrets
from unstated.base.errors import InputError, UnstatedError
from unstated.base.state import CONDA_LOCK, PIP_LOCK, SetupFiles
from unstated.facts.index.client import Unreachable
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import host_platform
from unstated.installers.failures import Outage
from unstated.installers.rattler.messages import ChannelOutage
from unstated.installers.runner import headline
from unstated.model.checks import Check, Outcome, is_success
from unstated.model.facts import CONDA, WHEEL
from unstated.model.specs import canonical
from unstated.workflows.results import PlannedPackage, SetupResult
from unstated.workflows.setup.built_files import why_stale
from unstated.workflows.setup.choices import Choices
from unstated.workflows.setup.drift import differences, name_of
from unstated.workflows.setup.forecast import forecast
from unstated.workflows.setup.lock_file import Lock, locks_in, read_lock, unmet_lines
from unstated.workflows.setup.locking import system_needs
from unstated.workflows.setup.prefix import Prefix
from unstated.workflows.setup.wheelhouse.contents import open_wheelhouse
from unstated.workflows.setup.wheelhouse.offline import saved_lock

_EXISTS = "the lock"
_IS_CURRENT = "the lock's freshness"
_FITS = "the lock's edits"
_MATCHES = "the environment"
_WHEELHOUSE = "the wheelhouse"
_ORIGINS = {"conda": CONDA, "pip": WHEEL}
_NAMED = 10  # at most, in one check


def check_lock(choices: Choices, request: str, place: Prefix, wheelhouse: Path | None) -> SetupResult:
    """Return the checks of the project's lock, and of the environment against that lock if there is an environment."""
    folder = choices.project.folder
    paths = [*locks_in(folder), *locks_in(place.path)]
    if not paths:
        detail = f"{folder} has neither {PIP_LOCK} nor {CONDA_LOCK}; `unstated setup` writes one"
        return _result(choices, place, None, [Check(_EXISTS, Outcome.FAILED, detail)])
    lock = choices.lock(request) or read_lock(paths[0], choices.first)
    staleness = "; ".join(_why_not_followed(lock, choices, request))
    checks = [Check(_EXISTS, Outcome.PASSED), _check(_IS_CURRENT, staleness and f"{staleness}; run `unstated setup`")]
    if lock.is_edited:
        checks.append(_check_edits(lock, choices))
    checks.append(_check_environment(lock, place, choices))
    if wheelhouse:
        checks.append(_check_wheelhouse(wheelhouse, choices, request))
    return _result(choices, place, lock, checks)


def _check(subject: str, fault: str) -> Check:
    return Check(subject, Outcome.FAILED if fault else Outcome.PASSED, without_secrets(fault))


def _why_not_followed(lock: Lock, choices: Choices, request: str) -> Iterator[str]:
    """Yield each reason for which `setup` would not follow the lock."""
    head = lock.head
    wanted = choices.wanted
    if head.request and head.request != request:
        unmet = [*unmet_lines(lock, choices.first, host_platform())]
        such_as = f" ({some_of(unmet, _NAMED)})" if unmet else ""
        yield f"the project's requirements have changed since {lock.path.name} was written{such_as}"
    if head.platform not in ("", host_platform()):
        yield f"it is for {head.platform}, and this machine is {host_platform()}"
    if wanted.python and head.python not in ("", wanted.python):
        yield f"it is for Python {head.python}, and not {wanted.python}"
    if wanted.day not in (None, head.day):
        yield f"it is not for {wanted.day}"
    if not head.is_whole and not lock.is_edited:
        yield "it was written from an install that had failed"
    if not head.request and choices.is_sourced:
        yield "it does not say from which sources it was made"


def _check_edits(lock: Lock, choices: Choices) -> Check:
    """Check that an edited lock meets the project's file, and that its pins exist, agree and need nothing more."""
    entries = (*lock.manifest.conda, *lock.manifest.pip)
    faults = [f"{lock.path.name}:{each.place.line}: {each.fault}" for each in entries if each.fault]
    faults += unmet_lines(lock, choices.first, host_platform())
    if faults:
        return _check(_FITS, some_of(faults, _NAMED))
    try:
        return _check(_FITS, some_of(_faults_of_a_resolve(lock, choices), _NAMED))
    except (Unreachable, Outage, ChannelOutage) as outage:
        return Check(_FITS, Outcome.NOT_RUN, headline(outage))
    except UnstatedError as error:
        return _check(_FITS, headline(error))


def _faults_of_a_resolve(lock: Lock, choices: Choices) -> list[str]:
    """Resolve the lock's pins with their dependencies, and return what had to be changed or added. Build nothing."""
    attempt = choices.following(lock)
    attempt.project = attempt.project._replace(code=attempt.project.code._replace(uses=[]))
    requirements = attempt.requirements
    requirements.locked.clear()
    attempt.use_python(attempt.python.value)
    known = {*requirements.departures}
    listed = {*requirements.pip, *requirements.conda, *(canonical(entry.name) for entry in requirements.others)}
    packages = forecast(attempt)
    located = {name for name, origin in attempt.origins.items() if origin.pin.location}
    faults = [f"setup would have to depart from it: {each}" for each in requirements.departures if each not in known]
    for package in packages:
        name = canonical(package.conda_name or package.name)
        if name not in listed and name not in located and not _is_named_by_a_path(name, lock, choices.project.folder):
            faults.append(f"it lacks {name}, which its other packages require")
    return faults


def _is_named_by_a_path(name: str, lock: Lock, project: Path) -> bool:
    return any(canonical(name_of(entry, project)) == name for entry in lock.manifest.pip if entry.location)


def _check_environment(lock: Lock, place: Prefix, choices: Choices) -> Check:
    path = place.path
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return Check(_MATCHES, Outcome.NOT_RUN, f"there is no environment at {place.named}", is_required=False)
    stamp = place.stamp() if SetupFiles(path).stamp.exists() else None
    if SetupFiles(path).stamp.exists() and not stamp:
        return _check(_MATCHES, f"`unstated setup` has not finished {place.named}")
    made_at = Path(stamp.result.get("prefix", path)) if stamp else path
    if made_at.resolve() != path.resolve():  # its scripts and editable installs still point there
        return _check(_MATCHES, f"it has been copied or moved from {made_at}; run `unstated setup`")
    try:
        environment = Environment.at(path)
    except InputError as error:
        return _check(_MATCHES, str(error))
    found = differences(lock, environment, choices.project.folder)
    snapshot = replace(choices.session, environment=environment).snapshot
    lost = [f"it lacks {need}" for need in system_needs(snapshot) if not snapshot.needs.met(need)]
    installed = [*map(Check.from_json, stamp.installed)] if stamp else []
    failed = [f"its setup had failed at {check}" for check in installed if check.has_failed and check.is_required]
    faults = [*found.unmet, *found.extra, *lost, *failed, *filter(None, [why_stale(path)])]
    return _check(_MATCHES, some_of(faults, _NAMED))


def _check_wheelhouse(folder: Path, choices: Choices, request: str) -> Check:
    try:
        wheelhouse = open_wheelhouse(folder)
        if not wheelhouse:
            return _check(_WHEELHOUSE, f"there is none in {folder}")
        wheelhouse.verify()
        saved_lock(wheelhouse, choices, request)
    except InputError as error:
        return _check(_WHEELHOUSE, str(error))
    return _check(_WHEELHOUSE, "")


def _result(choices: Choices, place: Prefix, lock: Lock | None, checks: list[Check]) -> SetupResult:
    source = choices.first.source
    result = SetupResult(
        prefix=str(place.named),
        file=str(source.path) if source.text else None,
        python="",
        python_why="",
        date="",
        date_why="",
        packages=[],
        departures=[],
        problems=[str(check) for check in checks if check.has_failed],
        verified=None,
        lock="",
        activate="",
        dry_run=False,
        ok=is_success(checks),
        checks=checks,
        check=True,
    )
    if not lock:
        return result
    why = f"as {lock.path.name} says"
    packages = [
        PlannedPackage(entry.name, re.sub(r"^=+|\.\*$", "", entry.versions) or None, _ORIGINS[entry.installer])
        for entry in (*lock.manifest.conda, *lock.manifest.pip)
        if entry.name and not entry.constraint
    ]
    return replace(
        result,
        python=lock.head.python,
        python_why=why,
        date=lock.head.day,
        date_why=why,
        packages=packages,
        departures=list(lock.head.departures),
        lock=str(lock.path),
    )
