"""This module decides which packages a project's tests need: those that it lists, and those that it uses unlisted."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Collection, Iterable, Iterator, NamedTuple, Sequence

from unstated.checks.project.code import Code, Unread
from unstated.checks.project.distribution import ProjectDistribution
from unstated.checks.project.suite import SuiteCode, Usage
from unstated.checks.project.suite_output import option_in
from unstated.facts.machine.host import host_platform
from unstated.facts.manifests.entries import INDEX_OPTIONS, UNEDITABLE, Entry, Manifest, Option, Reading
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.facts.manifests.origins import is_public
from unstated.facts.manifests.requirements import pip_entry
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.facts.manifests.suites import table
from unstated.facts.manifests.suites.dependency_list import Call, DependencyList
from unstated.facts.manifests.suites.lists import StatedLists, read_lists
from unstated.facts.manifests.suites.steps import Steps
from unstated.facts.manifests.suites.tox import pythons_asked_for
from unstated.installers.addresses import is_vendors
from unstated.model.module_table import ModuleTable
from unstated.model.pythons import INSTALLABLE
from unstated.model.source import Place
from unstated.model.specs import Spec, canonical
from unstated.model.versions import intersect
from unstated.rulebook import Rulebook
from unstated.workflows.setup.inline_requirements import unread_at

_COMMAND = "the command"
MAY_BE_PRIVATE = "its list has an index of its own, and a namesake on yours could be a stranger's"
_VIA = re.compile(r"\s*# via\b(.*(?:\r?\n[ \t]+#.*)*)")


class Wanted(NamedTuple):
    """This record holds one package for the tests. `why` is empty if one of the chosen lists names the package."""

    entry: Entry
    why: str = ""
    title: str = ""  # that of the list which names it
    is_imported: bool = True  # the project's code imports it, or the test run is known to use it
    indexes: tuple[Option, ...] = ()  # those of its list that may hold private packages

    @property
    def name(self) -> str:
        return canonical(self.entry.name)


@dataclass
class Suite:
    """A suite holds what a project's files say of its tests. An empty one stands for tests that are left out."""

    folder: Path
    name: str = ""  # the project's own, canonical
    is_library: bool = False
    code: SuiteCode = field(default_factory=SuiteCode)
    lists: StatedLists = field(default_factory=StatedLists)
    runner: str = ""  # the package that its tests are written for, if they are plain functions
    modules: Collection[str] = ()  # those of other packages that any of its code imports
    private_indexes: Collection[str] = ()  # those that only its lists name, and that may hold packages of its own
    well_known: Collection[str] = ()  # the packages of the public index that the module table lists

    def wanted(self, python: str, command: Sequence[str], modules: ModuleTable) -> list[Wanted]:
        """Return the packages for the tests and for the command, those of the project's lists first.

        The lists count for a library with tests, and for any project whose tests the command runs.
        """
        calls = self.calls_of(command)
        is_tested = any(call.runs_tests for call in calls)
        lists = self.lists.chosen(python) if is_tested or self.is_taken_by_default else []
        found = [each for listed in lists for each in self._of_list(listed) if not self.is_itself(each.name)]
        first = {each.name: each.title for each in reversed(found)}
        found = [each for each in found if not each.name or first[each.name] == each.title]
        imported = {name for module in self.modules for name in _packages_like(module, modules)}
        found = [each._replace(is_imported=each.name in imported or table.is_a_plugin(each.name)) for each in found]
        for packages, why in self._implied(lists, calls, {each.name for each in found}, modules):
            names = {Spec.parse(package).name for package in packages}
            if names and names.isdisjoint(each.name for each in found) and not any(map(self.is_itself, names)):
                found.append(Wanted(self.entry_for(packages), why))
        return found

    def wanted_beyond_a_lock(self, python: str, command: Sequence[str], modules: ModuleTable) -> list[Wanted]:
        """Return the packages that only the command calls for. A lock of ours has the others, if they could be had."""
        locked = {each.name for each in self.wanted(python, (), modules)}
        return [each for each in self.wanted(python, command, modules) if each.name not in locked]

    def is_itself(self, package: str) -> bool:
        """Return whether a package is the project, by the name in its build files or that of one of its modules."""
        return bool(package) and package in (self.name, *map(canonical, self.code.own_modules))

    @property
    def is_taken_by_default(self) -> bool:
        """Return whether the project is a library with tests, or with a run of tox, nox or Hatch that says it has."""
        return self.is_library and (self.code.has_tests or bool(self.lists.runs))

    def calls_of(self, command: Sequence[str]) -> list[Call]:
        """Return the test tools that the user's command starts, also through a shell, a script or `make`."""
        return self._followed(command).calls

    def remarks_on(self, command: Sequence[str]) -> list[str]:
        """Return a note for each tool of a command whose result says little about our environment."""
        tools = {call.tool: table.tool_named(call.tool) for call in self.calls_of(command)}
        return [
            f"{name} makes environments of its own, to which neither the date nor the lock applies"
            for name, tool in tools.items()
            if tool and tool.makes_environments
        ]

    def python_of(self, command: Sequence[str]) -> str | None:
        """Return the one Python that a command asks for, as `python3.9 -m pytest` and `tox -e py39` do."""
        found = self._followed(command)
        of_tox = (pythons_asked_for(call.arguments) for call in found.calls if call.tool == "tox")
        pythons = found.interpreters.union(*of_tox)
        return pythons.pop() if len(pythons) == 1 and pythons <= {*INSTALLABLE} else None

    def _followed(self, command: Sequence[str]) -> DependencyList:
        found = DependencyList("", _COMMAND)
        place = Place.at(_COMMAND)
        with suppress(Unreadable):  # the command's own failure will tell what it lacks
            if command:
                Steps(found, self.folder, Reading(read_source, host_platform()), place).run_words(command, place)
        return found

    @cached_property
    def reserve(self) -> dict[str, Entry]:
        """Return the packages that any list of the project names, by their names."""
        lists = self.lists
        doubtful = {canonical(entry.name) for each in _all_of(lists) for entry in self._private(each)}
        usable = [each for each in lists.in_reserve() if _is_usable(each) and canonical(each.name) not in doubtful]
        return {canonical(each.name): each for each in reversed(usable) if each.name and not each.location}

    def entry_for(self, packages: Sequence[str]) -> Entry:
        """Return the project's own line for one of some alternative packages, or else a line for the first of them."""
        entries = [pip_entry(each, Place.at(self.folder), UNEDITABLE) for each in packages]
        listed = (self.reserve.get(canonical(entry.name)) for entry in entries)
        return next((each for each in listed if each and not each.marker), entries[0])

    def package_for(self, module: str) -> str:
        """Return the package that the project lists somewhere and that is named like a module, if there is one."""
        return next((each for each in _spellings(module) if each in self.reserve and not self.is_itself(each)), "")

    def as_inputs(self) -> list[object]:
        """Return what the lists that are installed by default ask for, so that a change in them renews the lock."""
        if not self.is_taken_by_default:
            return []
        pythons = sorted({"", *(each.python for each in self.lists.runs)})
        wanted = (each for python in pythons for listed in self.lists.chosen(python) for each in self._of_list(listed))
        lines = ([each.entry.requirement, each.entry.marker, each.entry.location] for each in wanted)
        return [*map(list, dict.fromkeys(map(tuple, lines)))]

    def unread_beside(self, known: Sequence[Unread]) -> list[Unread]:
        """Return the lists of test dependencies that could not be read, less the `known` files."""
        errors = self.lists.unread if self.code.has_tests else ()
        found = (unread_at(error.place, error.cause, self.folder, is_main=False) for error in errors)
        return [each for each in found if all(each.place != other.place for other in known)]

    def _of_list(self, listed: DependencyList) -> list[Wanted]:
        """Return a list's packages, within its constraints, less those that only linting or documents need."""
        imported = {canonical(module.partition(".")[0]) for module, _ in self.code.at_collection}
        bounds = {canonical(each.name): each.versions for each in listed.entries if each.constraint and not each.marker}
        private = self._private(listed)
        kept = []
        for entry in listed.entries:
            name = canonical(entry.name)
            if _is_usable(entry) and (name in imported or not table.is_not_for_tests(name)):
                if entry in private:
                    entry = replace(entry, refusal=entry.refusal or MAY_BE_PRIVATE)
                kept.append(replace(entry, versions=intersect(entry.versions, bounds.get(name, ""))))
        kept = [*{(each.requirement, each.marker, each.location): each for each in kept}.values()]
        title = listed.title or listed.name
        dropped = {canonical(each.name) for each in listed.entries} - {canonical(each.name) for each in kept}
        indexes = tuple(dict.fromkeys(each for each in _indexes_of(listed) if each.value in self.private_indexes))
        return [Wanted(entry, title=title, indexes=indexes) for entry in _without_orphans(kept, dropped)]

    def _private(self, listed: DependencyList) -> set[Entry]:
        """Return the entries that may be private packages, which a namesake on another index must not replace."""
        if not any(each.value in self.private_indexes for each in _indexes_of(listed)):
            return set()
        unknown = (each for each in listed.entries if not table.knows(each.name))
        return {
            each for each in unknown if not (canonical(each.name) in self.well_known or each.hashes or each.location)
        }

    def _implied(
        self, lists: Sequence[DependencyList], calls: Sequence[Call], listed: Collection[str], modules: ModuleTable
    ) -> Iterator[tuple[Sequence[str], str]]:
        """Yield the alternative packages for each thing that the command, the settings and the tests use, and why."""
        for settings in self.code.settings:
            for text, place in settings.values.get("minversion", ()):
                if re.fullmatch(r"[\d.]+", text) and (self.code.has_tests or calls):
                    yield [f"{settings.runner}>={text}"], f"{self._at(place)} asks for it"
        for call in calls:
            if call.package:
                yield [call.package], f"the command runs {call.tool}"
                yield from self._plugins(_usages_in(call.arguments, _COMMAND), modules, call.package)
        runs = [call for each in lists for call in each.calls if call.runs_tests]
        for call in runs:
            if call.package:
                yield [call.package], f"{self._at(call.place)} runs it"
        if self.runner:
            yield [self.runner], "its tests are written for it"
        if not self.code.has_tests and not any(call.runs_tests for call in calls):
            return
        if self.is_library and not runs and not any(map(table.is_a_runner, listed)):
            runner = self.code.settings[0].runner if self.code.settings else table.default_runner()
            yield [runner], "it has tests, and lists nothing that runs them"
        yield from self._of_settings(modules, with_keys=not any(each.has_packages for each in self.lists.runs))
        yield from self._plugins(self.code.usages, modules, table.default_runner())

    def _of_settings(self, modules: ModuleTable, *, with_keys: bool) -> Iterator[tuple[Sequence[str], str]]:
        """Yield the plugins that the runner's settings use. A key may be left over from a plugin that has gone."""
        for settings in self.code.settings:
            keys = settings.values.items() if with_keys else ()
            usages = [Usage("keys", key, self._at(lines[0].place)) for key, lines in keys if lines]
            for line in settings.values.get("addopts", ())[:1]:
                usages += _usages_in([word.text for word in settings.words("addopts")], self._at(line.place))
            usages += [Usage("fixtures", text, self._at(place)) for text, place in settings.words("usefixtures")]
            for text, place in settings.values.get("filterwarnings", ()):
                category = [*text.split(":"), "", ""][2].strip()
                if "." in category:
                    usages.append(Usage("names", category.rpartition(".")[0], self._at(place)))
            for text, place in settings.words("required_plugins"):
                yield [text], f"{self._at(place)} requires it"
            yield from self._plugins(usages, modules, settings.runner)

    def _plugins(
        self, usages: Iterable[Usage], modules: ModuleTable, runner: str
    ) -> Iterator[tuple[Sequence[str], str]]:
        for feature, name, place in usages:
            if name.partition(".")[0] in self.code.defined:
                continue
            packages = table.plugins_with(feature, name, runner)
            if feature == "names" and not packages:
                row = modules.row(name)
                packages = [str(row.package)] if row and row.package and not row.removed else [self.package_for(name)]
            yield [*filter(None, packages)], f"{place} uses {described(feature, name)}"

    def _at(self, place: Place) -> str:
        return place_in(self.folder, place)


def read_suite(project: ProjectDistribution, code: Code, main: Manifest, book: Rulebook) -> Suite:
    """Read what a project's files say of its tests. `main` is the file that its environment is made from."""
    layout = project.layout
    homes = [project.root, *(project.root / name for name in project.modules.names(project.root) if name[0] != ".")]
    is_library = any(layout.build_text(home) for home in homes if not layout.is_aside(home / "setup.py"))
    lists = read_lists(project.folder, layout.name, Reading(read_source, host_platform()))
    of_main = {option.value for _, option in main.index_options()}
    named = {option.value for each in _all_of(lists) for option in _indexes_of(each)}
    is_mirror = Vocabulary(book).is_mirror
    private = {each for each in named - of_main if not (is_public(each) or is_mirror(each) or is_vendors(each, book))}
    rows = filter(None, map(book.modules.row, book.modules.names))
    known = {row.package.name for row in rows if row.package} if private else set()
    modules = {use.module for use in code.uses}
    return Suite(project.folder, layout.name, is_library, code.suite, lists, code.test_runner, modules, private, known)


def _all_of(lists: StatedLists) -> list[DependencyList]:
    return [*lists.runs, *lists.jobs, *lists.named]


def _indexes_of(listed: DependencyList) -> list[Option]:
    """Return the options by which a list names indexes and pages."""
    options = (option for entry in listed.entries for option in entry.options)
    return [each for each in options if each.name in INDEX_OPTIONS and each.name != "--trusted-host"]


def described(feature: table.Feature, name: str) -> str:
    """Return words for something that a plugin gives, such as "the fixture mocker"."""
    kinds = {"options": "the option", "keys": "the setting", "marks": "the mark", "names": "the module"}
    return f"{kinds.get(feature, 'the fixture')} {name}"


def place_in(folder: Path, place: Place) -> str:
    """Return a place's file, from the project's folder, with its line."""
    return f"{Path(os.path.relpath(place.source.path, folder)).as_posix()}:{place.line}"


def _spellings(module: str) -> list[str]:
    """Return the names that a module's package usually has."""
    names = [canonical(module), canonical(module.partition(".")[0])]
    return [each for name in names for each in (name, f"py{name}", f"python-{name}", f"django-{name}")]


def _packages_like(module: str, modules: ModuleTable) -> list[str]:
    row = modules.row(module)
    return [row.package.name] if row and row.package else _spellings(module)


def _usages_in(arguments: Sequence[str], place: str) -> list[Usage]:
    """Return the options among a runner's arguments, with the plugins that `-p` loads and the keys that `-o` sets."""
    found = []
    for word, following in zip(arguments, [*arguments[1:], ""]):
        if word.startswith("-p"):
            found.append(Usage("names", word[2:] or following, place))
        elif word in ("-o", "--override-ini"):
            found.append(Usage("keys", following.partition("=")[0].lower(), place))
        elif word.startswith("-"):
            found.append(Usage("options", option_in(word), place))
    return [each for each in found if ":" not in each.name]


def _is_usable(entry: Entry) -> bool:
    """Return whether an entry asks for a package, and is no option, constraint or line that pip would reject."""
    return bool(entry.name or entry.location) and not entry.constraint and not entry.fault


def _without_orphans(entries: Sequence[Entry], dropped: set[str]) -> list[Entry]:
    """Return the entries less those that a compiled list has only for the sake of dropped packages, as `# via` says."""
    parents = {}
    for entry in entries:
        via = _VIA.match(entry.place.source.text, entry.place.end)
        if via and not re.search(r"-r |\(", via[1]):
            parents[entry] = {*map(canonical, re.findall(r"[\w.-]+", re.sub(r"-c \S+", "", via[1])))}
    while orphans := [entry for entry, names in parents.items() if names and names <= dropped]:
        for entry in orphans:
            dropped.add(canonical(entry.name))
            del parents[entry]
    return [entry for entry in entries if not entry.name or canonical(entry.name) not in dropped]
