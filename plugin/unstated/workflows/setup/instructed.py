"""This module joins a project's instructions and its files into one request, as if the user had typed each command."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Callable, Iterable, Sequence

from unstated.facts.manifests.entries import (
    CONDA,
    UNEDITABLE,
    Entry,
    LeftOver,
    LocalBuild,
    Manifest,
    NamedPython,
    SystemPackage,
    Taken,
)
from unstated.facts.manifests.guides.reading import Instructions, Reader
from unstated.facts.manifests.guides.steps import SUBMODULES, Step
from unstated.facts.manifests.source import Unreadable
from unstated.model.specs import canonical
from unstated.model.versions import overlap, within

# A file for the documentation, for linting, for an example or for a container's host is never the project's main one.
_ASIDE = re.compile(
    r"(?i)(^|/)(docs?|documentation|examples?|samples?|tutorials?|docker|benchmarks?|\.?ci)/"
    r"|(^|[/_.-])(docs?|rtd|readthedocs|sphinx|lint(ing|ers?)?|style|format|mypy|typing|flake8|examples?)[_.-][^/]*$"
)
_FOR_DEVELOPERS = re.compile(r"(?i)(^|[/_.-])(dev|develop|development|tests?|testing)[/_.-]")
_OF_A_PACKAGE = ("setup.py", "setup.cfg", "pyproject.toml")
_ENOUGH_TO_STAND_ALONE = 3  # packages


def is_aside(path: Path, folder: Path) -> bool:
    """Return whether a list of requirements is for something beside the project, such as its documentation."""
    return bool(_ASIDE.search(Path(os.path.relpath(path, folder)).as_posix()))


def with_instructions(
    plain: Sequence[Manifest], instructions: Instructions, reader: Reader, read: Callable[[Path], Manifest]
) -> list[Manifest]:
    """Return the manifests to try: that of the instructions, if they differ from the best file, and then the files.

    What holds however the packages are installed, such as a build or a download, is given to every manifest.
    """
    joined = _Request(plain, instructions, reader, read).manifest()
    best = plain[0]
    asked = [(each.pip, each.conda, each.channels, each.python, each.named_python) for each in (joined, best)]
    if joined.source is best.source and asked[0] == asked[1]:
        return [replace(joined, instructed_by=None), *(_with_the_rest(each, joined, reader) for each in plain[1:])]
    return [joined, *(_with_the_rest(each, joined, reader) for each in plain)]


def _with_the_rest(manifest: Manifest, joined: Manifest, reader: Reader) -> Manifest:
    """Give a file the instructions' needs, leftovers, extensions and indexes. It decides on the project's own install.

    Without those indexes, an attempt with the file alone could take a stranger's package for a private one.
    """
    sources = {canonical(each.name): each.command_sources for each in joined.pip if each.name and each.command_sources}
    if sources:
        pip = [replace(each, command_sources=sources.get(canonical(each.name), ())) for each in manifest.pip]
        manifest = replace(manifest, pip=pip)
    builds = [each for each in joined.builds if each.folder != reader.checkout.folder or each.mode == "in place"]
    return replace(
        manifest, system=joined.system, builds=builds, left_over=joined.left_over, submodules=joined.submodules
    )


class _Request:
    """A request gathers the entries of each step in turn. A later entry for a package replaces an earlier one."""

    def __init__(
        self, plain: Sequence[Manifest], instructions: Instructions, reader: Reader, read: Callable[[Path], Manifest]
    ) -> None:
        self._plain = plain
        self._instructions = instructions
        self._steps = instructions.steps
        self._reader = reader
        self._vocabulary = reader.vocabulary
        self._folder = reader.checkout.folder
        self._read = read
        self._files = {each.source.path: each for each in plain}
        self._used: list[Manifest] = []
        self._entries: dict[tuple[str, object], list[Entry]] = {}  # by installer and package
        self._channels: list[str] = []
        self._system: list[SystemPackage] = []
        self._taken: list[Taken] = []

    def manifest(self) -> Manifest:
        """Return the manifest of all the steps, which has the source and the settings of its main file."""
        for step in self._steps:
            step.files = [path for path in step.files if self._can_use(path, step)]
        unnamed = self._unnamed_file()
        if unnamed:
            self._add_file(unnamed)
        for number, step in enumerate(self._steps, 1):
            self._add_step(step, number)
        if not self._is_fixed:
            self._add_prose()
        main = self._main_file()
        entries = [entry for named in self._entries.values() for entry in named]
        stated = next((NamedPython(step.python, step.place) for step in reversed(self._steps) if step.python), None)
        named = self._python_to_prefer(stated, main)
        builds = self._builds()
        submodules = self._submodules(builds, entries)
        conda = [entry for entry in entries if entry.installer == CONDA]
        has_own_python = any(entry.name == "python" for entry in conda)
        return replace(
            main,
            pip=_in_order([entry for entry in entries if entry.installer != CONDA], main.pip),
            conda=_in_order(conda, main.conda),
            channels=list(dict.fromkeys(self._channels)) if conda and conda != main.conda else main.channels,
            refusals=[*dict.fromkeys(refusal for each in self._used for refusal in each.refusals)],
            python=named.versions if named and named is stated and not has_own_python else main.python,
            named_python=named,
            instructed_by=self._instructions.source,
            system=self._system,
            builds=builds,
            submodules=submodules,
            taken=[*{(each.place.source.path, each.place.line, each.text): each for each in self._taken}.values()],
            left_over=self._left_over(submodules),
        )

    @property
    def _is_fixed(self) -> bool:
        """Return whether a lock or hashes fix every package, so that nothing can be added."""
        return any(each.is_lock or any(entry.hashes for entry in each.pip) for each in self._used)

    @property
    def _is_library(self) -> bool:
        """Return whether the instructions are for the users of a published package, and never set a checkout up."""
        return self._instructions.installs_itself and not any(step.uses_the_checkout for step in self._steps)

    def _main_file(self) -> Manifest:
        listed = [each for each in self._used if each.source.text]
        with_conda = [each for each in listed if each.conda]
        if listed:
            return (with_conda or listed)[0]
        if self._taken or self._entries.keys() - {self._key(entry) for entry in self._plain[0].pip}:
            return (
                replace(self._used[0], source=self._instructions.source)
                if self._used
                else Manifest(self._instructions.source)
            )
        return self._plain[0]

    def _can_use(self, path: Path, step: Step) -> bool:
        """Read a file that a step installs, and return whether it is to be installed. If not, say why at the step."""
        path = Path(os.path.normpath(path))
        if is_aside(path, self._folder) and self._plain[0].source.text:
            step.leave("its file is not for the project itself")
            return False
        try:
            if path not in self._files:
                self._files[path] = self._read(path)
        except Unreadable as error:
            step.leave(f"its file can't be read: {error.cause}")
            return False
        return True

    def _unnamed_file(self) -> Manifest | None:
        """Return the project's file that the commands add to, unless they name a file themselves or need none."""
        named = [os.path.relpath(path, self._folder) for step in self._steps for path in step.files]
        if not all(map(_FOR_DEVELOPERS.search, named)):
            return None
        for name, place in self._instructions.files:
            path = self._folder / name
            step = Step(place, self._reader.follower(place.source).label)
            is_ours = os.path.isfile(path) and self._reader.checkout.holds(path) and not _FOR_DEVELOPERS.search(name)
            if is_ours and not self._plain[0].is_lock and self._can_use(path, step):
                self._taken.append(Taken(place, name))
                return self._files[path]
        best = self._plain[0]
        if any(
            build.folder == self._folder and build.mode != "in place" for step in self._steps for build in step.builds
        ):
            return next((each for each in self._plain if not each.conda), best)
        return None if self._stands_alone(best) else best

    def _stands_alone(self, file: Manifest) -> bool:
        """Return whether the commands list the project's packages in place of a file, which then has little to add."""
        is_of_a_package = file.is_lock or file.source.path.name in _OF_A_PACKAGE or self._instructions.installs_itself
        stated = {self._key(entry)[1] for step in self._steps for entry in (*step.conda, *step.pip)}
        if is_of_a_package or not file.source.text or len(stated) < _ENOUGH_TO_STAND_ALONE:
            return False
        listed = [entry for entry in (*file.conda, *file.pip) if entry.name]
        covered = [entry for entry in listed if self._key(entry)[1] in stated]
        return 2 * len(covered) >= len(listed) or not any(entry.versions.startswith("==") for entry in listed)

    def _add_file(self, file: Manifest, step: Step | None = None) -> None:
        if any(file is each for each in self._used):
            return
        self._used.append(file)
        self._channels += file.channels
        entries = [*file.conda, *file.pip]
        if step and (step.sources or step.is_alone) and not self._is_fixed:
            entries = [_as_run_by(step, entry) for entry in entries]
        self._add(entries, upgrades=False)

    def _add_step(self, step: Step, number: int) -> None:
        for name in step.removes:
            self._entries = {key: named for key, named in self._entries.items() if key[1] != name}
        for path in step.files:
            self._add_file(self._files[Path(os.path.normpath(path))], step)
        conda = [entry for entry in step.conda if not self._is_a_need(entry)]
        entries = [replace(_as_run_by(step, entry), step=number) for entry in (*conda, *step.pip)]
        if entries and self._is_fixed:
            step.leave("the project's lock or hashes fix every package")
            entries = []
        if self._is_library:
            unused = [entry for entry in entries if not self._vocabulary.is_used(entry.name)]
            if unused:
                step.leave(f"the project neither lists nor imports {unused[0].name or unused[0].location}")
            entries = [entry for entry in entries if entry not in unused and entry.installer != CONDA]
        self._add(entries, upgrades=step.upgrades)
        self._channels += step.channels
        self._system += [package for package in step.system if self._is_known(package, step)]
        has_needs = any(self._vocabulary.needs_of(package.name) for package in step.system) or conda != step.conda
        if entries or step.files or step.builds or step.python or has_needs:
            self._taken.append(Taken(step.place, step.text))

    def _is_a_need(self, entry: Entry) -> bool:
        """Take a conda package for a need if the instructions get nothing but programs and libraries from conda."""
        platform = self._reader.machine.platform
        wanted = (each for step in self._steps for each in step.conda)
        is_conda_env = any(each.conda for each in self._used) or any(step.creates for step in self._steps)
        if is_conda_env or not all(self._vocabulary.needs_of_conda(each.name, platform) for each in wanted):
            return False
        self._system.append(SystemPackage(f"{CONDA}:{entry.name}", entry.place, UNEDITABLE, 0, with_recommended=False))
        return True

    def _is_known(self, package: SystemPackage, step: Step) -> bool:
        if self._vocabulary.needs_of(package.name) is not None:
            return True
        platform = self._reader.machine.platform
        if step.label.suits(platform) and (step.manager == "brew") == platform.startswith("osx"):
            step.left.append(LeftOver(package.place, f"{step.manager} install {package.name}", "it takes root"))
        return False

    def _key(self, entry: Entry) -> tuple[str, object]:
        if not entry.name or entry.constraint:
            return entry.installer, entry.location if entry.is_instructed and entry.location else entry
        is_condas = entry.installer == CONDA
        return entry.installer, self._vocabulary.on_the_index(entry.name) if is_condas else canonical(entry.name)

    def _add(self, entries: Iterable[Entry], *, upgrades: bool) -> None:
        """Add one command's entries. What is installed stays if it meets them, except in an upgrade."""
        fresh: dict[tuple[str, object], list[Entry]] = {}
        for entry in entries:
            fresh.setdefault(self._key(entry), []).append(entry)
        for key, own in fresh.items():
            installer, name = key
            earlier = self._entries.get(key) or self._entries.get(("pip" if installer == CONDA else CONDA, name), [])
            is_same_command = any(each is entry for each in earlier for named in fresh.values() for entry in named)
            if earlier and not is_same_command and not upgrades and all(_is_met(entry, earlier[0]) for entry in own):
                continue
            if installer == CONDA and not is_same_command:
                self._entries.pop(("pip", name), None)
            self._entries[key] = own

    def _add_prose(self) -> None:
        """Add the packages that the prose names. Its release only narrows what a command or a file leaves open.

        Beside a file, a bare name is left to the check of the code's imports, since the file may bring it in.
        """
        has_a_file = any(each.source.text for each in self._used)
        for entry in [] if self._is_library else self._instructions.packages:
            keys = [
                (installer, name) for installer in ("pip", CONDA) for name in self._vocabulary.namesakes(entry.name)
            ]
            key = next((each for each in keys if each in self._entries), None)
            if not key:
                is_located = any(entry.name in each.location.lower() for own in self._entries.values() for each in own)
                if is_located or (has_a_file and not entry.versions):
                    continue
                self._entries["pip", entry.name] = [entry]
            elif narrowed := _narrowed(self._entries[key], entry):
                self._entries[key] = [narrowed]
            else:
                continue
            self._taken.append(Taken(entry.place, entry.requirement))

    def _python_to_prefer(self, stated: NamedPython | None, main: Manifest) -> NamedPython | None:
        """Return the Python of a command, or else that of the prose, unless the main file rules it out."""
        own = [entry.versions for entry in main.conda if entry.name == "python"]
        for named in (stated, self._instructions.python):
            if named and overlap(named.versions, main.python, *own):
                allowed = [each for each in (main.python, *own) if each]
                is_old_news = any(within(each, named.versions) for each in allowed)
                is_a_floor = named is not stated and re.fullmatch(r">=(2\.7|3\.[0-6])", named.versions)
                if named is not stated and not is_old_news and not is_a_floor:
                    self._taken.append(named.as_taken())
                return None if is_old_news or is_a_floor else named
        return None

    def _builds(self) -> list[LocalBuild]:
        """Return each build once. A folder that is installed is not also built in place, unless the order is so."""
        found: dict[tuple[Path, bool], LocalBuild] = {}
        for build in (build for step in self._steps for build in step.builds):
            key = build.folder, build.mode == "in place"
            if key not in found or (found[key].is_optional and not build.is_optional):
                found[key] = build
        published = next((step for step in self._steps if step.installs_itself and step.text), None)
        if published and self._reader.checkout.is_a_package and not any(folder == self._folder for folder, _ in found):
            # The checkout stands in for the release that the instructions install.
            return [*found.values(), LocalBuild(self._folder, "editable", published.place, is_optional=True)]
        return list(found.values())

    def _submodules(self, builds: Sequence[LocalBuild], entries: Sequence[Entry]) -> list[Path]:
        absent = self._reader.checkout.absent_submodules
        if any(step.wants_submodules for step in self._steps):
            return absent
        folders = [build.folder for build in builds if not build.is_optional]
        folders += [self._folder / entry.location for entry in entries if entry.location]
        return [each for each in absent if any(folder.is_relative_to(each) for folder in folders)]

    def _left_over(self, submodules: Sequence[Path]) -> list[LeftOver]:
        found = {(left.text, left.why): left for step in reversed(self._steps) for left in reversed(step.left)}
        left_over = [*reversed(found.values())]
        if submodules:
            asking = [step for step in self._steps if step.wants_submodules] or self._steps
            names = " ".join(each.relative_to(self._folder).as_posix() for each in submodules)
            for step in asking[:1]:
                left_over.insert(
                    0, LeftOver(step.place, f"git submodule update --init --recursive {names}", SUBMODULES)
                )
        return left_over


def _in_order(entries: list[Entry], of_file: list[Entry]) -> list[Entry]:
    """Return the file's own list if the entries are just those, since gathering them by package may reorder them."""
    return of_file if {*entries} == {*of_file} else entries


def _as_run_by(step: Step, entry: Entry) -> Entry:
    """Return an entry with the options of its command, which hold for no other command."""
    if entry.installer == CONDA or not (entry.name or entry.location):
        return entry
    return replace(entry, command_sources=step.sources, is_alone=step.is_alone)


def _is_met(wanted: Entry, earlier: Entry) -> bool:
    """Return whether an install finds that what an earlier one has installed will do."""
    if wanted.location or wanted.marker or earlier.marker or not {*wanted.extras} <= {*earlier.extras}:
        return False
    return not wanted.versions or (
        bool(earlier.versions) and within(earlier.versions.partition("+")[0], wanted.versions)
    )


def _narrowed(listed: Sequence[Entry], named: Entry) -> Entry | None:
    """Return a listed package with the release that the prose names, or None if the list is as exact or disagrees."""
    first = listed[0]
    is_open = len(listed) == 1 and not first.location and not first.versions.startswith("==")
    if not is_open or not named.versions.startswith("==") or not overlap(first.versions, named.versions):
        return None
    if first.installer == CONDA:
        prefix = f"{first.channel}::" if first.channel else ""
        return replace(first, text=f"{prefix}{first.name}={named.versions.strip('=.*')}", versions=named.versions)
    return replace(first, text=first.name + named.versions, versions=named.versions, place=named.place)
