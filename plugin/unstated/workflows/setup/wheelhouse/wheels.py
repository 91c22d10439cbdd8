"""This module saves the index's packages into a wheelhouse, and lists them there as a package index."""

from __future__ import annotations

import platform
import shutil
from html import escape
from pathlib import Path
from typing import Iterable
from urllib.parse import quote, unquote, urlsplit

from unstated.base.storage import sha256_of, write_atomically
from unstated.facts.index.files import File, releases
from unstated.facts.index.repositories import bare
from unstated.installers.addresses import location_of
from unstated.installers.session import Session
from unstated.installers.uv.origins import matching
from unstated.model.versions import contains, parse_version
from unstated.workflows.setup.drift import origin_of
from unstated.workflows.setup.own_pip import PIP
from unstated.workflows.setup.requirements import Requirements
from unstated.workflows.setup.wheelhouse.contents import SIMPLE, WHEELS
from unstated.workflows.setup.wheelhouse.repacking import repack, wheel_tags


class Wheels:
    """This class saves wheels into the wheelhouse at `folder`, from the sources that the lock names."""

    def __init__(self, folder: Path, session: Session, requirements: Requirements) -> None:
        self._folder = folder
        self._session = session
        self._requirements = requirements
        self._repositories = requirements.repositories
        self._installed = session.snapshot.metadata_folders
        self._built = {*session.snapshot.journal.builds}

    def save_installed(self, name: str) -> Path:
        """Save the wheel that an installed package came from. If it was built here, save the result of that build."""
        file = self._original(name) if wheel_tags(self._installed[name][1]) else self._sdist(name)
        if file:
            return self.download(file)
        return repack(self._session.environment, self._installed[name][1], self._folder / WHEELS)

    def download(self, file: File) -> Path:
        """Save one file of an index, checked against its hash. Raise Unreachable if it can't be had."""
        path = self._folder / WHEELS / Path(file.filename).name
        if not (file.sha256 and path.is_file() and sha256_of(path) == file.sha256):
            path.parent.mkdir(parents=True, exist_ok=True)
            located = file._replace(url=self._repositories.with_credentials(file.url))
            with self._repositories.index.downloaded(located) as downloaded:
                shutil.copyfile(downloaded, path)
        return path

    def write_pages(self, wheels: Iterable[Path]) -> list[Path]:
        """Write the pages of a package index that lists these files, and return the pages' paths."""
        links: dict[str, list[str]] = {}
        for path in sorted(wheels):
            address = f"../../{WHEELS}/{quote(path.name)}#sha256={sha256_of(path)}"
            links.setdefault(File(path.name, "").name, []).append(f'<a href="{address}">{escape(path.name)}</a>\n')
        pages = {self._folder / SIMPLE / name / "index.html": "".join(lines) for name, lines in links.items()}
        pages[self._folder / SIMPLE / "index.html"] = "".join(f'<a href="{name}/">{name}</a>\n' for name in links)
        for path, body in pages.items():
            write_atomically(path, f"<!DOCTYPE html>\n<html><body>\n{body}</body></html>\n")
        return list(pages)

    def _original(self, name: str) -> File | None:
        """Return the wheel that a package was installed from, or None if no source of the request has that wheel."""
        version, metadata_folder = self._installed[name]
        origin = origin_of(metadata_folder)
        if name in self._built or (name == PIP and name not in self._requirements.pip):
            return None
        if origin:
            return self._at_its_address(str(origin.get("url", "")))
        facts = self._session.snapshot.facts
        python = facts.python or ""
        files = [
            file
            for file in self._repositories.files(name)
            if file.is_wheel
            and parse_version(file.version) == parse_version(version)
            and file.suits(facts.platform, python)
            if not file.glibc or contains(f">={file.glibc}", platform.libc_ver()[1] or "0")
        ]
        if hashes := self._requirements.hashes(name):
            files = matching(files, hashes, self._repositories)
        tags = {*wheel_tags(metadata_folder)}
        same = [file for file in files if tags.intersection(map(str, file.tags))]
        # Some wheels have other tags inside than in their names.
        return next(iter(same or releases(files, facts.platform, python, f"=={version}")), None)

    def _sdist(self, name: str) -> File | None:
        """Return the sdist of a package that an old pip has installed without making a wheel of it."""
        version = parse_version(self._installed[name][0])
        sdists = (file for file in self._repositories.files(name) if not file.is_wheel)
        return next((file for file in sdists if parse_version(file.version) == version), None)

    def _at_its_address(self, address: str) -> File | None:
        """Return the wheel that a line of the lock names by this address, with the line's credentials and hash."""
        for entry in self._requirements.others:
            usable = location_of(entry, self._requirements.sources.project).usable
            parts = urlsplit(usable)
            if parts.path.endswith(".whl") and _place(usable) == _place(address):
                sha256 = parts.fragment.removeprefix("sha256=") if parts.fragment.startswith("sha256=") else ""
                return File(unquote(parts.path.rpartition("/")[2]), usable.partition("#")[0], sha256)
        return None


def _place(address: str) -> str:
    return unquote(bare(address).partition("?")[0])
