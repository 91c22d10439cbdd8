"""This module defines a step, which is what one command of a project's instructions does to the environment."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from unstated.base.console import without_secrets
from unstated.facts.manifests.entries import Entry, LeftOver, LocalBuild, Option, SystemPackage
from unstated.facts.manifests.guides.cues import Label
from unstated.model.secrets import MASK
from unstated.model.source import Place

DOWNLOAD = "a download, which is never started"
CONDITIONAL = "needed only in some cases"
UNKNOWN = "setup does not run it"
SUBMODULES = "a submodule is not checked out"
# A command that signs in may have its secret under an option of one letter, or under none.
_SIGNS_IN = re.compile(
    r"""( (?:-u|-U|--user|--proxy-user)[ =]?["']?[^\s:/]+:(?!//|\d+ )"""
    r"|\b(?:login|sshpass)\b.*? -p ?|\blogin(?: --\S+)* (?=\S*\d)(?![\w-]+[.:]))"
    r"""[^\s"'$<-][^\s"']*"""
)


@dataclass(eq=False)
class Step:
    """A step is one command of the instructions, as far as it is understood."""

    place: Place
    label: Label
    section: object = None  # the passage that is its section, in a document
    pip: list[Entry] = field(default_factory=list)
    conda: list[Entry] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # the lists of requirements that it installs
    sources: tuple[Option, ...] = ()  # its `--index-url`, `--extra-index-url` and `--find-links`
    is_alone: bool = False  # it has `--no-deps`
    upgrades: bool = False
    removes: list[str] = field(default_factory=list)
    builds: list[LocalBuild] = field(default_factory=list)
    system: list[SystemPackage] = field(default_factory=list)
    manager: str = ""  # apt, dnf or brew, which installs `system`
    python: str = ""  # the range that it asks for
    creates: bool = False  # it makes an environment
    installs_itself: bool = False  # from an index or a repository, which is not how a checkout is set up
    wants_submodules: bool = False
    left: list[LeftOver] = field(default_factory=list)

    @property
    def text(self) -> str:
        """Return the command on one line, without secrets."""
        line = " ".join(self.place.text.replace("\\\n", " ").replace("\\\r", " ").split())
        return _SIGNS_IN.sub(rf"\1{MASK}", without_secrets(line))

    @property
    def installs(self) -> bool:
        """Return whether the step puts a package into the environment."""
        return bool(self.pip or self.conda or self.files or self.builds)

    @property
    def uses_the_checkout(self) -> bool:
        return bool(self.files or self.builds)

    def leave(self, why: str) -> None:
        """Note that the command, or a part of it, is left to the user."""
        self.left.append(LeftOver(self.place, self.text, why))

    def left_out(self, why: str) -> Step:
        """Return a step that does nothing, and says why this one is left to the user."""
        step = Step(self.place, self.label, self.section)
        if self.installs or self.system:
            step.leave(why)
        else:
            step.left = self.left
        return step
