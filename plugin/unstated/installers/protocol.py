"""This module says what the executor, the repair loop and the workflows may ask of an installer.

A backend is the only code that starts its tool or reads its output. tests/installers/test_contract.py holds every
backend to these protocols, and installers/failures.py has the errors that they raise.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Protocol, Sequence

from unstated.checks.trees import Tree
from unstated.facts.index.files import File
from unstated.facts.machine.environment import Environment
from unstated.installers.policy import UpgradePolicy
from unstated.installers.session import Session
from unstated.model.ecosystems import Ecosystem
from unstated.model.facts import Facts, Package
from unstated.model.history import Installed
from unstated.model.specs import Need, Spec
from unstated.planner.actions import Match
from unstated.planner.resolution import Resolved
from unstated.planner.search import Requirement


class Release(NamedTuple):
    """A release is one version of a package, with the file that would be installed."""

    file: File
    version: str
    date: str
    usable: bool  # whether the release can be installed here without a long compile
    ecosystem: Ecosystem


class Staged(NamedTuple):
    """A staged package lies in a scratch folder, where it can be tried without a change to the environment."""

    site: Path  # for a program or a library, the prefix whose bin or lib holds it
    is_alone: bool = True  # False where the package's requirements are in the folder too


class Fetched(NamedTuple):
    """A fetched package was once installed, and is at hand to be installed again."""

    package: Installed
    location: str = ""  # of its wheel, or of an editable package's folder; conda keeps its own files
    source: Sequence[str] = ()  # pip's arguments, for a package that the executor has to build instead


class Installer(Protocol):
    """An installer changes one ecosystem's packages in a session's environment.

    Each method that changes the environment refreshes the session, and raises UnstatedError if it fails.
    """

    ecosystem: Ecosystem

    def command(self, specs: Sequence[Spec]) -> str:
        """Return the command that a user would type to install the specs."""

    def pins(self) -> list[Spec]:
        """Return the ranges that the user has asked for in earlier commands, as far as the tool records them."""

    def install(
        self, specs: Sequence[Spec], reason: str, policy: UpgradePolicy | None = None, *, causes: Sequence[Match] = ()
    ) -> None:
        """Announce and install the specs, asking the user first where consent is needed.

        Installed packages change version only as `policy` allows. `reason` ends the announcement, and `causes` are the
        rules that ask for the specs.
        """

    def add(self, specs: Sequence[Spec], reason: str, *, causes: Sequence[Match] = ()) -> bool:
        """Install packages that hold programs or libraries, with no rules in force. Return False if they can't be."""

    def remove(self, packages: Sequence[Package]) -> None:
        """Remove the packages and nothing else, whatever depends on them."""

    def put_back(self, packages: Sequence[Package]) -> None:
        """Install exactly these releases, without their requirements.

        A package whose `requested` flag is set is recorded again as requested by the user.
        """

    def restore_files(self, package: Package, damaged: Sequence[Path]) -> None:
        """Write an installed package's own copy of the damaged files again."""

    def recover(self) -> None:
        """Finish or clean up an install by this tool that was interrupted."""

    def releases(self, package: Package) -> list[Release]:
        """Return the package's releases that suit the environment. Raise Unreachable if they can't be listed."""

    def opened(self, release: Release, top: str) -> AbstractContextManager[Tree]:
        """Open a release's files for reading. `top` is a top-level module that the release should hold."""

    def stage(self, wanted: Spec | Release | Need, folder: Path) -> Staged:
        """Put the wanted package into `folder`, and leave the environment alone."""


class Backend(Installer, Protocol):
    """A backend is an installer that is registered in installers/__init__.py, and that can create an environment."""

    def __init__(self, session: Session) -> None: ...

    @classmethod
    def owns(cls, session: Session) -> bool:
        """Return whether this tool manages the session's environment, or is to create it if there is none yet."""

    def create(self, python: str) -> None:
        """Create the session's environment with a minor version of Python, such as 3.11.

        The session still describes an empty prefix afterwards, so the caller starts a new one.
        """

    def fetch_again(self, packages: Sequence[Installed], folder: Path) -> list[Fetched]:
        """Get the very files of packages that were once installed, into `folder` or the tool's cache.

        Change nothing in the environment. Raise UnstatedError, which says what is lacking, unless all can be had.
        """

    def exchange(self, gone: Sequence[Installed], fetched: Sequence[Fetched]) -> None:
        """Remove some packages, and install fetched ones over any of their names, with no solve and no rules."""

    def forget(self, packages: Sequence[Installed], since: int) -> None:
        """Make any release of these packages count as absent, after an `exchange` was killed.

        `since` is a time before that began, in nanoseconds. The caller deletes the packages' files.
        """


class SourceBuild(NamedTuple):
    """A source build says how to build one package from its source."""

    name: str
    source: Sequence[str]  # pip's arguments that name the source
    requires: Sequence[str]  # build requirements, beside the package's own
    stand_ins: Mapping[str, str]  # build requirements that replace the package's own of the same name
    variables: Mapping[str, str]
    cache: Path | None


class WheelInstaller(Installer, Protocol):
    """A wheel installer installs the packages of a Python index, and also builds them."""

    def build(self, build: SourceBuild, log: Path) -> bool:
        """Build and install one package without its requirements, and return whether that worked."""

    def install_editable(
        self,
        folder: Path,
        log: Path,
        *,
        is_isolated: bool,
        variables: Mapping[str, str],
        build_constraints: Sequence[str],
        is_editable: bool = True,
    ) -> None:
        """Install a project's folder as editable, without its requirements. Raise BuildFailure if its build fails.

        `variables` are added to the build's, and `build_constraints` bind the requirements of an isolated build.
        Without `is_editable`, a copy is installed.
        """

    def install_as_typed(self, arguments: Sequence[str]) -> None:
        """Run the user's own `pip install` with these arguments, from the working folder."""

    def install_file(self, file: File, log: Path) -> bool:
        """Install one wheel without its requirements, and return whether that worked."""

    def resolve(self, specs: Sequence[Spec], policy: UpgradePolicy, folder: Path) -> list[Spec]:
        """Return the releases that installing the specs would bring, without installing them.

        The resolve may replace any package that `policy` allows, even one that conda installed.
        """


class ToolResolver(Protocol):
    """A tool resolver is one install request, which its tool can resolve many times before installing it once.

    installers/solving.py drives it, adding the rules' requirements until every rule holds.
    """

    pip_settings: Mapping[str, str]  # the request's indexes as PIP_* variables, for the installs that follow it
    deferred: dict[str, dict[str, Any]]  # the builds that are left to the executor, as journal entries
    may_import: bool  # whether the installed packages may be imported to check them

    def before(self) -> Facts:
        """Return the facts of the environment before the install. Raise Unresolvable if the request alone fails."""

    def asked(self) -> list[Spec]:
        """Return the packages that the user has named."""

    def resolve(self, added: Sequence[Requirement]) -> Resolved:
        """Resolve the request with the added requirements, and install nothing. Raise Unresolvable if that fails."""

    def install(self, resolved: Resolved) -> int:
        """Install the result of a resolve, and return the tool's exit status."""

    def environment(self) -> Environment | None:
        """Return the environment after the install, or None if nothing was installed."""
