"""What a project's own code uses of other packages, read without running it."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Collection, Iterator, NamedTuple

from unstated.model.versions import parse_version
from unstated.workflows.setup.branches import PYTHONS
from unstated.workflows.setup.code_files import is_notebook, list_files, read_file
from unstated.workflows.setup.layout import Layout, is_test_file
from unstated.workflows.setup.main_code import MainCode, is_sure
from unstated.workflows.setup.own_modules import Found, OwnModules
from unstated.workflows.setup.references import AS_SCRIPT, ON_IMPORT, Kind, Reach, Reference

MOST_FILES = 5000  # beside those of the main code, which are all read
_NEWER_MODULES = {
    ("__future__", "annotations"): "3.7",
    ("contextvars", ""): "3.7",
    ("dataclasses", ""): "3.7",
    ("graphlib", ""): "3.9",
    ("zoneinfo", ""): "3.9",
    ("tomllib", ""): "3.11",
}
_COMPILES = ("meson.build", "CMakeLists.txt", "Cargo.toml")


class Use(NamedTuple):
    """A module is imported with no guard, or a name is taken from one."""

    module: str
    name: str
    place: str
    is_main: bool  # it runs when the main code starts, so success depends on it
    steers: bool = False  # its failure is worth another date or Python, as `np.float` in a function is; true if main
    pythons: frozenset[str] = PYTHONS  # those on which it runs
    unless: tuple[tuple[str, str], ...] = ()  # it is the fallback for these modules and names
    source: str = ""  # with `builtins.compile`: a file of the main code that not every Python can compile

    @property
    def is_unconditional(self) -> bool:
        """Whether it runs on every Python, whatever else is installed."""
        return self.pythons == PYTHONS and not self.unless


class Unread(NamedTuple):
    """A file of the project's code could not be read, so its imports are unchecked."""

    place: str
    why: str
    is_main: bool


class Code(NamedTuple):
    """All that is known from the project's Python files and notebooks."""

    uses: list[Use]
    installing: list[Path]  # the notebooks that call pip
    oldest_python: str
    is_python_2: bool
    has_pytest_tests: bool
    unread: list[Unread]
    newest_python: str = ""  # where later ones can't compile it


def read_code(folder: Path) -> Code:
    """Reads all of the main code, and as much of the rest as `MOST_FILES` allows."""
    root = Path(os.path.abspath(folder))
    errors: list[OSError] = []
    listed, layout = list_files(root, errors), Layout(root, OwnModules())
    main = MainCode(root, listed, {path: read_file(path) for path in sorted(listed, key=layout.is_aside)[:MOST_FILES]})
    files, idle = main.files, main.idle()
    live = [path for path in {**main.running, **files} if path not in idle and path.name != "setup.py"]
    central = [path for path in live if path in main.running or _is_central(path, layout)]
    patched = {name for path in central for name in files[path].references.patched}
    uses: dict[object, Use] = {}
    for use in (use for path in live for use in _uses(main, path, patched)):
        key = use._replace(place="", is_main=False, steers=False)
        if key not in uses or (use.is_main, use.steers) > (uses[key].is_main, uses[key].steers):
            uses[key] = use
    passed_over = [path for path in listed if path not in files]
    unread = [*_unread(main, live), *_passed_over(root, passed_over, errors)]
    packages = {path.parent for path in main.running if path.stem == "__init__"}
    needed = [path for path in central if path in main.running or not packages.isdisjoint(path.parents)]
    floors = [*(files[path].oldest_python for path in needed), *_floors(uses.values())]
    return Code(
        uses=list(uses.values()),
        installing=[folder / path.relative_to(root) for path in listed if path in files and files[path].calls_pip],
        oldest_python=max(["3.6", *floors], key=parse_version),
        is_python_2=_is_python_2(main, central),
        has_pytest_tests=any(path.name.startswith("test") and files[path].has_tests for path in live),
        unread=unread,
        newest_python=max((files[path].newest_python for path in main.running), default=""),
    )


def is_standard(module: str) -> bool:
    """Tells whether the module is in the standard library of this Python."""
    return module.partition(".")[0] in sys.stdlib_module_names


def _name(root: Path, path: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _is_central(path: Path, layout: Layout) -> bool:
    return not (layout.is_aside(path) or is_test_file(path) or is_notebook(path))


def _is_python_2(main: MainCode, central: Collection[Path]) -> bool:
    """A file that fails to parse for any other reason than Python 2's syntax says nothing."""
    return 2 * sum(main.files[path].is_python_2 for path in central) > len(central)


def _floors(uses: Collection[Use]) -> Iterator[str]:
    for use in (use for use in uses if use.is_main and use.is_unconditional):
        yield from filter(None, [_NEWER_MODULES.get(use[:2]) or _NEWER_MODULES.get((use.module, ""))])


def _uses(main: MainCode, path: Path, patched: Collection[str]) -> Iterator[Use]:
    file, running, name = main.files[path], main.running.get(path, set()), _name(main.layout.root, path)
    is_central = bool(running) or _is_central(path, main.layout)
    if running and not is_notebook(path) and not file.why_unread and (file.is_doubtful or file.oldest_python != "3.6"):
        yield Use("builtins", "compile", name, True, True, source=str(path))
    for each in (each for each in file.references.found if _is_checked(main, path, each, patched)):
        when = each.when
        is_main = when.scope in running and when.reach is Reach.SURE
        is_due = each.kind is Kind.ATTRIBUTE or when.scope in (ON_IMPORT, AS_SCRIPT)
        place = name if is_notebook(path) else f"{name}:{each.line}"
        yield Use(each.module, each.name, place, is_main, is_main or (is_central and is_due), when.pythons, when.unless)


def _is_checked(main: MainCode, path: Path, reference: Reference, patched: Collection[str]) -> bool:
    """What is made only in some cases is not. Nor is what the project itself supplies."""
    module, when = reference.module, reference.when
    if reference.kind is Kind.CALL or module == "__main__" or main.find(path, reference):
        return False
    if any(main.find(path, reference._replace(module=other, name=name)) for other, name in when.unless):
        return False
    if reference.kind is Kind.ATTRIBUTE:
        # Much of the standard library is there on some platforms only, and the tests for that take many forms.
        is_guarded = when.reach is not Reach.SURE and module in (
            "os",
            "signal",
            "socket",
            "subprocess",
            "sys",
            "ctypes",
        )
        return not is_guarded and reference.name not in patched
    return when.reach >= Reach.LIKELY and f"sys.modules[{module}]" not in patched


def _unread(main: MainCode, paths: Collection[Path]) -> Iterator[Unread]:
    for path in paths:
        file, name = main.files[path], _name(main.layout.root, path)
        yield from [Unread(name, file.why_unread, path in main.running)] if file.why_unread else []
        lacking: dict[Path, int] = {}
        for each in file.references.found if path in main.running else ():
            is_due = each.kind is Kind.IMPORT and is_sure(each) and each.when.scope in main.running[path]
            own = main.find(path, each) if is_due else None
            if own and own.lacking and not _may_be_made(main, own, own.lacking):
                lacking.setdefault(own.lacking, each.line)
        for module, line in lacking.items():
            yield Unread(
                f"{_name(main.layout.root, module)}.py", f"{name}:{line} imports it, and it is not there", True
            )


def _may_be_made(main: MainCode, own: Found, module: Path) -> bool:
    """Tells whether an import hook or the project's build may supply a module that has no source."""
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
