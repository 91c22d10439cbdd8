"""This module follows the commands of a project's instructions as the linter does, and records each as a step."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Iterable, Iterator, NamedTuple

from unstated.facts.manifests import other_options
from unstated.facts.manifests.entries import UNEDITABLE, BuildMode, Entry, Layout, LocalBuild, Manifest, Option
from unstated.facts.manifests.excerpts import Excerpt, characters_at
from unstated.facts.manifests.guides.checkout import BUILD_FILES, TOP, Checkout, CheckoutFiles, repository_name
from unstated.facts.manifests.guides.cues import Label, Necessity, hardware_in_command
from unstated.facts.manifests.guides.makefiles import Makefile
from unstated.facts.manifests.guides.slips import start_of_prose
from unstated.facts.manifests.guides.steps import DOWNLOAD, UNKNOWN, Step
from unstated.facts.manifests.invocations import SHELL, PipCommand, line_of, program_of
from unstated.facts.manifests.requirements import argument_entry
from unstated.facts.manifests.scripts import Script, ScriptManifest
from unstated.facts.manifests.shell import Command, Runs, commands, folder_after
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.words import Word, is_computed
from unstated.model.secrets import is_secret_name
from unstated.model.source import Place
from unstated.model.specs import canonical

MOST_STEPS = 5000
_DEEPEST = 5  # scripts that call each other
_HAS_NO_EFFECT = re.compile(
    r"(cd|pushd|popd|echo|printf|ls|pwd|cat|mkdir|rm|set|SET|unset|exit|true|:|\[+|test|which|chmod|deactivate|workon"
    r"|nvidia-smi|nvcc|uname|hash|local|read|sleep|return|shift|trap)( |$)"
    r"|(source|\.) \S*(activate|rc|profile|conda\.sh)\b"
    r"|activate\b|(ba|z)?sh$|(conda|(micro)?mamba) (?!config)|(poetry|pipenv) shell|\S+ (--version|-V)$"
    r"|(apt(-get)?|yum|dnf|brew|pacman|zypper|port|choco|scoop|winget) "
)
_DOWNLOADS = re.compile(
    r"(?i)(wget|curl|gdown|aria2c|gsutil|kaggle|azcopy) |aws s3|git lfs (pull|fetch)|git clone \S*huggingface"
    r"|(huggingface-cli|hf|modelscope) download|((ba)?sh|python\S*)( -m)? \S*(download|fetch)|\S*download\S*\.sh"
    r"|python\S* -m \S+ download"
)
_OTHER_MANAGER = re.compile(r"(yum|dnf|brew)( -\S+)* install(?= )")
_MAKES_A_VENV = re.compile(r"(python\S* -m (venv|virtualenv)|(mk)?virtualenv|uv venv)\b")
_OWN_FOLDER = re.compile(
    r"""\$\( *cd +"?\$\( *dirname [^()]*\)"?[^()/]*pwd[^()]*\)|\$\( *dirname [^()]*(0|SOURCE)[^()]*\)"""
)
_OF_THE_AUTHORS_MACHINE = re.compile(
    r"(OLD)?PWD|\w*(PATH|HOME|ROOT|DIR)|CC|CXX|MAKE|SHELL|LANG\w*|TZ|PYTHON\w*|(PIP|UV|CONDA|DEBIAN|LC|NVIDIA)_\w+"
)
_SETS_A_SEARCH_PATH = re.compile(r"export (PYTHONPATH|LD_LIBRARY_PATH)=")
_WRAPS_PIP = re.compile(r"(?<![\w/-])(python[\d.]* -m )?mim install")  # OpenMMLab's front end to pip
_PLACES_A_BUILD = re.compile(r"--(user|inplace|force|prefix|record|verbose|quiet|single-version)")
# Output, prose, Python and the lines of a folder's listing are no commands.
_CHOOSES_PARTS = re.compile(r" (--(all-)?(extra|group)s?|--with|--categories|-E|-G)( |=|:|$)")
_LOOKS_LIKE_A_COMMAND = re.compile(r"(?!import |from |\$\S*$|\S+\.(?!sh$)\w+$)[a-z./~$][^\s:(]*( [^=]|$)")
_WHEEL_OF_A_SYSTEM = re.compile(r"-((?P<win>win(32|_amd64|_arm64))|(?P<osx>macosx_[\w.]+))\.whl\b")
_BLANKS = "only its reader can fill in its blanks"
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip")
_CLONE = other_options.GIT_CLONE


def _over_https(address: str) -> str:
    """Return an address of GitHub's `git://` service, which has been shut off, with HTTPS in its place."""
    return re.sub(r"^(git\+)?git://(?=github\.com/)", r"\1https://", address)


class Clone(NamedTuple):
    """A clone is another project's repository, which the instructions fetch in order to install it."""

    address: str
    revision: str = ""
    is_installed: bool = False

    def requirement(self, subfolder: str) -> str:
        """Return pip's address for the package in a folder of the repository."""
        address = re.sub(
            r"^git@([^:/]+):", r"https://\1/", _over_https(self.address)
        )  # a reader seldom has the author's key
        revision = f"@{self.revision}" if self.revision else ""
        return f"git+{address}{revision}" + ("" if subfolder == "." else f"#subdirectory={subfolder}")


@dataclass
class Followed(ScriptManifest):
    """This manifest holds the steps of one stage of a Dockerfile."""

    steps: list[Step] = field(default_factory=list)


@dataclass
class Follower(Script):
    """A follower is a script that keeps each command's effect apart, so that alternatives can be chosen afterwards."""

    checkout: Checkout = field(default_factory=lambda: Checkout(Path()))
    is_first_clone_its_own: bool = False  # no clone is of a repository with a name of this project's
    label: Label = field(default_factory=Label)
    steps: list[Step] = field(default_factory=list)
    _clones: dict[str, Clone] = field(default_factory=dict)
    _open: tuple[object, ...] = ()  # the scripts and targets that are being followed

    def fork(self) -> Script:
        forked = super().fork()
        assert isinstance(forked, Follower)
        return replace(forked, steps=[*self.steps], _clones=dict(self._clones))

    def finish(self) -> Manifest:
        return Followed(self.manifest.source, image=self.manifest.image, steps=self.steps)

    def start_a_block(self) -> None:
        """Go back to the top from a folder that has served its purpose, as instructions leave their reader to do."""
        clone = self._clone_at(self.folder)
        is_in_the_checkout = isinstance(self.files, CheckoutFiles) and self.files.folder_at(self.folder)
        if self._clones[clone].is_installed if clone else not is_in_the_checkout:
            self.folder = TOP

    def type_in(self, text: Excerpt) -> None:
        """Follow a line that is typed at a terminal, where its `cd` and `export` hold for the lines after it."""
        if not text.text.strip():
            return
        if _SETS_A_SEARCH_PATH.match(text.text):
            self.steps.append(Step(text.place(0, len(text.text)), self.label))
            self._step.leave("it is for your own shell")
        text = text.substituted(_WRAPS_PIP, "pip install")
        # The variables of a last command that does nothing are those that the line leaves behind.
        ended = Excerpt(text.source, f"{text.text}\n:", [*text.spans, *text.spans[-1:] * 2])
        for command in commands(ended, self.variables):
            if command.words[0].text == ":":
                self.manifest.variables = dict(command.variables)
                self.folder = command.variables["PWD"]
            else:
                self.run(command, UNEDITABLE)

    def run(self, command: Command, layout: Layout, depth: int = 0) -> None:
        if len(self.steps) >= MOST_STEPS:
            raise Unreadable(command.words[0].place, f"the instructions have more than {MOST_STEPS:,} commands")
        first, last = command.words[0].place, command.words[-1].place
        step = Step(Place(first.source, first.start, max(first.end, last.end)), self.label)
        hardware = hardware_in_command(" ".join(word.text for word in command.words))
        step.label = self.label._replace(hardware=hardware or self.label.hardware)
        if wheel := _WHEEL_OF_A_SYSTEM.search(step.place.text):
            step.label = step.label._replace(systems=frozenset([wheel.lastgroup or ""]))
        if command.runs is Runs.PERHAPS:
            # A branch on the hardware is ours to choose. Any other may or may not run.
            necessity = step.label.necessity if hardware else max(step.label.necessity, Necessity.CONDITIONAL)
            step.label = step.label._replace(necessity=necessity)
            command = command._replace(runs=Runs.ALWAYS)
        self.steps.append(step)
        super().run(command, layout, depth)

    def follow_script(self, path: Path, command: Command) -> None:
        """Follow the commands of one of the project's shell scripts, as `command` starts it."""
        source = self.reading.read(path)
        text = Excerpt.of(source, characters_at(source, 0, len(source.text)))
        text = text.substituted(re.compile(r"\r"), "").substituted(_OWN_FOLDER, "${_OWN_FOLDER}")
        text = text.substituted(_WRAPS_PIP, "pip install")
        own_folder = folder_after(TOP, path.parent.relative_to(self.checkout.folder).as_posix())
        self._follow(path, [text], {**command.variables, "_OWN_FOLDER": own_folder})

    def follow_target(self, makefile: Makefile, target: str, variables: dict[str, str]) -> None:
        """Follow the commands that `make` runs for a target."""
        self._follow((variables["PWD"], target), makefile.commands(target), {**makefile.variables, **variables})

    def take(self, entries: Iterable[Entry], *, upgrade: bool = False) -> None:
        step = self.steps[-1] if self.steps else Step(Place(self.manifest.source), self.label)
        for entry in entries:
            if entry.fault:
                step.leave(f"`{entry.text}` is no requirement")
            elif not entry.name and not entry.location:
                step.sources += entry.options
            elif self._is_itself(entry):
                step.installs_itself = True
            else:
                step.pip.append(replace(entry, is_instructed=True))

    @property
    def _step(self) -> Step:
        return self.steps[-1]

    def _is_itself(self, entry: Entry) -> bool:
        if entry.location.startswith("git+"):
            return canonical(repository_name(entry.location)) in self.checkout.names
        return canonical(entry.name) in self.checkout.package_names and not entry.constraint

    def _follow(self, key: object, texts: Iterable[Excerpt], variables: dict[str, str]) -> None:
        """Follow a script or a target. If it installs nothing, the command that starts it is left to the user whole."""
        if key in self._open or len(self._open) >= _DEEPEST:
            return
        caller = self.steps[-1:]
        start, label, outer = len(self.steps), self.label, self._open
        self._open = (*outer, key)
        self.label = caller[0].label._replace(hardware="") if caller else label
        for text in texts:
            for command in commands(text, variables):
                self.run(command, UNEDITABLE)
        self.label, self._open = label, outer
        inner = self.steps[start:]
        if caller and not any(step.installs or step.system or step.python for step in inner):
            del self.steps[start:]
            downloads = any(left.why == DOWNLOAD for step in inner for left in step.left)
            caller[0].leave(DOWNLOAD if downloads else UNKNOWN)

    def _unchecked(self, place: Place, what: str) -> None:
        self._step.leave(what)

    def _unread(self, place: Place, what: str) -> None:
        self._step.leave(what)

    def _system(self, words: list[Word], start: int, layout: Layout) -> None:
        super()._system(words, start, layout)
        self._step.system = [each for each in self.manifest.system if not is_computed(each.name)]
        self._step.manager = program_of(words[0]).removesuffix("-get")
        self.manifest.system = []

    def _other_pip_command(self, pip: PipCommand) -> None:
        if pip.subcommand == "uninstall":
            self._step.removes = [canonical(pip.words[position].text) for position in pip.arguments.positions]
        super()._other_pip_command(pip)

    def _pip_install(self, pip: PipCommand, command: Command, layout: Layout) -> None:
        step = self._step
        step.is_alone = pip.arguments.has("--no-deps")
        step.upgrades = pip.arguments.has("--upgrade", "--force-reinstall")
        if prose := self._prose_among([pip.words[position] for position in pip.arguments.positions]):
            positions = [each for each in pip.arguments.positions if each < pip.words.index(prose)]
            pip = pip._replace(arguments=replace(pip.arguments, positions=positions))
        super()._pip_install(pip, command, layout)
        if not step.sources:  # with only a file to install, the command had no entries to give its variables to
            variables = {**self._configured, **command.variables}
            self.take(self._entries_of_variables(variables, pip, command))
        own = _build_variables(command)
        if own and step.pip:
            step.leave(f"its packages are installed without {' and '.join(own)} being set")

    def _prose_among(self, arguments: list[Word]) -> Word | None:
        """Return the argument at which a command turns into a sentence, and note that the rest is not installed."""
        word = start_of_prose(arguments)
        if word:
            self._step.leave(f"the words from `{word.text}` on are not taken for packages")
        return word

    def _argument(self, word: Word, command: Command, layout: Layout, *, is_editable: bool = False) -> Iterator[Entry]:
        entry = argument_entry(word.text, word.place, UNEDITABLE, is_editable)
        is_local = entry.location and not re.match(r"[\w+.-]+(://|@)|[\w.-]+\s*(\[.*\])?\s*@", word.text)
        path = folder_after(command.variables["PWD"], entry.location)
        if not is_local:
            for each in super()._argument(word, command, layout, is_editable=is_editable):
                yield replace(each, location=_over_https(each.location))
        elif "{" in re.sub(r"\$\{\w+\}", "", word.text):
            self._step.leave(_BLANKS)
        elif entry.location.endswith(_ARCHIVES) and isinstance(file := self.files.find(path), Path):
            yield replace(entry, location=_seen_from(word.place, file))
        else:
            self._build(entry.location, "editable" if is_editable else "install", command, entry.extras)

    def _requirements(self, name: str, command: Command, place: Place) -> list[Entry]:
        path = folder_after(command.variables["PWD"], name)
        if self._clone_at(path):
            self._step.leave(f"{name} is in another repository")
            return []
        file = self.files.find(path)
        if not isinstance(file, Path):
            return super()._requirements(name, command, place)
        self._step.files.append(file)
        return []

    def _constraints(self, name: str, command: Command, place: Place) -> list[Entry]:
        return [replace(entry, constraint=True) for entry in super()._requirements(name, command, place)]

    def _project(
        self, folder: str, command: Command, place: Place, *, is_locked: bool, name: str = "pyproject.toml"
    ) -> None:
        """Note the file that uv, Poetry, PDM or Pipenv installs: the tool's lock if there is one, or else `name`."""
        tool = program_of(command.words[0])
        for each in (f"{tool}.lock", f"{name}.lock", name) if is_locked else (name,):
            path = folder_after(command.variables["PWD"], f"{folder}/{each}")
            file = None if self._clone_at(path) else self.files.find(path)
            if isinstance(file, Path):
                self._step.files.append(file)
                return
        self._step.leave(f"there is no {name} there")

    def _conda_install(self, command: Command, start: int, layout: Layout) -> None:
        step = self._step
        texts = [word.text for word in command.words]
        step.creates = texts[start - 1] == "create"
        arguments = other_options.CONDA.parse(texts[start:])
        files = [option.value for option in arguments.named("--file")]
        if "env" in texts[:start] and not files:
            files = [each for each in texts[start:] if each.endswith((".yml", ".yaml"))] or ["environment.yml"]
        for name in files:
            self._requirements(name, command, step.place)
        if files or texts[start - 1] == "update":
            return
        if prose := self._prose_among([command.words[start + position] for position in arguments.positions]):
            command = command._replace(words=command.words[: command.words.index(prose)])
        super()._conda_install(command, start, layout)
        entries, self.manifest.conda = self.manifest.conda, []
        step.channels, self.manifest.channels = self.manifest.channels, []
        for entry in entries:
            if entry.name == "python":
                version = re.match(r"==(\d+\.\d+)", entry.versions)
                step.python = f"=={version[1]}.*" if version else entry.versions
            elif entry.fault:
                step.leave(f"`{entry.text}` is no conda package")
            elif self._is_itself(entry):
                step.installs_itself = True
            else:
                step.conda.append(replace(entry, is_instructed=True))

    def _other_program(self, command: Command, line: str) -> None:
        step = self._step
        texts = [word.text for word in command.words]
        if manager := _OTHER_MANAGER.match(line):
            self._system(command.words, manager[0].count(" ") + 1, UNEDITABLE)
        elif _DOWNLOADS.match(line):
            step.leave(DOWNLOAD)
        elif _MAKES_A_VENV.match(line):
            step.creates = True
            version = re.search(r"(?:python|-p |--python[ =])(\d\.\d+)", line)
            step.python = f"=={version[1]}.*" if version else ""
        elif re.match(r"(python[\d.]*|\$\S+) (-\w )?\S*setup\.py ", line):
            self._setup_script(texts, command)
        elif line.startswith("git "):
            self._git(texts, command)
        elif re.match(r"conda config .*--(add|append|prepend) channels \S", line):
            step.channels = texts[-1:]
        elif re.match(r"(uv( -\S+)* sync|(poetry|pdm|pipenv)( -\S+)* (install|sync))( -|$)", line):
            super()._other_program(command, line)
            if step.files and _CHOOSES_PARTS.search(line):
                step.leave("its extras and groups are installed only as far as the code or its tests need them")
        elif re.match(r"make( |$)", line):
            self._make(texts[1:], command)
        elif not _HAS_NO_EFFECT.match(line):
            self._script(command)

    def _setup_script(self, texts: list[str], command: Command) -> None:
        folder = str(PurePosixPath(next(each for each in texts if each.endswith("setup.py"))).parent)
        if "develop" in texts:
            self._build(folder, "editable", command)
        elif "install" in texts:
            self._build(folder, "install", command)
        elif "build_ext" in texts or "build" in texts:
            self._build(folder, "in place", command)
        else:
            self._step.leave(UNKNOWN)
        step = self._step
        if folder != ".":  # the script may count on the working folder, and our build runs in the script's own
            step.builds = [build._replace(is_optional=True) for build in step.builds]
        options = [each for each in texts if each.startswith("--") and not _PLACES_A_BUILD.match(each)]
        if options and step.installs:
            step.leave(f"it is built without {' '.join(options)}")

    def _build(self, written: str, mode: BuildMode, command: Command, extras: tuple[str, ...] = ()) -> None:
        """Note the build of a folder: as a local build if it is the project's, or else as a git requirement."""
        step = self._step
        path = folder_after(command.variables["PWD"], written)
        if root := self._clone_at(path):
            address = self._clones[root].requirement(PurePosixPath(path).relative_to(root).as_posix())
            self._clones[root] = self._clones[root]._replace(is_installed=True)
            step.pip.append(replace(argument_entry(address, step.place, UNEDITABLE, False), is_instructed=True))
            return
        folder = self._folder_to_build(path)
        if not folder:
            where = PurePosixPath(path).name if written == "." and path != TOP else written
            step.leave(_BLANKS if is_computed(written) else f"the project has no package at {where}")
            return
        step.builds.append(LocalBuild(folder, mode, step.place, tuple(_build_variables(command).items())))
        if extras:
            location = _seen_from(step.place, folder)
            entry = argument_entry(f"{location}[{','.join(extras)}]", step.place, UNEDITABLE, mode == "editable")
            options = (Option("--editable", location),) if mode == "editable" else ()
            step.pip.append(replace(entry, options=options, is_instructed=True))

    def _folder_to_build(self, path: str) -> Path | None:
        folder = self.files.folder_at(path) if isinstance(self.files, CheckoutFiles) else None
        if folder and self.checkout.is_absent(folder):
            return folder
        found = [file.parent for name in BUILD_FILES if isinstance(file := self.files.find(f"{path}/{name}"), Path)]
        return folder if folder in found else next((each.resolve() for each in found), None)

    def _clone_at(self, path: str) -> str:
        """Return the folder of another project's clone in which a path lies, or ""."""
        own = [target for target, content in self.files.placed if content == self.checkout.folder]
        around = [each for each in (*own, *self._clones) if PurePosixPath(path).is_relative_to(each)]
        nearest = max(around, key=len, default="")
        return nearest if nearest in self._clones else ""

    def _git(self, texts: list[str], command: Command) -> None:
        here = command.variables["PWD"]
        root = self._clone_at(here)
        if texts[1] == "clone":
            self._clone(texts[2:], here)
        elif texts[1] in ("checkout", "reset", "switch") and root and not is_computed(texts[-1]):
            self._clones[root] = self._clones[root]._replace(revision=texts[-1].removeprefix("tags/"))
        elif texts[1] == "submodule" and not root:
            self._step.wants_submodules = True
        elif texts[1] in ("apply", "am"):
            self._step.leave(UNKNOWN)

    def _clone(self, texts: list[str], here: str) -> None:
        arguments = _CLONE.parse(texts)
        address, *named = [texts[position] for position in arguments.positions] or [""]
        name = repository_name(address)
        target = folder_after(here, named[0] if named else name)
        branch = "".join(option.value for option in arguments.named("--branch")[:1])
        is_first = not self._clones and not any(step.pip or step.files for step in self.steps)
        is_own = canonical(name) in self.checkout.names or is_computed(address)
        if is_own or (self.is_first_clone_its_own and is_first):
            self.is_first_clone_its_own = False
            self.checkout.names.add(canonical(name))
            self.files.put(target, self.checkout.folder)
            self._step.wants_submodules = arguments.has("--recursive")
        elif not (isinstance(self.files, CheckoutFiles) and self._has_copy(target, name)):
            self._clones[target] = Clone(address, branch)

    def _has_copy(self, target: str, name: str) -> bool:
        """Return whether the checkout already has the repository where the instructions would clone it."""
        file = self.files.find(f"{target}/setup.py")
        return isinstance(file, Path) and file.parent.name == name and file.parent != self.checkout.folder

    def _make(self, texts: list[str], command: Command) -> None:
        arguments = other_options.MAKE.parse(texts)
        folder = command.variables["PWD"]
        for option in arguments.named("--directory"):
            folder = folder_after(folder, option.value)
        file = None if self._clone_at(folder) else self.files.find(f"{folder}/Makefile")
        if not isinstance(file, Path):
            self._step.leave(UNKNOWN)
            return
        makefile = Makefile(self.reading.read(file))
        targets = [texts[position] for position in arguments.positions if re.fullmatch(r"\D[^=]*", texts[position])]
        for target in targets or [makefile.default]:
            self.follow_target(makefile, target, {**command.variables, "PWD": folder})

    def _script(self, command: Command) -> None:
        """Follow a command that starts one of the project's shell scripts, and leave any other to the user."""
        words = command.words
        if SHELL.fullmatch(program_of(words[0])) or words[0].text in ("source", "."):
            words = [word for word in words[1:] if not word.text.startswith("-")]
        path = folder_after(command.variables["PWD"], words[0].text) if words else ""
        file = self.files.find(path) if path.endswith((".sh", ".bash")) and not self._clone_at(path) else None
        if isinstance(file, Path) and file.is_relative_to(self.checkout.folder):
            self.follow_script(file, command)
        elif _LOOKS_LIKE_A_COMMAND.match(line_of(command.words)):
            self._step.leave(UNKNOWN)


def _seen_from(place: Place, path: Path) -> str:
    """Return a path as an entry at this place must give it. An absolute one would tie the lock to this clone."""
    relative = Path(os.path.relpath(path, place.source.path.parent)).as_posix()
    return relative if relative.partition("/")[0] in (".", "..") else f"./{relative}"


def _build_variables(command: Command) -> dict[str, str]:
    """Return the variables that steer a command's build, less secrets and those of its author's machine.

    A variable that the text itself expands only saves its author some typing.
    """
    text = command.words[0].place.source.text
    return {
        name: value
        for name, value in command.variables.items()
        if re.fullmatch(r"[A-Z][A-Z\d_]*", name) and not _OF_THE_AUTHORS_MACHINE.fullmatch(name)
        if not is_secret_name(name) and not is_computed(value) and not value.startswith(("/", "~"))
        if not re.search(rf"\$[{{(]?{name}\b", text)
    }
