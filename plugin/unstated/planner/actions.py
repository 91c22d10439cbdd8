"""An action is one thing that a plan asks for. Each action class also supplies all the text that describes it.

The executor carries actions out. `plan`, `doctor`, `lint`, `export` and the lock files all use the text given here.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Iterable, NamedTuple

from unstated.base.console import command_line
from unstated.model.ecosystems import Ecosystem
from unstated.model.facts import SOURCE, THE_COMMAND, Facts, Package
from unstated.model.rules import BuildSettings, CudaTopic, Download, Rule, Shim, Step
from unstated.model.specs import Need, Spec
from unstated.model.versions import NOTHING

if TYPE_CHECKING:
    from unstated.model.build_table import BuildMode
    from unstated.model.details import Detail
    from unstated.planner.knowledge import Knowledge


class Match(NamedTuple):
    """A match is a rule together with the package that the rule applies to."""

    rule: Rule
    package: Package

    @classmethod
    def unruled(cls, package: Package) -> Match:
        """Return a match with an empty rule, for an action that no rule has asked for."""
        return cls(Rule("", package.name, "", derived=True), package)

    def reason(self) -> str:
        """Return the words that follow an action's title: the package, the rule's reason and the rule's id.

        What is inferred about the user's own code is never stored as a rule, so it has no id to show.
        """
        is_unstored = self.package.name == THE_COMMAND and self.rule.inferred
        return f"for {self.package}: {self.rule.why}" + ("" if is_unstored else f" [{self.rule.id}]")


class InFile(Enum):
    """This enum tells whether a plain requirements, lock or project file can express an action."""

    ALWAYS = auto()  # a line of any format says it, or there is nothing to say
    BY_FORMAT = auto()  # some formats can: a conda file lists a library, and uv's settings set up a build
    NEVER = auto()  # only `unstated fix` does it, after the install
    NOT_DONE = auto()  # we do not do it either, and only tell the user how to


class Concern(Enum):
    """This enum names what is wrong with an environment for as long as an action is pending."""

    UNMET_NEED = auto()
    SHARED_FILES = auto()
    WORK_NOT_DONE = auto()


@dataclass(frozen=True)
class Action(ABC):
    """An action is one thing that a rule calls for."""

    match: Match
    concern: ClassVar[Concern] = Concern.WORK_NOT_DONE

    @property
    @abstractmethod
    def title(self) -> str:
        """Return the action as a verb phrase, which completes "It can't ..." and "We will ..."."""

    @property
    @abstractmethod
    def in_file(self) -> InFile:
        """Return whether a plain requirements, lock or project file can express the action."""

    @abstractmethod
    def shortfall(self, book: Knowledge) -> str:
        """Return a message that says what is wrong while the action is pending."""

    def describe(self) -> str:
        """Return the action's title with the package that the action is for."""
        return f"{self.title} for {self.match.package}"

    def explain(self) -> str:
        """Return the action's title with its package, and with the reason and the id of its rule."""
        return f"{self.title} {self.match.reason()}"

    def announcement(self) -> str:
        """Return the line that an install prints beforehand about the action, or "" if it prints none."""
        return ""

    def details(self, facts: Facts, book: Knowledge) -> Iterable[Detail]:
        """Return the labelled lines that `unstated plan` shows for the action."""
        return ()


@dataclass(frozen=True)
class Require(Action):
    """This action keeps a package within a range of versions."""

    spec: Spec
    met: bool
    ecosystem: Ecosystem  # of the installer that would have to do it
    required: ClassVar[bool]
    verb: ClassVar[str]
    concern = Concern.UNMET_NEED

    @property
    def key(self) -> tuple[str, str]:
        """Return a key that identifies this action in every plan of one request."""
        return self.match.rule.id, self.spec.name

    @property
    def is_stated(self) -> bool:
        """Return whether the spec is written in the rule itself, and not derived from a need or from a CUDA table."""
        rule = self.match.rule
        return not rule.derived and self.spec in rule.requires + rule.constrains

    @property
    def title(self) -> str:
        return f"{self.verb} {self.spec}"

    @property
    def in_file(self) -> InFile:
        return InFile.ALWAYS

    def spelled(self, book: Knowledge, ecosystem: Ecosystem | None = None) -> str:
        """Return the spec in the syntax of `ecosystem`, by default the ecosystem of the package that needs it."""
        if self.spec.versions == NOTHING and self.match.rule.derived:
            return f"another build of {self.spec.name}"
        return (ecosystem or self.match.package.ecosystem).spell(self.spec, book.names)

    def shortfall(self, book: Knowledge) -> str:
        rule, package = self.match
        if self.spec.name == package.name and rule.cuda_topic is CudaTopic.DRIVER:
            return f"{rule.why} [{rule.id}]"  # the range knows only the main index, and the reason says what would fit
        return f"{package} needs {self.spelled(book)}: {rule.why} [{rule.id}]"

    def details(self, facts: Facts, book: Knowledge) -> Iterable[Detail]:
        from unstated.model.details import Detail

        return [Detail(f"{self.verb}s", self.spelled(book))]


class Install(Require):
    """This action requires the package to be installed."""

    required = True
    verb = "add"


class Constrain(Require):
    """This action bounds the package's version only if the package is installed."""

    required = False
    verb = "keep"


@dataclass(frozen=True)
class Supply(Action):
    """This action makes a program, library or header available: the host's copy, or else one from an installer."""

    need: Need
    for_build: bool = False
    concern = Concern.UNMET_NEED

    @property
    def title(self) -> str:
        return f"install {self.need}"

    @property
    def in_file(self) -> InFile:
        return InFile.BY_FORMAT

    def shortfall(self, book: Knowledge) -> str:
        rule, package = self.match
        return f"{package} needs {self.need}: {rule.why} [{rule.id}]"

    def details(self, facts: Facts, book: Knowledge) -> Iterable[Detail]:
        from unstated.model.details import Detail

        packages = book.provider(self.need).packages_on(facts.platform)
        ways = "; ".join(f"{manager}: {name}" for manager, name in packages.items())
        on_host = ", which this machine has" if facts.host_has(self.need) else ""
        return [Detail("needs", f"{self.need.on(facts.platform)}{on_host}{f' ({ways})' if ways else ''}")]


@dataclass(frozen=True)
class Build(Action):
    """This action builds the package with a rule's settings, if it comes as source or the installed build is stale."""

    settings: BuildSettings

    @property
    def is_from_source(self) -> bool:
        """Return whether the package comes as source, so that the install has to build it."""
        return self.match.package.origin == SOURCE

    @property
    def title(self) -> str:
        return "set up the build"

    @property
    def in_file(self) -> InFile:
        return InFile.BY_FORMAT

    def shortfall(self, book: Knowledge) -> str:
        return f"{self.match.package} is yet to be built"

    def announcement(self) -> str:
        return f"will {self.explain()}" if self.is_from_source else ""

    def details(self, facts: Facts, book: Knowledge) -> Iterable[Detail]:
        from unstated.model.details import build_details

        return build_details(self.settings) if self.is_from_source else ()


@dataclass(frozen=True)
class BuildProject(Action):
    """This action builds a package or the extensions in the user's own tree, which runs the project's build file.

    Its match holds the build's settings, for the package THE_PROJECT.
    """

    folder: Path
    file: str  # setup.py, pyproject.toml, another script that calls `setup()`, or a .pyx file
    script: str  # the path of that file in the project
    mode: BuildMode
    day: str  # the project's date
    in_environment: bool = False  # it takes the environment's packages, and not the newest in isolation
    declares_tools: bool = False  # it says what an isolated build needs
    runs_cython: bool = False
    needs_cuda: bool = False
    cuda_modules: tuple[str, ...] = ()  # if these are given, the others are built even where CUDA can't be used
    linked: tuple[str, ...] = ()  # the modules whose libraries its extensions use

    @property
    def title(self) -> str:
        if self.mode == "in place":
            return f"compile {self.script}" if self.file.endswith(".pyx") else f"run {self.script} to compile in place"
        if self.script == self.file:
            return f"install the project itself, which runs its {self.file}"
        return f"install {self.script.rpartition('/')[0]} from the project's tree, which runs its {self.file}"

    @property
    def in_file(self) -> InFile:
        return InFile.BY_FORMAT  # `-e .` says it, unless the build must see the environment

    def describe(self) -> str:
        return self.title

    def explain(self) -> str:
        return self.title

    def shortfall(self, book: Knowledge) -> str:
        return f"the project in {self.folder} is not installed"

    def announcement(self) -> str:
        return f"will {self.title}"


@dataclass(frozen=True)
class WriteShim(Action):
    """This action sets up what happens at import: a rule's shim runs, or the environment's copy of a need is found."""

    shim: Shim | Need

    @property
    def title(self) -> str:
        return "fix the import"

    @property
    def in_file(self) -> InFile:
        # A need has its own Supply action, and a copy that the system installs is found with no shim.
        return InFile.NEVER if isinstance(self.shim, Shim) else InFile.ALWAYS

    def describe(self) -> str:
        return f"{self.title} of {self.match.package}"

    def shortfall(self, book: Knowledge) -> str:
        return f"there is no sign of the fix to the import {self.match.reason()}"

    def details(self, facts: Facts, book: Knowledge) -> Iterable[Detail]:
        from unstated.model.details import shim_detail

        return [shim_detail(self.shim)] if isinstance(self.shim, Shim) else ()


@dataclass(frozen=True)
class RunStep(Action):
    """This action runs a command after the install."""

    step: Step
    name: str  # its key in the journal

    @property
    def title(self) -> str:
        return self.step.title or f"run `{command_line(self.step.run)}`"

    @property
    def in_file(self) -> InFile:
        return InFile.NEVER

    def shortfall(self, book: Knowledge) -> str:
        return f"there is no sign of the step to {self.explain()}"

    def announcement(self) -> str:
        return f"will {self.explain()}"

    def details(self, facts: Facts, book: Knowledge) -> Iterable[Detail]:
        from unstated.model.details import step_details

        return step_details(self.step, facts.platform)


@dataclass(frozen=True)
class RestoreFiles(Action):
    """This action keeps a package's files intact, although the distributions in `variants` install the same paths.

    The package's files must win over those of the installed packages in `over`.
    """

    variants: tuple[str, ...]
    over: tuple[Package, ...]
    concern = Concern.SHARED_FILES

    @property
    def title(self) -> str:
        if not self.over:
            return f"restore the files of {self.match.package}"
        return f"put the files of {self.match.package} on top of those of {' and '.join(map(str, self.over))}"

    @property
    def in_file(self) -> InFile:
        return InFile.NEVER if self.over else InFile.ALWAYS

    def describe(self) -> str:
        return self.title

    def explain(self) -> str:
        return f"{self.title} [{self.match.rule.id}]" if self.match.rule.id else self.title

    def shortfall(self, book: Knowledge) -> str:
        return f"another package has displaced files of {self.match.package}"


@dataclass(frozen=True)
class Refuse(Action):
    """This action stops an install in which the package and an unrelated one would overwrite each other's files."""

    other: Package
    concern = Concern.SHARED_FILES

    @property
    def title(self) -> str:
        return f"keep {self.other} out"

    @property
    def in_file(self) -> InFile:
        return InFile.ALWAYS  # by listing only one of the two

    def shortfall(self, book: Knowledge) -> str:
        rule, package = self.match
        return f"{package} and {self.other} would overwrite each other's files. {rule.why} [{rule.id}]"


@dataclass(frozen=True)
class Offer(Action):
    """This action tells the user of a large, optional download. We never run the download."""

    download: Download

    @property
    def title(self) -> str:
        return f"get {self.download.what}"

    @property
    def in_file(self) -> InFile:
        return InFile.NOT_DONE

    def explain(self) -> str:
        return f"{self.describe()}, with: {command_line(self.download.run)}"

    def shortfall(self, book: Knowledge) -> str:
        return self.announcement()

    def announcement(self) -> str:
        rule, package = self.match
        return f"{package} may need {self.download.what}. Type: {command_line(self.download.run)} [{rule.id}]"

    def details(self, facts: Facts, book: Knowledge) -> Iterable[Detail]:
        from unstated.model.details import download_detail

        return [download_detail(self.download, facts.platform)]
