"""A scene is one failed run of a command, read for the packages that took part and for whose code is at fault."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Iterable, Sequence

from unstated.base.storage import read_text
from unstated.checks.modules import Modules
from unstated.checks.snapshot import Snapshot
from unstated.checks.symptoms import diagnose
from unstated.checks.tracebacks import frames, from_last_error, last_error
from unstated.checks.trees import Folder
from unstated.model.facts import Package
from unstated.model.findings import Finding
from unstated.repair.edits import Edit
from unstated.repair.overlay import Outcome
from unstated.repair.statements import modules_behind

_OWN_SLIP = r"^(Syntax|Indentation|Tab|Name|FileNotFound|Permission|ZeroDivision|Connection\w*)Error|can't open file"
_OF_PYTHON = re.compile(r"^<frozen |[/\\](lib[/\\]python[\d.]+t?|Lib)[/\\](?!(site|dist)-packages)")
_OF_CYTHON = (".pyx", ".pxd", ".pxi")
_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from|import) +(\w[\w.]*(?: as \w+)?(?: *, *\w[\w.]*(?: as \w+)?)*)", re.M)


class Scene:
    """A scene gives the packages as the run had them, with the releases that were laid over the environment."""

    def __init__(self, snapshot: Snapshot, outcome: Outcome) -> None:
        self.snapshot = snapshot
        self.outcome = outcome
        self.owners = snapshot.owners
        self.error = last_error(outcome.output)
        self.message = from_last_error(outcome.output)
        self.packages = dict(self.owners.packages)
        for name, version in outcome.laid.items():
            self.packages[name] = self.packages.get(name, Package(name, version))._replace(version=version)
        self._owner_names: dict[str, str] = {}

    @cached_property
    def causes(self) -> list[Finding]:
        """Return the causes that the tables know for the run's output, the likeliest first."""
        facts = self.snapshot.facts._replace(packages=self.packages)
        return diagnose(self.outcome.output, self.snapshot.book, facts, building=False)

    @cached_property
    def modules(self) -> Modules:
        """Return a reader of the modules that the run could import."""
        return Modules([Folder(str(site)) for site in self.outcome.sites], self.snapshot.facts.python or "")

    @cached_property
    def frames(self) -> list[tuple[str, int]]:
        """Return the file and line of each traceback frame outside Python's own library, the innermost first.

        pytest shortens the paths below its working folder, where an environment often lies, so those are made whole.
        Cython gives a path below site-packages, or else one of the machine that built it, which is left out.
        """
        found = []
        for file, line in reversed(frames(self.outcome.output)):
            is_shortened = "site-packages" in file and not Path(file).is_absolute()
            path = str(Path(file).resolve()) if is_shortened else file
            if file.endswith(_OF_CYTHON) and not Path(file).exists():
                homes = [site for site in self.outcome.sites if (site / Path(file).parts[0]).is_dir()]
                if homes and not Path(file).is_absolute():
                    found.append((str(homes[0] / file), line))
            elif self.below_site(path) or not _OF_PYTHON.search(path):
                found.append((path, line))
        return found

    @cached_property
    def in_frames(self) -> list[Package]:
        """Return the packages that have a frame in the traceback, the innermost first."""
        return self.packages_of(file for file, _ in self.frames)

    @cached_property
    def imported(self) -> list[Package]:
        """Return the packages that the command had loaded. After a crash, that is unknown, and all packages count."""
        if not self.outcome.imported:
            return [package for package in self.owners.packages.values() if self.owners.has_python_files(package)]
        return self.packages_of([*(file for file, _ in self.frames), *self.outcome.imported])

    @cached_property
    def raiser(self) -> Package | None:
        """Return the package in whose code the error arose, or None if that code is the user's own."""
        return self.package_of(self.frames[0][0]) if self.frames else None

    @cached_property
    def failing_source(self) -> str:
        """Return the text of the file in which the error arose."""
        return self._source_of(self.frames[0][0]) if self.frames else ""

    @cached_property
    def behind_the_line(self) -> list[Package]:
        """Return the loaded packages whose objects the innermost line of the user's own code works with."""
        for file, line in self.frames:
            if not self.below_site(file):
                return self._having(modules_behind(self._source_of(file), line))
        return []

    @cached_property
    def missed(self) -> list[tuple[str, str]]:
        """Return each module that a package has sought in vain, with the file that sought it, the latest first."""
        return [(module, file) for module, file in reversed(self.outcome.missed) if self.package_of(file)]

    @property
    def is_a_slip(self) -> bool:
        """Return whether the failure is a mistake in the user's own code, such as a NameError."""
        return not self.in_frames and bool(re.search(_OWN_SLIP, self.error))

    def below_site(self, file: str) -> str:
        """Return a file's path below the real or staged site-packages that holds it, or nothing if none does."""
        path = Path(file).as_posix()
        roots = (f"{site.as_posix()}/" for site in self.outcome.sites)
        return next((path[len(root) :] for root in roots if path.startswith(root)), "")

    def package_of(self, file: str) -> Package | None:
        """Return the installed package that a file belongs to, in the release that the run had."""
        parts = self.below_site(file).split("/")
        if not parts[0]:
            return None
        module = self.modules.find(parts[0])
        is_namespace = module is not None and not module.family
        top = "/".join(parts[: 3 if is_namespace else 1])
        if top not in self._owner_names:
            owner = self.owners.owner(f"{top}/") or self.owners.owner(top)
            self._owner_names[top] = owner.name if owner else ""
        return self.packages.get(self._owner_names[top])

    def packages_of(self, files: Iterable[str]) -> list[Package]:
        """Return the packages that some files belong to, in the order of each package's first file."""
        return list(dict.fromkeys(filter(None, map(self.package_of, files))))

    def owner_of(self, module_name: str) -> Package | None:
        """Return the package that has a module, or else the nearest module around it that exists."""
        while module_name:
            module = self.modules.find(module_name)
            if module:
                return self.package_of(module.file) if module.family else None
            module_name = module_name.rpartition(".")[0]
        return None

    def loaded_files(self, packages: Sequence[Package]) -> list[str]:
        """Return the files of these packages that the command had loaded, or that its traceback shows."""
        files = dict.fromkeys([*(file for file, _ in self.frames), *sorted(self.outcome.imported)])
        return [file for file in files if self.package_of(file) in packages]

    def imported_by(self, source: str) -> list[Package]:
        """Return the packages that a source text imports and that the command had loaded."""
        return self._having({word.split()[0] for words in _IMPORT.findall(source) for word in words.split(",")})

    def caller_of(self, name: str) -> Package | None:
        """Return the package whose code fails on the named package, or None if that code is the user's own.

        It has the innermost frame outside the named package and its dependencies. It must require or import the named
        package, since a decorator or a test runner only passes a call on.
        """
        if name not in self.owners.packages:
            return self.raiser
        packages = [self.package_of(file) for file, _ in self.frames]
        names = [package and package.name for package in packages]
        called = packages[: names.index(name)] if name in names else []
        below = self.owners.requires(self.packages[name])
        if all(package and package.name in below for package in called):  # these only did what the named one asked
            packages = packages[len(called) :]
        inside = {name, *self.owners.always_requires(name)}
        for package in packages:
            if not package:
                return None
            if package.name not in inside:
                return package if self._uses(package, name) else None
        return None

    def blaming(self, edit: Edit) -> Edit:
        """Return an edit with this run's error, and with the package that fails without the edit."""
        return edit._replace(blamed=self.caller_of(edit.name), error=self.error)

    def _source_of(self, file: str) -> str:
        return self.outcome.code if file == "<string>" else read_text(Path(file))

    def _having(self, modules: set[str]) -> list[Package]:
        """Return the loaded packages that have one of these modules."""
        tops = {module.partition(".")[0] for module in modules}
        return [each for each in self.imported if tops.intersection(self.owners.by_name[each.name].top_level_modules)]

    def _uses(self, package: Package, name: str) -> bool:
        if name in self.owners.requires(package):
            return True
        sources = (read_text(Path(file)) for file in self.loaded_files([package]) if file.endswith(".py"))
        return any(each.name == name for each in self.imported_by("\n".join(sources)))
