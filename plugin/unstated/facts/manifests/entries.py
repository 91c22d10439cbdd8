"""This module defines what every reader returns: the packages that a file asks for, and where it says so."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Final, Literal, NamedTuple

from unstated.model.build_table import BuildMode as BuildMode
from unstated.model.source import Place, Source

InstalledBy = Literal["conda", "pip", "docker"]
CONDA: Final = "conda"
PIP: Final = "pip"
DOCKER: Final = "docker"

# A layout is the way in which a file writes an entry, which decides how `lint --fix` edits it.
Layout = Literal[
    "line", "block", "flow", "indented", "array", "poetry", "pipfile", "pixi", "word", "cell", "uneditable"
]
LINE: Final = "line"  # a line of a text file
BLOCK: Final = "block"  # an item of a YAML list, after `- `
FLOW: Final = "flow"  # an item of a YAML list in brackets
INDENTED: Final = "indented"  # a line of a value in setup.cfg
ARRAY: Final = "array"  # a string in a TOML or JSON list
POETRY: Final = "poetry"  # a key and its value in a table of Poetry's
PIPFILE: Final = "pipfile"  # a key and its value in a Pipfile
PIXI: Final = "pixi"  # a key and its value in a table of pixi's
WORD: Final = "word"  # an argument of a shell command in a Dockerfile
CELL: Final = "cell"  # an argument of a shell command in a notebook's JSON
UNEDITABLE: Final = "uneditable"

COPIED = -1  # the step of a package that was installed in another stage of a Dockerfile
INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--no-index", "--trusted-host")


class Option(NamedTuple):
    """An option is one of pip's options in a requirements file, with its value if it takes one."""

    name: str  # in its long form
    value: str = ""


# How a tool chooses among indexes that have the same name, in uv's words. pip's way is "unsafe-best-match".
IndexStrategy = Literal["first-index", "unsafe-first-match", "unsafe-best-match"]


class DeclaredIndex(NamedTuple):
    """A declared index is one that a project's file names in a table of its tool, such as `[[tool.uv.index]]`."""

    address: str  # as written, with its variables unexpanded; a path is relative to the file
    place: Place
    name: str = ""  # by which the tool looks up its credentials
    is_explicit: bool = False  # it serves only the packages that are tied to it
    is_default: bool = False  # it replaces the public index
    is_flat: bool = False  # it is a page or a folder of files, as for `--find-links`

    @property
    def option(self) -> Option:
        """Return the option of pip's that comes nearest to declaring this index."""
        if self.is_flat:
            return Option("--find-links", self.address)
        return Option("--index-url" if self.is_default else "--extra-index-url", self.address)

    def as_explicit(self) -> DeclaredIndex:
        """Return a copy of the index that serves only the packages that name it as their source."""
        return self._replace(is_explicit=True, is_default=False)


class Refusal(NamedTuple):
    """A refusal records something that a file asks for and that unstated can't install as written."""

    place: Place
    what: str


@dataclass(frozen=True, eq=False)
class Entry:
    """An entry is one package that a file asks for, or one line of pip's options."""

    installer: InstalledBy
    place: Place  # with any quotes, and with no comment
    layout: Layout
    text: str  # as the installer gets it
    name: str = ""  # as written; nothing for options, and for a location that does not name its package
    versions: str = ""  # PEP 440, and for conda no narrower than what was written
    extras: tuple[str, ...] = ()
    marker: str = ""
    location: str = ""  # a URL or a path
    index: str = ""  # the address of the one index that it may come from, as its file writes it
    group: str = ""  # the dependency group that lists it
    channel: str = ""
    build: str = ""
    options: tuple[Option, ...] = ()
    constraint: bool = False
    fault: str = ""  # why the installer would reject it
    refusal: str = ""  # why no install of ours can honour it, though its own tool can
    is_virtual: bool = False  # it is a folder of which uv installs only the requirements
    step: int = 0  # which of a script's commands installs it
    has_build_settings: bool = False  # the file sees to its build's isolation or requirements
    upgrades: bool = False  # its command has --upgrade
    is_alone: bool = False  # its command has --no-deps
    is_override: bool = False  # it is a constraint that replaces whatever range other packages ask for
    is_instructed: bool = False  # a README, a guide or a script asks for it, and no list of requirements
    command_sources: tuple[Option, ...] = ()  # the indexes and pages that only its own command is given
    redirects: str = ""  # the sign of its range that a shell would take for a redirection

    @property
    def hashes(self) -> tuple[str, ...]:
        """Return the digests that the package's file may have, each written as `sha256:…`."""
        return tuple(option.value for option in self.options if option.name == "--hash")

    @property
    def is_editable(self) -> bool:
        return any(option.name == "--editable" for option in self.options)

    @property
    def requirement(self) -> str:
        """Return the entry as a requirement for pip, without its marker."""
        return f"{self.name}[{','.join(self.extras)}]{self.versions}" if self.extras else self.name + self.versions


class PipSection(NamedTuple):
    """A pip section is one `pip:` list in an environment.yml, with the place of its key."""

    key: Place
    items: list[Entry]  # its own, without those of the files that they include


# This function returns uv's export of the uv.lock in a folder, as a requirements file. It raises ExportFailed.
ExportUvLock = Callable[[Path], str]


class ExportFailed(Exception):
    """This error means that uv could not export a lock. Its text is uv's own cause."""


class Reading(NamedTuple):
    """A reading holds the options for reading a manifest: how to open other files, and which platform to read for."""

    read: Callable[[Path], Source]
    platform: str
    export_uv_lock: ExportUvLock | None = None


class Image(NamedTuple):
    """An image is the base image of a Dockerfile's stage."""

    name: str  # without its registry
    tag: str
    place: Place
    is_final: bool = True  # whether this stage is the one that is run


class SystemPackage(NamedTuple):
    """A system package is one that a script installs with apt or apk."""

    name: str
    place: Place
    layout: Layout
    step: int
    with_recommended: bool


class LocalBuild(NamedTuple):
    """A local build is one package or extension in the project's own tree, which is built after the installs."""

    folder: Path  # that holds its setup.py or pyproject.toml
    mode: BuildMode
    place: Place
    variables: tuple[tuple[str, str], ...] = ()  # that its command sets
    is_optional: bool = False  # the instructions offer it, and the project runs without it


class LeftOver(NamedTuple):
    """A leftover is one of a project's instructions that `setup` does not carry out, such as a download of weights."""

    place: Place
    text: str  # as written
    why: str


class NamedPython(NamedTuple):
    """A named Python is the range of versions that a project's instructions name, with the place where they do."""

    versions: str
    place: Place

    def as_taken(self) -> Taken:
        """Return the row that stands for it in the account of what `setup` has followed."""
        return Taken(self.place, f"Python {self.versions}")


class Taken(NamedTuple):
    """This record names one of a project's instructions that `setup` follows."""

    place: Place
    text: str


@dataclass
class Manifest:
    """A manifest is one environment that a file describes, read into conda's entries and pip's."""

    source: Source
    is_environment: bool = False
    conda: list[Entry] = field(default_factory=list)
    pip: list[Entry] = field(default_factory=list)  # what pip gets to see, includes and all
    channels: list[str] = field(default_factory=list)
    indexes: list[DeclaredIndex] = field(default_factory=list)  # the first has the highest priority
    index_strategy: IndexStrategy = "unsafe-best-match"
    refusals: list[Refusal] = field(default_factory=list)
    is_lock: bool = False  # a tool has resolved it, so it lists every package
    by_default: list[Entry] = field(default_factory=list)  # what its tool adds: default groups, and the project itself
    pip_sections: list[PipSection] = field(default_factory=list)
    keys: list[Place] = field(default_factory=list)  # top-level ones
    other_sections: list[Place] = field(default_factory=list)  # the keys of mappings in `dependencies`, beside pip
    variables: dict[str, str] = field(default_factory=dict)
    python: str = ""  # the range that a project's file gives
    python_hint: str = ""  # one that it has been used with
    platform: str = ""  # where the file is not for every one
    base: Manifest | None = None  # what an extra or a group is installed on top of
    locked: dict[str, list[str]] = field(default_factory=dict)  # the versions in its lock
    is_library: bool = False
    is_dated: bool = False  # it takes no release after some day
    has_unseen: bool = False  # the environment also gets packages that we can't name
    image: Image | None = None
    system: list[SystemPackage] = field(default_factory=list)
    has_unseen_system: bool = False  # the same, for programs and libraries
    builds: list[LocalBuild] = field(default_factory=list)  # in the order in which the instructions give them
    left_over: list[LeftOver] = field(default_factory=list)
    taken: list[Taken] = field(default_factory=list)
    named_python: NamedPython | None = None  # it is preferred, and binds only through `python`
    instructed_by: Source | None = None  # the README, guide or script that makes it differ from the project's file
    submodules: list[Path] = field(default_factory=list)  # those that the instructions need, and the checkout lacks

    def index_options(self) -> list[tuple[Entry, Option]]:
        """Return the options that tell pip where to look for the file's packages, each with its entry.

        pip ignores the options that follow a requirement. It can't take just one package from a certain index, so such
        an index is listed as an extra one, with that package's entry. An install must go by `indexes` and `Entry.index`
        instead.
        """
        own_lines = (entry for entry in self.pip if not entry.name and not entry.location)
        found = [(entry, option) for entry in own_lines for option in entry.options if option.name in INDEX_OPTIONS]
        searched = [index for index in self.indexes if not index.is_explicit]
        found += [(Entry(PIP, each.place, UNEDITABLE, " ".join(each.option)), each.option) for each in searched]
        flat, seen = {index.address for index in self.indexes if index.is_flat}, {index.address for index in searched}
        tied = {(entry.index, entry.step): entry for entry in self.pip if entry.index and entry.index not in seen}
        return found + [
            (entry, Option("--find-links" if entry.index in flat else "--extra-index-url", entry.index))
            for entry in tied.values()
        ]
