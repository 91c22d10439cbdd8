"""This module says where a package does have wheels, when it has none for the machine in question."""

from __future__ import annotations

from typing import Iterable

from unstated.facts.index.client import Index
from unstated.facts.index.files import File, releases
from unstated.model.pythons import PYTHONS
from unstated.model.specs import Spec
from unstated.rulebook import Rulebook


def pythons_with_wheels(index: Index, spec: Spec, platform: str) -> list[str]:
    """Return the Pythons for which the spec has a wheel on the platform, oldest first."""
    wheels = [file for file in index.files(spec.name) if file.is_wheel]
    return [python for python in reversed(PYTHONS) if releases(wheels, platform, python, spec.versions)]


def only_for_intel(files: Iterable[File], platform: str) -> str:
    """Return the words that some files' wheels for macOS are all Intel's, if the platform is Apple silicon, or ""."""
    tags = [file.filename.rpartition("-")[2] for file in files if file.is_wheel]
    for_macos = [tag for tag in tags if "macosx" in tag or tag == "any.whl"]
    is_intel = for_macos and not any(word in tag for tag in for_macos for word in ("arm64", "universal2", "any"))
    if platform != "osx-arm64" or not is_intel:
        return ""
    return "its wheels for macOS are only for Intel, and take an osx-64 Python under Rosetta"


def no_build(index: Index, book: Rulebook, spec: Spec, platform: str, pythons: list[str]) -> str:
    """Return a message that the spec has no build for the request's `pythons`, naming what does have a build."""
    wanted = f"Python {pythons[0]} on {platform}" if len(pythons) == 1 else platform
    lines = [f"there is no build of {spec} for {wanted}."]
    remark = only_for_intel((file for file in index.files(spec.name) if spec.contains(file.version)), platform)
    if remark:
        lines.append(f"{remark[0].upper()}{remark[1:]}.")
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
