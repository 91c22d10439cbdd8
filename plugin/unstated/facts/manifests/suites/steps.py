"""This module follows the commands of a test run, and notes what they install and which test tools they start."""

from __future__ import annotations

import re
import shlex
from pathlib import Path, PurePosixPath
from typing import Iterator, Mapping, Sequence

from unstated.facts.manifests.entries import UNEDITABLE, Entry, Reading
from unstated.facts.manifests.excerpts import Excerpt, characters_at
from unstated.facts.manifests.invocations import SHELL, pip_command, program_of, unwrapped, without_interpreter
from unstated.facts.manifests.pyproject import Part
from unstated.facts.manifests.requirements import argument_entry, pip_entry, with_includes
from unstated.facts.manifests.scripts import Script, ScriptManifest
from unstated.facts.manifests.shell import Command, Runs, commands, folder_after
from unstated.facts.manifests.suites.dependency_list import EVERY, Call, DependencyList
from unstated.facts.manifests.suites.make_targets import recipe_lines
from unstated.facts.manifests.suites.table import tool_named
from unstated.model.source import Place
from unstated.model.specs import canonical

_PYTHON = re.compile(r"(python|pypy)[\d.]*|\$\{?(?i:\w*python\w*)\}?")
_VERSIONED_PYTHON = re.compile(r"python(\d\.\d+)")
_STARTS_ANOTHER = re.compile(r"sudo|env|time|timeout|exec|nice|xvfb-run|catchsegv|travis_\w+|retry|uvx|pipx")
_MANAGERS = ("uv", "poetry", "pdm", "pipenv", "hatch", "rye", "pixi", "conda", "mamba", "micromamba")
_TEST_SCRIPT = re.compile(r"(run[_-]?)?tests?(_all|_\w+)?(\.py)?")
_OF_EXTRAS = ("--extra", "--extras", "-E")
_OF_GROUPS = ("--group", "--only-group", "--with", "--only", "-G", "-dG")
_WITHOUT_DEFAULT_GROUPS = ("--no-dev", "--only", "--only-group", "--no-default-groups", "--prod", "--production")
_DEEPEST = 4  # scripts and targets that start one another
_MOST_FOLLOWED = 50


class Steps:
    """This class gathers one dependency list from requirement lines and shell commands. Nothing is run."""

    def __init__(self, found: DependencyList, folder: Path, reading: Reading, place: Place) -> None:
        self._found = found
        self._reading = reading
        self._script = Script(ScriptManifest(place.source), reading)
        self._script.files.put(".", folder)
        self._followed: set[object] = set()

    def finish(self) -> DependencyList:
        """Return the list, with all that the commands have installed."""
        self._found.entries += self._script.finish().pip
        return self._found

    def require(self, text: str, place: Place) -> None:
        """Add a line that is written as in a requirements file, with the files that it includes."""
        entry = pip_entry(text, place, UNEDITABLE)
        self._found.entries += with_includes([entry], place.source.path, self._reading.read)

    def run_words(self, words: Sequence[str], place: Place) -> None:
        """Follow one command that no shell reads."""
        self.run_text(shlex.join(words), place)

    def run_text(self, text: str, place: Place, variables: Mapping[str, str] | None = None) -> None:
        """Follow a shell's text that stands at `place`."""
        self._run(_excerpt(text, place), {"PWD": ".", **(variables or {})}, 0)

    def _run(self, text: Excerpt, variables: Mapping[str, str], depth: int) -> None:
        for command in commands(text, variables):
            if command.runs is not Runs.UNPARSED:
                self._install(command)
                self._found.calls += _calls([word.text for word in command.words], command.words[0].place)
                versioned = _VERSIONED_PYTHON.fullmatch(unwrapped(command).words[0].text)
                if versioned and command.runs is Runs.ALWAYS:
                    self._found.interpreters.add(versioned[1])
                if depth < _DEEPEST:
                    self._follow(unwrapped(command), depth + 1)

    def _install(self, command: Command) -> None:
        """Note what a command installs, unless that depends on a condition."""
        if command.runs is not Runs.ALWAYS:
            return
        texts = [word.text for word in command.words]
        words = without_interpreter(unwrapped(command).words)
        pip = pip_command(words)
        if pip and pip.subcommand in ("install", "sync"):
            self._script.run(command, UNEDITABLE)
            self._found.entries += _folders_among(command)
            self._found.parts += _parts_among(texts)
        elif program_of(command.words[0]) in _MANAGERS and {"install", "sync", "run"}.intersection(texts[1:3]):
            self._found.parts += _parts_among(texts)
            self._found.parts += _default_groups(program_of(command.words[0]), texts[1:])

    def _follow(self, command: Command, depth: int) -> None:
        """Follow the text of `sh -c`, a shell script of the project, or the targets of `make`."""
        first, *rest = command.words
        program = program_of(first)
        texts = [word.text for word in rest]
        is_shell = bool(SHELL.fullmatch(program)) or program in ("source", "")  # "" is `.`
        if is_shell and any(re.fullmatch(r"-[a-z]*c[a-z]*", text) for text in texts):
            for word in [word for word in rest if not word.text.startswith("-")][:1]:
                self._run(word.excerpt, command.variables, depth)
        elif program in ("make", "gmake"):
            makefile = self._file("Makefile", command) or self._file("GNUmakefile", command)
            if makefile and self._is_new((makefile, *texts)):
                for text, place in recipe_lines(self._reading.read(makefile), texts):
                    self._run(_excerpt(text, place), command.variables, depth)
        elif is_shell or "/" in first.text:
            name = next((text for text in texts if not text.startswith("-")), "") if is_shell else first.text
            file = self._file(name, command)
            if file and (is_shell or _is_a_shell_script(file)) and self._is_new(file):
                source = self._reading.read(file)
                self._run(Excerpt.of(source, characters_at(source, 0, len(source.text))), command.variables, depth)

    def _file(self, name: str, command: Command) -> Path | None:
        path = folder_after(command.variables.get("PWD", "."), name)
        found = None if path.startswith(("/", "..")) else self._script.files.find(path)
        return found if isinstance(found, Path) else None

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._followed and len(self._followed) < _MOST_FOLLOWED
        self._followed.add(key)
        return is_new


def _is_a_shell_script(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            return file.suffix == ".sh" or bool(re.match(rb"#!.*\b(ba|da|z)?sh\b", stream.readline(100)))
    except OSError:
        return False


def _excerpt(text: str, place: Place) -> Excerpt:
    """Return a text as an excerpt. Each line is placed where the file has it, or else at `place` as a whole."""
    spans = []
    offset = place.start
    lines = text.replace("\r\n", "\n").splitlines(keepends=True)
    for line in lines:
        start = place.source.text.find(line.strip()[:12], offset, min(place.end, offset + 2000))
        offset = max(offset, start)
        spans += [(offset, offset + 1)] * len(line)
        if start >= 0 and len(lines) > 1:
            offset = place.source.line_at(start).end
    return Excerpt(place.source, "".join(lines), spans)


def _folders_among(command: Command) -> Iterator[Entry]:
    """Yield the local folders that an install names, with their extras, by their paths from the project's folder."""
    for word in command.words[1:]:
        found = re.fullmatch(r"(?:-e ?)?(\.|\.?/?[\w./-]*/[\w.-]*)(\[[\w, .-]*\])?", word.text)
        if found and PurePosixPath(found[1]).suffix not in (".txt", ".in", ".pip", ".toml"):
            path = folder_after(command.variables.get("PWD", "."), found[1])
            yield argument_entry(f"./{path}{found[2] or ''}", word.place, UNEDITABLE, is_editable=False)


def _parts_among(texts: Sequence[str]) -> Iterator[Part]:
    """Yield the extras and groups that the options of pip, uv, Poetry or pdm name."""
    words = [part for text in texts for part in (text.split("=", 1) if text.startswith("--") else [text])]
    if "--all-extras" in words:
        yield Part("extra", EVERY)
    for option, value in zip(words, words[1:]):
        for name in map(canonical, re.findall(r"[\w.-]+", value)):
            if option in _OF_EXTRAS or option == "-G":
                yield Part("extra", name)
            if option in _OF_GROUPS:
                yield Part("group", name)


def _default_groups(manager: str, arguments: Sequence[str]) -> list[Part]:
    """Return the groups for tests and development that a manager's command installs without naming them."""
    options = {word.partition("=")[0] for word in arguments}
    if manager == "pipenv":
        names = ["dev"] if options & {"--dev", "-d"} else []
    elif manager in ("poetry", "pdm") and "run" not in arguments[:1]:
        names = ["test", "tests", "testing", "dev"]
    else:
        names = ["dev"] if manager in ("uv", "rye") else []
    return [Part("group", name) for name in names if options.isdisjoint(_WITHOUT_DEFAULT_GROUPS)]


def _calls(words: Sequence[str], place: Place) -> Iterator[Call]:
    """Yield the tools that a command starts, as `coverage run -m pytest` starts two."""
    while words:
        program = PurePosixPath(
            re.sub(r"^\$\((?:which|command -v) (.*)\)$|^\$\{?\w+\}?(?=[a-z])", r"\1", words[0])
        ).name
        rest = words[1:]
        tool = tool_named(program)
        if tool:
            yield Call(program, tool.package, tuple(rest), place, tool.runs_tests)
        elif _is_a_test_script(words[0], rest):
            yield Call(program, "", tuple(rest), place, True)
        if _PYTHON.fullmatch(program):
            words = _started_by(rest, with_value=("-W", "-X"))
        elif program.startswith("coverage") and "run" in rest[:1]:
            words = _started_by(rest[1:], with_value=("--source", "--rcfile", "--include", "--omit", "--context"))
        elif _STARTS_ANOTHER.fullmatch(program) or (program in _MANAGERS and "run" in rest[:3]):
            words = _wrapped_in(rest)
        else:
            return


def _is_a_test_script(program: str, arguments: Sequence[str]) -> bool:
    """Return whether a command runs a script or a module of tests, or the `test` command of a setup.py or of Django."""
    name = PurePosixPath(program).name
    if name in ("setup.py", "manage.py", "django", "django-admin", "django-admin.py"):
        return not {"test", "pytest", "nosetests"}.isdisjoint(arguments)
    if name.endswith(".py") or "/" in program:
        return bool(_TEST_SCRIPT.fullmatch(name))
    return "." in name and bool(_TEST_SCRIPT.fullmatch(name.rpartition(".")[2]))  # a module, such as pkg.tests


def _started_by(arguments: Sequence[str], with_value: Sequence[str]) -> Sequence[str]:
    """Return the module or the script that an interpreter's arguments name, and what follows it."""
    for number, word in enumerate(arguments):
        module = re.fullmatch(r"-[A-Za-z]??m([\w.]*)", word)
        if module:
            return [*filter(None, [module[1]]), *arguments[number + 1 :]]
        if word == "-c":
            break
        if not word.startswith("-") and not (number and arguments[number - 1] in with_value):
            return arguments[number:]
    return []


def _wrapped_in(arguments: Sequence[str]) -> Sequence[str]:
    """Return the command among a wrapper's arguments: from the first word that names Python or a known tool."""
    for number, word in enumerate(arguments):
        is_a_value = number and arguments[number - 1] in (*_OF_EXTRAS, *_OF_GROUPS, "-n", "--name", "--python", "-p")
        name = PurePosixPath(word).name
        if not is_a_value and (_PYTHON.fullmatch(name) or tool_named(name)):
            return arguments[number:]
    return []
