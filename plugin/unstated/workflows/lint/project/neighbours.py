"""This module searches the files around a list of packages for other ways in which its project gets packages.

What it finds only ever lessens a finding, so it goes by words, and does not parse.
"""

from __future__ import annotations

import os
import re
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Collection, Iterator, NamedTuple, Sequence

from unstated.checks.project.layout import known_packages, searchable_text
from unstated.checks.project.listing import LISTS_PACKAGES
from unstated.checks.project.own_modules import OwnModules
from unstated.facts.manifests.entries import Reading
from unstated.facts.manifests.projects import DOCKERFILE, read_all
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.model.facts import Package
from unstated.model.specs import canonical
from unstated.model.versions import contains, parse_version
from unstated.workflows.lint.context import LintContext
from unstated.workflows.lint.installs.image import Container
from unstated.workflows.lint.project.scope import Role, folders_above, is_a_folder_of_lists, role_of

_MOST_FILES = 200
_GUIDE = re.compile(r"(?i)(readme|install|setup|getting[_-]?started|quick[_-]?start)[\w.-]*(?<!\.py)(?<!\.cfg)")
_SCRIPT = re.compile(rf"(?i).*\.(sh|bat|cmd|ps1|def)|makefile|{DOCKERFILE}")
_ALSO_LISTS = re.compile(r"(?i).*constraints.*\.txt|cog\.yaml|manifest\.json|package\.xml|(apt|packages)\.txt")
_FOLDERS_OF_GUIDES = re.compile(r"(?i)docs?|docker|scripts")
_ON_THE_DOCUMENTS = re.compile(r"(?i)docs?/readme.*")  # it says how to build them
_INSTALLS = re.compile(
    r"\b(?:pip[\d.]*|conda|(?:micro)?mamba|mim|uv|poetry|pipenv) +(?:install|add|create)\b([^\n#;&|`]*)"
)
_INSTALLS_ON_THE_SYSTEM = re.compile(r"\b(?:apt|apt-get|apk|brew|dnf|yum)\b.*|(?m:^sdk:.*)")
_TAKES_A_VALUE = re.compile(r"-[cfinpt]|--(channel|name|prefix|find-links|(extra-)?index-url|trusted-host|constraint)")
_ON_SETTING_UP = re.compile(r"(?i)install|require|depend|set ?up|prereq|environment|getting started|need")
_LINES_ON_SETTING_UP = 15
_ONE_PYTHON = re.compile(r"(?i)\bpython[ =:v*_`-]{0,4}(\d\.\d+)(?![\d.]*[*`]* *(\+|(or|and) |\d))")


class Neighbour(NamedTuple):
    """A neighbour is the text of a file near the list, or of the project's own strings."""

    name: str
    text: str


class Neighbours:
    """This class holds the guides, the scripts and the other lists of one project, and of any that it is part of."""

    def __init__(self, context: LintContext, root: Path, code_strings: Collection[str]) -> None:
        self._context = context
        self._root = root
        self._modules = OwnModules()
        self._above = [folder for folder in folders_above(root) if self._is_a_project(folder)]
        manifest = context.manifest
        own = {entry.place.source.path.resolve(): entry.place.source for entry in [*manifest.conda, *manifest.pip]}
        self._own = [Neighbour(source.path.name, source.text) for source in {manifest.source, *own.values()}]
        files = [path for path in islice(self._files(), _MOST_FILES) if path.resolve() not in own]
        self._lists = [path for path in files if self._is_a_list(path) and path != manifest.source.path.absolute()]
        self._guides = [self._read(path) for path in files if _GUIDE.fullmatch(path.name)]
        self._scripts = [path for path in files if _SCRIPT.fullmatch(path.name)]
        self._code = Neighbour("the code", "\n".join(sorted(code_strings)))

    def instructs(self, names: Collection[str]) -> bool:
        """Return whether a guide, a script or the code has a command that installs a package of one of these names."""
        pattern = _any_of(names)
        return any(pattern.search(command.text) for command in self._commands)

    def that_names(self, names: Collection[str]) -> str:
        """Return a list of packages, or a guide's set-up section, that has one of these names, or else ""."""
        whole = _any_of(names, r"[\w.-]")
        found = [each for each in self._own if whole.search(each.text)]
        found += [each for each in [*self._list_texts, *self._parts_on_setting_up] if _any_of(names).search(each.text)]
        return found[0].name if found else ""

    def has_module(self, top: str) -> bool:
        """Return whether an enclosing project has a top-level module, or .gitignore or .gitmodules names it."""
        if top == self._root.name and self._modules.is_package(self._root):
            return True
        for home in (home for folder in self._above for home in (folder, folder / "src")):
            names = self._modules.names(home)
            if f"{top}.py" in names or (top in names and self._modules.is_package(home / top)):
                return True
        return bool(re.search(rf"(?mi)(^|/|= *){re.escape(top)}(\.py|\.git)?/?[ \t]*$", self._told_to_git))

    def has_folder(self, name: str) -> bool:
        """Return whether the project's own folder, or any in a larger project, has a name."""
        return name == self._root.name or any(name in self._modules.names(folder) for folder in self._above)

    @cached_property
    def has_other_lists(self) -> bool:
        """Return whether another file may be the list of what the code needs."""
        return any(role_of(path) is not Role.OTHER_WORK for path in self._lists)

    @cached_property
    def that_installs_more(self) -> str:
        """Return a file by which the environment may get packages that the list does not bring, or else ""."""
        above = [path for path in self._lists if path.parent in self._above and self._brings_more(path)]
        if above:
            return self._name(above[0])
        if "pip" in self._code.text.split("\n"):  # as in [sys.executable, "-m", "pip", "install", name]
            return self._code.name
        images = [path for path in self._scripts if not self._is_installed_by_hand and self._starts_with_packages(path)]
        if images:
            return self._name(images[0])
        return next((name for name, word in self._installed_beside if self._adds_something(word)), "")

    def that_holds_back(self, package: Package) -> str:
        """Return a file by which the environment may get another release of a package than the list gives, or ""."""
        if re.fullmatch(r"===?[^,*]+", self._context.asked(package.name)):
            return ""
        lists = [path for path in self._lists if role_of(path) is not Role.OTHER_WORK or "constraints" in path.name]
        name = _any_of({package.name, package.conda_name or package.name}, r"[\w.-]").pattern
        for neighbour in [*map(self._read, lists), *self._commands, *self._parts_on_setting_up]:
            for sign, version in re.findall(
                rf"{name} *(?:>=? *[\d.]+ *, *)?(==?|<=?|~=) *(\d+(?:\.\d+)*)", neighbour.text
            ):
                versions = f"{sign}{version}" if sign[0] == "<" else f"=={version}.*"
                if not contains(versions, package.version):
                    return neighbour.name
        pinned = (
            name for name, word in self._installed_beside if re.search("[^>]=|<", word) and self._adds_something(word)
        )
        return next(pinned, "")

    def that_names_an_older_python(self, python: str) -> str:
        """Return a guide that names a Python before the given one, and does not add "or later"; or else ""."""
        for guide in self._guides:
            if any(parse_version(found[1]) < parse_version(python) for found in _ONE_PYTHON.finditer(guide.text)):
                return guide.name
        return ""

    def _files(self) -> Iterator[Path]:
        for top in (self._root, *self._above):
            names = sorted(self._modules.names(top))
            folders = [top / name for name in names if is_a_folder_of_lists(name) or _FOLDERS_OF_GUIDES.fullmatch(name)]
            for folder in (top, *folders):
                paths = (folder / name for name in sorted(self._modules.names(folder)))
                yield from (
                    p for p in paths if self._is_a_list(p) or _GUIDE.fullmatch(p.name) or _SCRIPT.fullmatch(p.name)
                )

    def _is_a_project(self, folder: Path) -> bool:
        names = self._modules.names(folder)
        return ".git" in names or any(LISTS_PACKAGES.fullmatch(name) or _GUIDE.fullmatch(name) for name in names)

    def _is_a_list(self, path: Path) -> bool:
        if path.parent != self._root and _FOLDERS_OF_GUIDES.fullmatch(path.parent.name):
            return False
        is_among_lists = is_a_folder_of_lists(path.parent.name) and path.suffix in (".txt", ".in", ".yml", ".yaml")
        return bool(is_among_lists or LISTS_PACKAGES.fullmatch(path.name) or _ALSO_LISTS.fullmatch(path.name))

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._root)).as_posix()

    def _read(self, path: Path) -> Neighbour:
        return Neighbour(self._name(path), searchable_text(path).replace("\\\n", " "))

    @cached_property
    def _list_texts(self) -> list[Neighbour]:
        return [*map(self._read, self._lists)]

    @cached_property
    def _told_to_git(self) -> str:
        tops = (self._root, *self._above)
        return "\n".join(searchable_text(top / name) for top in tops for name in (".gitmodules", ".gitignore"))

    @cached_property
    def _commands(self) -> list[Neighbour]:
        """Return the install commands of each guide and script, of the list's own comments, and of the code."""
        found = []
        for name, text in [*self._guides, *map(self._read, self._scripts), *self._own, self._code]:
            commands = [
                match[0] for pattern in (_INSTALLS, _INSTALLS_ON_THE_SYSTEM) for match in pattern.finditer(text)
            ]
            found.append(Neighbour(name, "\n".join(commands)))
        return found

    @cached_property
    def _parts_on_setting_up(self) -> list[Neighbour]:
        found = []
        for name, text in self._guides:
            kept = []
            last = -1
            for number, line in enumerate(re.sub(r"(?i)(pull|feature) requests", "", text).split("\n")):
                if _ON_SETTING_UP.search(line):
                    last = number + _LINES_ON_SETTING_UP
                if number <= last:
                    kept.append(line)
            found.append(Neighbour(name, "\n".join(kept)))
        return found

    @cached_property
    def _is_installed_by_hand(self) -> bool:
        """Return whether a guide tells its readers to install the list, so that they get nothing from an image."""
        own_name = self._context.manifest.source.path.name
        commands = (command for guide in self._guides for command in _INSTALLS.findall(guide.text))
        return any(own_name in _operands(command.split()) for command in commands)

    @cached_property
    def _installed_beside(self) -> list[tuple[str, str]]:
        """Return the file's name and the argument for each argument of the nearby install commands.

        The commands are those of the guides, and of the scripts that also install the linted list.
        """
        own_name = self._context.manifest.source.path.name
        guides = [each for each in self._guides if not _ON_THE_DOCUMENTS.fullmatch(each.name)]
        scripts = [each for each in map(self._read, self._scripts) if own_name in each.text]
        if self._is_installed_by_hand:
            scripts = [each for each in scripts if not re.fullmatch(DOCKERFILE, Path(each.name).name.lower())]
        found = []
        for name, text in [*guides, *scripts]:
            for command in _INSTALLS.findall(text):
                found += [(name, word) for word in _operands(command.split())]
        return list(dict.fromkeys(found))

    def _adds_something(self, word: str) -> bool:
        """Return whether an argument of an install command may bring a package that the list does not."""
        if re.fullmatch(r"\./?(\[.*)?", word):
            return any(self._brings_more(path) for path in self._lists if path.stem in ("setup", "pyproject"))
        if word.endswith((".txt", ".in", ".yml", ".yaml")):
            named = [path for path in self._lists if path.name == Path(word).name]
            is_own = any(each.name == Path(word).name for each in self._own)
            return not is_own and role_of(Path(word)) is not Role.OTHER_WORK and all(map(self._brings_more, named))
        if "/" in word:
            return canonical(self._root.name) not in canonical(word)
        name = canonical(re.split(r"[^\w.-]", word)[0])
        is_the_project = name in map(canonical, (self._root.name, *self._modules.names(self._root)))
        return bool(name) and not is_the_project and not self._is_there(self._context.book.names.keys(name))

    def _is_there(self, keys: Sequence[str]) -> bool:
        pins = self._context.solution.pins if self._context.solution else {}
        return any(key in pins or key in known_packages()["tools"] for key in keys)

    def _brings_more(self, path: Path) -> bool:
        """Return whether another list of what the code needs names a package that this one does not bring."""
        if role_of(path) is Role.OTHER_WORK or _ALSO_LISTS.fullmatch(path.name):
            return False
        try:
            manifest = read_all(path, Reading(read_source, self._context.platform))[0]
        except Unreadable:
            return True
        entries = [entry for entry in [*manifest.conda, *manifest.pip] if not entry.constraint and not entry.marker]
        named = [self._context.key(entry) for entry in entries if entry.name or entry.location not in ("", ".")]
        return not all(self._is_there([key]) for key in named)

    def _starts_with_packages(self, path: Path) -> bool:
        """Return whether a file is a Dockerfile that installs the list on an image that may have packages already."""
        own_name = self._context.manifest.source.path.name
        if not re.fullmatch(DOCKERFILE, path.name.lower()) or own_name not in searchable_text(path):
            return False
        try:
            stages = read_all(path, Reading(read_source, self._context.platform))
        except Unreadable:
            return True
        return any(Container(stage, self._context.book).has_python_packages for stage in stages if stage.pip)


def _operands(words: Sequence[str]) -> Iterator[str]:
    """Yield the arguments of an install command that are neither options nor their values."""
    for before, word in zip(["", *words], words):
        if not word.startswith("-") and not _TAKES_A_VALUE.fullmatch(before):
            yield word.strip("\"'")


def _any_of(names: Collection[str], inside_a_name: str = "[a-z0-9]") -> re.Pattern[str]:
    """Return a pattern for any of the names, however it is punctuated, where it is not part of a longer one."""
    spelled = "|".join("[-_. ]".join(map(re.escape, re.split("[-_.]", name))) for name in sorted(names))
    return re.compile(rf"(?i)(?<!{inside_a_name})(?:{spelled})(?!{inside_a_name})")
