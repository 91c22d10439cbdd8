"""This module reads a Dockerfile as the machine that it describes and the installs on it. Nothing is pulled or run."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Callable, Mapping

from unstated.facts.manifests.entries import ARRAY, COPIED, DOCKER, UNEDITABLE, WORD, Entry, Image, Manifest, Reading
from unstated.facts.manifests.instructions import Instruction, instructions
from unstated.facts.manifests.script_files import OtherStage
from unstated.facts.manifests.scripts import Script, ScriptManifest, Unchecked
from unstated.facts.manifests.shell import Command, folder_after
from unstated.facts.manifests.source import Unreadable
from unstated.facts.manifests.words import Word, expand
from unstated.model.source import Place, Source

STAGE_LIMIT = 100
_HOLDS_PACKAGES = re.compile(r"-packages|env\b|\.local|wheel|conda|python|^/(usr/local|install|app|opt)/?$", re.I)
_PLATFORMS = {"amd64": "linux-64", "x86_64": "linux-64", "arm64": "linux-aarch64", "aarch64": "linux-aarch64"}
_OWN_FOLDER = "/${WORKDIR}"  # the base image's, which we don't know


def read_dockerfile(source: Source, reading: Reading, new_script: Callable[..., Script] = Script) -> list[Manifest]:
    """Return a manifest for each stage that no other stage builds upon, the last stage first.

    `new_script` makes the script that follows a stage's commands.
    """
    return _Reader(source, reading, new_script).read()


def _words(instruction: Instruction, variables: Mapping[str, str]) -> list[str]:
    """Split the arguments of an instruction that no shell runs, such as COPY, and fill in their variables."""
    listed, text = instruction.json_arguments(), instruction.arguments.text
    try:
        words = shlex.split(text) if listed is None else [each.text for each, _ in listed]
    except ValueError:
        words = text.split()
    return [expand(word, variables) for word in words]


def _flags(instruction: Instruction, name: str, variables: Mapping[str, str]) -> list[str]:
    given = (flag.partition("=") for flag in instruction.flags)
    return [expand(value, variables).strip("\"'") for flag, _, value in given if flag == name]


class _Reader:
    def __init__(self, source: Source, reading: Reading, new_script: Callable[..., Script]) -> None:
        self._source, self._reading = source, reading
        self._new_script = new_script
        self._stages: dict[str, Script] = {}  # by name, and by number
        self._count = 0
        self._leaves: list[Script] = []
        self._arguments: dict[str, str] = {}  # those before the first stage

    def read(self) -> list[Manifest]:
        for instruction in instructions(self._source):
            if instruction.keyword == "FROM":
                self._begin(instruction)
            elif self._leaves:
                self._follow(instruction, self._leaves[-1])
            elif instruction.keyword == "ARG":
                self._set(instruction, self._arguments)
            elif instruction.keyword == "RUN":
                text = instruction.arguments
                raise Unreadable(text.place(0, 1) if text.text else Place(self._source), "no FROM precedes this RUN")
        manifests = [script.finish() for script in reversed(self._leaves)]
        for manifest in manifests[1:]:
            manifest.image = manifest.image and manifest.image._replace(is_final=False)
        return manifests or [Manifest(self._source)]

    def _follow(self, instruction: Instruction, script: Script) -> None:
        keyword, text = instruction.keyword, instruction.arguments
        if keyword == "RUN":
            self._run(instruction, script)
        elif keyword in ("ARG", "ENV"):
            self._set(instruction, script.manifest.variables)
        elif keyword in ("COPY", "ADD"):
            self._copy(instruction, script)
        elif keyword == "WORKDIR":
            script.folder = folder_after(script.folder, " ".join(_words(instruction, script.variables)))
        elif keyword == "ONBUILD" and "install" in text.text:
            what = "this runs only in the images that are built on this one"
            script.manifest.unchecked.append(Unchecked(text.place(0, len(text.text)), what))
        elif not keyword and re.match(r"\w+=|&&", text.text):
            fault = "this is no instruction; the line before it may lack its backslash"
            script.take([Entry(DOCKER, text.place(0, len(text.text)), UNEDITABLE, "", fault=fault)])

    def _begin(self, instruction: Instruction) -> None:
        words = _words(instruction, self._arguments)
        if not words:
            return
        place = instruction.arguments.place(0, len(re.split(r"(?<=.)\s", instruction.arguments.text)[0]))
        if self._count >= STAGE_LIMIT:
            raise Unreadable(place, f"there are more than {STAGE_LIMIT} stages")
        parent = self._stages.get(words[0].lower())
        if parent:
            script = parent.fork()
            self._leaves = [leaf for leaf in self._leaves if leaf is not parent]
        else:
            name, tag = re.findall(r"(?s)^(.*?)(?::([^:/]*))?$", words[0].partition("@")[0].lower())[0]
            name = re.sub(r"^[^/]*[.:][^/]*/(.*\blibrary/)?|^library/", "", name)
            manifest = ScriptManifest(self._source, image=Image(name, tag or "latest", place))
            self._choose_platform(manifest, "".join(_flags(instruction, "--platform", self._arguments)), place)
            script = self._new_script(manifest, self._reading, folder=_OWN_FOLDER)
        self._stages.update(dict.fromkeys([str(self._count), *map(str.lower, words[2:3])], script))
        self._count += 1
        self._leaves.append(script)

    def _choose_platform(self, manifest: ScriptManifest, asked: str, place: Place) -> None:
        own = self._reading.platform if self._reading.platform.startswith("linux") else "linux-64"
        architecture = asked.lower().removeprefix("linux/").partition("/")[0]
        manifest.platform = _PLATFORMS.get(architecture, own)
        if architecture not in (*_PLATFORMS, "", "linux") and "$" not in asked:
            manifest.unchecked.append(Unchecked(place, f"the wheels for {asked} are not known, so {own} stands in"))

    def _set(self, instruction: Instruction, variables: dict[str, str]) -> None:
        words = _words(instruction, variables)
        if instruction.keyword == "ENV" and words and "=" not in words[0]:
            words = [f"{words[0]}={' '.join(words[1:])}"]
        for name, sign, value in (word.partition("=") for word in words):
            if sign or name in self._arguments:
                variables[name] = value if sign else self._arguments[name]

    def _run(self, instruction: Instruction, script: Script) -> None:
        first_mount = len(script.files.placed)
        for mount in _flags(instruction, "--mount", script.variables):
            self._mount(dict(each.partition("=")[::2] for each in mount.split(",")), script)
        mounts = slice(first_mount, len(script.files.placed))
        text, documents, listed = instruction.arguments, instruction.documents, instruction.json_arguments()
        if listed:
            script.run(Command([Word(*each) for each in listed], script.variables), ARRAY)
        elif documents and documents[0].span == (0, len(text.text.rstrip())):
            if not re.match(r"#!(?!.*sh\b)", documents[0].body.text):  # another interpreter would get it
                script.run_shell(documents[0].body, WORD)
        else:
            # The shell's grammar takes one here-document to a line, so each is shown to it as a file that is read.
            for _, (start, end), _ in documents:
                text = text._replace(text=text.text[:start] + "<_".ljust(end - start) + text.text[end:])
            script.run_shell(text, WORD, {document.span[0]: document.body for document in documents})
        del script.files.placed[mounts]

    def _mount(self, fields: Mapping[str, str], script: Script) -> None:
        if fields.get("type", "bind") != "bind":
            return
        source = fields.get("source") or fields.get("src") or "."
        target = folder_after(script.folder, fields.get("target") or fields.get("dst") or fields.get("destination", ""))
        if "from" in fields:
            script.files.put(target, self._in_stage(fields["from"], source))
        else:
            for path in self._in_context(source):
                script.files.put(target, path)

    def _copy(self, instruction: Instruction, script: Script) -> None:
        *sources, written = _words(instruction, script.variables) or [""]
        target = folder_after(script.folder, written)
        origin = "".join(_flags(instruction, "--from", {**self._arguments, **script.variables})).lower()
        if origin:
            self._copy_packages(origin, sources, script)
        # A file goes into the target if that is a folder, which only the image could tell. So it is put at both.
        for document in instruction.documents:
            script.files.put(target, document.body)
            script.files.put(f"{target.rstrip('/')}/{document.name}", document.body)
        for name in (name for name in sources if not name.startswith("<<")):
            if origin:
                content = self._in_stage(origin, name)
                script.files.put(target, content)
                script.files.put(folder_after(target, name.rpartition("/")[2]), content)
                script.files.has_others |= bool(content and content.files.has_others)
                continue
            script.files.has_others |= instruction.keyword == "ADD" and bool(re.search(r"://|git@|\.t(ar|gz)", name))
            for path in self._in_context(name):
                script.files.put(target, path)
                if not path.is_dir():
                    script.files.put(f"{target.rstrip('/')}/{path.name}", path)

    def _copy_packages(self, origin: str, sources: list[str], script: Script) -> None:
        if origin in self._stages and any(map(_HOLDS_PACKAGES.search, sources)):
            other = self._stages[origin].finish()
            script.take(replace(entry, step=COPIED) for entry in other.pip)
            script.manifest.conda += [replace(entry, step=COPIED) for entry in other.conda]
            script.manifest.has_unseen |= other.has_unseen
            script.manifest.has_unseen_system |= other.has_unseen_system
            script.manifest.locked = other.locked or script.manifest.locked
        else:
            script.manifest.has_unseen_system |= not all(re.fullmatch(r".*/uvx?", each) for each in sources)

    def _in_stage(self, stage: str, path: str) -> OtherStage | None:
        script = self._stages.get(stage.lower())
        return OtherStage(script.files.copy(), folder_after("/", path)) if script else None

    def _in_context(self, name: str) -> list[Path]:
        """Return the project's files that a source of COPY names.

        The build context is taken to be the Dockerfile's folder, or else one of the two folders above it.
        """
        pattern, here = name.lstrip("/").removeprefix("./").rstrip("/"), self._source.path.parent
        if pattern in ("", "."):
            return [here] if (here / ".git").exists() or here.name.lower() != "docker" else [here, here / ".."]
        if re.search(r"://|\*\*|\.\.|[$\0]|^/|^[./]+$", pattern) or len(pattern) > 200:
            return []
        return next(filter(None, (sorted(top.glob(pattern)) for top in (here, here / "..", here / "../.."))), [])
