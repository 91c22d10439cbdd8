"""This module gathers what a project's folder says of its requirements, its date and its Python."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Callable, Collection, Iterator, NamedTuple, Sequence

from unstated.base.errors import InputError
from unstated.checks.project.code import Code, Unread, read_code
from unstated.checks.project.distribution import ProjectDistribution
from unstated.facts.machine.host import host_platform
from unstated.facts.manifests import YAML_SUFFIXES
from unstated.facts.manifests.entries import Manifest, Reading
from unstated.facts.manifests.guides.alternatives import Machine
from unstated.facts.manifests.guides.checkout import BUILD_FILES, Checkout
from unstated.facts.manifests.guides.finding import find_instructions
from unstated.facts.manifests.guides.reading import Reader
from unstated.facts.manifests.guides.vocabulary import Vocabulary
from unstated.facts.manifests.projects import read_all, read_any
from unstated.facts.manifests.pythons import OWN, named_pythons
from unstated.facts.manifests.requirements import unread_includes, with_includes
from unstated.facts.manifests.source import Unreadable, read_source
from unstated.facts.manifests.suites.ci_pythons import ci_pythons
from unstated.installers.uv.exporting import lock_exporter
from unstated.model.pythons import is_old
from unstated.model.specs import canonical
from unstated.rulebook import Rulebook
from unstated.workflows.setup.git_dates import last_change, last_substantial_change, shallow_tip_date
from unstated.workflows.setup.inline_requirements import InlineRequirements, unread_at
from unstated.workflows.setup.instructed import is_aside, with_instructions
from unstated.workflows.setup.suite import Suite, read_suite

# These can tie a package to a source, so what another file means is in doubt while one of them is unread.
_WITH_SOURCES = ("pylock.toml", "uv.lock", "poetry.lock", "pdm.lock", "pipfile.lock", "pipfile", "pyproject.toml")
# The most exact come first. The folders are searched only where the top has none.
_FILES = (
    *("pylock.toml", "uv.lock", "poetry.lock", "pdm.lock", "requirements.txt", "Pipfile.lock"),
    *("environment.yml", "environment.yaml", "pixi.toml", "Pipfile", "pyproject.toml", "setup.py", "setup.cfg"),
    *("pylock.*.toml", "requirements*.txt", "*env*.yml", "*env*.yaml"),
)
_MAIN_LISTS = ("base", "default", "main", "common", "core", "install", "runtime", "requirements")
_BELOW = (
    *("binder/*", ".binder/*", *(f"requirements/{name}.txt" for name in _MAIN_LISTS), "requirements/*.txt"),
    *("*/requirements.txt", "*/environment.yml", "*/*env*.yml", "*/*env*.yaml"),
)
_MAY_LIST = re.compile(r"(?i).*\.(txt|ya?ml|toml|lock)|setup\.(py|cfg)|pipfile")
_UPKEEP = re.compile(r"(?i)(tests?|testing|tasks|tools|scripts|dev|release|maint\w*)/")  # folders beside a package
_LISTS_NONE = re.compile(r"(?i)(^|/)docs?/|(?<!requirements/)runtime|apt\.|unstated")


class ProjectFiles(NamedTuple):
    """This record holds all that `setup` has read in a project's folder. The best of its `manifests` is first."""

    folder: Path
    manifests: list[Manifest]
    code: Code
    hints: dict[str, list[str]]  # the Pythons that each file names, the oldest first
    code_date: str
    suite: Suite
    unread: Sequence[Unread] = ()  # the files that state requirements and could not be read
    scripts: Sequence[Manifest] = ()  # what the main code's scripts ask for in their own comments, beside any file
    tip_date: str = ""  # that of a shallow clone's newest commit, which may be long after any change that matters
    settled_date: str = ""  # when work on its code ended, if only housekeeping has followed since
    with_tests: bool = True  # whether its test suite counts
    built_modules: Collection[str] = ()  # the top-level modules that the planned builds of its tree are to give

    def for_python(self, python: str) -> ProjectFiles:
        """Return the project with its code as a version of Python reads it, which differs for an old one."""
        if not is_old(python):
            return self
        code = read_code(ProjectDistribution(self.folder), host_platform(), python, with_tests=self.with_tests)
        return self._replace(code=code)

    def date_of(self, manifest: Manifest) -> str:
        """Return the day on which a manifest's file was last changed, or "" if git does not know."""
        return last_change(self.folder, manifest.source.path.absolute()) if manifest.source.text else self.code_date


def read_project_files(
    folder: Path, file: Path | None, uv: Callable[[], str], book: Rulebook, machine: Machine, *, with_tests: bool = True
) -> ProjectFiles:
    """Read a project's folder without running its code. Raise InputError if it has nothing to go by.

    `uv` finds the uv program, and is called only for a uv.lock. Among the alternatives that the project's instructions
    offer, those for `machine` are taken. With a `file`, the instructions are not read.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    distribution = ProjectDistribution(folder)
    code = read_code(distribution, host_platform(), with_tests=with_tests)
    unread: list[Unread] = []
    if file:
        manifests = [_read(file, uv)]
    else:
        manifests, unread = _manifests(folder, uv)
    inline = InlineRequirements(folder, code)
    scripts = inline.of_main_scripts() if manifests and not file else []
    manifests = manifests or [inline.merged()]
    unread += inline.unread
    if not file:
        try:
            manifests = _instructed(folder, manifests, code, uv, book, machine)
        except Unreadable as error:
            unread.append(unread_at(error.place, error.cause, folder, is_main=False))
    if not (file or manifests[0].source.text or manifests[0].pip or code.uses or code.installing):
        causes = "".join(f"; {each.place}: {each.why}" for each in (*unread, *code.unread)[:3])
        raise InputError(f"{folder} has neither a list of requirements nor Python code that imports anything{causes}")
    hints = {file: [python] for file, python in named_pythons(folder, OWN).items() if python != "2.7"}
    hints.update(ci_pythons(folder, Reading(read_source, host_platform())))
    tip_date = shallow_tip_date(folder)
    suite = (
        read_suite(distribution, code, manifests[0], book) if with_tests else Suite(folder, distribution.layout.name)
    )
    unread += suite.unread_beside(unread)
    code_date = last_change(folder, "*.py", "*.ipynb")
    settled_date = last_substantial_change(folder)
    return ProjectFiles(
        folder, manifests, code, hints, code_date, suite, unread, scripts, tip_date, settled_date, with_tests
    )


def is_a_supplement(other: Manifest, main: Manifest, folder: Path) -> bool:
    """Return whether a requirements file adds to the project's main file, as one for tools does, and can't replace it.

    Such a file has under half of the main file's packages.
    """
    path = main.source.path
    is_surely_main = path.parent == folder and path.name in _FILES
    is_surely_main = is_surely_main or (path.parent.name == "requirements" and path.stem in _MAIN_LISTS)
    asks_for_the_project = any(entry.location in (".", "./") for entry in other.pip)
    if not is_surely_main or other.source.path.suffix.lower() != ".txt" or asks_for_the_project:
        return False
    needed, listed = ({canonical(entry.name) for entry in each.pip} - {""} for each in (main, other))
    return not main.conda and 2 * len(needed & listed) < len(needed)


def optional_parts(folder: Path) -> Iterator[Manifest]:
    """Yield the project's extras and groups, which may name the source of a package that another file lists."""
    for path in (folder / "pyproject.toml", folder / "Pipfile"):
        if path.is_file():
            with suppress(Unreadable):  # `ProjectFiles.unread` has it
                yield from read_all(path, Reading(read_source, host_platform()))[1:]


def _instructed(
    folder: Path, plain: list[Manifest], code: Code, uv: Callable[[], str], book: Rulebook, machine: Machine
) -> list[Manifest]:
    """Return the manifests with what the project's instructions say. Raise Unreadable if those can't be read."""
    listed = [entry for each in plain for entry in (*each.conda, *each.pip)]
    vocabulary = Vocabulary(book, listed, (use.module for use in code.uses))
    reader = Reader(Checkout(folder), machine, vocabulary, Reading(read_source, machine.platform))
    has_a_file = bool(plain[0].source.text) or any((folder / name).is_file() for name in BUILD_FILES)
    instructions = find_instructions(reader, has_a_file=has_a_file)
    if not instructions:
        return plain
    return with_instructions(plain, instructions, reader, partial(_read, uv=uv))


def _read(path: Path, uv: Callable[[], str]) -> Manifest:
    """Read a list of requirements. All `pip:` lists of an environment.yml count, though conda keeps only the last."""
    manifest = read_any(path, export_uv_lock=lock_exporter(uv))
    if len(manifest.pip_sections) > 1:
        manifest.pip = with_includes([each for part in manifest.pip_sections for each in part.items], path, read_source)
        manifest.refusals = [*dict.fromkeys([*manifest.refusals, *unread_includes(manifest.pip)])]
    return manifest


def _manifests(folder: Path, uv: Callable[[], str]) -> tuple[list[Manifest], list[Unread]]:
    """Return the project's lists of requirements, in the order of `_FILES`, and the files that could not be read.

    Raise Unreadable for a file that comes before every usable one. A file that matches only `*env*.yml` is exempt,
    since it may be no list of requirements at all.
    """
    found: list[Manifest] = []
    unread: list[Unread] = []
    for patterns in (_FILES, _BELOW):
        for path in dict.fromkeys(_candidates(folder, patterns)):
            try:
                manifest = _read(path, uv)
            except Unreadable as error:
                is_guess = path.suffix.lower() in YAML_SUFFIXES and path.stem.lower() != "environment"
                if not found and not is_guess:
                    raise
                if not is_guess or _mentions_dependencies(error):
                    is_main = not found or path.name.lower() in _WITH_SOURCES
                    unread.append(unread_at(error.place, error.cause, folder, is_main=is_main))
            else:
                if _asks_for_more_than_itself(manifest):
                    found.append(manifest)
        if found:
            break
    return found, unread


def _candidates(folder: Path, patterns: Sequence[str]) -> Iterator[Path]:
    is_a_package = any((folder / name).is_file() for name in BUILD_FILES)
    for pattern in patterns:
        for path in sorted(folder.glob(_any_case(pattern))):
            written = path.relative_to(folder).as_posix()
            is_wanted = _MAY_LIST.fullmatch(path.name) and not _LISTS_NONE.search(written)
            is_for_upkeep = is_a_package and _UPKEEP.match(written)
            if is_wanted and not path.is_dir() and not is_aside(path, folder) and not is_for_upkeep:
                yield path


def _any_case(pattern: str) -> str:
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", pattern)


def _mentions_dependencies(error: Unreadable) -> bool:
    """Return whether an unreadable YAML file is a broken environment file, and not some other configuration."""
    return bool(re.search(r"(?m)^\s*dependencies\s*:", error.place.source.text))


def _asks_for_more_than_itself(manifest: Manifest) -> bool:
    """Return whether a file asks for more than a bare `-e .`, which leaves the requirements to the project's metadata.

    An extra or an index counts as more.
    """
    wanted = [entry for entry in manifest.pip if (entry.name or entry.location) and not entry.constraint]
    others = [entry for entry in wanted if entry.extras or entry.location not in (".", "./")]
    return bool(manifest.conda or manifest.refusals or others or (wanted and manifest.index_options()))
