"""This module finds a project's entry points by its file names, its build files and its instructions."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from unstated._compat import parse_toml
from unstated.base.storage import METADATA, read_text
from unstated.checks.project.own_modules import OwnModules
from unstated.facts.machine.sources import read_project
from unstated.model.specs import canonical

_LONGEST = 1 << 20  # of a file that is only searched
_TESTS = r"(\w+[_-])?tests?([_-]\w+)?|testing|testsuite|e2e|spec"
_SHOWN = (
    r"docs?|documentation|examples?([_-]\w+)?|samples?|demos?|tutorials?|bench\w*|old([_-]\w+)?|legacy|archived?"
    r"|deprecated|backups?|third[_-]?party|3rd_?party|externals?|_?vendor\w*|contrib"
)
_TOOLS = r"scripts?|tools|bin|ci|dev|misc"
_TEST_FILE = re.compile(r"(test_.*|.*_tests?|tests|conftest|run_?tests)\.py")
_HOUSEKEEPING = re.compile(
    r"setup|ez_setup|versioneer|\w*_build|build|noxfile|fabfile|tasks|dodo|pavement|conf|gunicorn.*|hubconf|locustfile"
    r"|(.*[_ -])?(old|backup|bak|copy|tmp|scratch|deprecated|examples?|bench(marks?)?)([_ -].*|\d*)"
)
_USUAL = re.compile(
    r"__main__|run|cli|manage|[aw]sgi|serve(r)?|bot|demo|test|(streamlit_)?app(lication)?"
    r"|(main|train|eval|evaluate|infer|inference|predict)([_-]\w+)?"
)
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_INSTRUCTIONS = re.compile(r"(?i)readme(\.\w+)?|procfile|dockerfile")
_RUNNER = r"(?:python[\d.]*|torchrun|deepspeed|(?:streamlit|uv|poetry|pipenv|fastapi) (?:run|dev)|accelerate launch)"
_RUN_FILE = re.compile(rf"(?m)(?:\b{_RUNNER} +(?:-\S+ +(?:\w\S* +)??){{0,6}}?|^[ \t$>]*\./)([\w./-]+\.py)\b")
_RUN_MODULE = re.compile(r"\bpython[\d.]* +(?:-\w +)*-m +(\w[\w.]*)|\b(?:uvi|guni|hyper)corn\b.*? (\w[\w.]*):\w")
_RUN_SHELL = re.compile(r"(?:\b(?:ba)?sh +|(?<![\w./])\./)([\w./-]+\.sh)\b")
_SCRIPTS = re.compile(
    r"(?ms)^\[(?:project\.(?:gui-)?scripts|tool\.poetry\.scripts)\](.*?)(?=^\[|\Z)"
    r"""|^(?:console|gui)_scripts *=(.*?)(?=^\S|\Z)"""
    r"""|(?:console|gui)_scripts["']?\s*[:=\]](.*?)(?:\][\s,]*(?:[}"')]|$)|\Z)"""
)
_COMMAND = re.compile(r"""= *["']? *(\w[\w.]*) *: *(\w+)[\w.]*(?![\w.]| *\[)""")  # one that needs an extra is optional
_EXTRAS = re.compile(
    r"(?ms)^\[(?:project\.optional-dependencies|options\.extras_require)\].*?(?=^\[|\Z)|extras_require\s*=\s*\{.*?\}"
)


class Entry(NamedTuple):
    """An entry is a file at which the project's main code starts."""

    file: Path
    is_script: bool  # it is run, and not imported
    function: str = ""  # what a console script calls


@lru_cache(maxsize=None)
def known_packages() -> Mapping[str, Any]:
    """Return metadata/project_code.toml, which names the packages that a project's code is searched for."""
    return parse_toml(read_text(METADATA / "project_code.toml"))


def is_usual(path: Path) -> bool:
    """Return whether a file has one of the names that entry scripts are usually given, such as main.py."""
    return bool(_USUAL.fullmatch(path.stem))


def is_housekeeping(path: Path) -> bool:
    """Return whether a file is named as a tool's settings, a test or a leftover copy is."""
    return bool(_HOUSEKEEPING.fullmatch(path.stem) or is_test_file(path))


def is_test_file(path: Path) -> bool:
    """Return whether a test runner would collect a file."""
    return bool(_TEST_FILE.fullmatch(path.name))


class Layout:
    """A layout tells what each place in a project is for. It goes by names, and by searching a few text files."""

    def __init__(self, root: Path, modules: OwnModules) -> None:
        self.root = root
        self._modules = modules
        self._build_texts: dict[Path, str] = {}

    def is_in_tests(self, path: Path) -> bool:
        """Return whether a path is in a folder of tests."""
        return self._is_under(path, _TESTS)

    def is_shown(self, path: Path) -> bool:
        """Return whether a path is in a folder of tests, documents, examples, leftovers or other people's code."""
        return self._is_under(path, f"{_TESTS}|{_SHOWN}")

    def is_aside(self, path: Path) -> bool:
        """Return whether a path is outside the project's own program, as tests, examples and utilities are."""
        return self._is_under(path, f"{_TESTS}|{_SHOWN}|{_TOOLS}")

    def _is_under(self, path: Path, pattern: str) -> bool:
        folders = path.parts[len(self.root.parts) : -1]
        return any(re.fullmatch(pattern, name, re.I) and canonical(name) != self.name for name in folders)

    @cached_property
    def name(self) -> str:
        """Return the canonical name that the build files give the project, or "" if they give none."""
        text = self.build_text(self.root)
        found = re.search(r"""\bname *= *["']?([\w.-]+)""", text)
        return canonical(read_project(self.root).name or found[1]) if found else ""

    def build_text(self, folder: Path) -> str:
        """Return the text of a folder's build files, or "" if they do not make the folder a distribution."""
        if folder not in self._build_texts:
            text = "\n".join(
                searchable_text(folder / name) for name in _BUILD_FILES if name in self._modules.names(folder)
            )
            is_built = re.search(r"(?m)setup\(|^\[(build-system|project|metadata|tool\.poetry)\]", text)
            self._build_texts[folder] = text if is_built else ""
        return self._build_texts[folder]

    def homes(self, top: Path) -> list[Path]:
        """Return the folders in which the top-level modules of a project, or of a part of a project, lie."""
        text = self.build_text(top)
        names = [
            "src",
            *(name for name in ("lib", "python", "source") if re.search(rf"""["'=] *{name}\b["'/\n]""", text)),
        ]
        return [top, *(top / name for name in names if name in self._modules.names(top))]

    def only_in_extras(self, top: Path, module: str) -> bool:
        """Return whether the build files list a package named like the module for an extra, and nowhere else."""
        text = self.build_text(top)
        pattern = re.compile(rf"""(?im)["'\s]{re.escape(module).replace("_", "[_-]")}(?![\w.-]|["']?\s*(:|= *\[))""")
        return bool(pattern.search("".join(_EXTRAS.findall(text)))) and not pattern.search(_EXTRAS.sub("", text))

    def commands(self, top: Path) -> Iterator[Entry]:
        """Yield the console scripts that a folder's build files declare."""
        for section in _SCRIPTS.findall(self.build_text(top)):
            for module, function in _COMMAND.findall("".join(section)):
                found = self._modules.find(top, module, "", self.homes(top))
                if found and found.module:
                    yield Entry(found.module, False, function)

    @cached_property
    def _instructions(self) -> str:
        names = sorted(filter(_INSTRUCTIONS.fullmatch, self._modules.names(self.root)))
        return "\n".join(searchable_text(self.root / name) for name in names)

    def shows_import_of(self, module: str) -> bool:
        """Return whether the README has a line that imports a module."""
        return bool(re.search(rf"(?m)^[ >]*(import {module}\b|from {module}\b\S* import )", self._instructions))

    def instructed(self, files: Sequence[Path]) -> Iterator[Entry]:
        """Yield the files that the README, the Procfile and the Dockerfile run, directly or by a shell script."""
        text = re.sub(r"""["'], *["']""", " ", self._instructions)
        shells = (self.root / name for name in dict.fromkeys(_RUN_SHELL.findall(text)) if self._is_inside(name))
        text = "\n".join([text, *map(searchable_text, shells)]).replace("\\\n", " ")
        for name in dict.fromkeys(_RUN_FILE.findall(text)):
            # A command may follow a `cd`. The files are in order of depth.
            parts = Path(name).parts
            file = next((path for path in files if path.parts[-len(parts) :] == parts), None)
            if file and self._is_runnable(file):
                yield Entry(file, True)
        for module, served in dict.fromkeys(_RUN_MODULE.findall(text)):
            inner = "__main__" if module else ""  # `python -m` runs a package's __main__.py
            found = self._modules.find(self.root, module or served, inner, self.homes(self.root))
            if found and found.module and self._is_runnable(found.files[-1]):
                yield Entry(found.files[-1], bool(module))

    def _is_runnable(self, file: Path) -> bool:
        is_a_utility = self.is_aside(file) and not is_usual(file)
        return not (self.is_shown(file) or is_a_utility or is_housekeeping(file))

    @staticmethod
    def _is_inside(name: str) -> bool:
        return not Path(name).is_absolute() and ".." not in Path(name).parts


def searchable_text(path: Path) -> str:
    """Return the first part of a file that is only searched for words, or "" unless it is a readable plain file."""
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(_LONGEST)
    return ""
