"""This module says where a package does have wheels, when it has none for the machine in question."""

from __future__ import annotations

from unstated.facts.index.client import Index
from unstated.facts.index.files import releases
from unstated.model.pythons import PYTHONS
from unstated.model.specs import Spec
from unstated.rulebook import Rulebook


def pythons_with_wheels(index: Index, spec: Spec, platform: str) -> list[str]:
    """Return the Pythons for which the spec has a wheel on the platform, oldest first."""
    wheels = [file for file in index.files(spec.name) if file.is_wheel]
    return [python for python in reversed(PYTHONS) if releases(wheels, platform, python, spec.versions)]


def no_build(index: Index, book: Rulebook, spec: Spec, platform: str, pythons: list[str]) -> str:
    """Return a message that the spec has no build for the request's `pythons`, naming what does have a build."""
    wanted = f"Python {pythons[0]} on {platform}" if len(pythons) == 1 else platform
    lines = [f"there is no build of {spec} for {wanted}."]
    others = pythons_with_wheels(index, spec, platform)
    if others:
        lines.append(f"It has wheels for Python {', '.join(others)}: ask for python={others[-1]}.")
    wheels = [file for file in index.files(spec.name) if file.is_wheel]
    versions = dict.fromkeys(file.version for python in pythons for file in releases(wheels, platform, python))
    if versions:
        lines.append(f"The versions that do have one: {', '.join(list(versions)[:6])}.")
    for name in book.instead(spec.name):
        if set(pythons) & set(pythons_with_wheels(index, Spec(name, spec.versions), platform)):
            lines.append(f"{name} has such a build: use {name}{spec.versions} instead.")
    return "\n".join(lines)
