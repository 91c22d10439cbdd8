"""This module finds the file in which a project states its install, and reads that file."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Iterator
from urllib.parse import unquote

from unstated.facts.manifests.dockerfile import read_dockerfile
from unstated.facts.manifests.entries import UNEDITABLE, Image, NamedPython
from unstated.facts.manifests.guides.alternatives import for_machine
from unstated.facts.manifests.guides.checkout import TOP
from unstated.facts.manifests.guides.cues import Topic, topic_of
from unstated.facts.manifests.guides.following import Followed, Follower
from unstated.facts.manifests.guides.makefiles import Makefile
from unstated.facts.manifests.guides.reading import Instructions, Reader
from unstated.facts.manifests.guides.steps import CONDITIONAL
from unstated.facts.manifests.requirements import pip_entry
from unstated.facts.manifests.shell import Command
from unstated.model.source import Source

_DOCUMENT = r"(\.(md|markdown|rst|txt|org))?"
_README = re.compile(rf"(?i)readme([._-]en\w*)?{_DOCUMENT}")
_INSTALL_GUIDE = re.compile(rf"(?i)(install(ation|ing)?|setup|environment)([_-](guide|instructions|en))?{_DOCUMENT}")
_LINK = re.compile(r"(?:\[([^\[\]]{0,200})\]\(|`([^`<>]{0,200})<|href=.|\b)([\w./:%-]{1,300}\.(?:md|rst))\b")
_SCRIPT = re.compile(
    r"(?i)(install|setup|(create|make|build|prepare)[_-](conda|v?env))([_-]?(env|dep|req|conda)\w*)?\.sh"
)
_TARGETS = ("install", "setup", "init", "requirements", "deps", "env", "venv")
_MOST_GUIDES = 4


def find_instructions(reader: Reader, *, has_a_file: bool) -> Instructions | None:
    """Return the install that a project states. Raise Unreadable if a file that states it can't be read.

    The README comes first, and then the guides that it links to. A project that `has_a_file` of requirements is read no
    further than its INSTALL file, since its Dockerfile and its Makefile are mostly for deploying or developing it.
    """
    folder = reader.checkout.folder
    readmes = sorted(_named(reader, folder, _README), key=lambda path: (len(path.stem), path.suffix != ".md"))
    readme = reader.document(reader.reading.read(readmes[0]), is_all_on_installing=False) if readmes else None
    if readme and (readme.installs or (readme.installs_itself and has_a_file)):
        return readme
    in_doubt = None  # the first file whose installs all depend on a condition, which the user is at least told of
    for other in _others(reader, readme.source if readme else None, has_a_file=has_a_file):
        if other.installs or (other.packages and not (readme and readme.packages)):
            return _with_readme(other, readme) if readme else other
        if not in_doubt and any(left.why == CONDITIONAL for step in other.steps for left in step.left):
            in_doubt = other
    if readme and in_doubt:
        return replace(readme, steps=[*readme.steps, *in_doubt.steps])
    return readme or in_doubt


def _others(reader: Reader, readme: Source | None, *, has_a_file: bool) -> Iterator[Instructions]:
    """Yield the instructions of each other file that may state the install, the likeliest first."""
    folder = reader.checkout.folder
    guides = [*_linked_guides(reader, readme)] if readme else []
    guides += _named(reader, folder, _INSTALL_GUIDE)
    if not has_a_file:
        guides += [path for name in ("docs", "doc") for path in _named(reader, folder / name, _INSTALL_GUIDE)]
    for path in [*dict.fromkeys(guides)][:_MOST_GUIDES]:
        is_all_on_installing = bool(_INSTALL_GUIDE.fullmatch(path.name))
        yield reader.document(reader.reading.read(path), is_all_on_installing=is_all_on_installing)
    if not has_a_file:
        for path in (*_named(reader, folder, _SCRIPT), *_named(reader, folder / "scripts", _SCRIPT)):
            yield _of_script(reader, path)
        for path in _named(reader, folder, re.compile("(GNU)?[Mm]akefile")):
            yield _of_makefile(reader, path)
    if not has_a_file or (readme and _installs_by_docker(readme)):
        for place in (folder, folder / "docker"):
            for path in _named(reader, place, re.compile("(?i)dockerfile")):
                yield _of_dockerfile(reader, path)


def _named(reader: Reader, folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    found = (path for path in folder.glob("*") if pattern.fullmatch(path.name))
    return sorted(path for path in found if os.path.isfile(path) and reader.checkout.holds(path))


def _linked_guides(reader: Reader, readme: Source) -> Iterator[Path]:
    """Yield the checkout's documents that the README links to, and whose name or link text speaks of installing."""
    folder = reader.checkout.folder
    found: list[tuple[bool, Path]] = []
    for line in readme.text.splitlines():
        if not re.search(r"\.(md|rst)\b", line):
            continue
        for text, other_text, target in _LINK.findall(line[:2000]):
            relative = re.sub(r".*/blob/[^/]+/", "", unquote(target)).lstrip("/")
            path = Path(os.path.normpath(folder / relative))
            topics = {topic_of(text or other_text), topic_of(path.stem.replace("_", " "))}
            is_there = os.path.isfile(path) and reader.checkout.holds(path) and path != readme.path
            if is_there and topics & {Topic.INSTALL, Topic.START} and not topics & {Topic.OTHER, Topic.DATA}:
                found.append((Topic.INSTALL not in topics, path))
    for _, path in sorted(found, key=lambda each: each[0]):
        yield path


def _installs_by_docker(readme: Source) -> bool:
    """Return whether a README has its reader build an image in a section that is on installing, and not on Docker."""
    sections = re.split(r"(?m)^#+ ", readme.text)
    return any("docker build" in each and topic_of(each.partition("\n")[0]) is Topic.INSTALL for each in sections)


def _with_readme(other: Instructions, readme: Instructions) -> Instructions:
    """Return another file's instructions, with what the README adds: downloads, needs, builds and its prose."""
    return replace(
        other,
        steps=[*other.steps, *readme.steps],
        python=other.python or readme.python,
        packages=[*other.packages, *readme.packages],
        files=other.files or readme.files,
    )


def _of_script(reader: Reader, path: Path) -> Instructions:
    follower = reader.follower(reader.reading.read(path))
    follower.follow_script(path, Command([], {"PWD": TOP}))
    return _of_steps(reader, follower.manifest.source, follower)


def _of_makefile(reader: Reader, path: Path) -> Instructions:
    source = reader.reading.read(path)
    follower = reader.follower(source)
    makefile = Makefile(source)
    for target in [*filter(makefile.has, _TARGETS)][:1]:
        follower.follow_target(makefile, target, {"PWD": TOP})
    return _of_steps(reader, source, follower)


def _of_steps(reader: Reader, source: Source, followed: Follower | Followed) -> Instructions:
    return Instructions(source, for_machine(followed.steps, reader.machine, reader.vocabulary))


def _of_dockerfile(reader: Reader, path: Path) -> Instructions:
    """Return the instructions of the last stage that installs anything, with what its base image's tag names."""
    source = reader.reading.read(path)
    new_script = partial(Follower, checkout=reader.checkout)
    stages = [each for each in read_dockerfile(source, reader.reading, new_script) if isinstance(each, Followed)]
    if not stages:
        return Instructions(source)
    stage = next((each for each in stages if any(step.installs for step in each.steps)), stages[0])
    instructions = _of_steps(reader, source, stage)
    if stage.image:
        _add_image(instructions, stage.image, reader)
    return instructions


def _add_image(instructions: Instructions, image: Image, reader: Reader) -> None:
    release = re.match(r"\d+\.\d+(\.\d+)?", image.tag)
    package = reader.vocabulary.package_of_image(image.name)
    if release and image.name == "python":
        instructions.python = NamedPython(f"=={release[0].removesuffix(release[1] or '')}.*", image.place)
    elif release and package:
        entry = pip_entry(f"{package}=={release[0]}{'' if release[1] else '.*'}", image.place, UNEDITABLE)
        instructions.packages.append(replace(entry, is_instructed=True))
