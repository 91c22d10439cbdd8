"""This module says what the rest of the code may ask of a project's tool, and gives the usual answers."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Collection, Iterable, Iterator, Mapping, NamedTuple, Sequence

from unstated.base.console import Console
from unstated.base.errors import UnstatedError
from unstated.base.processes import run_attached
from unstated.base.settings import Settings
from unstated.base.storage import read_text
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.project import Project, Usage, read_toml
from unstated.installers.command_lines import Option, ToolCommand
from unstated.installers.failures import InstallerFailure
from unstated.installers.project_tools.lock import Lock
from unstated.installers.project_tools.requirements import MAIN, Group, Members, Wanted, standard_groups
from unstated.model.specs import canonical

if TYPE_CHECKING:
    from unstated.installers.project_tools.document import Document  # tomlkit is slow to import


class Invocation(NamedTuple):
    """An invocation is one run of a project's tool, less the options that every run gets."""

    verb: str
    arguments: Sequence[str] = ()


class ProjectTool(ABC):
    """A project tool makes an environment from a file and a lock. An instance stands for that tool in one project.

    A subclass knows its tool's command lines, its error texts and the words of its file. The code that revises a
    project, in installers/project/, never asks which tool it has.
    """

    name: ClassVar[str]
    install_verb: ClassVar[str] = "install"  # the user's command that installs what the file asks for
    installing_verbs: ClassVar[Sequence[str]]  # the user's commands that `unstated exec` applies the rules to
    options_that_install_nothing: ClassVar[Sequence[str]]
    unlisted_options: ClassVar[Mapping[str, Option]] = {}  # the spellings that the tool's help leaves out
    has_constraints: ClassVar[bool] = False  # whether the file can bound a package without requiring it
    has_targets: ClassVar[bool] = False  # whether the file has a table for each platform, in place of markers
    can_set_up_builds: ClassVar[bool] = False  # whether `set_up_build` writes anything
    can_skip_packages: ClassVar[bool] = False  # whether an install can be told to leave some packages alone
    mirrors_its_lock: ClassVar[bool] = False  # whether locking also installs, and leaves only the lock's packages

    def __init__(self, project: Project) -> None:
        self.project = project

    # The user's own command

    @classmethod
    def project_in(cls, command: ToolCommand) -> Project | None:
        """Return the project that a command installs, with the command's options that our own runs must repeat.

        Return None if this tool finds no project, or if the command is only a check, a dry run or a lock.
        """
        manifest = None if cls.installs_nothing(command) else cls.find_manifest(command)
        if not manifest:
            return None
        usage = Usage(
            program=command.program,
            folder=cls.working_folder(command),
            options=cls.carried_options(command),
            selection=cls.selection_in(command),
            frozen_by=command.has("--frozen", "--locked"),
        )
        return Project(cls.name, manifest, usage)

    @classmethod
    def installs_nothing(cls, command: ToolCommand) -> bool:
        """Return whether a command installs nothing that the project's environment needs."""
        return bool(command.has(*cls.options_that_install_nothing))

    @classmethod
    def working_folder(cls, command: ToolCommand) -> Path:
        """Return the folder in which the tool works under a command."""
        return Path(os.path.abspath(command.value("--directory")))

    @classmethod
    @abstractmethod
    def find_manifest(cls, command: ToolCommand) -> Path | None:
        """Return the project file that a command is about, whichever other tools have left their files there."""

    @classmethod
    @abstractmethod
    def carried_options(cls, command: ToolCommand) -> tuple[str, ...]:
        """Return the options of a command that must hold for our own runs of the tool too, such as an index."""

    @classmethod
    def selection_in(cls, command: ToolCommand) -> tuple[str, ...] | None:
        """Return a command's options that select which groups to install, or None if the command does not choose."""
        return None

    @abstractmethod
    def environments_after(self, command: ToolCommand) -> list[Environment]:
        """Return the environments that a command has installed into."""

    def hand_over_build(self, command: ToolCommand, console: Console) -> bool:
        """Return whether a user's command has failed in a source build that we will retry with the rules applied."""
        return False

    # Reading the file and the lock

    def read_document(self) -> dict[str, Any]:
        """Return the project's file as it is now."""
        return read_toml(self.project.manifest)

    def read_own_table(self) -> Mapping[str, Any]:
        """Return the part of the project's file that holds this tool's own settings."""
        table: Mapping[str, Any] = self.read_document().get("tool", {}).get(self.name, {})
        return table

    def read_lock(self, environment_name: str = "default") -> Lock:
        """Return the project's lock as it is now, for the environment of this name."""
        return self.parse_lock(read_text(self.project.lock), environment_name)

    @staticmethod
    def parse_lock(text: str, environment_name: str) -> Lock:
        """Return the lock that a text holds. A damaged lock reads as empty, since the tool is the one to refuse it."""
        return Lock.from_toml(text)

    def groups(self, environment_name: str) -> dict[Group, Members]:
        """Return the groups that the named environment can have, without Python and the project's own package."""
        document = self.read_document()
        own = self.read_own_table()
        found: dict[Group, dict[str, bool]] = {MAIN: {}}
        for group, members in (*standard_groups(document), *self._own_groups(own)):
            found.setdefault(group, {}).update(members)
        itself = canonical(document.get("project", {}).get("name") or own.get("name", ""))
        for names in found.values():
            names.pop("python", None)
            names.pop(itself, None)
        return dict(found)

    @abstractmethod
    def _own_groups(self, own: Mapping[str, Any]) -> Iterator[tuple[Group, Members]]:
        """Yield the groups that the tool's own table lists."""

    def member_groups(self) -> dict[Group, Members]:
        """Return the groups of the workspace's other members."""
        return {}

    def rival_groups(self) -> list[set[Group]]:
        """Return each set of groups, by canonical names, of which an environment can have only one."""
        return []

    def markers(self) -> Iterable[tuple[str, str]]:
        """Return the name and the marker of each requirement of the file, or nothing if they can't all be known."""
        return ()

    def is_for_another_extra(self, lock: Lock, name: str, version: str, extra: str) -> bool:
        """Return whether the lock gives this extra a different version of a package than `version`.

        For example, the extras `cpu` and `gpu` may both list torch, each with its own build.
        """
        return False

    def locked_indexes(self, name: str) -> list[str]:
        """Return the addresses of the indexes from which the lock takes a package."""
        return self.read_lock().addresses(name)

    @abstractmethod
    def rank_indexes(self, indexes: Sequence[str], strategy: str | None) -> list[list[str]]:
        """Return the indexes grouped by the tool's priority, highest first, or no groups if all have equal priority.

        `strategy` is the `index-strategy` that a command of uv has given, if any.
        """

    # Editing the file

    @abstractmethod
    def want(self, document: Document, wanted: Wanted) -> None:
        """Add a package to its groups in the file, or bound the package there."""

    def set_up_build(
        self,
        document: Document,
        name: str,
        requires: Iterable[object],
        variables: Mapping[str, str],
    ) -> None:
        """Write down a package's further build requirements and variables, if the tool `can_set_up_builds`."""
        return

    def describe(self, document: Document, metadata: Mapping[str, Any]) -> None:
        """Write a package's dependency metadata into the file, if the tool supports that, so locking needs no build."""
        return

    def take_from(self, document: Document, name: str, index: str, address: str, marker: str) -> bool:
        """Make a vendor's index a package's only source in the project's file.

        Return False if the file can't express that, or already names another source.
        """
        return False

    def need_cuda(self, document: Document, version: str, platform: str) -> None:
        """Write down that the machine has a CUDA driver, if the tool does not look for a driver itself."""
        return

    # Running the tool

    @abstractmethod
    def default_prefix(self) -> Path | None:
        """Return where the project's default environment is, or would be, if the tool can say."""

    @abstractmethod
    def create(self) -> None:
        """Have the tool make the project's environment, on the user's terminal. Raise UnstatedError if that fails."""

    @abstractmethod
    def locking(self, environment: Environment, upgrading: Sequence[str] = ()) -> Invocation:
        """Return the invocation that updates the lock, keeping the locked versions except those of `upgrading`."""

    @abstractmethod
    def catching_up(
        self, environment: Environment, selection: Sequence[str], left_out: Collection[str]
    ) -> list[Invocation]:
        """Return the invocations that lock and install what the file requires, in the groups of `selection`.

        `selection` holds the tool's own options for selecting groups.
        """

    def installing(self, groups: Sequence[Group], skipped: Sequence[str]) -> list[Invocation]:
        """Return the runs that install these groups from the lock, less `skipped` if the tool `can_skip_packages`."""
        return []

    def selecting(self, groups: Sequence[Group]) -> list[str]:
        """Return the options that select just these groups."""
        return []

    def command_line(self, invocation: Invocation, environment: Environment) -> list[str]:
        """Return the whole command for a run, with the options that the user's own command had."""
        return [str(self.project.program), invocation.verb, *invocation.arguments, *self.project.usage.options]

    @property
    def folder(self) -> Path:
        """Return the folder in which we run the tool, from which the paths in the user's options start."""
        return self.project.usage.folder or self.project.root

    def variables(self, environment: Environment, settings: Settings) -> dict[str, str]:
        """Return the variables that a run needs in order to work on this environment."""
        return {}

    def login_variables(self, index: str) -> list[str]:
        """Return the variables from which the tool takes the login for an index that `take_from` has named."""
        return []

    def add_command(self, specs: Sequence[str], *, is_conda: bool) -> list[str]:
        """Return the command that a user would type to add these specs."""
        return [self.name, "add", *specs]

    def read_failure(self, output: str, message: str, log: Path) -> InstallerFailure:
        """Return the typed failure that the output of a failed run tells of."""
        return InstallerFailure(message, output=output, log=log)

    def blames_another_python(self, failure: InstallerFailure) -> bool:
        """Return whether locking has failed for another Python that the project supports, so that a marker may help."""
        return False

    def _run_to_create(self, *arguments: str) -> None:
        if not run_attached([str(self.project.program), *arguments], cwd=self.project.root):
            raise UnstatedError(f"{self.name} could not make the environment of {self.project.manifest}")

    def _environments_at(self, prefixes: Iterable[Path]) -> list[Environment]:
        """Return the project's environments at those of these prefixes that exist."""
        marks = ("pyvenv.cfg", "conda-meta", "bin/python")
        made = [prefix for prefix in prefixes if any((prefix / mark).exists() for mark in marks)]
        return [Environment.at(prefix)._replace(project=self.project) for prefix in made]


def pyprojects_from(start: Path) -> list[Path]:
    """Return each pyproject.toml in a folder and above it, the nearest first."""
    start = Path(os.path.abspath(start))
    return [folder / "pyproject.toml" for folder in (start, *start.parents) if (folder / "pyproject.toml").is_file()]


def ranks_under(strategy: str, indexes: Sequence[str]) -> list[list[str]]:
    """Return the indexes grouped by priority under an `index-strategy` of uv or pixi. The default index is last."""
    if strategy != "first-index":
        return []
    return [[index] for index in (*indexes[1:], *indexes[:1])]
