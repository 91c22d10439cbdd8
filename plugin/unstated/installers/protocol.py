"""What the executor and the repair ask of an installer. tests/installers/ holds every backend to it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Mapping, NamedTuple, Protocol, Sequence

from unstated.checks.trees import Tree
from unstated.facts.index.files import File
from unstated.installers.policy import UpgradePolicy
from unstated.model.ecosystems import Ecosystem
from unstated.model.facts import Package
from unstated.model.specs import Need, Spec


class Release(NamedTuple):
    """One release of a package, with the file that would be installed."""

    file: File
    version: str
    date: str
    usable: bool  # it can be installed here without a long compile
    ecosystem: Ecosystem


class Staged(NamedTuple):
    """A package in a scratch folder, for a trial."""

    site: Path  # for a need, the prefix whose bin or lib has it
    is_alone: bool = True  # or else all that it requires is there too


class Installer(Protocol):
    """Each method that changes the environment refreshes the session, and raises UnstatedError if it fails."""

    ecosystem: Ecosystem

    def command(self, specs: Sequence[Spec]) -> str:
        """What a user would type to install these."""

    def pins(self) -> list[Spec]:
        """The ranges that the user has asked for in earlier commands, as far as the installer keeps them."""

    def install(self, specs: Sequence[Spec], reason: str, policy: UpgradePolicy | None = None) -> None:
        """Announces it, and asks where that is due. Only what `policy` allows may move."""

    def add(self, specs: Sequence[Spec], reason: str) -> bool:
        """The same for programs and libraries, with no rules in force. False where that can't be done."""

    def remove(self, packages: Sequence[Package]) -> None:
        """These alone, whatever depends on them."""

    def put_back(self, packages: Sequence[Package]) -> None:
        """These very releases, and nothing that they require. Each is asked for by name again if it is `requested`."""

    def restore_files(self, package: Package, damaged: Sequence[Path]) -> None:
        """Writes the installed package's own copy of these files again."""

    def recover(self) -> None:
        """Takes up an install of its own that was interrupted."""

    def releases(self, package: Package) -> list[Release]:
        """Those that suit the environment. Raises Unreachable."""

    def opened(self, release: Release, top: str) -> AbstractContextManager[Tree]:
        """A release's files. `top` is a top-level module that it should hold."""

    def stage(self, wanted: Spec | Release | Need, folder: Path) -> Staged:
        """Puts it into `folder`, and leaves the environment alone."""


class SourceBuild(NamedTuple):
    """How to build one package."""

    name: str
    source: Sequence[str]  # pip's arguments for it
    requires: Sequence[str]  # beside its own build requirements
    stand_ins: Mapping[str, str]  # these replace those of the same name
    variables: Mapping[str, str]
    cache: Path | None


class WheelInstaller(Installer, Protocol):
    """An installer of the index's packages, which also builds them."""

    def build(self, build: SourceBuild, log: Path) -> bool:
        """Builds and installs it, and nothing that it requires."""

    def install_as_typed(self, arguments: Sequence[str]) -> None:
        """The user's own `pip install`, from the working folder."""

    def install_file(self, file: File, log: Path) -> bool:
        """Installs this wheel, and nothing that it requires."""

    def resolve(self, specs: Sequence[Spec], policy: UpgradePolicy, folder: Path) -> list[Spec]:
        """The releases that installing these would take, whoever has installed what they replace."""
