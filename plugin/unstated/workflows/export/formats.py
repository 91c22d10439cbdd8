"""This module writes the files that uv, pip, pixi and mamba read."""

from __future__ import annotations

import json
import re
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

import tomlkit

from unstated.facts.machine.host import package_managers
from unstated.installers.project.builds import build_settings
from unstated.model.ecosystems import CONDA_CHANNELS, PYPI, Ecosystem
from unstated.model.versions import as_conda, minor
from unstated.planner.actions import Supply
from unstated.planner.search import Requirement
from unstated.planner.wording import system_commands
from unstated.workflows.export.plan import ExportPlan


class Export(NamedTuple):
    """An export is a file for another tool, with a list of what that file can't express."""

    text: str
    use: str  # the command that installs it
    unsaid: Sequence[str]  # each completes "It can't ..."
    environment: str  # how `unstated fix` finds the result


def uv(export: ExportPlan, channels: Sequence[str]) -> Export:
    """Export the plan as a pyproject.toml for uv."""
    packages = export.requirements(PYPI, with_needs=True)
    reasons = {action.match.package: action.match.reason() for action in export.plan.source_builds}
    builds = {package.name: build_settings(package, export.plan, export.client) for package in reasons}
    requires = {name: build.requires for name, build in builds.items()}
    variables = {name: build.variables for name, build in builds.items()}
    unsaid = [f"set up all of the build {why}" for package, why in reasons.items() if not builds[package.name].is_whole]
    metadata = [build.metadata for build in builds.values() if build.metadata]
    project: dict[str, Any] = {"name": "environment", "version": "0", "requires-python": f"=={_python(export)}.*"}
    project["dependencies"] = _array((wanted, reason) for wanted, reason in packages if wanted.required)
    bounds = [(wanted, reason) for wanted, reason in packages if not wanted.required]
    tool: dict[str, Any] = {"constraint-dependencies": _array(bounds)}
    if export.find_links:
        tool["find-links"] = export.find_links
    for key, table in (("extra-build-dependencies", requires), ("extra-build-variables", variables)):
        rows = _table((name, value, "") for name, value in table.items() if value)
        if rows:
            tool[key] = rows
    if metadata:
        tool["dependency-metadata"] = metadata
    text = tomlkit.dumps({"project": project, "tool": {"uv": tool}})
    return Export(text, "uv sync, with this as pyproject.toml", [*unsaid, *_system_needs(export, PYPI)], "-p .venv")


def constraints(export: ExportPlan, channels: Sequence[str]) -> Export:
    """Export the plan as a constraints file for pip or uv."""
    ours = [(each.spec, each.required, reason) for each, reason in export.requirements(PYPI, with_needs=True) if reason]
    text = "".join(f"--find-links {page}\n" for page in export.find_links)
    text += "".join(f"{spec.name}{spec.versions}  # {reason}\n" for spec, _, reason in ours if spec.versions)
    named = [spec.name for spec in export.asked]
    added = [f"add {spec} {reason}" for spec, required, reason in ours if required and spec.name not in named]
    unsaid = [*added, *_builds(export), *_system_needs(export, PYPI)]
    return Export(text, "pip install or uv pip install, with -c FILE", unsaid, "--python PYTHON")


def pixi(export: ExportPlan, channels: Sequence[str]) -> Export:
    """Export the plan as a pixi.toml."""
    from_conda: list[tuple[str, object, str]] = [("python", f"{_python(export)}.*", "")]
    for (spec, *_), reason in export.requirements(CONDA_CHANNELS, with_needs=True):
        versions = as_conda(spec.versions) or "*"
        value = {"version": versions, "build": spec.build} if spec.build else versions
        from_conda.append((export.book.names.conda(spec), value, reason))
    from_pypi: list[tuple[str, object, str]] = []
    for (spec, *_), reason in export.requirements(PYPI):
        extras = re.findall(r"[\w.-]+", spec.written)[1:]
        versions = spec.versions or "*"
        from_pypi.append((spec.name, {"version": versions, "extras": extras} if extras else versions, reason))
    workspace = {"name": "environment", "channels": list(channels), "platforms": [export.plan.facts.platform]}
    gpu = export.plan.facts.gpu()
    tables = {
        "workspace": workspace,
        "system-requirements": {"cuda": gpu.cuda} if gpu and not export.plan.facts.on("osx") else {},
        "pypi-options": {"find-links": [{"url": page} for page in export.find_links]} if export.find_links else {},
        "dependencies": _table(from_conda),
        "pypi-dependencies": _table(from_pypi),
    }
    text = tomlkit.dumps({name: table for name, table in tables.items() if table})
    unsaid = [*_builds(export), *_system_needs(export, CONDA_CHANNELS)]
    return Export(text, "pixi install, with this as pixi.toml", unsaid, "-p .pixi/envs/default")


def environment(export: ExportPlan, channels: Sequence[str]) -> Export:
    """Export the plan as an environment.yml."""

    def items(ecosystem: Ecosystem, indent: int) -> Iterator[str]:
        for requirement, reason in export.requirements(ecosystem, with_needs=ecosystem.solves_needs):
            yield f"{'- ':>{indent}}{ecosystem.spell(requirement.spec, export.book.names)}{reason and f'  # {reason}'}"

    lines = ["channels:", *(f"  - {json.dumps(channel)}" for channel in channels)]
    lines += ["dependencies:", f"  - python={_python(export)}", *items(CONDA_CHANNELS, 4)]
    links = [f"      - --find-links {page}" for page in export.find_links]
    if export.requirements(PYPI):
        lines += ["  - pip", "  - pip:", *links, *items(PYPI, 8)]
    unsaid = [*_builds(export), *_system_needs(export, CONDA_CHANNELS)]
    return Export("\n".join([*lines, ""]), "micromamba create -n NAME -f environment.yml", unsaid, "-n NAME")


FORMATS: dict[str, Callable[[ExportPlan, Sequence[str]], Export]] = {
    each.__name__: each for each in (uv, constraints, pixi, environment)
}


def _python(export: ExportPlan) -> str:
    return minor(export.plan.facts.python or "")


def _array(requirements: Iterable[tuple[Requirement, str]]) -> Any:
    array = tomlkit.array()
    for requirement, reason in requirements:
        array.add_line(str(requirement.spec), indent="  ", comment=reason or None)
    array.add_line(indent="")
    return array


def _table(rows: Iterable[tuple[str, object, str]]) -> Any:
    """Return a TOML table from rows that each hold a key, a value to write on one line, and a comment."""
    table = tomlkit.table()
    for key, value, comment in rows:
        holder = tomlkit.array()
        holder.append(value)
        table[key] = holder[0].comment(comment) if comment else holder[0]
    return table


def _builds(export: ExportPlan) -> Iterator[str]:
    for action in export.plan.source_builds:
        if action.settings.requires or action.settings.against or action.settings.env:
            yield f"{action.explain()} If that build fails, leave it to pip, after `unstated enable`"


def _system_needs(export: ExportPlan, ecosystem: Ecosystem) -> Iterator[str]:
    for action in export.plan.of(Supply):
        if not export.suppliers(action, ecosystem):
            commands = system_commands([action.need], package_managers(export.plan.facts.platform), export.book)
            yield " ".join([action.explain(), *commands])
