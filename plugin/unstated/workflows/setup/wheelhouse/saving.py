"""This module saves a wheelhouse from a lock and the environment that `setup` has just made or checked for it."""

from __future__ import annotations

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from unstated.base.console import counted, megabytes, some_of, without_secrets
from unstated.base.errors import UnstatedError
from unstated.base.storage import read_text, scratch_folder, sha256_of, write_atomically
from unstated.facts.index.files import File
from unstated.facts.machine.environment import Environment
from unstated.facts.machine.host import is_offline
from unstated.installers.failures import InstallerFailure
from unstated.installers.rattler.channels import user_channels
from unstated.installers.rattler.driver import Rattler
from unstated.installers.rattler.request import Sources
from unstated.installers.runner import headline
from unstated.installers.uv.program import standalone_uv
from unstated.installers.uv.resolver import UvResolver
from unstated.model.pythons import is_old
from unstated.model.specs import canonical
from unstated.model.versions import parse_version
from unstated.workflows.setup.attempt import Attempt
from unstated.workflows.setup.choices import Choices
from unstated.workflows.setup.drift import differences, folder_of, origin_of
from unstated.workflows.setup.inventory import Inventory
from unstated.workflows.setup.lock_file import Lock, read_lock
from unstated.workflows.setup.locking import system_needs
from unstated.workflows.setup.own_pip import PIP
from unstated.workflows.setup.system_needs import stated_needs
from unstated.workflows.setup.wheelhouse import contents
from unstated.workflows.setup.wheelhouse.build_requirements import build_files
from unstated.workflows.setup.wheelhouse.channel import Record, records_in, save_channel
from unstated.workflows.setup.wheelhouse.contents import PROGRAMS, Contents, Wheelhouse
from unstated.workflows.setup.wheelhouse.wheels import Wheels

_AT_ONCE = 6  # downloads


def save_wheelhouse(folder: Path, choices: Choices, path: Path, request: str, earlier: Wheelhouse | None) -> list[str]:
    """Save a wheelhouse for the lock at a path, in place of an `earlier` one, and return notes for the user.

    Raise UnstatedError if the environment is not the lock's, or if a file can't be had.
    """
    lock = read_lock(path, choices.first)
    if not lock.head.is_whole and not lock.is_edited:
        raise UnstatedError("saved no wheelhouse, since the install has failed; `unstated setup` says how")
    return _Saving(folder, choices.following(lock), lock).run(request, earlier)


class _Saving:
    """A saving fills one wheelhouse. Its attempt follows the lock, and only lends its sources: it is never run."""

    def __init__(self, folder: Path, attempt: Attempt, lock: Lock) -> None:
        self._folder = folder
        self._attempt = attempt
        self._lock = lock
        self._project = attempt.project.folder
        self._environment = Environment.at(attempt.session.environment.prefix)
        self._session = replace(attempt.session, environment=self._environment)
        self._needs: list[str] = []
        self._notes: list[str] = []

    def run(self, request: str, earlier: Wheelhouse | None) -> list[str]:
        """Save every file and then the index file, and return notes for the user."""
        found = differences(self._lock, self._environment, self._project)
        if found.unmet:
            raise UnstatedError(f"saved no wheelhouse, since the environment is not the lock's: {some_of(found.unmet)}")
        self._session.console.say(f"going to save a wheelhouse in {self._folder}")
        contents.begin(self._folder)
        names, folders = self._index_packages(found.unlisted)
        wheels = Wheels(self._folder, self._session, self._attempt.requirements)
        self._attempt.requirements.repositories.fetch(())  # pip's settings must not be read in a thread
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            installed = list(pool.map(wheels.save_installed, names))
            for_builds = {file.filename: file for folder in folders for file in self._build_files(folder)}
            saved = {*installed, *pool.map(wheels.download, for_builds.values())}
        listed = {entry.name.lower() for entry in self._lock.manifest.conda}
        own_records = [record for record in records_in(self._environment.prefix) if record["name"] in listed]
        paths = [*saved, *self._save_conda(own_records), *wheels.write_pages(saved), self._save_uv(), self._save_lock()]
        self._note_what_the_host_has_given(folders)
        versions = self._session.snapshot.metadata_folders
        has_pip = PIP in self._attempt.requirements.pip
        described = Contents(
            platform=self._environment.platform(),
            glibc=max(
                (File(path.name, "").glibc for path in installed),
                key=lambda each: parse_version(each or "0"),
                default="",
            ),
            request=request,
            lock=self._lock.path.name,
            pip=[f"{name}=={versions[name][0]}" for name in names if name != PIP or has_pip],
            conda=[f"{record['name']}={record['version']}={record['build']}" for record in own_records],
            supplied=[name for entry in self._session.snapshot.journal.system.values() for name in entry["needs"]],
            needs=self._needs,
            files={path.relative_to(self._folder).as_posix(): sha256_of(path) for path in sorted(paths)},
        )
        contents.finish(self._folder, described, earlier)
        size = megabytes(sum(path.stat().st_size for path in paths))
        packages = sum(path.name.endswith((".conda", ".tar.bz2")) for path in paths) + len(saved)
        notes = [f"saved {counted(packages, 'package')} and uv in {self._folder} ({size})", *self._notes]
        if self._needs:
            notes.append(f"the wheelhouse does not hold, so the other machine must have: {'; '.join(self._needs)}")
        return notes

    def _index_packages(self, unlisted: set[str]) -> tuple[list[str], list[Path]]:
        """Return the names of the packages whose wheels are saved, and the folders that the other machine builds."""
        names = []
        folders = []
        for package in Inventory(self._environment.prefix).packages.values():
            name = canonical(package.name)
            if package.from_conda or name not in self._session.snapshot.metadata_folders:
                continue  # `setup.py develop` keeps its record in the tree, where the other machine runs it again
            origin = origin_of(self._session.snapshot.metadata_folders[name][1])
            folder = folder_of(origin)
            if folder and folder.is_relative_to(self._project.resolve()):
                folders.append(folder)
            elif name in unlisted:
                continue
            elif folder and origin["dir_info"].get("editable"):
                folders.append(folder)
                self._needs.append(f"the folder of {name}, which lies outside the project")
            else:
                names.append(name)
        return sorted(names), folders

    def _build_files(self, folder: Path) -> list[File]:
        if is_old(self._lock.head.python):  # its pip builds with the environment's own packages
            return []
        runner = self._session.runner
        uv = UvResolver(self._attempt.uv, self._attempt.requirements.repositories, self._project, runner)
        files, notes = build_files(folder, self._lock.head.day, uv, runner)
        self._notes += notes
        return files

    def _save_conda(self, own_records: list[Record]) -> list[Path]:
        """Save the conda packages of the environment, of its side prefixes and of its Python."""
        settings = self._session.book.settings
        records = [*own_records, *self._records_of_python()]
        for key in self._session.snapshot.journal.system:
            records += records_in(self._environment.side / key)
        sources = Sources(self._lock.manifest, settings)
        files = [file for file in map(sources.file, self._lock.manifest.conda) if file]
        known = [*files, *sources.channels(), *user_channels(settings)] if records else []
        return save_channel(self._folder, records, Rattler(self._session.runner), known)

    def _records_of_python(self) -> list[Record]:
        """Return the conda packages of a virtual environment's Python, since the other machine may lack that Python."""
        if self._environment.is_conda:
            return []
        if fetched := records_in(self._environment.state_files.python):
            return fetched
        python = self._lock.head.python
        if self._session.book.settings.system == "never" or is_offline():
            self._needs.append(f"Python {python}, since conda-forge's may not be fetched")
            return []
        with scratch_folder() as scratch:
            try:
                Rattler(self._session.runner).create_python(scratch / "python", python)
            except InstallerFailure as error:
                self._needs.append(f"Python {python} ({headline(error)})")
            return records_in(scratch / "python")

    def _save_uv(self) -> Path:
        program = standalone_uv(self._attempt.uv, self._session.runner)
        path = self._folder / PROGRAMS / program.name
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        return Path(shutil.copy(program, path))

    def _save_lock(self) -> Path:
        """Save a copy of the lock. An edited lock may hold a secret, which the copy does not."""
        path = self._folder / self._lock.path.name
        write_atomically(path, without_secrets(read_text(self._lock.path)))
        return path

    def _note_what_the_host_has_given(self, folders: list[Path]) -> None:
        """Note the programs and libraries that come from this machine itself, and not from a saved side prefix."""
        snapshot = self._session.snapshot
        stated = [each.need for each in stated_needs(self._attempt.manifest, self._attempt.requirements)]
        for need in dict.fromkeys([*system_needs(snapshot), *stated]):
            found = snapshot.needs.find(need)
            if found and not found.is_relative_to(self._environment.prefix):
                self._needs.append(str(need))
        prefix = self._environment.prefix
        built = (path for folder in folders for path in folder.rglob("*.so") if not path.is_relative_to(prefix))
        has_compiler = any(self._environment.side.glob("*/bin/*cc")) or any(prefix.glob("bin/*-cc"))
        plan = self._attempt.requirements.builds
        compiles = bool(plan and any(build.part.extensions.compiles for build in plan.builds))
        if not has_compiler and (compiles or any(built)):
            self._needs.append("a compiler, for the project's own extensions")
