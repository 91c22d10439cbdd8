"""This module follows a project's imports from its entry points, to tell what runs when its main code starts."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Collection, Iterable, Iterator, Mapping, Sequence

from unstated.checks.project.branches import PYTHONS, is_named_for_another_platform
from unstated.checks.project.code_files import CodeFile, is_notebook, read_file
from unstated.checks.project.distribution import ProjectDistribution
from unstated.checks.project.layout import Entry, is_housekeeping, is_test_file, is_usual, known_packages
from unstated.checks.project.own_modules import Found
from unstated.checks.project.references import AS_SCRIPT, ON_IMPORT, Kind, Reach, Reference
from unstated.checks.standard_library import ONLY_ON_WINDOWS, is_standard
from unstated.model.specs import canonical


def is_sure(reference: Reference) -> bool:
    """Return whether a reference is made on every Python, whenever its scope runs."""
    when = reference.when
    return when.reach is Reach.SURE and when.pythons == PYTHONS and not when.unless


class MainCode:
    """The main code is the part of a project that runs when the project is started.

    `files` holds the files that have been read so far. Any other file that the main code imports is read and added.
    """

    def __init__(
        self, project: ProjectDistribution, files: dict[Path, CodeFile], platform: str, old_python: str = ""
    ) -> None:
        self.modules = project.modules
        self.layout = project.layout
        self.files = files
        self._platform = platform
        self._old_python = old_python
        self.running: dict[Path, set[str]] = {}  # the scopes of each file that run at the start, in the order of import
        self.named: list[Entry] = []  # the entry points that its build files and its instructions name
        self.entries: dict[Entry, list[tuple[Path, str]]] = {}  # all entry points, with the scopes that each starts
        self._leads_to: dict[tuple[Path, str], list[tuple[Path, str]]] = {}
        self._root = project.root
        self._listed = project.code_files
        self._homes = self.layout.homes(project.root)
        self._paths: dict[Path, Sequence[Path]] = {}
        self._found: dict[tuple[Path, str, str], Found | None] = {}
        self._scripts: dict[Path, list[Path]] = defaultdict(list)
        for path in (path for path in self._listed if not is_notebook(path)):
            self._scripts[path.parent].append(path)
        self._added = {folder for path in list(files) if not self.layout.is_aside(path) for folder in self._adds(path)}
        self._start()

    def find(self, file: Path, reference: Reference) -> Found | None:
        """Return where a file's reference leads in the project, or None if it leads to another package."""
        key = file, reference.module, reference.name
        if key not in self._found:
            if file not in self._paths:
                self._paths[file] = self._guessed_path(file)
            path = self._paths[file]
            if is_standard(reference.module):
                path = path[:1]  # the other folders are guesses, and too weak to shadow the standard library
            if self._old_python == "2.7":
                path = [file.parent, *path]  # Python 2 looks beside the importing file first, in a package too
            self._found[key] = self.modules.find(*key, path)
        return self._found[key]

    def started_by(self, entry: Entry) -> set[tuple[Path, str]]:
        """Return the files and scopes that are sure to run when one of the entry points starts."""
        queue = list(self.entries[entry])
        found = set(queue)
        for scope in queue:
            new = set(self._leads_to.get(scope, ())) - found
            found |= new
            queue += new
        return found

    def idle(self, collected: Collection[Path] = ()) -> set[Path]:
        """Return the files that would never be imported on this platform: other platforms' code, and tests' data.

        `collected` are the files that a test runner imports.
        """
        foreign = {path for path in self.files if self._is_for_another_platform(path)}
        foreign |= {target for path in self.files for target in self._targets(path, [Reach.NEVER])}
        data = {path for path in self.files if self._is_test_data(path)}
        doubted = self._closure(foreign | data, list(Reach)) - self.running.keys() - (set(collected) - foreign)
        return doubted - self._closure(self.files.keys() - doubted, set(Reach) - {Reach.NEVER})

    def _start(self) -> None:
        """Follow the project's entry points: those at the top, or else in the shallowest folders, or else notebooks."""
        layout = self.layout
        named = self.named = [*layout.commands(self._root), *layout.instructed(self._listed)]
        self._run(named)
        tops_named = dict.fromkeys(self._top_of(each.file) for each in named)
        self._start_in(self._root, is_named=not tops_named.keys().isdisjoint(self._homes))
        for top in (top for top in tops_named if top not in self._homes):
            self._start_what_is_named(self._packages([top]), top)
        if named or any(is_usual(path) or path.stem == "__init__" for path in self.running):
            return
        if self.running:  # what is at the top may be mere helpers
            usual = [path for path in self._listed if is_usual(path) and not layout.is_aside(path)]
            self._run(Entry(path, True) for path in _shallowest(usual) if self._may_be_an_entry(path))
        else:
            self._start_below_the_top()

    def _start_below_the_top(self) -> None:
        """Follow the entry points in the shallowest folders that have any, for a project with no code at its top."""
        layout = self.layout
        scripts = [path for path in self._listed if not is_notebook(path) and not layout.is_in_tests(path)]
        tops = {self._part_of(path) for path in scripts if not layout.is_aside(path) and self._could_lead(path)}
        for _, level in groupby(sorted(tops - {self._root}, key=_by_depth), key=lambda top: len(top.parts)):
            tops_of_level = list(level)
            self._homes += [home for top in tops_of_level for home in layout.homes(top)]
            for top in tops_of_level:
                commands = list(layout.commands(top))
                self._run(commands)
                self._start_in(top, is_named=bool(commands))
            if self.running:
                return
        self._start_aside(scripts)

    def _start_aside(self, scripts: Sequence[Path]) -> None:
        """Follow a package such as `demo`, the notebooks or the utilities, in a project that has no other code."""
        inits = [path for path in scripts if path.stem == "__init__" and path.parents[1] in self._homes]
        for package in (path.parent for path in inits if not path.parent.name.startswith("doc")):
            self._start_package(package, self._root)
        notebooks = [path for path in self._listed if is_notebook(path) and not self.layout.is_aside(path)]
        utilities = [path for path in scripts if not self.layout.is_shown(path) and self._may_be_an_entry(path)]
        if not self.running:
            self._run(Entry(path, True) for path in _shallowest(notebooks) or _shallowest(utilities))

    def _start_in(self, top: Path, *, is_named: bool) -> None:
        """Follow the scripts and packages of one folder.

        Where the project says how it is run, or is a library, a script that it does not name is a stray one.
        """
        homes = self.layout.homes(top)
        built = self.layout.build_text(top)
        packages = self._packages(homes)
        if built and not packages:  # they may lie in a namespace package
            spaces = [home / name for home in homes[-1:] for name in sorted(self.modules.names(home))]
            packages = self._packages([each for each in spaces if each.name.isidentifier()])
        takes_all = not is_named and not (built and packages)
        scripts = [
            path
            for home in homes
            for path in self._scripts.get(home, ())
            if takes_all or is_usual(path) or canonical(path.stem) == self.layout.name
            if self._may_be_an_entry(path)
        ]
        self._run(Entry(path, True) for path in scripts)
        has_scripts = any(path.parent in homes for path in self.running)
        is_built_from_below = built and any(package.parent != top for package in packages)  # as from src/
        for package in packages:
            is_stray = is_built_from_below and package.parent == top and canonical(package.name) != self.layout.name
            if ((built or not has_scripts) and not is_stray) or self._is_offered(package):
                self._start_package(package, top)
        self._start_what_is_named(packages, top)

    def _is_offered(self, package: Path) -> bool:
        """Return whether a package bears the project's name, or the README or the tests import the package."""
        if canonical(package.name) == canonical(self._root.name) or self.layout.shows_import_of(package.name):
            return True
        return any(package.name in self._tops_imported_by(path) for path in self.files if is_test_file(path))

    def _packages(self, homes: Sequence[Path]) -> list[Path]:
        folders = (home / name for home in homes for name in sorted(self.modules.names(home)) if name.isidentifier())
        packages = (each for each in folders if each in self._scripts and self.modules.is_package(each))
        return [each for each in packages if each not in homes and not self.layout.is_aside(each / "__init__.py")]

    def _start_what_is_named(self, packages: Sequence[Path], top: Path) -> None:
        """Follow the packages that running code names in a string, as a framework is given "site.settings"."""
        while named := [
            each for each in packages if any(each.name in self.files[p].references.words for p in self.running)
        ]:
            packages = [each for each in packages if each not in named]
            for package in named:
                self._start_package(package, top)

    def _start_package(self, package: Path, top: Path) -> None:
        """Follow a package's `__init__.py` and commands, and all its public parts if no running code imports any."""
        self._run([Entry(package / "__init__.py", False)])
        parts = [path for path in self._scripts.get(package, ()) if path.stem != "__init__"]
        inner = [each for name in sorted(self.modules.names(package)) if (each := package / name) in self._scripts]
        inner = [each for each in inner if self.modules.is_package(each) and self._is_public(each / "__init__.py", top)]
        is_hollow = not any(package in path.parents and path != package / "__init__.py" for path in self.running)
        for path in parts:
            is_command = path.stem == "__main__" or (is_usual(path) and self._read(path).references.is_script)
            if (is_command or is_hollow) and self._is_public(path, top):
                self._run([Entry(path, is_command)])
        if not is_hollow:
            return
        for each in inner:
            if parts:
                self._run([Entry(each / "__init__.py", False)])
            else:
                self._start_package(each, top)

    def _is_public(self, path: Path, top: Path) -> bool:
        """Return whether a part of a package is for everyone, and not private, optional or for another platform."""
        name = path.parent.name if path.stem == "__init__" else path.stem
        is_aside = path.stem == "__init__" and self.layout.is_aside(path)
        if is_aside or (name != "__main__" and name.startswith("_")) or name in ("test", "testing"):
            return False
        needs_an_extra = any(self.layout.only_in_extras(top, module) for module in self._tops_imported_by(path))
        is_optional = path in self._imported and not self._imported[path] and name != "__main__"
        return self._could_lead(path) and not needs_an_extra and not is_optional

    def _could_lead(self, path: Path) -> bool:
        return not is_housekeeping(path) and not self._is_for_another_platform(path)

    def _may_be_an_entry(self, path: Path) -> bool:
        """Return whether a file may be run as a script. One that another file imports must also test `__name__`."""
        if is_housekeeping(path) or is_notebook(path) or path.stem == "__init__":
            return False
        if path.stem == "test":
            return self._tops_imported_by(path).isdisjoint(known_packages()["test_frameworks"])
        is_module = path in self._imported and not self._read(path).references.is_script
        return is_usual(path) or not (is_module or self._is_for_another_platform(path))

    def _is_for_another_platform(self, path: Path) -> bool:
        names = path.parts[len(self._root.parts) :]
        if any(is_named_for_another_platform(name, self._platform) for name in names):
            return True
        is_for_windows = not self._tops_imported_by(path).isdisjoint({*ONLY_ON_WINDOWS, "_winreg"})
        return is_for_windows and not self._platform.startswith("win")

    def _is_test_data(self, path: Path) -> bool:
        return (
            self.layout.is_in_tests(path) and not is_test_file(path) and not is_notebook(path) and path.stem != "test"
        )

    def _tops_imported_by(self, path: Path) -> set[str]:
        references = self._read(path).references.found
        sure = (
            each for each in references if each.kind is Kind.IMPORT and each.when.scope == ON_IMPORT and is_sure(each)
        )
        return {each.module.partition(".")[0] for each in sure} - {""}

    @cached_property
    def _imported(self) -> Mapping[Path, bool]:
        """Return the files that other files import, each with whether any of those imports is sure to run."""
        found: dict[Path, bool] = {}
        for path in [path for path in self.files if not self.layout.is_aside(path) and not is_housekeeping(path)]:
            for each in (each for each in self.files[path].references.found if each.kind is Kind.IMPORT):
                own = self.find(path, each)
                if not own:
                    continue
                for target in (target for target in own.files if target != path):
                    found[target] = found.get(target, False) or (is_sure(each) and each.when.scope == ON_IMPORT)
        return found

    def _run(self, entries: Iterable[Entry]) -> None:
        for entry in list(entries):
            file, is_script, function = entry
            top = self._top_of(file)
            above = (folder for folder in reversed(file.parents) if top in folder.parents)
            inits = [folder / "__init__.py" for folder in above if self.modules.is_package(folder)]
            is_plain = top == file.parent
            beside = [file.parent] if not is_plain and self._imports_its_neighbours(file, top) else []
            path = list(dict.fromkeys([top, *self._homes, *beside]))
            scopes = [ON_IMPORT]
            if is_script:
                scopes.append(AS_SCRIPT)
            if function:
                scopes.append(function)
            before = [] if beside and is_script else [(init, ON_IMPORT) for init in inits]
            self.entries[entry] = [*before, *((file, scope) for scope in scopes)]
            self._follow(list(self.entries[entry]), path)

    def _follow(self, queue: list[tuple[Path, str]], path: list[Path]) -> None:
        for file, scope in queue:
            if file not in self.running:
                self._enter(file, path)
            if scope in self.running[file]:
                continue
            self.running[file].add(scope)
            start = len(queue)
            for each in self.files[file].references.found:
                if each.when.scope != scope or not is_sure(each):
                    continue
                own = self.find(file, each) if each.module else Found([], file)
                if own and each.kind is Kind.IMPORT:
                    queue += [(target, ON_IMPORT) for target in own.files]
                elif own and own.module and each.kind is Kind.CALL:
                    queue += [(own.module, ON_IMPORT), (own.module, each.name)]
            self._leads_to[file, scope] = queue[start:]

    def _enter(self, file: Path, path: list[Path]) -> None:
        """Mark a file as running, and extend `path` by the folders that the file, or a module that it imports, adds."""
        imports = [each for each in self._read(file).references.found if each.kind is Kind.IMPORT and is_sure(each)]
        owns = (self.modules.find(file, each.module, each.name, path) for each in imports)
        for each in dict.fromkeys([file, *(target for own in owns if own for target in own.files)]):
            path += [folder for folder in self._adds(each) if folder not in path]
        self.running[file] = set()
        self._paths[file] = path
        for reference in self.files[file].references.found:
            self._found.pop((file, reference.module, reference.name), None)

    def _imports_its_neighbours(self, file: Path, top: Path) -> bool:
        """Return whether a file in a package is written to be run from there, with its own folder on the path."""
        references = self._read(file).references
        package = file.parts[len(top.parts)]
        knows_its_package = any(
            each.module.partition(".")[0] in ("", package) for each in references.found if each.module
        )
        if knows_its_package or file.stem.startswith("__"):
            return False
        return references.is_script or not self.layout.build_text(self._root) or self._is_a_scripts_neighbour(file)

    def _is_a_scripts_neighbour(self, file: Path) -> bool:
        """Return whether a script in the same folder imports a file by its bare name."""
        others = (path for path in self._scripts.get(file.parent, ()) if path != file and path in self.files)
        scripts = (path for path in others if self.files[path].references.is_script)
        return not is_standard(file.stem) and any(file.stem in self._tops_imported_by(path) for path in scripts)

    def _guessed_path(self, file: Path) -> list[Path]:
        """Return the likely `sys.path` of a file outside the main code, which may be run from any folder above it."""
        top = self._top_of(file)
        is_a_script = top == file.parent or self.layout.is_aside(file) or self._imports_its_neighbours(file, top)
        above = [folder for folder in top.parents if folder == self._root or self._root in folder.parents]
        beside = [file.parent] if is_a_script else []
        folders = [top, *self._homes, *above, *beside, *sorted(self._added), *self._adds(file)]
        return list(dict.fromkeys(folders))

    def _adds(self, file: Path) -> list[Path]:
        """Return the folders that a file may put on `sys.path`: those above it, and their subfolders that it names."""
        references = self._read(file).references
        if not references.extending_path:
            return []
        found = [folder for folder in file.parents if folder == self._root or self._root in folder.parents]
        for folder in found:
            below = (folder / name for name in sorted(self.modules.names(folder) & references.words))
            found += [
                each for each in below if each not in found and self.modules.names(each) and not each.is_symlink()
            ]
        # A function of a package that extends the path is meant for other code than the package's own.
        is_for_itself = not references.extending_path.isdisjoint((ON_IMPORT, AS_SCRIPT))
        likely = (folder for folder in found if folder.name in references.words or folder in file.parents[:3])
        return [folder for folder in likely if is_for_itself or not self.modules.is_package(folder)]

    def _top_of(self, file: Path) -> Path:
        """Return the folder from which a file's outermost package is imported."""
        folder = file.parent
        while folder != self._root and self._root in folder.parents and self.modules.is_package(folder):
            folder = folder.parent
        part = self._distribution_of(folder) if folder != file.parent else None
        home = self.layout.homes(part)[-1] if part else None
        if home and home == folder.parent and folder.name.isidentifier() and not self._packages([home]):
            return home  # the folder is a namespace package
        return folder

    def is_in_an_unused_package(self, path: Path) -> bool:
        """Return whether a file belongs to a distribution in a subfolder, in which the main code imports nothing."""
        return self._distribution_of(path.parent) not in self._used_distributions

    @cached_property
    def _used_distributions(self) -> set[Path | None]:
        importing = (path for path in self.running if self.files[path].references.found)
        return {None, self._root, *(self._distribution_of(path.parent) for path in importing)}

    def _part_of(self, file: Path) -> Path:
        """Return the folder of the distribution or program to which a file belongs, in a project with several."""
        part = self._distribution_of(file.parent)
        return part if part and part != self._root else self._top_of(file)

    def _distribution_of(self, folder: Path) -> Path | None:
        inside = (each for each in (folder, *folder.parents) if each == self._root or self._root in each.parents)
        return next((each for each in inside if self.layout.build_text(each)), None)

    def _read(self, path: Path) -> CodeFile:
        if path not in self.files:
            self.files[path] = read_file(path, self._platform, self._old_python)
        return self.files[path]

    def _targets(self, path: Path, reaches: Collection[Reach]) -> Iterator[Path]:
        if path not in self.files:
            return
        for each in self.files[path].references.found:
            own = self.find(path, each) if each.kind is Kind.IMPORT and each.when.reach in reaches else None
            if own:
                yield from own.files

    def _closure(self, start: Iterable[Path], reaches: Collection[Reach]) -> set[Path]:
        queue = list(start)
        found = set(queue)
        for path in queue:
            new = set(self._targets(path, reaches)) - found
            found |= new
            queue += new
        return found


def _by_depth(path: Path) -> tuple[int, Path]:
    return len(path.parts), path


def _shallowest(paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if len(path.parts) == len(paths[0].parts)]
