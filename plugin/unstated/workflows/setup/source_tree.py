"""This module finds what can be built in a project's tree: its packages, its build scripts and its .pyx files."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Iterator

from unstated.base.storage import read_text
from unstated.checks.project.branches import is_named_for_another_platform
from unstated.checks.project.code_files import walk
from unstated.checks.project.layout import Layout
from unstated.checks.project.own_modules import OwnModules
from unstated.facts.machine.host import host_platform
from unstated.facts.machine.sources import COMPILES, read_project
from unstated.facts.manifests.entries import Entry, Reading
from unstated.facts.manifests.extensions import Extensions, read_extensions
from unstated.facts.manifests.projects import read_all
from unstated.facts.manifests.pyproject import is_declared_no_package
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.facts.manifests.submodules import absent_submodules
from unstated.facts.manifests.toml_file import toml_at
from unstated.model.specs import canonical

METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_DEEPEST = 12  # folders below the top
_OTHER_SCRIPT = re.compile(r"(?i)\w*(setup|build|compile|cythoni[sz]e)\w*\.py")
_NO_MODULES = ("test", "tests", "docs", "examples")


@dataclass(eq=False)
class Part:
    """A part is a folder of the tree together with the file that builds it: a script, a pyproject.toml or a .pyx."""

    folder: Path
    file: str
    sources: list[Path] = field(default_factory=list)  # the .py and .pyx files for which no deeper part answers

    @property
    def is_package(self) -> bool:
        """Return whether an installer could install the part."""
        return self.file in METADATA_FILES

    @cached_property
    def name(self) -> str:
        """Return the canonical name of the part's package, or "" if its files give none."""
        if not self.is_package:
            return ""
        name = read_project(self.folder).name
        with suppress(Unreadable):
            name = name or toml_at(self.folder / "pyproject.toml").get("tool", "poetry", "name").text
        return canonical(name)

    @cached_property
    def extensions(self) -> Extensions:
        """Return what the part's build compiles."""
        if self.file.endswith(".pyx"):
            is_cxx = re.search(r"(?m)^#\s*distutils:\s*language\s*=\s*c\+\+", read_text(self.folder / self.file))
            return Extensions(compiles=True, languages=("c", "c++") if is_cxx else ("c",), names_cython=True)
        with suppress(Unreadable):  # its build will say what is wrong
            return read_extensions(self.folder, self.file if self.file.endswith(".py") else "setup.py")
        return Extensions()

    @cached_property
    def entries(self) -> list[Entry]:
        """Return the part's requirements, from the first of its files that states any."""
        for path in (self.folder / name for name in METADATA_FILES if self.is_package):
            with suppress(Unreadable):
                entries = read_all(path, Reading(read_source, host_platform()))[0].pip if path.is_file() else []
                if entries:
                    return entries
        return []

    @cached_property
    def cython_files(self) -> list[Path]:
        """Return the part's .pyx files."""
        return [path for path in self.sources if path.suffix == ".pyx"]

    @cached_property
    def modules(self) -> set[tuple[str, ...]]:
        """Return the modules that installing the part is likely to provide, each as the words of its name."""
        text = "".join(read_text(self.folder / name) for name in METADATA_FILES)
        homes = [self.folder / name for name in ("src", *re.findall(r"""["'](lib|python)["']""", text))]
        found = {tuple(name.split(".")) for name in self.extensions.modules}
        for path in self.sources:
            home = next((each for each in homes if each in path.parents), self.folder)
            words = path.relative_to(home).with_suffix("").parts
            is_listed = len(words) > 1 or ("py_modules" in text.replace("-", "_") and words[0] != "setup")
            if is_listed and words[0] not in _NO_MODULES:
                found.add(words[:-1] if words[-1] == "__init__" else words)
        return found


class SourceTree:
    """A source tree lists the parts of a project, the shallowest first. Nothing is run."""

    def __init__(self, folder: Path) -> None:
        self.root = Path(os.path.abspath(folder))
        self.layout = Layout(self.root, OwnModules())
        self.absent = absent_submodules(self.root)
        self.parts: list[Part] = []
        self.cython_files: list[Path] = []
        around: dict[Path, list[Part]] = {}
        for here, folders, names in walk(self.root, []):
            folders.sort()
            if len(here.parts) - len(self.root.parts) >= _DEEPEST:
                folders.clear()
            own = list(_parts_in(here, names))
            self.parts += own
            above = around.get(here.parent, [])
            around[here] = own if any(part.is_package for part in own) else [*above, *own]
            sources = [here / name for name in sorted(names) if name.endswith((".py", ".pyx"))]
            self.cython_files += [path for path in sources if path.suffix == ".pyx"]
            for part in around[here]:
                part.sources += sources
        self.parts.sort(key=lambda part: len(part.folder.parts))

    def at(self, folder: Path) -> Part | None:
        """Return the part in a folder, if there is one. A package goes before a mere build script."""
        return next((part for part in self.parts if part.folder == folder), None)

    def package_around(self, path: Path) -> Part | None:
        """Return the innermost package whose folder holds a path, if any."""
        return next(filter(None, map(self._packages.get, path.parents)), None)

    def named(self, name: str) -> Part | None:
        """Return the package of a canonical name, unless it is only an example or a copy of other people's code."""
        return self._by_name.get(name)

    def is_aside(self, part: Part) -> bool:
        """Return whether a part is among the project's tests, documents, examples or other people's code."""
        return self.layout.is_shown(part.folder / part.file)

    def spelled(self, path: Path) -> Path:
        """Return a path as the tree spells it, whichever links lead to the project's folder."""
        real = Path(os.path.realpath(path))
        top = os.path.realpath(self.root)
        return self.root / real.relative_to(top) if real.is_relative_to(top) else real

    def name_of(self, path: Path) -> str:
        """Return a path as messages give it, which is relative to the project's folder."""
        return Path(os.path.relpath(path, self.root)).as_posix()

    @cached_property
    def _packages(self) -> dict[Path, Part]:
        return {part.folder: part for part in self.parts if part.is_package}

    @cached_property
    def _by_name(self) -> dict[str, Part]:
        found: dict[str, Part] = {}
        for part in self._packages.values():
            is_a_test_helper = self.layout.is_in_tests(part.folder / part.file) and (part.folder / "src").is_dir()
            if (is_a_test_helper or not self.is_aside(part)) and part.name:
                found.setdefault(part.name, part)
        return found


def _parts_in(folder: Path, names: list[str]) -> Iterator[Part]:
    """Yield a folder's package, and then its other scripts that compile something."""
    if "setup.py" in names and _is_a_build_script(folder / "setup.py", is_in_a_package="__init__.py" in names):
        yield Part(folder, "setup.py")
    elif "pyproject.toml" in names and _is_a_package(folder / "pyproject.toml"):
        yield Part(folder, "pyproject.toml")
    for name in sorted(filter(_OTHER_SCRIPT.fullmatch, names)):
        text = read_text(folder / name) if name != "setup.py" and (folder / name).is_file() else ""
        if (
            re.search(r"\bsetup\(", text)
            and COMPILES.search(text)
            and not is_named_for_another_platform(name, host_platform())
        ):
            yield Part(folder, name)


def _is_a_build_script(path: Path, *, is_in_a_package: bool) -> bool:
    """Return whether a setup.py can be run to build its folder. Inside a package, it is most often a plain module."""
    text = read_text(path) if path.is_file() else ""
    if is_in_a_package and (not re.search(r"setuptools|distutils", text) or "parent_package" in text):
        return False  # with that argument, it is a piece of a build by numpy.distutils
    return bool(re.search(r"\bsetup\(", text))


def _is_a_package(path: Path) -> bool:
    with suppress(Unreadable):
        table = toml_at(path)
        return table.get("build-system").value is not None and not is_declared_no_package(table)
    return False
