"""This module follows a run of shell commands, and gathers what pip, uv, conda and the system's manager install."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Iterable, Iterator, Mapping, NamedTuple

from unstated.facts.manifests import YAML_SUFFIXES, other_options, read_manifest
from unstated.facts.manifests.arguments import OptionTable
from unstated.facts.manifests.conda_specs import conda_entry
from unstated.facts.manifests.entries import (
    LINE,
    PIP,
    UNEDITABLE,
    Entry,
    Layout,
    Manifest,
    Option,
    Reading,
    SystemPackage,
)
from unstated.facts.manifests.excerpts import Excerpt
from unstated.facts.manifests.invocations import (
    SHELL,
    PipCommand,
    line_of,
    pip_command,
    program_of,
    unwrapped,
    without_interpreter,
)
from unstated.facts.manifests.locks import locked_beside
from unstated.facts.manifests.pip_options import NO_SUCH_OPTION
from unstated.facts.manifests.pipenv import read_pipfile
from unstated.facts.manifests.pyproject import read_pyproject
from unstated.facts.manifests.requirements import (
    Unread,
    argument_entry,
    included,
    logical_lines,
    pip_entry,
    unread_includes,
    with_includes,
)
from unstated.facts.manifests.script_files import ScriptFiles
from unstated.facts.manifests.shell import Command, Runs, commands, folder_after
from unstated.facts.manifests.words import Word, expand, is_computed
from unstated.model.source import Place, Source
from unstated.model.specs import canonical

_INDEXES = {"--default-index": "--index-url", "--index": "--extra-index-url", "--torch-backend": "--extra-index-url"}
_INDEXES.update({name: name for name in ("--index-url", "--extra-index-url", "--find-links", "--no-index")})
_INDEX_VARIABLE = re.compile(r"(PIP|UV)_((EXTRA_)?INDEX_URL|FIND_LINKS|(DEFAULT_)?INDEX|TORCH_BACKEND)")
_CONDA_INSTALL = re.compile(r"(conda|(micro)?mamba)( -\S+)*( env)? (install|create|update)(?= |$)")
_SYSTEM_INSTALL = re.compile(r"(apt(-get)?|apk)\b.*? (install|add)(?= |$)")
_MENTIONS_INSTALL = re.compile(r"(?i)(\b|_)(pip[\d.]*|conda|(micro)?mamba)[\s_}].{0,200}?(install|create|sync)(\b|_)")
# After one of these, nobody can say what the system lacks.
_OPAQUE = re.compile(r"(ba|z)?sh\b|\S+\.sh\b|make .*install|dpkg -i|apt(-get)? .*build-dep|cmake --install|yum|dnf")
_OTHER_INSTALLS = re.compile(
    r"(pipenv|pdm|pixi|hatch|rye|flit) |(uv|poetry)( -\S+( [^- ]\S*)?)* (add|sync|install|update)\b"
    r"|(pip-sync|easy_install|conda-lock)\b|python\S* (setup\.py|-m piptools sync)|(ba)?sh |\S+\.sh\b"
)
_PROJECT_INSTALL = re.compile(r"(uv( -\S+)* sync|(poetry|pdm)( -\S+)* (install|sync))(?= |$)")
_OTHER_PROJECT = re.compile(r" --(project|directory|package)[= ]|^poetry.* -[CP]|^pdm.* -p")
_BRINGS_FILES = re.compile(r"(git|hg|svn|curl|wget|gdown|tar|unzip|cp|mv|ln|make|pip-compile) |.* (export|compile)\b")
_NESTING_LIMIT = 5


class Unchecked(NamedTuple):
    """This class marks a place where a script may install packages that can't be identified without running it."""

    place: Place
    what: str


@dataclass
class ScriptManifest(Manifest):
    """A script manifest is the environment that a Dockerfile's stage or a notebook describes."""

    unchecked: list[Unchecked] = field(default_factory=list)


@dataclass
class Script:
    """A script holds what its commands have installed so far. A later pin replaces an earlier pin."""

    manifest: ScriptManifest
    reading: Reading
    files: ScriptFiles = field(default_factory=ScriptFiles)
    folder: str = "."  # the one in which each shell starts
    step: int = 0
    _pip: dict[object, list[Entry]] = field(default_factory=dict)
    _edited: frozenset[str] = frozenset()  # the paths that a command has changed in place
    _configured: dict[str, str] = field(default_factory=dict)  # by `pip config`, under the names of pip's variables

    def fork(self) -> Script:
        """Return a copy of the script that can go on by itself, as a stage that builds on this stage does."""
        old = self.manifest
        manifest = replace(old, system=[*old.system], conda=[*old.conda], variables={**old.variables})
        manifest.refusals, manifest.unchecked = [*old.refusals], [*old.unchecked]
        return replace(self, manifest=manifest, files=self.files.copy(), _pip=dict(self._pip))

    def finish(self) -> Manifest:
        """Return the manifest of what the commands so far have installed."""
        self.manifest.pip = [entry for entries in self._pip.values() for entry in entries]
        return self.manifest

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables with which each shell of the script starts."""
        return {**self.manifest.variables, "PWD": self.folder}

    def run_shell(self, text: Excerpt, layout: Layout, documents: Mapping[int, Excerpt] | None = None) -> None:
        """Follow each command in the text that one shell is given."""
        for command in commands(text, self.variables, documents):
            self.run(command, layout)

    def run(self, command: Command, layout: Layout, depth: int = 0) -> None:
        """Follow one command, and note what it installs and which files it writes."""
        self.step += 1
        if command.runs is Runs.UNPARSED:
            if _MENTIONS_INSTALL.search(command.words[0].text):
                self._unread(command.words[0].place, "this is not read, since it can't be parsed as a shell's text")
            return
        command = unwrapped(command)
        inner = _inner_script(command, layout) if depth < _NESTING_LIMIT else None
        if inner:
            text, inner_layout = inner
            for each in commands(text, command.variables):
                self.run(
                    each._replace(runs=command.runs) if each.runs is Runs.ALWAYS else each, inner_layout, depth + 1
                )
            return
        python = re.fullmatch(r"(?:python|pip)(3\.\d+)", program_of(command.words[0]))
        command = command._replace(words=without_interpreter(command.words))
        line = line_of(command.words)
        pip = pip_command(command.words)
        is_pip_install = pip is not None and pip.subcommand in ("install", "wheel", "sync")
        conda, system = _CONDA_INSTALL.match(line), _SYSTEM_INSTALL.match(line)
        if system:
            self._system(command.words, system[0].count(" ") + 1, layout if command.runs is Runs.ALWAYS else UNEDITABLE)
        elif (is_pip_install or conda) and command.runs is Runs.PERHAPS:
            self._unchecked(command.words[0].place, "this install depends on a condition")
        elif pip and is_pip_install:
            self.manifest.python_hint = python[1] if python else self.manifest.python_hint
            self._pip_install(pip, command, layout)
        elif pip:
            self._other_pip_command(pip)
        elif conda:
            self._conda_install(command, conda[0].count(" ") + 1, layout)
        else:
            self._other_program(command, line)
        self._note_files(command, line)

    def take(self, entries: Iterable[Entry], *, upgrade: bool = False) -> None:
        """Add one command's entries. A bare name replaces an earlier entry for the package only in an `upgrade`."""
        fresh: dict[object, list[Entry]] = {}
        for entry in entries:
            key: object = canonical(entry.name) if entry.name and not entry.constraint else entry
            fresh.setdefault(key, []).append(entry)
        for key, own in fresh.items():
            if upgrade or key not in self._pip or any(entry.versions or entry.location for entry in own):
                self._pip[key] = own

    def _unchecked(self, place: Place, what: str) -> None:
        self.manifest.has_unseen = True
        self.manifest.unchecked.append(Unchecked(place, what))

    def _unread(self, place: Place, what: str) -> None:
        self.manifest.has_unseen = True
        self.manifest.refusals.append(Unread(place, what))

    def _note_files(self, command: Command, line: str) -> None:
        self.files.has_others |= bool(_BRINGS_FILES.match(line))
        if re.match(r"(sed|perl) (.* )?(-[A-Za-z]*i|--in-place)", line):
            self._edited |= {folder_after(command.variables["PWD"], word.text) for word in command.words[1:]}
        target = command.words[1].text if re.fullmatch(r"tee [^- ]\S*", line) else command.output
        if target and not target.startswith("/dev/"):
            content = command.document if re.fullmatch(r"cat|tee \S+", line) else None
            self.files.put(folder_after(command.variables["PWD"], target), content)

    def _other_program(self, command: Command, line: str) -> None:
        manifest, first = self.manifest, command.words[0]
        if _PROJECT_INSTALL.match(line) and not _OTHER_PROJECT.search(line):
            self._project(".", command, first.place, is_locked=True)
        elif re.fullmatch(r"pipenv (install|sync)( --[\w-]+)*", line):
            self._project(".", command, first.place, is_locked="--skip-lock" not in line, name="Pipfile")
        else:
            is_mentioned = _MENTIONS_INSTALL.search(line) and not re.match(r"(echo|printf|sed|grep|apt\S*) ", line)
            if is_mentioned or _OTHER_INSTALLS.match(line):
                self._unchecked(first.place, f"what `{program_of(first)}` installs here is not followed")
            manifest.has_unseen_system |= bool(_OPAQUE.match(line))
            python = re.match(r"(?:uv (?:venv|python)|pyenv|python(?=3\.\d+ -m venv)).*?(3\.\d+)", line)
            manifest.python_hint = python[1] if python else manifest.python_hint

    def _system(self, words: list[Word], start: int, layout: Layout) -> None:
        with_recommended = not any("no-install-recommends" in word.text for word in words)
        for word in _sorted(words[start:], other_options.SYSTEM)[0]:
            name = re.split(r"[=:@~<>]", word.text)[0]
            self.manifest.system.append(SystemPackage(name, word.place, layout, self.step, with_recommended))

    def _other_pip_command(self, pip: PipCommand) -> None:
        texts = [pip.words[position].text for position in pip.arguments.positions]
        if pip.subcommand == "uninstall":
            for text in texts:
                self._pip.pop(canonical(text), None)
        elif pip.subcommand == "config" and texts[1:] and texts[0] in ("set", "unset"):
            variable = "PIP_" + texts[1].rpartition(".")[2].upper().replace("-", "_")
            self._configured = {**self._configured, variable: " ".join(texts[2:])}

    def _pip_install(self, pip: PipCommand, command: Command, layout: Layout) -> None:
        arguments = pip.arguments
        variables = {**self._configured, **command.variables}
        if arguments.fault:
            self._unread(command.words[0].place, f"this command is not read, since {arguments.fault}")
        if arguments.fault or arguments.has("--dry-run", "--help"):
            return
        self.manifest.has_unseen |= arguments.has("--no-deps", "--target")
        self.manifest.is_dated |= arguments.has("--exclude-newer", "--uploaded-prior-to")
        for option in arguments.unknown:
            lack = NO_SUCH_OPTION if pip.program == "pip" else "we know no option of uv's called"
            self._unchecked(pip.words[option.position].place, f"{lack} {option.name}, so its meaning is left out")
        for option in arguments.named(
            "--group", "--extra", "--all-extras", "--overrides", "--requirements-from-script"
        ):
            self._unchecked(pip.words[option.position].place, f"{option.name} is not followed")
        entries = [*self._pip_entries(pip, command, layout)]
        if entries:
            entries += self._entries_of_variables(variables, pip, command)
        is_set_up = arguments.has("--no-build-isolation") or "PIP_NO_BUILD_ISOLATION" in variables
        upgrades = arguments.has("--upgrade", "--force-reinstall")
        is_alone = arguments.has("--no-deps") or pip.subcommand == "sync"
        entries = [
            replace(entry, step=self.step, has_build_settings=is_set_up, upgrades=upgrades, is_alone=is_alone)
            for entry in entries
        ]
        self.take(entries, upgrade=upgrades)

    def _entries_of_variables(self, variables: Mapping[str, str], pip: PipCommand, command: Command) -> Iterator[Entry]:
        """Yield the indexes and the constraints that environment variables add to an install."""
        place = command.words[0].place
        for name, value in variables.items():
            if _INDEX_VARIABLE.fullmatch(name):
                yield from (_index_entry("--extra-index-url", address, place) for address in value.split())
            elif name == f"{pip.program.upper()}_CONSTRAINT":
                for file in value.split():
                    yield from self._constraints(file, command, place)

    def _pip_entries(self, pip: PipCommand, command: Command, layout: Layout) -> Iterator[Entry]:
        for option in pip.arguments.options:
            word = pip.value_of(option)
            if option.name in _INDEXES:
                yield _index_entry(_INDEXES[option.name], option.value, word.place)
            elif option.name == "--requirement":
                yield from self._requirements(word.text, command, word.place)
            elif option.name == "--constraint":
                yield from self._constraints(word.text, command, word.place)
            elif option.name == "--editable":
                yield from self._argument(word, command, layout, is_editable=True)
        for position in pip.arguments.positions:
            word = pip.words[position]
            if pip.subcommand == "sync":
                yield from self._requirements(word.text, command, word.place)
            elif position not in pip.arguments.in_doubt or re.match(r"[\w.\[\],-]+\s*([<>]|[=~!]=)", word.text):
                yield from self._argument(word, command, layout)
            else:
                self._unchecked(word.place, f"{word.text} may be a package, or the value of the option before it")

    def _argument(self, word: Word, command: Command, layout: Layout, *, is_editable: bool = False) -> Iterator[Entry]:
        entry = argument_entry(word.text, word.place, layout if word.is_as_written else UNEDITABLE, is_editable)
        is_address = re.match(r"(?!file:)[\w+.-]+(://|@)", entry.location)
        if is_computed(word.text) and not is_address:
            self._unchecked(word.place, f"only a run can say what {word.place.text} stands for")
        elif entry.location and not is_address and not re.match(r"[\w.-]+\s*(\[.*\])?\s*@", word.text):
            self._project(entry.location, command, word.place, is_locked=False)
            if entry.extras:
                self._unchecked(word.place, f"the extras of {word.text} are not followed")
        elif word.text:
            yield replace(entry, redirects=word.redirects)

    def _file(self, name: str, command: Command, place: Place) -> Path | Excerpt | None:
        """Return a file that a command reads, or note why it can't be read and return None."""
        is_input = name in ("-", "/dev/stdin")
        found = command.document if is_input else self.files.find(folder_after(command.variables["PWD"], name))
        if re.match(r"(?i)https?:", name):
            self._unread(place, f"{name} is not read, since it is on the network")
        elif found:
            if folder_after(command.variables["PWD"], name) in self._edited:
                self._unchecked(place, f"an earlier command edits {name}, which is judged as it was before")
            return found
        elif is_input or name.startswith("<(") or (self.files.has_others and not is_computed(name)):
            self._unchecked(place, f"{name} is none of the project's files; an earlier command may make it")
        else:
            why = "its name holds a variable" if is_computed(name) else "none of the project's files is at that path"
            self._unread(place, f"{name} is not read, since {why}")
        return None

    def _constraints(self, name: str, command: Command, place: Place) -> list[Entry]:
        return [replace(entry, constraint=True) for entry in self._requirements(name, command, place)]

    def _requirements(self, name: str, command: Command, place: Place) -> list[Entry]:
        file = self._file(name, command, place)
        if isinstance(file, Excerpt):
            entries = with_includes(_written_entries(file, command.variables), file.source.path, self.reading.read)
        elif file and file.name == "pyproject.toml":
            self._project(str(PurePosixPath(name).parent), command, place, is_locked=False)
            return []
        else:
            entries = included(file, place, self.reading.read) if file else []
        for refusal in unread_includes(entries):
            self._unread(*refusal)
        return entries

    def _project(
        self, folder: str, command: Command, place: Place, *, is_locked: bool, name: str = "pyproject.toml"
    ) -> None:
        """Add the requirements of a local project that a command installs, without its extras and groups."""
        path = self.files.find(folder_after(command.variables["PWD"], f"{folder}/{name}"))
        if not isinstance(path, Path):
            self._unchecked(place, f"what {folder} requires is not known, since no {name} is found there")
            return
        manifests = (read_pipfile if name == "Pipfile" else read_pyproject)(self.reading.read(path), self.reading)
        self.manifest.has_unseen |= len(manifests) != 1 or not manifests[0].pip
        self.take(replace(entry, step=self.step) for entry in manifests[0].pip)
        self.manifest.indexes = [*self.manifest.indexes, *manifests[0].indexes]
        if is_locked:
            self.manifest.locked = locked_beside(path, self.reading)

    def _conda_install(self, command: Command, start: int, layout: Layout) -> None:
        manifest = self.manifest
        entries = []
        specs, values = _sorted(command.words[start:], other_options.CONDA)
        for word in specs:
            if is_computed(word.text):
                self._unchecked(word.place, f"only a run can say what {word.place.text} stands for")
            else:
                entry = conda_entry(word.text, word.place, layout if word.is_as_written else UNEDITABLE)
                entries.append(replace(entry, redirects=word.redirects))
        manifest.channels = [*manifest.channels, *(word.text for word in values.get("--channel", ()))]
        manifest.has_unseen_system = True
        for word in values.get("--file", ()):
            file = self._file(word.text, command, word.place)
            if isinstance(file, Path) and file.suffix.lower() in YAML_SUFFIXES:
                other = read_manifest(file, self.reading.read)
                entries += other.conda
                manifest.channels = [*manifest.channels, *other.channels]
                manifest.refusals += other.refusals
                self.take(replace(entry, step=self.step) for entry in other.pip if entry.installer == PIP)
            elif file:
                self._unchecked(word.place, f"conda's packages in {word.text} are not followed")
        pinned = {entry.name for entry in entries if entry.versions}
        manifest.conda = [entry for entry in manifest.conda if entry.name not in pinned]
        manifest.conda += [replace(entry, step=self.step) for entry in entries]


def _inner_script(command: Command, layout: Layout) -> tuple[Excerpt, Layout] | None:
    """Return the text that `sh -c`, `su -c` or `bash <<END` runs, and its layout, or None for other commands.

    Text inside an argument is uneditable, since a fix would break its quotes.
    """
    first, *rest = command.words
    if program_of(first) == "eval" and len(rest) == 1 and not is_computed(rest[0].text):
        return rest[0].excerpt, UNEDITABLE
    if not SHELL.fullmatch(program_of(first)) and program_of(first) not in ("su", "runuser"):
        return None
    for number, word in enumerate(rest):
        if re.fullmatch(r"-[a-z]*c[a-z]*", word.text):
            return next(((each.excerpt, UNEDITABLE) for each in rest[number:] if each.text[:1] != "-"), None)
    return (command.document, layout) if command.document else None


def _sorted(words: list[Word], table: OptionTable) -> tuple[list[Word], dict[str, list[Word]]]:
    """Return a command's positional words, and the values of each of its options."""
    arguments = table.parse([word.text for word in words])
    values: dict[str, list[Word]] = {}
    for option in arguments.options:
        values.setdefault(option.name, []).append(words[option.position].tail(option.value))
    return [words[position] for position in arguments.positions if words[position].text], values


def _index_entry(option: str, value: str, place: Place) -> Entry:
    return Entry(PIP, place, UNEDITABLE, f"{option} {value}".strip(), options=(Option(option, value),))


def _written_entries(file: Excerpt, variables: Mapping[str, str]) -> Iterator[Entry]:
    """Yield the entries of a requirements file that the script itself writes.

    `lint --fix` can edit these lines, unless they are inside a notebook's JSON.
    """
    for text, line in logical_lines(Source(file.source.path, file.text)):
        place = file.place(line.start, max(line.end, line.start + 1))
        filled = expand(text, variables)
        yield pip_entry(filled, place, LINE if place.text == filled and not file.source.cells else UNEDITABLE)
