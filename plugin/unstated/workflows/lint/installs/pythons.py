"""This module says which Pythons a file allows, and which of them the file is judged for."""

from __future__ import annotations

import re
from datetime import date
from typing import Mapping, NamedTuple, Sequence

from unstated.facts.manifests.entries import Manifest
from unstated.model.pythons import OLDEST_INSTALLABLE, RELEASED, installable_on, pythons_within, release_date
from unstated.model.versions import contains, intersect, minor, newest_in
from unstated.workflows.lint.installs.image import Container

# The comments at the top of what pip-compile or `uv pip compile` has written.
_COMPILED_FOR = re.compile(
    r"(?i)(?:#.*\n){0,5}#.*(?:by pip-compile with python |uv pip compile.{0,500} --python(?:-version)?[ =])(3\.\d+)"
)


class ChosenPython(NamedTuple):
    """A chosen Python is the one that a file is judged for, with the reason in words."""

    python: str  # its minor version
    why: str
    allowed: Sequence[str]  # the Pythons that the file may be installed on, newest first
    is_guessed: bool = False
    hints: Mapping[str, str] = {}  # the Pythons that the project has been used with, and what says so
    release: str = ""  # its whole version, where that is known

    @property
    def in_full(self) -> str:
        """Return the whole version, or one such as 3.11.99, which is later than any real one, if it is unknown."""
        return self.release or f"{self.python}.99"

    @property
    def is_named(self) -> bool:
        """Return whether the user or the project has said which Python it is, or allows only old ones."""
        return not self.is_guessed or contains(f"<={OLDEST_INSTALLABLE}", self.allowed[0])

    def at_hand(self, platform: str) -> list[str]:
        """Return the allowed Pythons that people can still get. Older ones count only if there are no others."""
        return [python for python in self.allowed if python in installable_on(platform)] or list(self.allowed)

    def among(self, suited: Sequence[str]) -> ChosenPython:
        """Return the choice among the Pythons that suit the file: one that it was used with, or else the newest."""
        if len(self.allowed) == 1 and not self.is_guessed:
            return self
        python = next((each for each in suited if each in self.hints), suited[0])
        why = self.hints.get(python)
        return self._replace(python=python, why=why or "the newest that suits it", is_guessed=not why)


def first_choice(
    manifest: Manifest, container: Container, given: str | None, named: Mapping[str, str], as_of: date | None
) -> ChosenPython:
    """Return the Python that a file is judged for unless its packages call for another.

    `given` is the value of --python-version. `named` has the Pythons that the project's other files name, by file.
    """
    ranges = [manifest.python, *(entry.versions for entry in manifest.conda if entry.name == "python")]
    allowed = pythons_within(ranges, RELEASED)
    if len(allowed) == 1:
        return ChosenPython(allowed[0], "named by the file", allowed)
    if given:
        release = given if re.fullmatch(r"\d+\.\d+\.\d+", given) else ""
        return ChosenPython(minor(given), "as you asked", [minor(given)], release=release)
    if container.python and not manifest.python_hint:
        return ChosenPython(container.python, f"that of {container.name}", [container.python])
    for file, python in named.items():
        if python in allowed and not manifest.is_library:
            return ChosenPython(python, f"named by {file}", [python])
    if as_of:
        allowed = [python for python in allowed if release_date(python) <= as_of.isoformat()] or allowed[-1:]
    allowed = allowed or [minor(newest_in(intersect(*ranges)) or RELEASED[0])]
    hints = {python: f"named by {file}" for file, python in reversed([*named.items()])}
    hints[manifest.python_hint] = "named by the file"
    if compiled := _COMPILED_FOR.match(manifest.source.text):
        hints[compiled[1]] = "the one that it was compiled for"
    if locked := manifest.locked.get("python"):
        hints = {minor(locked[0]): "that of its lock"}
    return ChosenPython(allowed[0], "", allowed, is_guessed=True, hints=hints).among(allowed)
