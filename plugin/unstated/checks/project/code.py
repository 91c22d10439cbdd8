"""This module reads what a project's own code uses of other packages, without running that code."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Collection, Iterable, Iterator, NamedTuple, Sequence

from unstated.checks.project.branches import PYTHONS
from unstated.checks.project.code_files import is_notebook, read_file
from unstated.checks.project.dialect import Dialect
from unstated.checks.project.distribution import ProjectDistribution
from unstated.checks.project.imported import Imported, imports_of
from unstated.checks.project.layout import Layout, is_test_file
from unstated.checks.project.main_code import MainCode, is_sure
from unstated.checks.project.own_modules import Found
from unstated.checks.project.references import AS_SCRIPT, ON_IMPORT, Kind, Reach, Reference
from unstated.checks.project.suite import SuiteCode, SuiteFiles
from unstated.checks.standard_library import ADDED_IN
from unstated.facts.manifests.suites.table import default_runner
from unstated.model import python_2
from unstated.model.versions import parse_version

MOST_FILES = 5000  # beside those of the main code, which are all read
# Much of these modules is there on some platforms only, and the tests for that take many forms.
_PLATFORM_MODULES = ("os", "signal", "socket", "subprocess", "sys", "ctypes")
_AFTER_INITSCR = re.compile(r"ACS_\w+|LINES|COLS|COLORS|COLOR_PAIRS")  # curses has these only once it has a screen
_COMPILES = ("meson.build", "CMakeLists.txt", "Cargo.toml")


class Use(NamedTuple):
    """A use is a place where the project imports a module with no guard, or takes a name from a module."""

    module: str
    name: str
    file: str  # relative to the project's folder
    line: int  # 0 in a notebook
    is_main: bool  # it runs when the main code starts, so success depends on it
    steers: bool = False  # its failure is worth another date or Python, as `np.float` in a function is; true if main
    pythons: frozenset[str] = PYTHONS  # those on which it runs
    unless: tuple[tuple[str, str], ...] = ()  # it is the fallback for these modules and names
    source: str = ""  # with `builtins.compile`: a file of the main code that not every Python can compile
    is_lazy: bool = False  # only a function imports the module, which may well be optional

    @property
    def place(self) -> str:
        """Return the file and line of the use, as messages give them."""
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def is_unconditional(self) -> bool:
        """Return whether the use runs on every Python, whatever else is installed."""
        return self.pythons == PYTHONS and not self.unless

    def runs_on(self, python: str) -> bool:
        """Return whether the use runs on a minor version of Python. For an old one, the code was read as that one."""
        return python in self.pythons or python not in PYTHONS


class Unread(NamedTuple):
    """This record names a file of the project that could not be read, and whose imports are therefore unchecked."""

    place: str
    why: str
    is_main: bool


class Code(NamedTuple):
    """This record holds all that is known from the project's Python files and notebooks."""

    uses: list[Use]
    installing: list[Path]  # the notebooks that call pip
    oldest_python: str
    is_python_2: bool
    test_runner: str  # the package that its tests are written for, if they are plain functions
    unread: list[Unread]
    newest_python: str = ""  # where later ones can't compile it
    imports: Sequence[Imported] = ()  # every import, also of its own modules
    suite: SuiteCode = SuiteCode()
    dialect: Dialect = Dialect()
    every_use: Sequence[Use] = ()  # where `uses` has only one of each module and name


def read_code(project: ProjectDistribution, platform: str, old_python: str = "", *, with_tests: bool = True) -> Code:
    """Read a project's code for a platform: all of the main code, and as much of the rest as `MOST_FILES` allows.

    With `old_python`, which is 2.7 or 3.5, the code is read as that Python alone would run it.
    """
    root = project.root
    listed = project.code_files
    layout = project.layout
    first = sorted(listed, key=layout.is_aside)[:MOST_FILES]
    main = MainCode(project, {path: read_file(path, platform, old_python) for path in first}, platform, old_python)
    files = main.files
    suite_files = SuiteFiles(main, platform)
    idle = main.idle(suite_files.collected())
    live = [path for path in {**main.running, **files} if path not in idle and path.name != "setup.py"]
    is_left_out = suite_files.is_data if with_tests else suite_files.is_for_tests
    live = [path for path in live if not is_left_out(path)]
    central = [path for path in live if path in main.running or is_central_file(path, layout)]
    patched = {name for path in central for name in files[path].references.patched}
    every_use = [use for path in live for use in _uses(main, path, patched)]
    uses = distinct(every_use)
    passed_over = [path for path in listed if path not in files]
    unread = [*_unread(main, live), *_passed_over(root, passed_over, project.listing_errors)]
    packages = {path.parent for path in main.running if path.stem == "__init__"}
    needed = [path for path in central if path in main.running or not packages.isdisjoint(path.parents)]
    floors = [*(files[path].oldest_python for path in needed), *_floors(uses)]
    has_tests = any(path.name.startswith("test") and files[path].has_tests for path in live)
    return Code(
        uses=uses,
        installing=[
            project.folder / path.relative_to(root) for path in listed if path in files and files[path].calls_pip
        ],
        oldest_python=max(["3.6", *floors], key=parse_version),
        is_python_2=is_mostly_python_2(main, central),
        test_runner=default_runner() if has_tests else "",
        suite=suite_files.read(live) if with_tests else SuiteCode(),
        unread=unread,
        newest_python=max((files[path].newest_python for path in main.running), default=""),
        imports=list(imports_of(main, live)),
        dialect=_dialect(main, needed or central, live, uses),
        every_use=every_use,
    )


def _dialect(main: MainCode, paths: Collection[Path], live: Collection[Path], uses: Collection[Use]) -> Dialect:
    """Return what a project shows of old Pythons: the `paths` that its main code needs, and all its `live` files."""
    root = main.layout.root
    sure = [use for use in uses if use.steers and use.is_unconditional]
    floors = [main.files[path].oldest_syntax for path in paths]
    floors += ["3.5" for use in sure if python_2.LATER_MODULES.match(use.module)]
    needs = []
    leanings = []
    for path in paths:
        file = main.files[path]
        if file.is_python_2:
            needs.append(f"in {_name(root, path)}, {file.why_unread}")
        elif file.python_2_builtin:
            name, line = file.python_2_builtin
            leanings.append(f"{_name(root, path)}:{line} uses {name}")
    for use in sure:
        if use.module.partition(".")[0] in python_2.OWN_MODULES:
            (needs if use.is_main else leanings).append(f"{use.place} imports {use.module}")
        elif use.name in python_2.OWN_NAMES.get(use.module, ()):
            (needs if use.is_main else leanings).append(f"{use.place} uses {use.module}.{use.name}")
    old = sum(main.files[path].is_python_2 for path in live)
    if 3 * old > len(live):
        leanings.append(f"{old} of its {len(live)} files are Python 2's")
    return Dialect(max(floors, key=parse_version, default="2.7"), "".join(needs[:1]), "".join(leanings[:1]))


def distinct(uses: Iterable[Use]) -> list[Use]:
    """Return one use of each module and name.

    It is the first in the main code, else the first that may steer the choice of a date or Python, else the first.
    """

    def weight(use: Use) -> tuple[bool, bool, bool]:
        return use.is_main, use.steers, not use.is_lazy

    kept: dict[Use, Use] = {}
    for use in uses:
        key = use._replace(file="", line=0, is_main=False, steers=False, is_lazy=False)
        if key not in kept or weight(use) > weight(kept[key]):
            kept[key] = use
    return list(kept.values())


def _name(root: Path, path: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def is_central_file(path: Path, layout: Layout) -> bool:
    """Return whether a file belongs to the project's own program, and is no test, example, utility or notebook."""
    return not (layout.is_aside(path) or is_test_file(path) or is_notebook(path))


def is_mostly_python_2(main: MainCode, central: Collection[Path]) -> bool:
    """Return whether most of the central files have Python 2's syntax.

    A file with any other syntax error says nothing.
    """
    return 2 * sum(main.files[path].is_python_2 for path in central) > len(central)


def _floors(uses: Collection[Use]) -> Iterator[str]:
    for use in (use for use in uses if use.is_main and use.is_unconditional):
        if (use.module, use.name) == ("__future__", "annotations"):
            yield "3.7"
        elif use.module in ADDED_IN:
            yield ADDED_IN[use.module]


def _uses(main: MainCode, path: Path, patched: Collection[str]) -> Iterator[Use]:
    file = main.files[path]
    running = main.running.get(path, set())
    name = _name(main.layout.root, path)
    is_central = bool(running) or (is_central_file(path, main.layout) and not main.is_in_an_unused_package(path))
    if running and not is_notebook(path) and not file.why_unread and (file.is_doubtful or file.oldest_python != "3.6"):
        yield Use("builtins", "compile", name, 0, True, True, source=str(path))
    imports = (each for each in file.references.found if each.kind is Kind.IMPORT)
    at_the_top = {each.module.partition(".")[0] for each in imports if each.when.scope in (ON_IMPORT, AS_SCRIPT)}
    for each in (each for each in file.references.found if is_checked(main, path, each, patched)):
        when = each.when
        is_main = when.scope in running and when.reach is Reach.SURE
        is_due = each.kind is Kind.ATTRIBUTE or when.scope in (ON_IMPORT, AS_SCRIPT)
        line = 0 if is_notebook(path) else each.line
        steers = is_main or (is_central and is_due)
        is_lazy = not is_main and each.module.partition(".")[0] not in at_the_top
        yield Use(each.module, each.name, name, line, is_main, steers, when.pythons, when.unless, is_lazy=is_lazy)


def is_checked(main: MainCode, path: Path, reference: Reference, patched: Collection[str]) -> bool:
    """Return whether a reference is worth trying: it is likely to run, and the project itself does not supply it."""
    module = reference.module
    when = reference.when
    if reference.kind is Kind.CALL or module == "__main__" or main.find(path, reference):
        return False
    if module == path.stem and (when.scope == AS_SCRIPT or is_test_file(path)):  # the file imports itself
        return False
    if any(main.find(path, reference._replace(module=other, name=name)) for other, name in when.unless):
        return False
    if reference.kind is Kind.ATTRIBUTE:
        is_guarded = when.reach is not Reach.SURE and module in _PLATFORM_MODULES
        is_set_later = module == "curses" and _AFTER_INITSCR.fullmatch(reference.name)
        return not (is_guarded or is_set_later) and reference.name not in patched
    return when.reach >= Reach.LIKELY and f"sys.modules[{module}]" not in patched


def _unread(main: MainCode, paths: Collection[Path]) -> Iterator[Unread]:
    """Yield the files that could not be read, and the project's own modules that the main code imports and lacks."""
    for path in paths:
        file = main.files[path]
        name = _name(main.layout.root, path)
        if file.why_unread:
            yield Unread(name, file.why_unread, path in main.running)
        if path not in main.running:
            continue
        lacking: dict[Path, int] = {}
        for each in file.references.found:
            is_due = each.kind is Kind.IMPORT and is_sure(each) and each.when.scope in main.running[path]
            own = main.find(path, each) if is_due else None
            if own and own.lacking and not _may_be_made(main, own, own.lacking):
                lacking.setdefault(own.lacking, each.line)
        for module, line in lacking.items():
            yield Unread(
                f"{_name(main.layout.root, module)}.py", f"{name}:{line} imports it, and it is not there", True
            )


def _may_be_made(main: MainCode, own: Found, module: Path) -> bool:
    """Return whether an import hook or the project's build may supply a module that has no source."""
    if any(main.files[path].references.has_import_hook for path in own.files):
        return True
    is_usually_made = module.name.startswith("_") or module.name.endswith(("version", "_pb2", "_pb2_grpc"))
    root = main.layout.root
    for folder in (folder for folder in module.parents if folder == root or root in folder.parents):
        text = main.layout.build_text(folder)
        compiles = "ext_modules" in text or "cmdclass" in text or not main.modules.names(folder).isdisjoint(_COMPILES)
        if text and (is_usually_made or compiles or module.name in text):
            return True
    return False


def _passed_over(root: Path, paths: list[Path], errors: list[OSError]) -> Iterator[Unread]:
    if paths:
        more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
        yield Unread(_name(root, paths[0]) + more, f"only {MOST_FILES:,} files are read beside the main code", False)
    for error in errors:
        path = Path(error.filename)
        yield Unread(_name(root, path), f"it can't be listed: {error.strerror}", path in (root, root / "src"))
