"""This module lists what a project's code demands of other packages, and how early a demand that is not met would show.

`code.py` serves a caller that goes on to run the imports, and takes every likely script for main code. Nothing confirms
what is read here, so only the evident entry points count as main code.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Collection, Iterator, NamedTuple

from unstated.base.storage import stamp_of
from unstated.checks.project.code import is_central_file, is_checked, is_mostly_python_2
from unstated.checks.project.code_files import CodeFile, is_notebook, read_file
from unstated.checks.project.distribution import ProjectDistribution
from unstated.checks.project.layout import Entry, is_housekeeping
from unstated.checks.project.listing import Listing, TooLarge
from unstated.checks.project.main_code import MainCode
from unstated.checks.project.references import AS_SCRIPT, ON_IMPORT, Kind, Reach, Reference
from unstated.model.specs import canonical

MOST_FILES = 2_000
MOST_BYTES = 20 << 20
MOST_NOTEBOOK_BYTES = 200 << 20
_EVIDENT = ("__main__", "main", "app", "application", "run", "cli", "manage", "wsgi", "asgi", "server", "bot", "train")


class Stage(IntEnum):
    """A stage says when the project's code makes a demand. An earlier stage has a greater value."""

    LATER = 0  # in a function or on a branch, which may never run
    ON_ITS_IMPORT = 1  # whenever its file is imported or run, which may never happen
    AT_THE_START = 2  # whenever the main code starts


class Demand(NamedTuple):
    """A demand is an import of a module or of a name in it, a use of a dotted name, or a keyword in a call."""

    kind: Kind
    subject: str  # the imported module, or the dotted name
    name: str  # what is imported from the module, or the keyword of the call
    file: Path
    line: int  # 0 in a notebook
    stage: Stage
    pythons: frozenset[str]
    unless: tuple[tuple[str, str], ...]  # it is the fallback for these modules and names

    @property
    def top(self) -> str:
        """Return the top-level module."""
        return self.subject.partition(".")[0]


@dataclass
class Demands:
    """This record holds a project's demands, the earliest first, and what its code does to its own environment."""

    found: list[Demand]
    unread: dict[Path, str]  # the cause for each file of the main code that could not be read
    is_start_evident: bool  # or else the start is what most of its scripts have in common
    name: str  # the project's, by its build files or its folder
    is_a_distribution: bool  # so a part that its start does not import may well be optional
    is_python_2: bool
    extends_path: bool
    runs_apart: bool  # its main code imports from a folder that lists requirements of its own
    words: set[str]  # of the main code's short strings
    planted: set[str]  # the words of those files that touch `sys.modules` or `sys.meta_path`


def read_demands(root: Path, listing: Listing, platform: str, *, is_library: bool) -> Demands:
    """Read the demands of a project's own program. Raise TooLarge past the limits.

    With `is_library`, only the project's packages and commands count as main code, since its loose scripts are not
    installed with it.
    """
    project = ProjectDistribution(root, code_files=listing.code_files)
    layout = project.layout
    central = [path for path in listing.code_files if is_central_file(path, layout)]
    _check_size(central, listing.code_files)
    main = MainCode(project, {path: _read(path, platform, stamp_of(path)) for path in central}, platform)
    files = main.files
    idle = main.idle()
    others = [path for path in central if not is_housekeeping(path) and path not in idle]
    live = [path for path in dict.fromkeys([*main.running, *others]) if not files[path].lists_its_own]
    patched = {name for path in [*live, *central] for name in files[path].references.patched_outside}
    altered = {name for path in [*live, *central] for name in files[path].references.altered}
    entries = _entries(main, is_library)
    evident = [each for each in entries if _is_evident(each, main, entries)]
    evident += [each for each in entries if _is_launched_by(evident, each, main)]
    start = {scope for each in evident for scope in main.started_by(each)} if evident else _in_most(main, entries)
    found = [each for path in live for each in _demands_in(main, path, patched, start)]
    found = [each for each in found if not _takes_from(altered, each)]
    running = [files[path].references for path in main.running]
    return Demands(
        found=sorted(found, key=lambda each: -each.stage),
        unread={path: files[path].why_unread for path in main.running if files[path].why_unread},
        is_start_evident=bool(evident),
        name=layout.name or canonical(project.root.name),
        is_a_distribution=bool(layout.build_text(project.root)),
        is_python_2=is_mostly_python_2(main, central),
        extends_path=any(each.extending_path for each in running),
        runs_apart=any(map(listing.is_apart, main.running)),
        words={word for each in running for word in each.words},
        planted={word for each in running if each.has_import_hook for word in each.words},
    )


@lru_cache(maxsize=MOST_FILES)
def _read(path: Path, platform: str, _stamp: tuple[int, ...]) -> CodeFile:
    """Read a file once, however many lists and rounds of fixes ask for it, until the file changes."""
    return read_file(path, platform)


def _check_size(central: Collection[Path], every: Collection[Path]) -> None:
    """Raise TooLarge if there is too much to read. Other files are read only in a project with no central ones."""
    to_read = central or every
    scripts = sum(_size(path) for path in to_read if not is_notebook(path))
    notebooks = sum(_size(path) for path in to_read if is_notebook(path))
    if len(to_read) > MOST_FILES or scripts > MOST_BYTES:
        raise TooLarge(f"there is more of it than {MOST_FILES:,} files or {MOST_BYTES >> 20} MiB")
    if notebooks > MOST_NOTEBOOK_BYTES:
        raise TooLarge(f"its notebooks are larger than {MOST_NOTEBOOK_BYTES >> 20} MiB")


def _size(path: Path) -> int:
    return sum(stamp_of(path)[:1])


def _entries(main: MainCode, is_library: bool) -> list[Entry]:
    """Return the entry points that do something, and that rely on the project's list of requirements alone."""
    found = []
    for entry in main.entries:
        file = main.files[entry.file]
        is_loose = entry.is_script and not main.modules.is_package(entry.file.parent)
        stands_apart = is_notebook(entry.file) or file.lists_its_own or (is_library and is_loose)
        imports = any(each.kind is Kind.IMPORT for each in file.references.found)
        if imports and not stands_apart:
            found.append(entry)
    return found


def _is_evident(entry: Entry, main: MainCode, entries: Collection[Entry]) -> bool:
    """Return whether the project names an entry point, or its name and place mark it as the main script or package."""
    if entry in main.named:
        return True
    if entry.file.stem == "__init__" or (entry.file.stem == "__main__" and main.modules.is_package(entry.file.parent)):
        home = entry.file.parents[1]
    elif entry.file.stem in _EVIDENT:
        home = entry.file.parent
    else:
        return False
    return _is_the_only_home(home, main, entries)


def _is_launched_by(evident: Collection[Entry], entry: Entry, main: MainCode) -> bool:
    """Return whether an evident script names an entry point's module to a server or a framework."""
    scripts = [each.file for each in evident if each.is_script]
    paths = [
        script.parent.joinpath(*name.split("."))
        for script in scripts
        for name in main.files[script].references.launched
    ]
    return not entry.is_script and entry.file.with_suffix("") in paths


def _is_the_only_home(folder: Path, main: MainCode, entries: Collection[Entry]) -> bool:
    """Return whether a folder is the project's top, or stands for the top since all the entry points are in it."""
    if folder in main.layout.homes(main.layout.root):
        return True
    return not main.modules.is_package(folder) and all(folder in each.file.parents for each in entries)


def _in_most(main: MainCode, entries: Collection[Entry]) -> set[tuple[Path, str]]:
    """Return the files and scopes that more than half of the entry points run."""
    counts = Counter(scope for each in entries for scope in main.started_by(each))
    return {scope for scope, count in counts.items() if 2 * count > len(entries)}


def _takes_from(modules: Collection[str], demand: Demand) -> bool:
    """Return whether a demand is for a name in one of some modules."""
    name = f"{demand.subject}.{demand.name}" if demand.kind is Kind.IMPORT and demand.name else demand.subject
    is_the_module = demand.kind is Kind.IMPORT and not demand.name
    return not is_the_module and any(name.startswith(f"{module}.") for module in modules)


def _demands_in(
    main: MainCode, path: Path, patched: Collection[str], start: Collection[tuple[Path, str]]
) -> Iterator[Demand]:
    """Yield a file's demands, less those of names that the project's code assigns, as in `np.float = float`."""
    file = main.files[path]
    if file.calls_pip:
        return

    def demand(reference: Reference, subject: str, name: str) -> Demand:
        when = reference.when
        stage = Stage.LATER
        if when.reach is Reach.SURE and (path, when.scope) in start and not when.unless:
            stage = Stage.AT_THE_START
        elif when.reach is Reach.SURE and when.scope in (ON_IMPORT, AS_SCRIPT, *main.running.get(path, ())):
            stage = Stage.ON_ITS_IMPORT
        line = 0 if is_notebook(path) else reference.line
        return Demand(reference.kind, subject, name, path, line, stage, when.pythons, when.unless)

    for each in file.references.found:
        if each.kind is Kind.IMPORT and is_checked(main, path, each, patched):
            yield demand(each, each.module, "" if each.name in patched else each.name)
    for chain in file.references.chains:
        if is_checked(main, path, chain.start, patched) and not any(
            link in patched for link in chain.name.split(".")[1:]
        ):
            yield demand(chain.start, chain.name, chain.keyword)
