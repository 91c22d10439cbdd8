"""This module chooses which parts of a project's tree to build, and in which order. Nothing is run.

A part is built if the project's files say so, if the code imports what only that part provides, if the main code lies
in it, or if a part that is built requires it.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Iterator, Sequence

from unstated.base.console import some_of
from unstated.base.errors import InputError
from unstated.checks.project.imported import Imported
from unstated.checks.project.layout import is_housekeeping, is_test_file
from unstated.checks.project.suite import is_in_test_data
from unstated.facts.index.client import local_path
from unstated.facts.manifests.entries import BuildMode, Entry, Manifest
from unstated.facts.manifests.origins import is_address
from unstated.facts.manifests.own_package import build_file, is_only_compiled
from unstated.facts.manifests.submodules import CHECK_OUT
from unstated.installers.addresses import location_of
from unstated.model.module_table import ModuleTable
from unstated.model.source import Place
from unstated.model.specs import canonical, name_in
from unstated.workflows.setup.build_lookup import BuildLookup, needs_compiling, needs_cuda_module
from unstated.workflows.setup.source_tree import METADATA_FILES, Part, SourceTree

_MOST_MAIN_PACKAGES = 25  # that are installed only because the main code lies in them
_FEW_PACKAGES = 8  # up to so many are all installed, where nothing tells which are wanted


class Weight(IntEnum):
    """A weight says what a build's failure means for the setup."""

    OPTIONAL = 0
    IMPORTED = 1  # the main code can't start without it, so it is required unless a command decides
    STATED = 2  # the project's files ask for it


@dataclass(eq=False)
class PlannedBuild:
    """A planned build is one part of the tree that is to be built, with the reason."""

    part: Part
    mode: BuildMode
    weight: Weight
    why: str
    variables: dict[str, str] = field(default_factory=dict)
    extras: set[str] = field(default_factory=set)
    is_imported_by_main: bool = False  # the main code imports one of its compiled modules as it starts
    is_cuda_imported_by_main: bool = False  # that is one with CUDA code


class BuildPlan:
    """A build plan lists the builds for one of a project's files, each after those that it requires."""

    def __init__(
        self,
        tree: SourceTree,
        imports: Sequence[Imported],
        manifest: Manifest,
        table: ModuleTable,
        locked: Sequence[Entry] = (),
        command: Sequence[str] = (),
        *,
        is_tested: bool = False,
    ) -> None:
        """Plan the builds for a file. `locked` are the lines of our own lock, if that is followed instead."""
        self.tree = tree
        self._imports = sorted(imports, key=lambda each: not each.is_main)
        self._manifest = manifest
        self._found: dict[Part, PlannedBuild] = {}
        self._lookup = BuildLookup(tree, imports, manifest, table, self._found)
        self.left_to_the_request: list[Part] = []  # the folders that the file lists, and that an installer can take
        self.notes: list[str] = []
        absent = some_of([*map(tree.name_of, tree.absent)])
        if len(tree.absent) > 1:
            self.notes.append(f"the submodules {absent} are not checked out; `{CHECK_OUT}` gets them")
        elif absent:
            self.notes.append(f"the submodule {absent} is not checked out; `{CHECK_OUT}` gets it")
        self._take_listed_folders(is_locked=bool(locked))
        self._take_stated()
        self._take_the_top([*manifest.pip, *locked])
        self._take_named_by(command)
        self._take_main_packages()
        self._take_imported()
        self._take_required()
        if is_tested:
            self._take_the_tested_top()
        self._take_for_tests()
        self._take_required()
        self.builds = self._in_order()

    @property
    def names(self) -> set[str]:
        """Return the names of the packages that the builds install, which must not come from an index."""
        return {build.part.name for build in self.builds if build.mode != "in place"} - {""}

    def installs(self, entry: Entry) -> bool:
        """Return whether one of the builds stands for a requirement."""
        if entry.constraint:
            return False
        if entry.location:
            return any(build.part.folder == self.folder_of(entry) for build in self.builds)
        return canonical(entry.name) in self.names

    def folder_of(self, entry: Entry) -> Path | None:
        """Return the folder of the tree that a requirement names, if it names one."""
        if not entry.location or entry.constraint:
            return None
        try:
            path = local_path(location_of(entry, self.tree.root).usable)
        except InputError:  # the request will report it
            return None
        folder = self.tree.spelled(path) if path else None
        is_known = folder and (folder == self.tree.root or self.tree.at(folder) or self.submodule_around(folder))
        return folder if is_known else None

    def submodule_around(self, folder: Path) -> Path | None:
        """Return the submodule that would hold a folder, if that submodule is not checked out."""
        return next((each for each in self.tree.absent if each == folder or each in folder.parents), None)

    def _add(self, part: Part, mode: BuildMode, weight: Weight, why: str) -> PlannedBuild:
        """Plan a build, or raise the weight of the one that is planned. An editable install serves every mode."""
        build = self._found.setdefault(part, PlannedBuild(part, mode, weight, why))
        build.weight = max(build.weight, weight)
        if mode != build.mode and build.mode != "editable":
            build.why = why  # the earlier reason called for no editable install
            build.mode = "editable"
        return build

    def _take_listed_folders(self, *, is_locked: bool) -> None:
        """Plan the folders that the file lists and that compile something, which may need the environment."""
        for entry in self._manifest.pip:
            folder = self.folder_of(entry)
            if not folder or (folder == self.tree.root and (is_locked or not entry.extras)):
                continue
            part = self._part_in(folder) or Part(folder, "setup.py")
            if self.submodule_around(folder) or (part.extensions.compiles and not entry.marker):
                is_editable = entry.is_editable or folder == self.tree.root
                build = self._add(
                    part, "editable" if is_editable else "install", Weight.STATED, self._says(entry.place)
                )
                build.extras.update(map(canonical, entry.extras))
            else:
                self.left_to_the_request.append(part)

    def _take_stated(self) -> None:
        for stated in self._manifest.builds:
            folder = self.tree.spelled(stated.folder)
            part = self._part_in(folder)
            if not part:
                self.notes.append(
                    f"{self._says(stated.place)} to build {self.tree.name_of(folder)}, which has no build file"
                )
            elif part not in self.left_to_the_request:
                mode = self._mode_for(part, stated.mode)
                weight = Weight.OPTIONAL if stated.is_optional else Weight.STATED
                self._add(part, mode, weight, self._says(stated.place)).variables.update(stated.variables)

    def _part_in(self, folder: Path) -> Part | None:
        """Return the part in a folder that a file tells us to build, also if the tree's listing has passed it over."""
        part = self.tree.at(folder) or next((each for each in self._found if each.folder == folder), None)
        if not part and (self.submodule_around(folder) or (folder / "setup.py").is_file()):
            return Part(folder, "setup.py")
        if not part and (folder / "pyproject.toml").is_file():
            return Part(folder, "pyproject.toml")
        return part

    def _mode_for(self, part: Part, mode: BuildMode) -> BuildMode:
        """Return the mode for a build. The top is editable, since its code in the working folder would hide a copy."""
        if not part.is_package:
            return "in place"
        return "editable" if mode == "install" and part.folder == self.tree.root else mode

    def _take_the_top(self, entries: Sequence[Entry]) -> None:
        """Plan the project's own package, unless the request installs that for the sake of its extras."""
        root = self.tree.root
        is_asked_for = any(self.folder_of(entry) == root for entry in entries)
        file = build_file(root, self._manifest, is_asked_for=is_asked_for)
        if not file:
            return
        part = next((each for each in self.tree.parts if (each.folder, each.file) == (root, file)), Part(root, file))
        if any(each.folder == root for each in self.left_to_the_request):
            return
        is_stated_in_place = part in self._found and self._found[part].mode == "in place"
        has_scripts = any(path.parent == root and _is_a_script(path) for path in part.sources)
        is_a_library = bool(part.name) and not has_scripts and not self._is_compiled_for_its_folder(part)
        if not (is_asked_for or is_a_library) and is_only_compiled(root, is_stated_in_place=is_stated_in_place):
            self._add(part, "in place", Weight.STATED, "its setup.py compiles extension modules")
        else:
            self._add(part, "editable", Weight.STATED, "it is the project's own package")

    def _take_the_tested_top(self) -> None:
        """Plan the install of a library that needs none but for its tests, unless that would compile something."""
        root = self.tree.root
        part = self.tree.at(root)
        is_open = part not in self._found and part not in self.left_to_the_request
        may_be_installed = build_file(root, self._manifest, is_asked_for=False, is_tested=True)
        if part and part.is_package and is_open and may_be_installed and not part.extensions.compiles:
            self._add(part, "editable", Weight.OPTIONAL, "its tests run against the installed package")

    def _is_compiled_for_its_folder(self, part: Part) -> bool:
        """Return whether a part installs none of the Python code that lies around its extensions and uses them."""
        uses_them = any(each.is_own and self._lookup.compiler_of(each) is part for each in self._imports)
        return uses_them and is_only_compiled(part.folder, is_stated_in_place=False)

    def _take_named_by(self, command: Sequence[str]) -> None:
        """Plan the packages in subfolders whose files the user's command names, as `pytest libs/core/tests` does."""
        for word in dict.fromkeys(re.findall(r"[\w./-]+", " ".join(command))):
            path = Path(os.path.normpath(self.tree.root / word))
            part = self.tree.package_around(path / "setup.py") if os.path.exists(path) else None
            if part and part.folder != self.tree.root and not self.tree.is_aside(part):
                self._take_package(part, "the command names it")

    def _take_package(self, part: Part, why: str) -> None:
        """Plan the install of a package in a subfolder, unless it only compiles or the request installs it."""
        is_ours_to_install = part.is_package and part not in self.left_to_the_request
        if is_ours_to_install and not is_only_compiled(part.folder, is_stated_in_place=False):
            self._add(part, "editable", Weight.OPTIONAL, why)

    def _take_main_packages(self) -> None:
        """Plan the packages in subfolders, if those are what the project consists of."""
        listing = self._manifest.source.path.absolute()
        if (
            listing.name in METADATA_FILES
            and listing.parent != self.tree.root
            and (own := self.tree.at(listing.parent))
        ):
            self._take_package(own, "its requirements are the project's")
        main_files = dict.fromkeys(each.file for each in self._imports if each.is_main)
        if any(map(self._is_of_the_top, main_files)):
            return
        parts = [part for part in dict.fromkeys(map(self.tree.package_around, main_files)) if part]
        if len(parts) > _MOST_MAIN_PACKAGES:
            self.notes.append(f"its tree has {len(parts)} packages; run setup in the folder of the one that you want")
            return
        is_untold = not (self._found or self.left_to_the_request)
        for part in parts:
            self._take_package(part, "the main code lies in it")
        packages = [part for part in self.tree.parts if part.is_package and not self.tree.is_aside(part)]
        if is_untold and len(packages) <= _FEW_PACKAGES and not self.tree.at(self.tree.root):
            for part in packages:
                self._take_package(part, "it is one of the packages that the project consists of")

    def _is_of_the_top(self, path: Path) -> bool:
        """Return whether a file belongs to a program in the project's top folder, and not to a package below it."""
        if package := self.tree.package_around(path):
            return package.folder == self.tree.root
        return len(path.parts) - len(self.tree.root.parts) <= 2 or (path.parent / "__init__.py").is_file()

    def _take_imported(self) -> None:
        """Plan the builds that provide what the project's program imports."""
        layout = self.tree.layout
        for each in self._imports:
            if each.is_main or not (layout.is_shown(each.file) or is_test_file(each.file)):
                self._take_provider(each, Weight.IMPORTED if each.is_main else Weight.OPTIONAL)

    def _take_for_tests(self) -> None:
        """Plan the builds that provide what the tests import, for the tests of the top and of the planned packages."""
        packages = [part for part, build in self._found.items() if build.mode != "in place"]
        tested = {self.tree.at(self.tree.root), *self._found, *self.left_to_the_request}
        has_own_tests = any(
            self._is_a_test(each) and self.tree.package_around(each.file) in packages for each in self._imports
        )
        if has_own_tests:  # the tests outside any package are then those of the whole repository's services
            tested.discard(None)
        for each in self._imports:
            if self._is_a_test(each) and not each.is_guarded and self.tree.package_around(each.file) in tested:
                self._take_provider(each, Weight.OPTIONAL)

    def _is_a_test(self, imported: Imported) -> bool:
        return is_test_file(imported.file) or self.tree.layout.is_in_tests(imported.file)

    def _take_provider(self, imported: Imported, weight: Weight) -> None:
        """Plan the build that provides what one import asks for, if there is one."""
        importer = self.tree.package_around(imported.file)
        is_of_a_stranger = importer and importer.folder != self.tree.root and importer not in self._found
        if is_of_a_stranger and not imported.is_main and not imported.is_own:
            return
        what = " from ".join(filter(None, [imported.name, ".".join(imported.module)]))
        why = f"{self.tree.name_of(imported.file)}:{imported.line} imports {what}"
        compiler = self._lookup.compiler_of(imported) if imported.is_own else None
        part = compiler or self._lookup.package_of(imported)
        if not part or part in self.left_to_the_request or is_in_test_data(part.folder / part.file, self.tree.layout):
            return
        if compiler:
            if is_of_a_stranger and not imported.is_main and part is not importer:
                return
            is_editable = part in self._found and self._found[part].mode == "editable"
            build = self._add(part, "editable" if is_editable else "in place", weight, why)
        elif part in self._found and self._found[part].mode != "in place":
            build = self._add(part, self._found[part].mode, weight, why)
        elif part is importer and not part.extensions.compiles:
            return
        else:
            is_lone = tuple(imported.module[:1]) in {(name,) for name in part.extensions.modules}
            build = self._add(part, "install" if is_lone else "editable", weight, why)
        build.is_imported_by_main |= imported.is_main and bool(compiler or needs_compiling(imported, part))
        build.is_cuda_imported_by_main |= imported.is_main and needs_cuda_module(imported, part)

    def _take_required(self) -> None:
        """Plan the packages of the tree that the planned ones require, and so on."""
        changed = True
        while changed:
            changed = False
            weights = {part: build.weight for part, build in self._found.items() if build.mode != "in place"}
            for part, weight in {**dict.fromkeys(self.left_to_the_request, Weight.STATED), **weights}.items():
                for other in self._required_by(part):
                    if other not in self.left_to_the_request and weights.get(other, -1) < weight:
                        mode = self._found[other].mode if other in weights else "editable"
                        self._add(other, mode, weight, f"{part.name or self.tree.name_of(part.folder)} requires it")
                        changed = True

    def _required_by(self, part: Part) -> Iterator[Part]:
        """Yield the packages of the tree that a part requires, to run or to be built."""
        for entry in part.entries:
            folder = self.folder_of(entry)
            other = self.tree.at(folder) if folder else None
            if not (entry.index or entry.location or entry.constraint):
                other = self.sibling(canonical(entry.name))
            if other and other is not part and other.is_package:
                yield other
        for other in map(self.sibling, map(name_in, part.extensions.requires)):
            if other and other is not part:
                yield other

    def sibling(self, name: str) -> Part | None:
        """Return the tree's package of a name, unless a lock, a hash or an address says where that comes from."""
        entries = [entry for entry in self._manifest.pip if canonical(entry.name) == name]
        is_tied = any(entry.hashes or entry.index or is_address(entry.location) for entry in entries)
        if is_tied or (self._manifest.is_lock and any(entry.versions for entry in entries)):
            return None
        planned = (part for part, build in self._found.items() if part.name == name and build.mode != "in place")
        return next(planned, None) or self.tree.named(name)

    def _in_order(self) -> list[PlannedBuild]:
        """Return the builds in the order in which they were found, with each moved behind what it requires."""
        ordered: dict[Part, PlannedBuild] = {}
        for first in self._found:
            path = [first]
            while path:
                due = (each for each in self._required_by(path[-1]) if each in self._found)
                other = next((each for each in due if each not in ordered and each not in path), None)
                if other:
                    path.append(other)
                else:
                    part = path.pop()
                    ordered.setdefault(part, self._found[part])
        return list(ordered.values())

    def _says(self, place: Place) -> str:
        return f"{self.tree.name_of(place.source.path.absolute())}:{place.line} says"


def _is_a_script(path: Path) -> bool:
    """Return whether a file at the top of a project is a program, and does not only serve its build or its tests."""
    return path.suffix == ".py" and not is_housekeeping(path)
