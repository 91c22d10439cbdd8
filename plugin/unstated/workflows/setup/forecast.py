"""This module tells what an attempt of `setup` would install, with nothing installed and nothing built."""

from __future__ import annotations

import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Collection, Iterable, Mapping

from unstated.base.errors import UnstatedError
from unstated.base.storage import scratch_folder
from unstated.facts.distributions.archives import Wheel
from unstated.facts.index.client import Unreachable
from unstated.facts.index.files import File
from unstated.facts.index.repositories import Repositories
from unstated.facts.machine.environment import Environment
from unstated.installers.solving import solve_with_rules
from unstated.installers.uv.origins import Origin
from unstated.installers.uv.stand_ins import StandIns
from unstated.model.facts import SOURCE, Package
from unstated.model.specs import canonical
from unstated.model.versions import NEWEST, contains, minor
from unstated.workflows.setup.attempt import Attempt
from unstated.workflows.setup.dated_uv import DatedUv

_MODULE_FILE = re.compile(r"([\w/]+?)(/__init__)?(\.[\w-]+)?\.(py|so|pyd)")


def forecast(attempt: Attempt) -> list[Package]:
    """Return the packages that an attempt would install, with those that the code's imports would add."""
    requirements = attempt.requirements
    session = attempt.session
    condas: Mapping[str, Package] = {}
    if requirements.conda:
        _, of_channels = solve_with_rules(attempt.conda(), session.book)
        condas = of_channels.packages
    python = next((each.version for each in condas.values() if each.conda_name == "python"), attempt.python.value)
    attempt.use_python(minor(python))
    bare = Environment.bare(session.environment.prefix)._replace(python_version=f"{minor(python)}.99")
    of_python = [name for name in condas if re.fullmatch(r"[a-z0-9]([\w.-]*[a-z0-9])?", name)]  # valid on an index
    with scratch_folder() as folder:
        stand_ins = StandIns(folder, requirements.repositories)

        def resolve() -> tuple[dict[str, Package], Iterable[Origin]]:
            if not requirements.pip and not requirements.others:
                return {}, ()
            tool = DatedUv(
                attempt.uv, requirements, attempt.day.value, replace(session, environment=bare), {}, (), stand_ins
            )
            tool.other_pythons, tool.waits_for_conda = attempt.other_pythons, attempt.waits_for_conda
            tool.left_to_conda = [
                name for name in of_python if requirements.leaves_to_conda(name, condas[name].version)
            ]
            _, resolved = solve_with_rules(tool, session.book)
            attempt.note_resolve(tool)
            return dict(resolved.packages), tool.origins_of(resolved).values()

        packages, origins = resolve()

        def resolve_again() -> None:
            nonlocal packages, origins
            packages, origins = resolve()

        attempt.add_for_tests(resolve_again, resolve_again, {**condas, **packages})
        added = _add_for_imports(attempt, {*condas, *packages}, origins)
        try:
            if added:
                packages, _ = resolve()
        except Unreachable:
            raise
        except UnstatedError as error:
            for name in added:
                requirements.withdraw(name, str(error))
    requirements.notes += [
        f"only its build can tell what {entry.location} requires" for entry in requirements.unresolved
    ]
    requirements.notes += [
        f"{name} would be built, which may show more requirements"
        for name in stand_ins.versions
        if name in packages and packages[name].origin == SOURCE
    ]
    of_conda = {each.conda_name: each for name, each in condas.items() if name not in packages and ":" not in name}
    of_conda.update({each.conda_name: each for name, each in condas.items() if ":" in name})
    unbuilt = [Package(canonical(entry.name), NEWEST, SOURCE) for entry in requirements.unresolved if entry.name]
    return [*of_conda.values(), *packages.values(), *unbuilt]


def _add_for_imports(attempt: Attempt, resolved: Collection[str], origins: Iterable[Origin]) -> list[str]:
    """Add a package for each import that no resolved wheel provides, and return the added names.

    A real run adds a package where an import fails. Here the wheels' lists of files stand in for that import.
    """
    book = attempt.session.book
    python = attempt.python.value
    if not book.settings.verify:
        return []
    due = []
    for use in attempt.project.code.uses:
        row = book.modules.row(use.module)
        if not use.runs_on(python) or use.unless or not row or not row.package:
            continue
        is_still_standard = row.removed and contains(f"<{row.removed}", python)
        if row.package.name not in resolved and not is_still_standard:
            due.append(use)
    if not due:
        return []
    wheels = [file for origin in origins for file in origin.pin.files[:1] if file.is_wheel]
    with ThreadPoolExecutor(8) as pool:
        there: set[str] = set()
        for modules in pool.map(lambda file: _modules(file, attempt.requirements.repositories), wheels):
            there.update(modules)
    lacking = [use for use in due if use.module not in there and use.module.partition(".")[0] not in there]
    added = (attempt.add(use.module, f"{use.place} imports {use.module}", is_main=use.steers) for use in lacking)
    return [name for name in added if name]


def _modules(file: File, repositories: Repositories) -> set[str]:
    """Return the dotted name of each module and package in a wheel on an index."""
    located = file._replace(url=repositories.with_credentials(file.url))
    with suppress(zipfile.BadZipFile), repositories.index.opened(located) as stream, zipfile.ZipFile(stream) as archive:
        found = map(_MODULE_FILE.fullmatch, Wheel(Package(file.name, file.version), archive).files)
        return {each[1].replace("/", ".") for each in found if each}
    return set()
