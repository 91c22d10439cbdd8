"""This module words the ways out for pip's users on Windows, where few have a compiler and many wheels are absent."""

from __future__ import annotations

from typing import Any, Iterator

from unstated.base.console import command_line
from unstated.facts.machine.host import package_managers
from unstated.model.facts import Facts
from unstated.model.specs import Need, Spec
from unstated.model.versions import contains, minor
from unstated.planner.wording import system_commands
from unstated.rulebook import Rulebook


def without_a_compiler(source: str, spec: Spec | None, finder: Any, facts: Facts, book: Rulebook) -> str:
    """Return the warning for a source that can't be compiled here. `spec` is what was asked of an index, if any."""
    lines = [f"{source} has to be compiled, and this machine lacks Microsoft's C++ Build Tools."]
    if spec:
        releases = finder.releases_with_wheels(spec.name)
        fitting = next((version for version in releases if contains(spec.versions, version)), None)
        if fitting:
            option = command_line(["--only-binary", spec.name])
            lines.append(f"{spec.name} {fitting} has a wheel, which needs none: add {option} to the command.")
        elif releases:
            lines.append(f"{spec.name} {releases[0]} has a wheel, which needs none, but is not {spec.versions}.")
        else:
            lines += _other_pythons(spec, finder, facts)
    return "\n".join([*lines, *system_commands([Need("cc")], package_managers(), book)])


def builds_elsewhere(spec: Spec, finder: Any, facts: Facts, book: Rulebook) -> Iterator[str]:
    """Yield the Pythons and the other names that have a build, if pip has found no file at all for the spec."""
    if any(contains(spec.versions, str(each.version)) for each in finder.find_all_candidates(spec.name)):
        return
    ways = _other_pythons(spec, finder, facts)
    for name in book.instead(spec.name):
        other = Spec(name, spec.versions)
        if any(contains(spec.versions, version) for version in finder.releases_with_wheels(name)):
            ways.append(f"{name} has such a build. Type: {command_line(['pip', 'install', other])}")
        else:
            ways += _other_pythons(other, finder, facts)
    if ways:
        wanted = f"Python {minor(facts.python or '')} on {facts.platform}"
        yield "\n".join([f"there is no build of {spec} for {wanted}.", *ways])


def _other_pythons(spec: Spec, finder: Any, facts: Facts) -> list[str]:
    minors = finder.pythons_with_wheels(spec.name, spec.versions, facts.platform)
    return [f"{spec} has wheels for Python {', '.join(f'3.{each}' for each in minors)}."] if minors else []
