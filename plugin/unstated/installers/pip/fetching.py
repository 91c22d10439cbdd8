"""This module finds again the very file from which a package was installed, and saves it as a wheel."""

from __future__ import annotations

import re
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Callable, Iterator, Sequence
from urllib.parse import unquote, urlsplit

from unstated.base.console import expanded
from unstated.base.errors import UnstatedError
from unstated.base.storage import sha256_of
from unstated.facts.index.client import Unreachable, local_path
from unstated.facts.index.files import File
from unstated.facts.machine.history.contents import digests_of
from unstated.installers.protocol import Fetched
from unstated.installers.session import Session
from unstated.model.history import Installed
from unstated.model.versions import parse_version

Run = Callable[[Sequence[str]], None]  # runs a pip that leaves the environment alone, or raises UnstatedError


class WheelFetcher:
    """A fetcher gets one package. With no recorded hash, a file counts only if it holds what was installed."""

    def __init__(self, session: Session, package: Installed, folder: Path, pip: Run) -> None:
        self._session = session
        self._package = package
        self._folder = folder
        self._pip = pip
        self._causes: list[str] = []

    def fetch(self) -> Fetched:
        """Return the package as it is to be installed. Raise UnstatedError, with the cause, if it can't be had."""
        package = self._package
        self._folder.mkdir(parents=True, exist_ok=True)
        if "dir_info" in package.direct or "vcs_info" in package.direct:
            return self._from_a_tree()
        for file in self._candidates():
            try:
                return self._from_a_file(file)
            except UnstatedError as error:
                self._causes.append(str(error))
        raise UnstatedError(self._causes[0] if self._causes else "no index lists a file with its contents")

    def _from_a_tree(self) -> Fetched:
        """Take a package that came from a repository's commit, or from a folder."""
        package = self._package
        folder = local_path(package.source) if "dir_info" in package.direct else None
        if folder and not folder.is_dir():
            raise UnstatedError(f"{folder} is gone")
        source = self._with_subdirectory(package.source)
        if package.is_built_by_us:
            return Fetched(package, source=["-e", source] if package.is_editable else [source])
        if folder and package.is_editable:
            root = folder / package.direct.get("subdirectory", "")
            self._pip(["install", "--dry-run", "--no-deps", "--editable", str(root)])
            return Fetched(package, str(root))
        wheel = self._build(expanded(source))
        if folder and not self._has_the_code(wheel):
            raise UnstatedError(f"{folder} has changed since it was installed")
        return Fetched(package, str(wheel))

    def _candidates(self) -> Iterator[File]:
        """Yield the recorded file, and then those that may be the same: on its own pages, and on the user's indexes."""
        package = self._package
        url = package.source if package.direct else package.url
        if url:
            yield File(Path(unquote(urlsplit(url).path)).name, expanded(url), self._sha256)
        if package.direct and not self._sha256:
            return
        index = self._session.index
        pages = [*map(expanded, package.listed_at.split())]
        for is_its_own in (True, False):
            try:
                listed = index.files_at(pages, package.name) if is_its_own else index.files(package.name)
                files = sorted(filter(self._may_be_it, listed), key=lambda file: not file.is_wheel)
            except Unreachable as error:
                self._causes.append(str(error))
            else:
                yield from (file._replace(sha256=self._sha256 or file.sha256) for file in files if file.url != url)

    @property
    def _sha256(self) -> str:
        hashes = self._package.direct.get("archive_info", {}).get("hashes", {})
        return self._package.sha256 or str(hashes.get("sha256", ""))

    def _may_be_it(self, file: File) -> bool:
        package = self._package
        if parse_version(file.version) != parse_version(package.version):
            return False
        if self._sha256 and file.sha256:
            return file.sha256 == self._sha256
        if not file.is_wheel:  # no build on a user's machine gives such a tag
            return not re.search("-(many|musl)linux", package.build)
        facts = self._session.snapshot.facts
        # A wheel's name and its WHEEL file need not agree, as after auditwheel or `wheel tags`.
        return bool({*map(str, file.tags)} & {*package.build.split()}) or file.suits(facts.platform, facts.python or "")

    def _from_a_file(self, file: File) -> Fetched:
        package = self._package
        with self._session.index.downloaded(file) as path:
            copy = Path(shutil.copyfile(path, self._folder / Path(file.filename).name))
        found = package if package.direct else package._replace(url=file.url, sha256=sha256_of(copy))
        if package.is_built_by_us:
            return Fetched(found, source=[self._build_source(file)])
        if file.is_wheel:
            if not (self._sha256 or self._is_unrecorded or _digests(copy)[0] == package.content):
                raise UnstatedError(f"{file.filename} does not hold the files that were installed")
            return Fetched(found, str(copy))
        wheel = self._build(self._with_subdirectory(copy.as_uri()))
        if not (self._sha256 or self._has_the_code(wheel)):
            raise UnstatedError(f"{file.filename} does not build the files that were installed")
        return Fetched(found, str(wheel))

    def _build_source(self, file: File) -> str:
        """Return how the executor is to name an sdist: as at first, so that it finds the wheel that it has cached."""
        package = self._package
        with suppress(Unreachable):
            if not package.direct and any(each.url == file.url for each in self._session.index.files(package.name)):
                return f"{package.name}=={package.version}"
        return self._with_subdirectory(file.url)

    def _with_subdirectory(self, address: str) -> str:
        subdirectory = self._package.direct.get("subdirectory")
        return f"{address}#subdirectory={subdirectory}" if subdirectory else address

    def _build(self, source: str) -> Path:
        self._session.console.say(f"building {self._package} again")
        built = self._folder / "built"
        shutil.rmtree(built, ignore_errors=True)
        self._pip(["wheel", "--no-deps", "--wheel-dir", str(built), source])
        return next(built.glob("*.whl"))

    def _has_the_code(self, wheel: Path) -> bool:
        """Return whether a built wheel has the installed version and Python files. No two compiles need be the same."""
        is_the_version = parse_version(File(wheel.name, "").version) == parse_version(self._package.version)
        return is_the_version and (self._is_unrecorded or _digests(wheel)[1] == self._package.code)

    @property
    def _is_unrecorded(self) -> bool:
        """Return whether the package had no hashes of its files, as after `setup.py install`."""
        return self._package.content == digests_of("")[0]


def _digests(wheel: Path) -> tuple[str, str]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            [name] = (name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/RECORD", name))
            return digests_of(archive.read(name).decode(errors="replace"))
    except (zipfile.BadZipFile, ValueError):
        raise UnstatedError(f"{wheel.name} is not a sound wheel") from None
