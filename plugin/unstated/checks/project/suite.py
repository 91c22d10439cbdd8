"""This module finds the files that a project's test runner would collect, and what they use of other packages."""

from __future__ import annotations

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple, Sequence

from unstated.checks.project.layout import Layout, is_test_file
from unstated.checks.project.main_code import MainCode
from unstated.checks.project.references import ON_IMPORT, Kind, Reach
from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.facts.manifests.suites.runner_settings import Line, RunnerSettings, read_runner_settings
from unstated.facts.manifests.suites.table import Feature

# Below a folder of tests, these hold what the tests read, which may be broken on purpose.
_DATA = re.compile(
    r"(\w+[_-])?(test_?)?(data|fixtures|resources)|roots|samples?|inputs?|examples?|templates?|\w*projects?|files|\{\{.*"
)


class Usage(NamedTuple):
    """A usage is a place where the tests use a fixture, a mark or a plugin that the project does not define."""

    feature: Feature
    name: str
    place: str


class SuiteCode(NamedTuple):
    """This record holds what is known from the files that a test runner would collect."""

    has_tests: bool = False
    settings: Sequence[RunnerSettings] = ()
    usages: Sequence[Usage] = ()
    defined: frozenset[str] = frozenset()  # the project's own fixtures, options, keys, marks and top-level modules
    own_modules: frozenset[str] = frozenset()
    at_collection: frozenset[tuple[str, str]] = frozenset()  # the modules and names that collecting the tests takes


def is_in_test_data(path: Path, layout: Layout) -> bool:
    """Return whether a path is in a folder that holds what the tests read."""
    above = (folder for folder in path.parents if layout.root in folder.parents)
    return any(_DATA.fullmatch(folder.name) and layout.is_in_tests(folder) for folder in above)


class SuiteFiles:
    """This class tells a project's tests from the data that its tests read."""

    def __init__(self, main: MainCode, platform: str) -> None:
        self._main = main
        self._root = main.layout.root
        self._settings: Sequence[RunnerSettings] = ()
        with suppress(Unreadable):  # the readers of its requirements report the file
            self._settings = read_runner_settings(self._root, Reading(read_source, platform))
        options = " ".join(self._words("addopts"))
        self._not_entered = [*self._words("norecursedirs"), *re.findall(r"--ignore(?:-glob)?[= ](\S+)", options)]
        self._file_names = self._words("python_files")
        self._paths = [each for each in self._words("testpaths") if each.strip("./")]

    def is_for_tests(self, path: Path) -> bool:
        """Return whether a file serves only the tests."""
        return path not in self._main.running and (is_test_file(path) or self._main.layout.is_in_tests(path))

    def is_data(self, path: Path) -> bool:
        """Return whether a file lies among the tests, in a folder of their data or one that the runner skips."""
        if not self.is_for_tests(path):
            return False
        return is_in_test_data(path, self._main.layout) or self._matches(path, self._not_entered, by_name=True)

    def collected(self) -> list[Path]:
        """Return the files that the runner would import, whatever platform they are for."""
        files = self._main.files
        return [path for path in files if files[path].suite and self._is_collected(path) and not self.is_data(path)]

    def read(self, live: Iterable[Path]) -> SuiteCode:
        """Return what the collected tests use. `live` are the files that may run on this platform."""
        files = self._main.files
        found = {path: suite for path in live if (suite := files[path].suite) and self._is_collected(path)}
        ignored = [self._name(path.parent / each) for path, suite in found.items() for each in suite.ignored]
        defined = {name for suite in found.values() for name in suite.defined}
        defined.update(line.text.partition(":")[0].partition("(")[0].strip() for line in self._lines("markers"))
        own_modules = frozenset(self._own_modules())
        defined |= own_modules
        usages: dict[tuple[Feature, str], Usage] = {}
        for path, suite in found.items():
            for (feature, name), line in suite.used.items():
                if name.partition(".")[0] not in defined:
                    usages.setdefault((feature, name), Usage(feature, name, f"{self._name(path)}:{line}"))
        sure = [path for path, suite in found.items() if not suite.may_skip_itself and not self._matches(path, ignored)]
        has_tests = any(suite.has_tests for suite in found.values())
        return SuiteCode(
            has_tests, self._settings, [*usages.values()], frozenset(defined), own_modules, self._taken_by(sure)
        )

    def _taken_by(self, paths: list[Path]) -> frozenset[tuple[str, str]]:
        """Return the modules and names of other packages that importing some files takes, through their helpers too."""
        taken = set()
        seen = set(paths)
        for path in paths:
            for each in self._main.files[path].references.found:
                if each.kind is Kind.CALL or each.when.scope != ON_IMPORT or each.when.reach is not Reach.SURE:
                    continue
                own = self._main.find(path, each)
                if not own:
                    taken.add((each.module, each.name))
                    continue
                new = [file for file in own.files if file not in seen and file in self._main.files]
                seen.update(new)
                paths += new
        return frozenset(taken)

    def _is_collected(self, path: Path) -> bool:
        is_named_so = is_test_file(path) or any(fnmatchcase(path.name, each) for each in self._file_names)
        if not is_named_so or path in self._main.running:
            return False
        if self._paths:
            return self._matches(path, self._paths) or path.name == "conftest.py"
        return self._main.layout.is_in_tests(path) or not self._main.layout.is_aside(path)

    def _own_modules(self) -> Iterator[str]:
        modules = self._main.modules
        for home in self._main.layout.homes(self._root):
            for name in modules.names(home):
                if name.endswith(".py") or modules.is_package(home / name):
                    yield name.removesuffix(".py")

    def _matches(self, path: Path, patterns: Sequence[str], *, by_name: bool = False) -> bool:
        """Return whether a pattern fits a file's path or a folder's above it, or with `by_name`, a folder's name."""
        if not patterns:
            return False
        parts = path.relative_to(self._root).parts
        names = ["/".join(parts[: number + 1]) for number in range(len(parts))]
        if by_name:
            names += parts[:-1]
        return any(fnmatchcase(name, pattern.removeprefix("./").rstrip("/")) for pattern in patterns for name in names)

    def _name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix() if path.is_relative_to(self._root) else str(path)

    def _words(self, key: str) -> list[str]:
        return [word.text for settings in self._settings for word in settings.words(key)]

    def _lines(self, key: str) -> list[Line]:
        return [line for settings in self._settings for line in settings.values.get(key, ())]
