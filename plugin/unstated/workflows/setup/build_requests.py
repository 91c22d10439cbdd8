"""This module says what a planned build needs: the packages that join the request, and the executor's action."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Iterable, Iterator

from unstated.base.storage import read_text
from unstated.checks.standard_library import is_standard
from unstated.executor.toolchain import NO_DRIVER, switched_by_user
from unstated.facts.index.files import applicable
from unstated.facts.machine.sources import read_project
from unstated.facts.manifests.entries import UNEDITABLE, Entry, Manifest
from unstated.facts.manifests.extensions import Cuda
from unstated.facts.manifests.requirements import pip_entry
from unstated.facts.manifests.submodules import CHECK_OUT
from unstated.installers.session import Session
from unstated.model.facts import SOURCE, THE_PROJECT, Package
from unstated.model.rules import BuildSettings, Rule
from unstated.model.source import Place
from unstated.model.specs import Need, Spec, canonical
from unstated.model.versions import NEWEST, overlap
from unstated.planner.actions import BuildProject, Match
from unstated.rulebook import Rulebook
from unstated.workflows.setup.build_plan import BuildPlan, PlannedBuild, Weight
from unstated.workflows.setup.intake import take_also
from unstated.workflows.setup.requirements import Requirements, is_pin

_CIMPORT = re.compile(r"(?m)^[ \t]*(?:from +(\w+)[\w.]* +cimport|cimport +(\w+))")


def why_skipped(build: PlannedBuild, plan: BuildPlan, session: Session) -> str:
    """Return why a build can't even be tried on this machine, or "" if it can."""
    if submodule := plan.submodule_around(build.part.folder):
        return f"the submodule {plan.tree.name_of(submodule)} is not checked out. Run `{CHECK_OUT}`, and setup again"
    needs_cuda = build.part.extensions.cuda is Cuda.REQUIRED and not _modules_to_do_without(build)
    if needs_cuda and not (session.snapshot.facts.gpu() or switched_by_user(session)):
        return f"it compiles CUDA code: {NO_DRIVER}"
    return ""


def _modules_to_do_without(build: PlannedBuild) -> tuple[str, ...]:
    """Return a build's CUDA modules, if its other modules can be compiled without those."""
    extensions = build.part.extensions
    return extensions.cuda_modules if extensions.is_partly_for_the_cpu and build.mode == "in place" else ()


def take_packages(requirements: Requirements, session: Session) -> None:
    """Add what the packages of the tree state that they require."""
    plan = requirements.builds
    if not plan or requirements.requires_hashes:
        return
    for build in plan.builds:
        part = build.part
        is_top = part.folder == plan.tree.root
        if is_top or not why_skipped(build, plan, session):
            # A folder that is named here has a build of its own, and an index is given by the project's own files.
            entries = [each for each in (*part.entries, *_of_extras(build)) if not plan.folder_of(each)]
            usable = [each for each in entries if not (each.refusal or each.fault or each.index)]
            whose = "the project's own package" if is_top else plan.tree.name_of(part.folder)
            _take_ranges(requirements, usable)
            take_also(requirements, Manifest(Place.at(part.folder).source, pip=usable), whose)


def required_in_subfolders(plan: BuildPlan) -> Iterator[Entry]:
    """Yield what the plan's packages below the top require, less those in submodules, which a clone may lack."""
    root = plan.tree.root
    stated = {build.part: [*build.part.entries, *_of_extras(build)] for build in plan.builds}
    stated.update((part, part.entries) for part in plan.left_to_the_request)
    for part, entries in stated.items():
        between = [folder for folder in (part.folder, *part.folder.parents) if root in folder.parents]
        if between and not any((folder / ".git").exists() for folder in between):
            yield from entries


def _take_ranges(requirements: Requirements, entries: Iterable[Entry]) -> None:
    """Narrow the packages that the request has already to a part's ranges, wherever the request leaves room."""
    for entry in entries:
        name = canonical(entry.name)
        listed = requirements.pip.get(name, [])
        is_open = listed and not (requirements.is_firm(name) or entry.location or entry.constraint)
        is_new = entry.versions and all(each.versions != entry.versions for each in listed)
        if (
            is_open
            and is_new
            and all(overlap(each.versions, entry.versions) and not is_pin(each.versions) for each in listed)
        ):
            listed.append(entry)


def _of_extras(build: PlannedBuild) -> Iterator[Entry]:
    """Yield the requirements of the extras that a build is asked for, each with the rest of its marker."""
    place = Place.at(build.part.folder / build.part.file)
    if not build.extras:
        return
    for line in read_project(build.part.folder).requires:
        extra = re.search(r"""( and |; )\(extra == "([^"]+)"\)$""", line)
        if extra and canonical(extra[2]) in build.extras:
            yield pip_entry(line[: extra.start()].strip(), place, UNEDITABLE)


def tools_of(build: PlannedBuild, book: Rulebook, platform: str, python: str) -> list[Spec]:
    """Return the packages that a build declares or imports, and those that its .pyx files and its backend need."""
    part, table = build.part, book.builds
    found: dict[str, Spec] = {}
    for spec in applicable(part.extensions.requires, platform, python):
        name = table.stands_for.get(spec.name, spec.name)
        found.setdefault(name, Spec(name) if name in table.linked else spec)
    names = [*table.backends.get(part.extensions.backend, ())]
    if part.file.endswith(".py"):
        names.append(book.assumptions.setup_py_backend)
    if part.file.endswith(".py") and build.mode != "in place":
        names.append(table.wheel_builder)
    if part.cython_files and part.extensions.names_cython:
        cimported = {"".join(each) for path in part.cython_files for each in _CIMPORT.findall(read_text(path))}
        names += [table.cython, *(package for module, package in table.cimports.items() if module in cimported)]
    for spec in (*map(Spec.parse, names), *_imported_by(build, book)):
        found.setdefault(spec.name, spec)
    return list(found.values())


def _imported_by(build: PlannedBuild, book: Rulebook) -> Iterator[Spec]:
    """Yield the package of each module that a build's script imports. An optional build brings no large package."""
    folder = build.part.folder
    for module in build.part.extensions.imports:
        is_own = (folder / f"{module}.py").exists() or (folder / module / "__init__.py").exists()
        row = None if is_own or is_standard(module) else book.modules.row(module)
        if row and row.package and not (row.by_hand and build.weight is Weight.OPTIONAL):
            yield row.package


def runs_in_environment(build: PlannedBuild, requirements: Requirements, tools: list[Spec]) -> bool:
    """Return whether a build is to take the environment's packages, and not the index's newest in isolation."""
    names = {spec.name for spec in tools}
    if build.mode == "in place" or not requirements.from_tree.isdisjoint(names - {build.part.name}):
        return True
    if requirements.requires_hashes and not names <= requirements.pip.keys():
        return False
    extensions = build.part.extensions
    is_tied = not set(requirements.book.builds.of_its_day).isdisjoint((*names, *extensions.imports))
    return extensions.compiles and is_tied


def action_for(
    build: PlannedBuild, requirements: Requirements, session: Session, day: str, script: str
) -> BuildProject:
    """Return the executor's action for a build, with the compilers, libraries and variables that its files name."""
    book, facts = session.book, session.snapshot.facts
    table, extensions = book.builds, build.part.extensions
    tools = tools_of(build, book, facts.platform, facts.python or "")
    linked = [name for name in table.linked if name in extensions.imports and name in facts.packages]
    compilers = [Need(table.compilers[language]) for language in extensions.languages]
    programs = [Need(name) for name in extensions.programs if all(spec.name != name for spec in tools)]
    libraries = [*extensions.libraries, *_linked_by_cython_files(build)]
    has_cuda = extensions.cuda is not Cuda.NONE
    settings = BuildSettings(
        against=tuple(filter(book.cuda.knows, linked)),
        needs=(*compilers, *programs, *table.needs_of_libraries(libraries)),
        env=_stated_variables(build, book),
        memory_per_job=table.memory_per_job if has_cuda else 1,
        cuda=table.cuda_parts if has_cuda else None,
    )
    rule = Rule("own-build", THE_PROJECT, f"{script} compiles with it.", build=settings, derived=True)
    action = BuildProject(
        Match(rule, Package(THE_PROJECT, NEWEST, SOURCE, requested=True)),
        build.part.folder,
        build.part.file,
        script,
        build.mode,
        day,
    )
    return replace(
        action,
        in_environment=runs_in_environment(build, requirements, tools),
        declares_tools=(build.part.folder / "pyproject.toml").is_file() and bool(extensions.requires),
        runs_cython=extensions.names_cython,
        needs_cuda=extensions.cuda is Cuda.REQUIRED,
        cuda_modules=_modules_to_do_without(build),
        linked=tuple(linked),
    )


def _linked_by_cython_files(build: PlannedBuild) -> Iterator[str]:
    """Yield the libraries that the comments at the head of a build's .pyx files name."""
    for path in build.part.cython_files:
        for names in re.findall(r"(?m)^#\s*distutils:\s*libraries\s*=(.*)", read_text(path)):
            yield from re.findall(r"[\w+-]+", names)


def _stated_variables(build: PlannedBuild, book: Rulebook) -> dict[str, str]:
    """Return the variables that the instructions set for a build, less those that describe the author's machine."""
    ours = {*book.cuda.toolkits["switches"], *book.builds.cuda["off"], "CUDA_HOME", "PATH"}
    compilers = {provider.variable for provider in book.providers.values()}

    def suits(name: str, value: str) -> bool:
        is_elsewhere = os.path.isabs(value) and not os.path.exists(value)
        return name not in ours and name not in compilers and "$" not in value and not is_elsewhere

    return {name: value for name, value in build.variables.items() if suits(name, value)}
